#pragma once

// Debezium's numbers and times, as PostgreSQL spells them. Each throws if it has no such spelling.

#include <cstdint>
#include <string>
#include <string_view>

#include "pg/calendar.h"

namespace caravan::replicate {

// What Debezium sends for PostgreSQL's infinities.
inline constexpr int64_t kInfiniteDays = 2146033979;
inline constexpr int64_t kMinusInfiniteDays = -2147472691;
inline constexpr int64_t kInfiniteTicks = 9223372036825200000;
inline constexpr int64_t kMinusInfiniteTicks = -9223372036832400000;

std::string DecodeBase64(std::string_view text);

/// `bytes` are a signed big-endian integer of any length.
std::string SpellDecimal(std::string_view bytes, int64_t scale);
std::string SpellDays(int64_t days);
std::string SpellTime(int64_t ticks, int64_t per_second);
std::string SpellTimestamp(int64_t ticks, int64_t per_second);
/// To the microsecond. `with_zone` adds `+00`.
std::string SpellInUtc(const pg::Moment& moment, bool with_zone);
std::string SpellBits(std::string_view bytes, int64_t length);
/// From ISO 8601, with its signed years, or from GoldenGate's `1995-12-31:15:00:00`.
std::string SpellMoment(std::string_view text);

}  // namespace caravan::replicate
