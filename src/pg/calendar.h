#pragma once

// Dates and times as text, in the proleptic Gregorian calendar, with days counted from 1970.
// std::chrono's calendar ends in the year 32767; PostgreSQL's does not.

#include <cstdint>
#include <optional>
#include <string_view>

namespace caravan::pg {

inline constexpr int64_t kSecondsPerDay = 86400;
inline constexpr int64_t kMicrosPerSecond = 1000000;
inline constexpr int64_t kMicrosPerDay = kSecondsPerDay * kMicrosPerSecond;
inline constexpr size_t kLongestMoment = 64;

/// A time of day, as written.
struct Clock {
  int64_t micros = 0;
  bool finer = false;             // It had digits below the microsecond that were not 0.
  std::optional<int32_t> offset;  // Seconds east of UTC.
};

struct Moment {
  int64_t days = 0;
  Clock clock;
};

/// `13:45`, `13:45:07.25+02:00`, `24:00:00`.
std::optional<Clock> ParseClock(std::string_view text);
/// `2024-02-29`, then perhaps a space or T and a clock, then perhaps ` BC`.
std::optional<Moment> ParseMoment(std::string_view text);

/// A quicker way for just `2024-02-29`.
bool ParsePlainDate(std::string_view text, int32_t& days);

/// Each writes at most kLongestMoment bytes, as PostgreSQL does, and returns their end.
char* WriteDate(int64_t days, char* out);
char* WriteClock(int64_t seconds, int64_t nanos, char* out);
char* WriteTimestamp(int64_t seconds, int64_t nanos, bool utc, char* out);

/// Division that rounds down, so that times before 1970 split into a day and a time within it.
inline int64_t FloorDivide(int64_t value, int64_t unit) {
  return value / unit - (value % unit < 0 ? 1 : 0);
}
inline int64_t FloorRemainder(int64_t value, int64_t unit) { return (value % unit + unit) % unit; }

}  // namespace caravan::pg
