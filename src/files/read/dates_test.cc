#include "files/read/dates.h"

#include <gtest/gtest.h>

namespace caravan::files {
namespace {

TEST(RespellDate, ReadsWhatHasOnlyOneMeaning) {
  struct Case {
    std::string_view text, iso;  // Empty: refused.
  };
  const Case cases[] = {
      {"1.2.2024", "2024-02-01"},
      {"2024/12/31", "2024-12-31"},
      {"20241231", "2024-12-31"},
      {"31-Dec-2024", "2024-12-31"},
      {"December 1, 2024", "2024-12-01"},
      {"02/02/2024", "2024-02-02"},
      {"31.12.2024 12:05 AM", "2024-12-31 00:05:00"},
      {"2024-12-31T1:05:06,25 PM UTC", "2024-12-31 13:05:06.25Z"},
      {"01/02/2024", ""},
      {"31.12.24", ""},
      {"31.12.2024 10:00 EST", ""},
  };
  for (const auto& [text, iso] : cases) {
    EXPECT_EQ(RespellDate(text, DateOrder::kUnknown).value_or(""), iso) << text;
  }
}

TEST(RespellDate, FollowsAFormat) {
  struct Case {
    std::string text, format, iso;
  };
  const Case cases[] = {
      {"01/02/24", "%d/%m/%y", "2024-02-01"},
      {"01/02/24", "%d/%m/%Y", ""},
      {"01/02/2024 9:30", "%m/%d/%Y", "2024-01-02 09:30:00"},
      {"01/02/2024 09.30.01.5", "%m/%d/%Y %H.%M.%S.%f", "2024-01-02 09:30:01.5"},
      {"01/02/2024 09:30 -0130", "%m/%d/%Y %H:%M %z", "2024-01-02 09:30:00-01:30"},
  };
  for (const auto& [text, format, iso] : cases) {
    EXPECT_EQ(RespellDate(text, format).value_or(""), iso) << text;
  }
}

}  // namespace
}  // namespace caravan::files
