#include "pg/calendar.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/prefix.h"
#include "pg/digits.h"

namespace caravan::pg {
namespace {

// The calendar repeats every 400 years. Years start in March here, so that a leap day comes last.
constexpr int64_t kDaysPerCycle = 146097;
constexpr int64_t kDaysFromYearZeroTo1970 = 719468;

constexpr size_t kPlainDateLength = 10;

struct Date {
  int64_t year;  // 0 is 1 BC.
  int64_t month;
  int64_t day;
};

// Within a cycle everything fits in 32 bits, which divide faster.
uint32_t DaysBeforeYear(uint32_t year) { return year * 365 + year / 4 - year / 100; }
uint32_t DaysBeforeMonth(uint32_t months_after_march) { return (153 * months_after_march + 2) / 5; }

int64_t DaysOf(const Date& date) {
  const bool early = date.month <= 2;
  const int64_t year = date.year - (early ? 1 : 0);
  const int64_t cycle = FloorDivide(year, 400);
  return cycle * kDaysPerCycle + DaysBeforeYear(static_cast<uint32_t>(year - cycle * 400)) +
         DaysBeforeMonth(static_cast<uint32_t>(date.month + (early ? 9 : -3))) + date.day - 1 -
         kDaysFromYearZeroTo1970;
}

Date DateOf(int64_t days) {
  days += kDaysFromYearZeroTo1970;
  const int64_t cycle = FloorDivide(days, kDaysPerCycle);
  auto day = static_cast<uint32_t>(days - cycle * kDaysPerCycle);
  const uint32_t year = (day - day / 1460 + day / 36524 - day / 146096) / 365;
  day -= DaysBeforeYear(year);
  const uint32_t month = (5 * day + 2) / 153;
  const bool early = month >= 10;
  return {cycle * 400 + year + (early ? 1 : 0), early ? month - 9 : month + 3,
          day - DaysBeforeMonth(month) + 1};
}

bool Exists(const Date& date) {
  static constexpr std::array kLengths = {31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
  if (date.month < 1 || date.month > 12) return false;
  if (date.day < 1 || date.day > kLengths[date.month - 1]) return false;
  if (date.month != 2 || date.day != 29) return true;
  return date.year % 4 == 0 && (date.year % 100 != 0 || date.year % 400 == 0);
}

bool TakeNumber(std::string_view& text, size_t fewest, size_t most, int64_t& number) {
  size_t length = 0;
  for (number = 0; length < most && length < text.size() && IsDigit(text[length]); ++length) {
    number = number * 10 + (text[length] - '0');
  }
  text.remove_prefix(length);
  return length >= fewest;
}

/// Nearly every date has its digits in the same places.
bool StartsWithPlainDate(std::string_view text, Date& date) {
  if (text.size() < kPlainDateLength) return false;
  bool plain = text[4] == '-' && text[7] == '-';
  const auto two = [&](size_t at) {
    const unsigned tens = text[at] - '0';
    const unsigned ones = text[at + 1] - '0';
    plain &= std::max(tens, ones) < 10;
    return tens * 10 + ones;
  };
  date = {two(0) * 100 + two(2), two(5), two(8)};
  return plain;
}

bool TakeDate(std::string_view& text, Date& date) {
  if (StartsWithPlainDate(text, date)) {
    text.remove_prefix(kPlainDateLength);
    return true;
  }
  return TakeNumber(text, 4, 12, date.year) && TakePrefix(text, "-") &&
         TakeNumber(text, 1, 2, date.month) && TakePrefix(text, "-") &&
         TakeNumber(text, 1, 2, date.day);
}

void TakeFraction(std::string_view& text, Clock& clock) {
  for (int64_t unit = kMicrosPerSecond / 10; !text.empty() && IsDigit(text[0]); unit /= 10) {
    clock.micros += unit * (text[0] - '0');
    clock.finer |= unit == 0 && text[0] != '0';
    text.remove_prefix(1);
  }
}

std::optional<int32_t> ParseOffset(std::string_view text) {
  TakePrefix(text, " ");
  if (text == "Z" || text == "z" || text == "UTC" || text == "GMT") return 0;
  const bool west = TakePrefix(text, "-");
  if (!west && !TakePrefix(text, "+")) return std::nullopt;
  int64_t seconds = 0;
  for (const int64_t unit : {3600, 60, 1}) {
    int64_t part = 0;
    if (!TakeNumber(text, 2, 2, part) || part > (unit == 3600 ? 23 : 59)) return std::nullopt;
    seconds += part * unit;
    if (text.empty()) return static_cast<int32_t>(west ? -seconds : seconds);
    TakePrefix(text, ":");
  }
  return std::nullopt;
}

char* WriteTwo(int64_t number, char* out) {
  static constexpr auto kPairs = [] {
    std::array<std::array<char, 2>, 100> pairs{};
    for (int i = 0; i < 100; ++i) {
      pairs[i] = {static_cast<char>('0' + i / 10), static_cast<char>('0' + i % 10)};
    }
    return pairs;
  }();
  std::memcpy(out, &kPairs[number], 2);
  return out + 2;
}

char* WriteWithoutEra(const Date& date, char* out) {
  const int64_t year = date.year > 0 ? date.year : 1 - date.year;
  out = year < 10000 ? WriteTwo(year % 100, WriteTwo(year / 100, out))
                     : std::to_chars(out, out + 20, year).ptr;
  return WriteTwo(date.day, Append("-", WriteTwo(date.month, Append("-", out))));
}

char* WriteEra(const Date& date, char* out) { return date.year > 0 ? out : Append(" BC", out); }

}  // namespace

std::optional<Clock> ParseClock(std::string_view text) {
  int64_t hour = 0;
  int64_t minute = 0;
  int64_t second = 0;
  Clock clock;
  if (!TakeNumber(text, 1, 2, hour) || !TakePrefix(text, ":") || !TakeNumber(text, 2, 2, minute)) {
    return std::nullopt;
  }
  if (TakePrefix(text, ":")) {
    if (!TakeNumber(text, 2, 2, second)) return std::nullopt;
    if (TakePrefix(text, ".")) TakeFraction(text, clock);
  }
  clock.micros += (hour * 3600 + minute * 60 + second) * kMicrosPerSecond;
  if (minute > 59 || second > 59 || clock.micros > kMicrosPerDay) return std::nullopt;
  if (text.empty()) return clock;
  clock.offset = ParseOffset(text);
  return clock.offset ? std::optional(clock) : std::nullopt;
}

std::optional<Moment> ParseMoment(std::string_view text) {
  Date date{};
  if (!TakeDate(text, date) || date.year == 0) return std::nullopt;
  if (text.ends_with(" BC")) {
    text.remove_suffix(3);
    date.year = 1 - date.year;
  }
  if (!Exists(date)) return std::nullopt;
  if (text.empty()) return Moment{DaysOf(date)};
  const auto clock =
      TakePrefix(text, " ") || TakePrefix(text, "T") ? ParseClock(text) : std::nullopt;
  if (!clock) return std::nullopt;
  return Moment{DaysOf(date), *clock};
}

[[gnu::flatten]] bool ParsePlainDate(std::string_view text, int32_t& days) {
  Date date{};
  if (text.size() != kPlainDateLength || !StartsWithPlainDate(text, date) || date.year == 0 ||
      !Exists(date)) {
    return false;
  }
  days = static_cast<int32_t>(DaysOf(date));
  return true;
}

char* WriteDate(int64_t days, char* out) {
  const Date date = DateOf(days);
  return WriteEra(date, WriteWithoutEra(date, out));
}

char* WriteClock(int64_t seconds, int64_t nanos, char* out) {
  const int64_t hours = seconds / 3600;
  out = hours < 100 ? WriteTwo(hours, out) : std::to_chars(out, out + 20, hours).ptr;
  out = WriteTwo(seconds % 60, Append(":", WriteTwo(seconds / 60 % 60, Append(":", out))));
  if (nanos != 0) *out++ = '.';
  for (; nanos != 0; nanos = nanos % 100000000 * 10) {
    *out++ = static_cast<char>('0' + nanos / 100000000);
  }
  return out;
}

char* WriteTimestamp(int64_t seconds, int64_t nanos, bool utc, char* out) {
  const Date date = DateOf(FloorDivide(seconds, kSecondsPerDay));
  out = Append(" ", WriteWithoutEra(date, out));
  out = WriteClock(FloorRemainder(seconds, kSecondsPerDay), nanos, out);
  return WriteEra(date, utc ? Append("+00", out) : out);
}

}  // namespace caravan::pg
