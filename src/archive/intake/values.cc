#include "archive/intake/values.h"

#include <arrow/type.h>
#include <arrow/util/decimal.h>

#include <algorithm>
#include <cmath>

#include "files/read/dates.h"
#include "files/read/numbers.h"
#include "pg/calendar.h"

namespace caravan::archive::intake {
namespace {

using Kind = Member::Kind;

constexpr size_t kDateLength = 10;

bool HasExponent(std::string_view number) {
  return std::ranges::any_of(number, [](char c) { return c > '9'; });
}

std::optional<pg::Moment> MomentOf(const Member& member) {
  if (member.kind != Kind::kString || !files::StartsWithIsoDate(member.text)) return std::nullopt;
  return pg::ParseMoment(member.text);
}

std::optional<int64_t> MicrosOf(const pg::Moment& moment) {
  const int64_t micros = moment.days * pg::kMicrosPerDay + moment.clock.micros -
                         moment.clock.offset.value_or(0) * pg::kMicrosPerSecond;
  return IsReadableTime(micros) ? std::optional(micros) : std::nullopt;
}

}  // namespace

std::optional<double> AsDouble(const Member& member) {
  constexpr size_t kSafeDigits = 15;
  const std::string_view number = member.json;
  double value = 0;
  if (!member.is_number() ||
      std::from_chars(number.begin(), number.end(), value).ec != std::errc()) {
    return std::nullopt;
  }
  // Past 2^53 a double may print as an integer that it is not.
  if (member.kind == Kind::kInteger && std::abs(value) >= 0x1p53) return std::nullopt;
  const bool is_safe = number.size() <= kSafeDigits && !HasExponent(number);
  return is_safe || files::FitsDouble(number) ? std::optional(value) : std::nullopt;
}

std::optional<std::array<uint64_t, 2>> AsDecimal(const Member& member,
                                                 const arrow::Decimal128Type& type) {
  const auto shape = member.is_number() ? files::ShapeOf(member.json) : std::nullopt;
  // The library does not notice every overflow.
  if (!shape || shape->has_exponent ||
      shape->whole_digits + std::max(shape->scale, type.scale()) >
          arrow::Decimal256::kMaxPrecision) {
    return std::nullopt;
  }
  arrow::Decimal256 value;
  int32_t scale = 0;
  if (!arrow::Decimal256::FromString(member.json, &value, nullptr, &scale).ok() ||
      !value.Rescale(scale, type.scale()).Value(&value).ok() ||
      !value.FitsInPrecision(type.precision())) {
    return std::nullopt;
  }
  const auto words = value.little_endian_array();
  return std::array{words[0], words[1]};
}

std::optional<int32_t> AsDate(const Member& member) {
  int32_t days = 0;
  if (member.kind != Kind::kString || !pg::ParsePlainDate(member.text, days)) return std::nullopt;
  return days;
}

std::optional<int64_t> AsTimestamp(const Member& member, bool needs_zone) {
  const auto moment = member.text.size() > kDateLength ? MomentOf(member) : std::nullopt;
  if (!moment || moment->clock.finer || (needs_zone && !moment->clock.offset)) return std::nullopt;
  return MicrosOf(*moment);
}

std::optional<int64_t> KafkaTime(int64_t milliseconds) {
  int64_t micros = 0;
  if (milliseconds == -1 || __builtin_mul_overflow(milliseconds, 1000, &micros) ||
      !IsReadableTime(micros)) {
    return std::nullopt;
  }
  return micros;
}

std::optional<int64_t> RoughTime(const Member& member) {
  if (const auto moment = MomentOf(member)) return MicrosOf(*moment);
  if (!member.is_number() && member.kind != Kind::kString) return std::nullopt;
  // The whole part is enough to tell the day.
  int64_t count = 0;
  const auto [end, error] = std::from_chars(member.text.begin(), member.text.end(), count);
  if (error != std::errc() || (end != member.text.end() && !member.is_number()))
    return std::nullopt;
  if (HasExponent(member.text)) {
    const double value = AsDouble(member).value_or(INFINITY);
    if (std::abs(value) > 9e18) return std::nullopt;
    count = static_cast<int64_t>(value);
  }
  const auto is_within = [count](int64_t limit) { return count > -limit && count < limit; };
  int64_t micros = pg::FloorDivide(count, 1000);
  if (is_within(100'000'000'000'000'000)) micros = count;
  if (is_within(100'000'000'000'000)) micros = count * 1000;
  if (is_within(100'000'000'000)) micros = count * pg::kMicrosPerSecond;
  return IsReadableTime(micros) ? std::optional(micros) : std::nullopt;
}

}  // namespace caravan::archive::intake
