#pragma once

#include <chrono>
#include <string>

namespace caravan {

/// As ParseDuration(), for how long data is kept. It refuses `m`, which people also write for
/// months, and takes `min` and `mo`.
std::chrono::microseconds ParseRetention(const std::string& text);

}  // namespace caravan
