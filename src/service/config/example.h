#pragma once

#include <string_view>

namespace caravan::service {

/// What `caravan init` writes.
std::string_view ExampleConfig();

}  // namespace caravan::service
