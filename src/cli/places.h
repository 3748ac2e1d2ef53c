#pragma once

#include <string>

namespace caravan::cli {

/// A URL or path. `@name` is looked up under [places] in `config`, or else in the file that
/// CARAVAN_CONFIG names, or else in ./caravan.toml.
std::string ResolvePlace(const std::string& place, const std::string& config);

}  // namespace caravan::cli
