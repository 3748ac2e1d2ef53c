#pragma once

#include <deque>
#include <mutex>
#include <string>

#include "service/engine/routine.h"
#include "service/log.h"
#include "service/state/state_file.h"

namespace caravan::service {

/// Tells the log and the webhook what a person should know. Safe from any thread, and never waits.
class Alerts {
 public:
  Alerts(const Log& log, const StateFile& state);

  /// `kind` is "failure", "lag" or "recovered". The fields `error` and `hint` go only to the log.
  void Raise(const std::string& kind, const std::string& text, const Log::Fields& fields);

 private:
  std::chrono::microseconds Send(const std::stop_token& stop);

  const Log& log_;
  const StateFile& state_;
  std::mutex mutex_;
  std::deque<std::string> unsent_;
  int64_t failures_ = 0;
  Time next_try_;
  Routine sender_;
};

}  // namespace caravan::service
