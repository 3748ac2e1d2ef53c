#include "core/units.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "core/error.h"
#include "core/names.h"

namespace caravan {

int64_t ParseSize(const std::string& text) {
  double number = 0;
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  std::string unit = ToLower(Trim(end));
  const size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit.front()) + 1;
  if (power > 0) unit.erase(0, 1);
  number *= std::pow(unit == "b" ? 1000 : 1024, power);
  if ((unit.empty() || unit == "b" || unit == "ib") && number >= 1 && number < 1e18) {
    return std::llround(number);
  }
  throw Error(ErrorKind::kUsage, fmt::format("{} is not a size", Excerpt(text)),
              "write it as 256MiB or 2GB");
}

std::chrono::microseconds ParseDuration(const std::string& text) {
  constexpr double kDay = 86400;
  // A month or a year is never shorter than one of the calendar.
  const std::map<std::string, double> seconds_in = {
      {"ms", 1e-3}, {"s", 1},        {"m", 60},         {"min", 60},      {"h", 3600},
      {"d", kDay},  {"w", 7 * kDay}, {"mo", 31 * kDay}, {"y", 366 * kDay}};
  double seconds = text.empty() ? -1 : 0;
  for (std::string_view rest = text; text != "0" && seconds >= 0 && !rest.empty();) {
    double number = -1;
    const char* const end =
        std::from_chars(rest.begin(), rest.end(), number, std::chars_format::fixed).ptr;
    rest.remove_prefix(end - rest.begin());
    const std::string_view name = rest.substr(0, rest.find_first_of("0123456789"));
    rest.remove_prefix(name.size());
    const auto unit = seconds_in.find(std::string(Trim(name)));
    seconds = number >= 0 && unit != seconds_in.end() ? seconds + number * unit->second : -1;
  }
  if (seconds >= 0 && seconds < 1e11) return std::chrono::microseconds(std::llround(seconds * 1e6));
  throw Error(ErrorKind::kUsage, fmt::format("{} is not a length of time", Excerpt(text)),
              "write it as 10s, 30m, 12h, 30d or 3y");
}

std::string Count(int64_t number) { return fmt::to_string(fmt::group_digits(number)); }

std::string Count(int64_t number, const std::string& noun) {
  return fmt::format("{} {}{}", Count(number), noun, number == 1 ? "" : "s");
}

std::string Bytes(int64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return Count(bytes, "byte");
  auto size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, kUnits[unit]);
}

std::string Duration(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  if (whole >= 3600) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  if (whole >= 60) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{:.{}f}s", seconds, whole >= 10 ? 0 : (whole >= 1 ? 1 : 2));
}

}  // namespace caravan
