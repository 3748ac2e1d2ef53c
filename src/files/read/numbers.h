#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Numbers as people spell them. Nothing here goes through a double.
namespace caravan::files {

/// The parts of a number in PostgreSQL's spelling.
struct NumberShape {
  int whole_digits = 0;
  int scale = 0;
  bool has_point = false;
  bool has_exponent = false;
  /// It starts with a zero or a plus that its value would lose, as codes and phone numbers do.
  bool is_code = false;
};

/// nullopt unless `text` is digits with at most a sign, a point and an exponent.
std::optional<NumberShape> ShapeOf(std::string_view text);

/// NaN or an infinity, as PostgreSQL, Python or R writes it.
bool IsNonFinite(std::string_view text);

/// Whether the nearest double prints as the same number.
bool FitsDouble(std::string_view number);

/// `text` in PostgreSQL's spelling, if it is a number with that decimal mark. The other mark, a
/// space or an apostrophe may part the thousands.
std::optional<std::string> RespellNumber(std::string_view text, char mark);

/// The decimal mark with which alone `text` is a number: ',' for 1,5 and 1.234.567, none for 1,234.
std::optional<char> MarkShownBy(std::string_view text);

/// Whether `text` is one number with a decimal point and another with a decimal comma.
bool IsAmbiguousNumber(std::string_view text);

}  // namespace caravan::files
