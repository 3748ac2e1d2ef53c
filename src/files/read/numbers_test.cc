#include "files/read/numbers.h"

#include <gtest/gtest.h>

namespace caravan::files {
namespace {

TEST(RespellNumber, ReadsANumberWithEitherMark) {
  struct Case {
    std::string_view text, with_point, with_comma;  // Empty: it is no number.
  };
  const Case cases[] = {
      {"1234", "1234", "1234"},      {"1.5", "1.5", ""},
      {"-1,5", "", "-1.5"},          {"1,234", "1234", "1.234"},
      {"0,234", "", "0.234"},        {"1,234.50", "1234.50", ""},
      {"1.234.567", "", "1234567"},  {"1 234,5", "", "1234.5"},
      {"1'234.5", "1234.5", ""},     {"12,34,567", "1234567", ""},
      {"\u22121,5e3", "", "-1.5e3"}, {"31.12.2024", "", ""},
      {"1,234 567", "", ""},         {"", "", ""},
  };
  for (const auto& [text, with_point, with_comma] : cases) {
    EXPECT_EQ(RespellNumber(text, '.').value_or(""), with_point) << text;
    EXPECT_EQ(RespellNumber(text, ',').value_or(""), with_comma) << text;
  }
}

TEST(FitsDouble, RefusesDigitsThatADoubleWouldLose) {
  EXPECT_TRUE(FitsDouble("1.50E+03"));
  EXPECT_TRUE(FitsDouble("5e-324"));
  EXPECT_FALSE(FitsDouble("9007199254740993e0"));
  EXPECT_FALSE(FitsDouble("1e400"));
}

}  // namespace
}  // namespace caravan::files
