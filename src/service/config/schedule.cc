#include "service/config/schedule.h"

#include <algorithm>
#include <array>
#include <sstream>

#include "core/error.h"
#include "core/names.h"
#include "core/units.h"

namespace caravan::service {

using namespace std::chrono;

Schedule::Schedule(const std::string& text) {
  const auto refuse = [&] {
    throw Error(ErrorKind::kUsage, Excerpt(text) + " is not a schedule",
                R"(write "6h", "02:00", "02:00 Europe/Berlin" or "Sun 02:00")");
  };
  if (text.find(':') == std::string::npos) {
    try {
      interval_ = ParseDuration(text);
    } catch (const Error&) {
      refuse();
    }
    if (interval_ < 1s) refuse();
    return;
  }
  constexpr std::array<std::string_view, 7> kDays = {"sun ", "mon ", "tue ", "wed ",
                                                     "thu ", "fri ", "sat "};
  const auto* const day = std::ranges::find(kDays, ToLower(text.substr(0, 4)));
  if (day != kDays.end()) weekday_ = weekday(static_cast<unsigned>(day - kDays.begin()));
  std::istringstream rest(text.substr(weekday_ ? 4 : 0));
  unsigned hour = 0;
  unsigned minute = 0;
  char colon = 0;
  if (!(rest >> hour >> colon >> minute) || colon != ':' || hour > 23 || minute > 59) refuse();
  time_ = hours(hour) + minutes(minute);
  std::string zone;
  if (std::string more; rest >> zone >> more) refuse();
  try {
    if (!zone.empty()) zone_ = locate_zone(zone);
  } catch (const std::runtime_error&) {
    throw Error(ErrorKind::kUsage, "there is no time zone " + Excerpt(zone),
                "name one such as Europe/Berlin or UTC");
  }
}

Time Schedule::After(Time last) const {
  if (interval_) return last + *interval_;
  for (local_days day(floor<days>(last).time_since_epoch() - days(1));; day += days(1)) {
    if (weekday_ && weekday(day) != *weekday_) continue;
    // An hour that comes twice counts once, and one that is skipped ends with the change.
    const Time time = zone_ != nullptr ? Time(zone_->to_sys(day + time_, choose::earliest))
                                       : Time((day + time_).time_since_epoch());
    if (time > last) return time;
  }
}

}  // namespace caravan::service
