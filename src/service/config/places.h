#pragma once

// The [places] of caravan.toml.

#include <string>

#include "service/config/section.h"

namespace caravan::service {

/// `given`, or else the file that CARAVAN_CONFIG names, or else ./caravan.toml.
std::string ConfigPath(const std::string& given);

/// Its text, or what `{ env = "NAME" }` or `{ file = "PATH" }` leads to.
std::string ReadPlace(const Section& places, const std::string& name);

/// Throws Error(kUsage) unless it is a path, or a URL of a kind that Caravan knows.
void RequireKnownKind(const std::string& place);

}  // namespace caravan::service
