#pragma once

// JSON values as typed ones. Each function gives nullopt unless it can do so exactly.

#include <arrow/type_fwd.h>

#include <array>
#include <charconv>
#include <cstdint>
#include <optional>

#include "archive/intake/tape.h"

namespace caravan::archive::intake {

/// Whether microseconds since 1970 fall in the years 1 to 9999, which every reader can show.
inline bool IsReadableTime(int64_t micros) {
  return micros >= -62'135'596'800'000'000 && micros < 253'402'300'800'000'000;
}

inline std::optional<int64_t> AsInteger(const Member& member) {
  int64_t value = 0;
  if (member.kind != Member::Kind::kInteger ||
      std::from_chars(member.json.begin(), member.json.end(), value).ec != std::errc()) {
    return std::nullopt;
  }
  return value;
}

/// If the double prints as the same number.
std::optional<double> AsDouble(const Member& member);
/// The two halves of the unscaled value, the low one first.
std::optional<std::array<uint64_t, 2>> AsDecimal(const Member& member,
                                                 const arrow::Decimal128Type& type);
/// Days since 1970, of `2026-01-31`.
std::optional<int32_t> AsDate(const Member& member);
/// Microseconds since 1970, of an ISO 8601 date and time. Without a zone, it is UTC or nullopt.
std::optional<int64_t> AsTimestamp(const Member& member, bool needs_zone);

/// A Kafka timestamp in microseconds.
std::optional<int64_t> KafkaTime(int64_t milliseconds);

/// The moment that a --time-field names, not always exactly: an ISO 8601 date or time, or a number
/// of seconds, milliseconds, microseconds or nanoseconds since 1970, as its size suggests.
std::optional<int64_t> RoughTime(const Member& member);

}  // namespace caravan::archive::intake
