#include "health/document/amounts.h"

#include <fmt/format.h>

#include "core/units.h"

namespace caravan::document {

std::string Seconds(double seconds) {
  const double milliseconds = seconds * 1000;
  if (milliseconds < 1) return fmt::format("{:.2f}ms", milliseconds);
  if (milliseconds < 999.5)
    return fmt::format("{:.{}f}ms", milliseconds, milliseconds < 10 ? 1 : 0);
  return seconds < 10 ? fmt::format("{:.2f}s", seconds) : Duration(seconds);
}

std::string Percent(double part, double whole) {
  const double percent = whole > 0 ? 100 * part / whole : 0;
  return percent > 0 && percent < 1 ? "<1%" : fmt::format("{:.0f}%", percent);
}

}  // namespace caravan::document
