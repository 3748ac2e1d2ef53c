#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/store.h"

namespace caravan::store {

struct ExpiryOptions {
  Time keep_since;                  // The store can still be read as it was then.
  std::vector<std::string> forget;  // Targets that no longer hold anything back.
  bool dropped_tables = false;      // Give up the tables that were dropped before the floor.
  bool apply = false;
};

/// What was deleted, or would be.
struct Expiry {
  Version floor = 0;  // The oldest version that is kept.
  int64_t versions = 0;
  int64_t files = 0;
  int64_t bytes = 0;
  std::vector<std::string> held_by;  // What needs versions that are old enough to go.
  std::vector<TableName> purged;
};

/// Commits a floor, and then deletes what no version from there on needs. At a second site it
/// commits nothing, and deletes what the first site has given up.
Expiry Expire(Store& store, const ExpiryOptions& options, Job& job);

}  // namespace caravan::store
