#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "service/log.h"

namespace caravan::service {

/// A thread that takes one step after another, until this is destroyed. A step returns how long to
/// rest. One that throws is logged, and tried again.
class Routine {
 public:
  using Step = std::function<std::chrono::microseconds(const std::stop_token&)>;

  Routine(const Log& log, std::string name, Step step);

  /// Ends the rest, or skips the next one.
  void Wake();
  /// Waits for the step under way, and takes no more.
  void Stop() { thread_ = {}; }

 private:
  void Repeat(const std::stop_token& stop);

  const Log& log_;
  std::string name_;
  Step step_;
  std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_woken_ = false;
  std::jthread thread_;
};

}  // namespace caravan::service
