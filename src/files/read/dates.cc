#include "files/read/dates.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <span>

#include "core/error.h"
#include "core/names.h"

namespace caravan::files {
namespace {

constexpr std::array kDayFirst = {"%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"};
constexpr std::array kMonthFirst = {"%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y"};
constexpr std::array kUnmistakable = {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d",  "%Y-%b-%d",
                                      "%d %b %Y", "%d-%b-%Y", "%d/%b/%Y",  "%d. %b %Y",
                                      "%b %d %Y", "%b-%d-%Y", "%b %d, %Y", "%d %b, %Y"};
constexpr std::array kCompact = {"%Y%m%d"};

size_t LeadingDigits(std::string_view text) {
  return std::min(text.find_first_not_of("0123456789"), text.size());
}

/// What is left of `text` after a date in that format.
std::optional<std::string_view> Scan(const std::string& text, const char* format, std::tm& parts) {
  const char* rest = strptime(text.c_str(), format, &parts);
  // %Y also takes the 24 of 31/12/24.
  if (rest == nullptr || parts.tm_year + 1900 < 1000) return std::nullopt;
  return std::string_view(text).substr(rest - text.c_str());
}

/// The day in ISO 8601, with the time that `rest` holds, if any.
std::optional<std::string> Join(const std::tm& day, std::string_view rest) {
  std::string iso =
      fmt::format("{:04}-{:02}-{:02}", day.tm_year + 1900, day.tm_mon + 1, day.tm_mday);
  if (rest.empty()) return iso;
  const size_t gap = rest.find_first_not_of("T, ");
  if (gap == 0 || gap > 2) return std::nullopt;
  const auto time = RespellTime(rest.substr(gap));
  if (!time) return std::nullopt;
  return iso + ' ' + *time;
}

std::optional<std::string> ByAny(const std::string& text, std::span<const char* const> formats) {
  for (const char* format : formats) {
    std::tm day{};
    if (const auto rest = Scan(text, format, day)) return Join(day, *rest);
  }
  return std::nullopt;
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
  if (day_first == RespellDate(text, DateOrder::kMonthFirst).has_value()) {
    return DateOrder::kUnknown;
  }
  return day_first ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
}

std::optional<std::string> RespellDate(std::string_view text, DateOrder order) {
  constexpr size_t kLongest = 64;
  if (text.size() > kLongest) return std::nullopt;
  const std::string date(text);
  if (LeadingDigits(text) == 8) return ByAny(date, kCompact);
  auto iso = ByAny(date, order == DateOrder::kMonthFirst ? kMonthFirst : kDayFirst);
  if (!iso) return ByAny(date, kUnmistakable);
  // Those who write dots put the day first.
  const bool is_clear = order != DateOrder::kUnknown || text[LeadingDigits(text)] == '.' ||
                        iso == ByAny(date, kMonthFirst);
  return is_clear ? iso : std::nullopt;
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
  const auto unread = Scan(terminated, known.c_str(), parts);
  if (!unread) return std::nullopt;
  std::string rest(*unread);
  if (Uses(known, "z")) {
    const auto minutes = std::abs(parts.tm_gmtoff) / 60;
    rest.insert(0, fmt::format("{}{:02}:{:02}", parts.tm_gmtoff < 0 ? '-' : '+', minutes / 60,
                               minutes % 60));
  }
  if (Uses(known, "HIklTRr")) {
    rest.insert(0, fmt::format(" {}:{:02}:{:02}", parts.tm_hour, parts.tm_min, parts.tm_sec));
  }
  return Join(parts, rest);
}

std::optional<std::string> RespellTime(std::string_view text) {
  std::array<int, 3> clock{};
  size_t count = 0;
  for (; count < 3 && (count == 0 || text.starts_with(':')); ++count) {
    if (count > 0) text.remove_prefix(1);
    const size_t digits = LeadingDigits(text);
    if (digits != 2 && (digits != 1 || count > 0)) return std::nullopt;
    clock[count] = std::stoi(std::string(text.substr(0, digits)));
    text.remove_prefix(digits);
  }
  if (count < 2) return std::nullopt;
  std::string fraction;
  if (count == 3 && (text.starts_with('.') || text.starts_with(','))) {
    const size_t end = 1 + LeadingDigits(text.substr(1));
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
