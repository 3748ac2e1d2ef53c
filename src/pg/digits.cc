#include "pg/digits.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace caravan::pg {
namespace {

bool TakeSign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative;
}

std::string_view TakeDigits(std::string_view& text) {
  const auto digits = text.substr(0, std::ranges::find_if_not(text, IsDigit) - text.begin());
  text.remove_prefix(digits.size());
  return digits;
}

}  // namespace

std::optional<Digits> Digits::Parse(std::string_view text) {
  Digits number;
  number.negative_ = TakeSign(text);
  number.whole_ = TakeDigits(text);
  if (text.starts_with('.')) number.fraction_ = TakeDigits(text = text.substr(1));
  if (number.whole_.empty() && number.fraction_.empty()) return std::nullopt;
  if (text.starts_with('e') || text.starts_with('E')) {
    const bool small = TakeSign(text = text.substr(1));
    const std::string_view power = TakeDigits(text);
    int32_t exponent = 0;
    if (std::from_chars(power.begin(), power.end(), exponent).ec != std::errc()) {
      return std::nullopt;
    }
    number.exponent_ = small ? -exponent : exponent;
  }
  if (!text.empty()) return std::nullopt;

  int64_t highest = number.exponent_ + std::ssize(number.whole_) - 1;
  int64_t lowest = number.exponent_ - std::ssize(number.fraction_);
  while (highest >= lowest && number.At(highest) == 0) --highest;
  if (highest < lowest) return number;
  while (number.At(lowest) == 0) ++lowest;
  number.highest_ = highest;
  number.lowest_ = lowest;
  return number;
}

int64_t Digits::written_scale() const {
  return std::max<int64_t>(std::ssize(fraction_) - exponent_, 0);
}

int Digits::At(int64_t power) const {
  power -= exponent_;
  if (power >= 0) return power < std::ssize(whole_) ? whole_[whole_.size() - 1 - power] - '0' : 0;
  return -power <= std::ssize(fraction_) ? fraction_[-power - 1] - '0' : 0;
}

Verdict Digits::Fits(int precision, int scale) const {
  if (is_zero()) return Verdict::kOk;
  if (highest_ >= precision - scale) return Verdict::kOutOfRange;
  return lowest_ < -scale ? Verdict::kInexact : Verdict::kOk;
}

Int128 Digits::Scaled(int scale) const {
  Int128 value = 0;
  if (is_zero()) return value;
  for (int64_t power = highest_; power >= -scale; --power) value = value * 10 + At(power);
  return negative_ ? -value : value;
}

bool Digits::operator==(const Digits& other) const {
  if (highest_ != other.highest_ || lowest_ != other.lowest_) return false;
  for (int64_t power = lowest_; power <= highest_; ++power) {
    if (At(power) != other.At(power)) return false;
  }
  return is_zero() || negative_ == other.negative_;
}

char* WriteDecimal(Int128 value, int scale, char* out) {
  if (value < 0) *out++ = '-';
  const UInt128 magnitude = value < 0 ? -static_cast<UInt128>(value) : value;
  if (scale > 0 && scale < 19 && magnitude >> 64 == 0) {
    // The fraction is written after a 1, which keeps its zeros and then gives way to the point.
    const auto unit = static_cast<uint64_t>(kPowersOfTen[scale]);
    char* const point = std::to_chars(out, out + 20, static_cast<uint64_t>(magnitude) / unit).ptr;
    out = std::to_chars(point, point + 20, unit + static_cast<uint64_t>(magnitude) % unit).ptr;
    *point = '.';
    return out;
  }
  std::array<char, kMaxDecimalDigits + 1> buffer;  // NOLINT(*-member-init): written next.
  char* const end =
      magnitude >> 64 == 0
          ? std::to_chars(buffer.begin(), buffer.end(), static_cast<uint64_t>(magnitude)).ptr
          : fmt::format_to(buffer.data(), "{}", magnitude);
  const std::string_view digits(buffer.data(), end);
  if (scale <= 0) return std::fill_n(Append(digits, out), value == 0 ? 0 : -scale, '0');

  const size_t whole = std::max<int64_t>(std::ssize(digits) - scale, 0);
  out = Append(whole == 0 ? "0" : digits.substr(0, whole), out);
  *out++ = '.';
  return Append(digits.substr(whole), std::fill_n(out, scale - std::ssize(digits), '0'));
}

}  // namespace caravan::pg
