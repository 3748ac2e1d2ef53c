#pragma once

#include "archive/archive.h"
#include "archive/plans.h"
#include "core/job.h"

namespace caravan::archive {

/// How a job's memory is shared out for rewriting.
struct Shares {
  int jobs = 1;
  int64_t thread_bytes = 0;
  int64_t run_bytes = 0;  // The values that one thread takes at a time.

  static Shares Of(const Limits& limits);
  /// Whether one thread can sort all of it in memory, in an archive of so many columns.
  [[nodiscard]] bool Holds(const Plan& plan, int columns) const;
};

/// A line for each column of --sort-by that the archive does not have.
std::vector<std::string> DescribeUnsorted(const Archive& archive);

/// A plan's output.
struct Rewritten {
  delta::Add entry;
  std::set<std::string> left_out;  // Inputs that its writer found damaged.
};

/// Makes the plan's output appear, unless another process has, and describes the file that is
/// there. Throws, having published nothing, unless it holds just the rows of the sound inputs.
Rewritten Rewrite(const Archive& archive, const Plan& plan, const Shares& shares, Job& job);

}  // namespace caravan::archive
