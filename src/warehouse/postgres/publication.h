#pragma once

#include <span>
#include <vector>

#include "warehouse/postgres/applying.h"

namespace caravan::postgres {

/// Replica::Publish(). Closes the session if it throws.
std::vector<warehouse::Updated> PublishUpdates(ApplyingSession& session,
                                               std::span<const warehouse::Update> updates);

}  // namespace caravan::postgres
