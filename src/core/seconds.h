#pragma once

#include <chrono>

namespace caravan {

inline double Seconds(std::chrono::duration<double> time) { return time.count(); }

inline double SecondsSince(std::chrono::steady_clock::time_point start) {
  return Seconds(std::chrono::steady_clock::now() - start);
}

}  // namespace caravan
