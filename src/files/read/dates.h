#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Dates and times as people spell them. Whether a day exists is for pg::Type to say.
namespace caravan::files {

enum class DateOrder : std::uint8_t { kUnknown, kDayFirst, kMonthFirst };

/// Whether `text` starts like 2024-12-31.
inline bool StartsWithIsoDate(std::string_view text) {
  return text.size() >= 10 && text[4] == '-' && text[7] == '-';
}

/// The order with which alone `text` is a date: day first for 31/12/2024, unknown for 01/02/2024.
DateOrder OrderShownBy(std::string_view text);

/// `text`, a date with perhaps a time after it, in ISO 8601. It takes 31.12.2024, 2024/12/31,
/// 20241231, 31 Dec 2024 and December 31, 2024; and 01/02/2024 if the order is known.
std::optional<std::string> RespellDate(std::string_view text, DateOrder order);

/// Whether `text` lacks only an order to be a date.
bool IsAmbiguousDate(std::string_view text);

/// As RespellDate(), by a format for strptime(). A time may follow even if the format has none.
std::optional<std::string> RespellDate(std::string_view text, const std::string& format);

/// `1:05 PM` as `13:05:00`. A fraction and a zone are kept.
std::optional<std::string> RespellTime(std::string_view text);

/// Throws Error(kUsage) unless the format gives a year, a month and a day.
void CheckDateFormat(const std::string& format);

}  // namespace caravan::files
