#include "core/error.h"

#include <arrow/util/io_util.h>
#include <fmt/format.h>

namespace caravan {

void Check(const arrow::Status& status, std::string_view context) {
  if (status.ok()) return;
  const int code = arrow::internal::ErrnoFromStatus(status);
  const std::string cause = code != 0 ? std::generic_category().message(code) : status.message();
  throw Error(context.empty() ? cause : fmt::format("{}: {}", context, cause));
}

std::string Excerpt(std::string_view value) {
  constexpr size_t kLongest = 80;
  return fmt::format("{:?}{}", value.substr(0, kLongest), value.size() > kLongest ? "..." : "");
}

}  // namespace caravan
