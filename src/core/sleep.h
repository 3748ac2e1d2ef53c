#pragma once

#include <chrono>
#include <stop_token>

namespace caravan {

/// Returns true after `time`, or false as soon as a stop is asked for.
bool SleepUnlessStopped(std::chrono::nanoseconds time, const std::stop_token& stop);

}  // namespace caravan
