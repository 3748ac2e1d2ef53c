#include "files/read/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "core/prefix.h"

namespace caravan::files {
namespace {

int TakeDigits(std::string_view& text) {
  size_t count = 0;
  while (count < text.size() && text[count] >= '0' && text[count] <= '9') ++count;
  text.remove_prefix(count);
  return static_cast<int>(count);
}

std::string SignificantDigits(std::string_view number) {
  std::string digits(number.substr(0, number.find_first_of("eE")));
  std::erase_if(digits, [](char c) { return c < '0' || c > '9'; });
  digits.erase(0, digits.find_first_not_of('0'));
  digits.erase(digits.find_last_not_of('0') + 1);
  return digits;
}

}  // namespace

std::optional<NumberShape> ShapeOf(std::string_view text) {
  NumberShape shape;
  shape.is_code = !TakePrefix(text, "-") && TakePrefix(text, "+");
  const bool starts_with_zero = text.starts_with('0');
  shape.whole_digits = TakeDigits(text);
  shape.has_point = TakePrefix(text, ".");
  shape.scale = TakeDigits(text);
  if (shape.whole_digits + shape.scale == 0) return std::nullopt;
  shape.is_code =
      (shape.is_code && !shape.has_point) || (starts_with_zero && shape.whole_digits > 1);
  if (text.empty()) return shape;
  shape.has_exponent = TakePrefix(text, "e") || TakePrefix(text, "E");
  if (!TakePrefix(text, "-")) TakePrefix(text, "+");
  if (!shape.has_exponent || TakeDigits(text) == 0 || !text.empty()) return std::nullopt;
  return shape;
}

bool IsNonFinite(std::string_view text) {
  if (text == "NaN" || text == "nan") return true;
  TakePrefix(text, "-");
  return text == "Infinity" || text == "inf" || text == "Inf";
}

bool FitsDouble(std::string_view number) {
  TakePrefix(number, "+");
  double value = 0;
  if (std::from_chars(number.begin(), number.end(), value).ec != std::errc()) return false;
  std::array<char, 32> printed{};
  const char* end =
      std::to_chars(printed.begin(), printed.end(), value, std::chars_format::scientific).ptr;
  return SignificantDigits({printed.data(), end}) == SignificantDigits(number);
}

std::optional<std::string> RespellNumber(std::string_view text, char mark) {
  std::string number;
  if (TakePrefix(text, "-") || TakePrefix(text, "\u2212")) {
    number = "-";
  } else if (TakePrefix(text, "+")) {
    number = "+";
  }
  const auto copy_digits = [&] {
    const char* digits = text.data();
    const int count = TakeDigits(text);
    number.append(digits, count);
    return count;
  };
  const bool starts_with_zero = text.starts_with('0');
  const int leading = copy_digits();
  for (const std::string_view separator :
       {mark == '.' ? "," : ".", " ", "\u00a0", "\u202f", "\u2009", "'", "\u2019"}) {
    if (!text.starts_with(separator)) continue;
    if (leading == 0 || leading > 3 || starts_with_zero) return std::nullopt;
    while (TakePrefix(text, separator)) {
      const int group = copy_digits();
      // In India all groups but the last have two digits.
      if (group != 3 && !(group == 2 && separator == "," && text.starts_with(separator))) {
        return std::nullopt;
      }
    }
    break;
  }
  if (TakePrefix(text, {&mark, 1})) {
    number += '.';
  } else if (text.starts_with('.')) {
    return std::nullopt;
  }
  number += text;
  if (!ShapeOf(number)) return std::nullopt;
  return number;
}

std::optional<char> MarkShownBy(std::string_view text) {
  if (text.find('.') == std::string_view::npos && text.find(',') == std::string_view::npos) {
    return std::nullopt;
  }
  const bool point = RespellNumber(text, '.').has_value();
  if (point == RespellNumber(text, ',').has_value()) return std::nullopt;
  return point ? '.' : ',';
}

bool IsAmbiguousNumber(std::string_view text) {
  const auto point = RespellNumber(text, '.');
  const auto comma = RespellNumber(text, ',');
  return point && comma && point != comma;
}

}  // namespace caravan::files
