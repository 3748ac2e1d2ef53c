#pragma once

#include <string>

#include "service/engine/shared.h"

namespace caravan::service {

/// Tells the store how its mirrors' targets stand, as a follower would: `caravan status` then shows
/// them, and expiry keeps what they need. Lets go of those that are no longer configured.
void RegisterTargets(Shared& shared, const std::string& name, const store::Store& store);

}  // namespace caravan::service
