#include "core/clock.h"

#include <fmt/chrono.h>

namespace caravan {

std::string FormatTime(Time time) { return fmt::format("{:%FT%T}Z", time); }

}  // namespace caravan
