#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "follow/target.h"

namespace caravan::follow {

struct FollowOptions {
  std::vector<std::string> pauses;  // Daily windows: `01:00-06:00 Europe/Berlin`.
  /// Asked before each look at the store. Once it gives a version, following ends when the target
  /// has that, or with the error that keeps it from there. Without it, it ends when the job does.
  std::function<std::optional<store::Version>()> last_version;
};

/// Keeps a target at the latest version, except in a pause, and registers it with the store.
/// Outlasts outages of either. Returns how its tables stand in the end.
std::vector<Standing> Follow(const std::string& store, Target& target, const FollowOptions& options,
                             Job& job);

}  // namespace caravan::follow
