#pragma once

#include <chrono>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "archive/archive.h"
#include "core/job.h"

namespace caravan::archive {

struct Plan;

/// A day's fresh files are sealed once they reach `bytes`, or the oldest has waited for `every`.
struct SealOptions {
  int64_t bytes = 256'000'000;
  std::chrono::microseconds every = std::chrono::days(1);
};

/// What appeared in `closed/`.
struct Sealed {
  int64_t files = 0;
  int64_t rows = 0;
  int64_t bytes = 0;
};

/// Looks after an archive's files: seals fresh ones into `closed/`, merges those that must wait,
/// finishes what dead processes began, and deletes what nobody can need any more. Every archiver
/// runs one. Use from one thread at a time; after an Error, any call may be made again.
class Sealer {
 public:
  Sealer(Archive& archive, SealOptions options) : archive_(archive), options_(options) {}

  /// Does what is due, which may take minutes, and costs two small reads if nothing is. Call it
  /// every few seconds. It uses `job`'s threads and all of its memory, so give it a Job of its own,
  /// and a new one after an Error.
  Sealed Tend(Job& job);
  /// Returns once every row that was committed before the call is in `closed/`.
  Sealed SealAll(Job& job);

 private:
  /// Commits the plans that are due, and returns them with the others' that are as old as `stale`.
  std::vector<Plan> MakePlans(Time deadline, Time stale);
  void Finish(const std::vector<Plan>& plans, Sealed& sealed, Job& job);
  void SweepIfDue(Job& job);

  Archive& archive_;
  SealOptions options_;
  std::set<std::string> own_;  // The outputs of the plans that it made and has not finished.
  Time last_sweep_;
};

}  // namespace caravan::archive
