#pragma once

// Settings as Delta's table properties.

#include <string>

#include "archive/settings.h"
#include "delta/actions.h"

namespace caravan::archive {

inline constexpr int kFormat = 1;
inline constexpr const char* kFormatProperty = "caravan.format";

Settings ReadSettings(const delta::Strings& properties);
void WriteSettings(const Settings& settings, delta::Strings& properties);

/// What `stored` becomes for a run that asks for `wanted`. Throws Error if they conflict.
Settings Adopt(Settings stored, const Settings& wanted, const std::string& label);

/// `3y`, `30d`, `90s`: as --keep takes it.
std::string FormatKeep(std::chrono::microseconds keep);

}  // namespace caravan::archive
