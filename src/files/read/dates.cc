#include "files/read/dates.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <ctime>

#include "core/error.h"
#include "core/names.h"

namespace caravan::files {
namespace {

/// A run of digits, or a month's name.
struct Part {
  int value = 0;
  int digits = 0;
};

struct SpelledDate {
  std::array<Part, 3> parts;
  char separator = 0;
  std::string_view rest;
};

std::optional<Part> TakeNumber(std::string_view& text) {
  Part part;
  for (; !text.empty() && text[0] >= '0' && text[0] <= '9'; text.remove_prefix(1)) {
    if (++part.digits > 8) return std::nullopt;
    part.value = part.value * 10 + (text[0] - '0');
  }
  if (part.digits == 0) return std::nullopt;
  return part;
}

std::optional<Part> TakePart(std::string_view& text) {
  static constexpr auto kMonths = std::to_array<std::string_view>(
      {"january", "february", "march", "april", "may", "june", "july", "august", "september",
       "october", "november", "december"});
  const size_t letters =
      std::ranges::find_if_not(text, [](unsigned char c) { return std::isalpha(c) != 0; }) -
      text.begin();
  if (letters < 3) return TakeNumber(text);
  const std::string word = ToLower(text.substr(0, letters));
  text.remove_prefix(letters);
  for (int month = 1; month <= 12; ++month) {
    if (kMonths[month - 1].starts_with(word)) return Part{month, 0};
  }
  return std::nullopt;
}

std::optional<SpelledDate> Split(std::string_view text) {
  SpelledDate date;
  for (size_t i = 0; i < 3; ++i) {
    if (i > 0) {
      const size_t gap = text.find_first_not_of("./-, ");
      if (gap == 0 || gap > 2) return std::nullopt;
      date.separator = text[0];
      text.remove_prefix(gap);
    }
    const auto part = TakePart(text);
    if (!part) return std::nullopt;
    if (i == 0 && part->digits == 8) {
      const int n = part->value;
      return SpelledDate{{{{n / 10000, 4}, {n / 100 % 100, 2}, {n % 100, 2}}}, '-', text};
    }
    date.parts[i] = *part;
  }
  date.rest = text;
  const bool has_name = date.parts[0].digits == 0 || date.parts[1].digits == 0;
  if (!has_name && (date.separator == ' ' || date.separator == ',')) return std::nullopt;
  return date;
}

/// The day in ISO 8601, with the time that `rest` holds, if any.
std::optional<std::string> Join(int year, int month, int day, std::string_view rest) {
  if (month > 12 || day > 31) return std::nullopt;
  std::string iso = fmt::format("{:04}-{:02}-{:02}", year, month, day);
  if (rest.empty()) return iso;
  const size_t gap = rest.find_first_not_of("T, ");
  if (gap == 0 || gap > 2) return std::nullopt;
  const auto time = RespellTime(rest.substr(gap));
  if (!time) return std::nullopt;
  return iso + ' ' + *time;
}

bool Uses(const std::string& format, std::string_view conversions) {
  for (size_t at = 0; (at = format.find('%', at)) != std::string::npos; ++at) {
    at = format.find_first_not_of("-_0", at + 1);
    if (at == std::string::npos) break;
    if (conversions.find(format[at]) != std::string_view::npos) return true;
  }
  return false;
}

}  // namespace

DateOrder OrderShownBy(std::string_view text) {
  const bool day_first = RespellDate(text, DateOrder::kDayFirst).has_value();
  if (day_first == RespellDate(text, DateOrder::kMonthFirst).has_value())
    return DateOrder::kUnknown;
  return day_first ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
}

std::optional<std::string> RespellDate(std::string_view text, DateOrder order) {
  const auto date = Split(text);
  if (!date) return std::nullopt;
  const auto [first, second, third] = date->parts;
  if (first.digits == 4 && second.digits <= 2 && (third.digits == 1 || third.digits == 2)) {
    return Join(first.value, second.value, third.value, date->rest);
  }
  if (third.digits != 4 || first.digits > 2 || second.digits > 2) return std::nullopt;
  if (first.digits == 0 && second.digits == 0) return std::nullopt;
  if (first.digits == 0) {
    order = DateOrder::kMonthFirst;
  } else if (second.digits == 0) {
    order = DateOrder::kDayFirst;
  } else if (order == DateOrder::kUnknown && date->separator != '.' &&
             first.value != second.value) {
    return std::nullopt;
  }
  return order == DateOrder::kMonthFirst ? Join(third.value, first.value, second.value, date->rest)
                                         : Join(third.value, second.value, first.value, date->rest);
}

bool IsAmbiguousDate(std::string_view text) {
  return !RespellDate(text, DateOrder::kUnknown) &&
         (RespellDate(text, DateOrder::kDayFirst) || RespellDate(text, DateOrder::kMonthFirst));
}

std::optional<std::string> RespellDate(std::string_view text, const std::string& format) {
  // strptime() knows no fractions, so they and the zone after them are left to RespellTime().
  const std::string known = format.substr(0, format.find(".%f"));
  const std::string terminated(text);
  std::tm parts{};
  const char* end = strptime(terminated.c_str(), known.c_str(), &parts);
  const int year = parts.tm_year + 1900;
  if (end == nullptr || year < 1000) return std::nullopt;  // %Y also takes the 24 of 31/12/24.
  std::string rest(text.substr(end - terminated.c_str()));
  if (Uses(known, "z")) {
    const auto minutes = std::abs(parts.tm_gmtoff) / 60;
    rest.insert(0, fmt::format("{}{:02}:{:02}", parts.tm_gmtoff < 0 ? '-' : '+', minutes / 60,
                               minutes % 60));
  }
  if (Uses(known, "HIklTRr")) {
    rest.insert(0, fmt::format(" {}:{:02}:{:02}", parts.tm_hour, parts.tm_min, parts.tm_sec));
  }
  return Join(year, parts.tm_mon + 1, parts.tm_mday, rest);
}

std::optional<std::string> RespellTime(std::string_view text) {
  std::array<int, 3> clock{};
  size_t count = 0;
  for (; count < 3 && (count == 0 || text.starts_with(':')); ++count) {
    if (count > 0) text.remove_prefix(1);
    const auto part = TakeNumber(text);
    if (!part || part->digits > 2 || (count > 0 && part->digits < 2)) return std::nullopt;
    clock[count] = part->value;
  }
  if (count < 2) return std::nullopt;
  std::string fraction;
  if (count == 3 && (text.starts_with('.') || text.starts_with(','))) {
    const size_t end = std::min(text.find_first_not_of("0123456789", 1), text.size());
    fraction = fmt::format(".{}", text.substr(1, end - 1));
    text.remove_prefix(end);
  }
  constexpr std::string_view kNarrowSpace = "\u202f";
  text = Trim(text.substr(text.starts_with(kNarrowSpace) ? kNarrowSpace.size() : 0));
  if (const std::string half = ToLower(text.substr(0, 2)); half == "am" || half == "pm") {
    if (clock[0] > 12) return std::nullopt;
    clock[0] = clock[0] % 12 + (half == "pm" ? 12 : 0);
    text = Trim(text.substr(2));
  }
  if (text == "UTC" || text == "GMT") text = "Z";
  if (!text.empty() && text != "Z" && text[0] != '+' && text[0] != '-') return std::nullopt;
  return fmt::format("{:02}:{:02}:{:02}{}{}", clock[0], clock[1], clock[2], fraction, text);
}

void CheckDateFormat(const std::string& format) {
  const bool whole = Uses(format, "YyFD") && Uses(format, "mbBhjFD") && Uses(format, "dejFD");
  if (whole && !Uses(format, "Z")) return;  // strptime() would skip a zone's name.
  throw Error(ErrorKind::kUsage, fmt::format("--date-format {} is not usable", Excerpt(format)),
              "spell the year, month and day as for strptime, without %Z: '%d/%m/%Y'");
}

}  // namespace caravan::files
