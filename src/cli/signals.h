#pragma once

#include <thread>

#include "core/job.h"

namespace caravan::cli {

/// Call it before any thread starts. A closed pipe or a file too large is then an ordinary error.
void BlockSignals();

/// While it lives, Ctrl-C or SIGTERM cancels the job, and a second one ends the process at once.
class CancelOnSignal {
 public:
  explicit CancelOnSignal(Job& job);
  ~CancelOnSignal();

 private:
  std::jthread watcher_;
};

}  // namespace caravan::cli
