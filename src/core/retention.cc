#include "core/retention.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/units.h"

namespace caravan {

std::chrono::microseconds ParseRetention(const std::string& text) {
  const auto time = ParseDuration(text);
  for (size_t at = 0; (at = text.find('m', at)) != std::string::npos; ++at) {
    if (text[at + 1] >= 'a') continue;
    throw Error(ErrorKind::kUsage, fmt::format("{} could be minutes or months", Excerpt(text)),
                "write min for minutes, or mo for months");
  }
  return time;
}

}  // namespace caravan
