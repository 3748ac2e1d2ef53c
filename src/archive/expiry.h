#pragma once

#include <chrono>
#include <cstdint>
#include <set>

#include "archive/archive.h"
#include "core/job.h"

namespace caravan::archive {

/// What was deleted, or would be.
struct Expiry {
  Day keep_from;
  std::set<Day> days;
  int64_t files = 0;
  int64_t rows = 0;
  int64_t bytes = 0;
  /// Rows of those days that stay, since --min-keep has not passed since they reached Kafka.
  int64_t held_rows = 0;
};

/// Takes the days that ended more than `keep` ago out of the log, and then deletes their files.
/// Throws if `keep` is shorter than the archive's --min-keep.
Expiry Expire(Archive& archive, std::chrono::microseconds keep, bool apply, Job& job);

}  // namespace caravan::archive
