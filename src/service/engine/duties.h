#pragma once

// What each kind of worker does, and how it is seen to be doing.

#include <optional>

#include "service/config/workers.h"
#include "service/engine/shared.h"

namespace caravan::service {

/// Works until `job` is cancelled, or throws; or does one turn, and returns the time of the next.
std::optional<Time> PerformDuty(Shared& shared, const WorkerEntry& entry, Job& job);

/// Fills in the targets, the lag and the retained log, and returns what keeps it from going on.
std::string Observe(Shared& shared, const WorkerEntry& entry, WorkerView& view, Job& job);

}  // namespace caravan::service
