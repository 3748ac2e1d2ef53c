#pragma once

// Where a Folder keeps files in the making, and when it removes those that killed processes left.

#include <atomic>
#include <chrono>

#include "core/clock.h"

namespace caravan::storage {

inline constexpr const char* kUnfinished = "_unfinished";

/// Removing a live draft by mistake fails its write, and loses nothing.
inline bool IsAbandoned(Time modified) { return Now() - modified > std::chrono::days(1); }

/// Due at first, and then once an hour. Safe from any thread.
class SweepTimer {
 public:
  bool IsDue() {
    Time due = due_;
    return Now() >= due && due_.compare_exchange_strong(due, Now() + std::chrono::hours(1));
  }

 private:
  std::atomic<Time> due_{Time()};
};

}  // namespace caravan::storage
