#pragma once

#include <optional>
#include <string_view>

namespace caravan::service::web {

/// The contents of a file of page/, or of openapi.json, which the build puts in the program.
std::optional<std::string_view> FindFile(std::string_view name);

/// By the end of `name`.
std::string_view MediaType(std::string_view name);

}  // namespace caravan::service::web
