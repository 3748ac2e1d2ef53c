#pragma once

// How much log a source keeps for a stream's slot.

#include <cstdint>
#include <string>
#include <vector>

#include "core/clock.h"
#include "store/store.h"

namespace caravan::replicate::wal {

struct Retention {
  std::string slot;
  std::string source;  // For people.
  int64_t bytes = 0;
  Time measured;
};

void RecordRetention(const store::Store& store, const Retention& retention);
void ForgetRetention(const store::Store& store, const std::string& slot);

/// For each of the store's slots, as its capture last saw it; or as it is now, for those in the
/// database `source`, if that is not empty.
std::vector<Retention> ListRetention(const store::Store& store, const std::string& source,
                                     Job& job);

}  // namespace caravan::replicate::wal
