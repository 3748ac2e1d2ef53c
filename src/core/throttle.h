#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>

#include "core/job.h"

namespace caravan {

/// Holds all threads together to Limits::max_rate.
class Throttle {
 public:
  explicit Throttle(Job& job) : job_(job) {}

  void Admit(int64_t bytes);

 private:
  using Clock = std::chrono::steady_clock;
  Job& job_;
  std::mutex mutex_;
  Clock::time_point due_ = Clock::now();
};

}  // namespace caravan
