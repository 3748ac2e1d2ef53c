#include "service/config/schedule.h"

#include <gtest/gtest.h>

#include "core/error.h"

namespace caravan::service {
namespace {

using namespace std::chrono;

TEST(Schedule, FindsTheNextTime) {
  struct Case {
    std::string why, schedule;
    Time last, next;
  };
  const sys_days saturday = 2026y / March / 28;  // Berlin's clocks go forward on the Sunday.
  const sys_days sunday = 2026y / October / 25;  // And back.
  const std::vector<Case> cases = {
      {"an interval", "6h", saturday + 1h, saturday + 7h},
      {"later today", "02:00", saturday + 1h, saturday + 2h},
      {"not the same moment again", "02:00", saturday + 2h, saturday + 26h},
      {"a weekday", "Mon 2:30", saturday + 3h, saturday + 50h + 30min},
      {"a zone west of UTC", "23:00 America/New_York", saturday + 1h, saturday + 3h},
      {"a skipped hour", "02:30 Europe/Berlin", saturday + 12h, saturday + 25h},
      {"an hour that comes twice", "02:30 Europe/Berlin", sunday + 30min, sunday + 25h + 30min},
  };
  for (const auto& [why, text, last, next] : cases)
    EXPECT_EQ(FormatTime(Schedule(text).After(last)), FormatTime(next)) << why;
}

TEST(Schedule, RefusesWhatItCannotRead) {
  for (const char* text : {"", "0", "daily", "24:00", "02:60", "-1:00", "Sunday 02:00",
                           "02:00 Mars/Olympus", "02:00 UTC please", "02:00:00", "0 2 * * *"}) {
    EXPECT_THROW(Schedule{std::string(text)}, Error) << text;
  }
}

}  // namespace
}  // namespace caravan::service
