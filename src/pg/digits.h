#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pg/codec.h"

namespace caravan::pg {

using Int128 = __int128;
using UInt128 = unsigned __int128;

inline constexpr int kMaxDecimalDigits = 38;

inline constexpr auto kPowersOfTen = [] {
  std::array<UInt128, kMaxDecimalDigits + 1> powers{1};
  for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
  return powers;
}();

inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }

/// A decimal number of any length, as written: `-12.50e3`. Never passes through a float.
class Digits {
 public:
  static std::optional<Digits> Parse(std::string_view text);

  [[nodiscard]] bool negative() const { return negative_; }
  [[nodiscard]] bool is_zero() const { return highest_ < lowest_; }
  /// The powers of ten of the first and last digits that are not 0.
  [[nodiscard]] int64_t highest() const { return highest_; }
  [[nodiscard]] int64_t lowest() const { return lowest_; }
  /// How many places after the point were written, zeros included.
  [[nodiscard]] int64_t written_scale() const;
  /// The digit for that power of ten.
  [[nodiscard]] int At(int64_t power) const;

  [[nodiscard]] Verdict Fits(int precision, int scale) const;
  /// The number times ten to the `scale`. It must fit in 38 digits.
  [[nodiscard]] Int128 Scaled(int scale) const;

  /// Equal in value.
  bool operator==(const Digits& other) const;

 private:
  bool negative_ = false;
  std::string_view whole_;
  std::string_view fraction_;
  int64_t exponent_ = 0;
  int64_t highest_ = 0;
  int64_t lowest_ = 1;
};

/// Writes `value` divided by ten to the `scale`, in at most 42 + |scale| bytes.
char* WriteDecimal(Int128 value, int scale, char* out);

}  // namespace caravan::pg
