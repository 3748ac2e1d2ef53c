#pragma once

#include <chrono>
#include <string>

namespace caravan {

using Time = std::chrono::sys_time<std::chrono::microseconds>;

inline Time Now() {
  return std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
}

/// `2026-01-31T04:05:06.000007Z`
std::string FormatTime(Time time);

}  // namespace caravan
