#pragma once

#include <cstdint>
#include <string>

#include "core/job.h"
#include "store/commit.h"

namespace caravan::store {

class Store;

struct Mirrored {
  Version version = 0;  // That both sites now have.
  int64_t versions = 0;
  int64_t files = 0;
  int64_t bytes = 0;
  int64_t rows = 0;
};

/// Brings the store at `to`, which is made if need be, to the latest version of the one at `from`.
/// At any moment it is whole at some version. Refuses one that has versions of its own.
Mirrored Mirror(const std::string& from, const std::string& to, bool dry_run, Job& job);
/// The same for stores that stay open.
Mirrored Mirror(Store& from, Store& to, Job& job);

}  // namespace caravan::store
