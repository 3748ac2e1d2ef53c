#include "archive/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/names.h"
#include "delta/state.h"
#include "pg/calendar.h"

namespace caravan::archive {
namespace {

/// In `pattern`, `#` stands for a digit and `%` for a hex digit.
bool HasShape(std::string_view path, std::string_view pattern) {
  return std::ranges::equal(path, pattern, [](char c, char wanted) {
    const bool is_digit = c >= '0' && c <= '9';
    if (wanted == '%') return is_digit || (c >= 'a' && c <= 'f');
    return wanted == '#' ? is_digit : c == wanted;
  });
}

int64_t NumberAt(std::string_view path, size_t start) {
  int64_t number = 0;
  std::from_chars(path.data() + start, path.data() + path.size(), number);
  return number;
}

}  // namespace

std::string FormatDay(Day day) { return FormatTime(day).substr(0, 10); }

std::optional<Day> ParseDay(std::string_view text) {
  int32_t days = 0;
  if (!pg::ParsePlainDate(text, days)) return std::nullopt;
  return Day(std::chrono::days(days));
}

std::string FreshPath(Day day, Time stamp) {
  return fmt::format("{}{}_{:013}_{}.parquet", kFreshFolder, FormatDay(day), delta::ToMillis(stamp),
                     RandomId());
}

std::optional<Time> StampOf(const std::string& path) {
  if (!HasShape(path, "fresh/####-##-##_#############_%%%%%%%%%%%%%%%%.parquet"))
    return std::nullopt;
  return delta::FromMillis(NumberAt(path, path.find('_') + 1));
}

std::string ClosedPath(Day day, int columns) {
  return fmt::format("{}c{:04}_{}/{}.parquet", kClosedFolder, columns, FormatDay(day), RandomId());
}

std::optional<ClosedName> ParseClosedPath(const std::string& path) {
  if (!HasShape(path, "closed/c####_####-##-##/%%%%%%%%%%%%%%%%.parquet")) return std::nullopt;
  const size_t bar = path.find('_');
  const auto day = ParseDay(std::string_view(path).substr(bar + 1, 10));
  if (!day) return std::nullopt;
  return ClosedName{*day, static_cast<int>(NumberAt(path, bar - 4))};
}

std::optional<Day> DayOf(const std::string& path) {
  if (const auto closed = ParseClosedPath(path)) return closed->day;
  if (!StampOf(path)) return std::nullopt;
  return ParseDay(std::string_view(path).substr(std::string_view(kFreshFolder).size(), 10));
}

void RequireDay(const std::string& path, Day day) {
  if (DayOf(path) == day) return;
  throw delta::Damage(
      fmt::format("the log is damaged: it puts {} on {}", Excerpt(path), FormatDay(day)));
}

}  // namespace caravan::archive
