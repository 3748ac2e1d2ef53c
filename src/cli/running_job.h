#pragma once

#include <chrono>
#include <thread>

#include "cli/console.h"
#include "cli/signals.h"
#include "core/job.h"

namespace caravan::cli {

/// A Job at the command line: Ctrl-C cancels it, and its progress shows on stderr, as one redrawn
/// line on a terminal and an occasional line in a log.
class RunningJob {
 public:
  /// A job that is `endless` has a log in place of progress.
  RunningJob(Limits limits, const Console& console, bool endless = false);

  [[nodiscard]] Job& job() { return job_; }
  /// Clears the progress line, and returns the seconds taken.
  double Finish();

 private:
  void ShowProgress(const std::stop_token& done);
  [[nodiscard]] double seconds() const;

  Job job_;
  CancelOnSignal signals_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::jthread painter_;
};

/// `[######      ]  50%  7,688,000 rows  400,000 rows/s  12s left`. A negative `share` is unknown.
std::string ProgressLine(int64_t rows, double share, double seconds);

}  // namespace caravan::cli
