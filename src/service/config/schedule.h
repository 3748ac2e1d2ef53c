#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "core/clock.h"

namespace caravan::service {

/// When something is done again and again.
class Schedule {
 public:
  /// Reads `6h`, `02:00`, `02:00 Europe/Berlin` or `Sun 02:00`. With no zone it is UTC.
  /// Throws Error(kUsage).
  explicit Schedule(const std::string& text);
  explicit Schedule(std::chrono::microseconds interval) : interval_(interval) {}

  [[nodiscard]] Time After(Time last) const;
  /// For something that was never done: at once, unless it is tied to the clock.
  [[nodiscard]] Time First(Time now) const { return interval_ ? now : After(now); }

 private:
  std::optional<std::chrono::microseconds> interval_;
  std::optional<std::chrono::weekday> weekday_;
  std::chrono::minutes time_{};
  const std::chrono::time_zone* zone_ = nullptr;
};

}  // namespace caravan::service
