#pragma once

#include <vector>

#include "backup/backup.h"
#include "service/state/runs.h"

namespace caravan::service {

/// The backups, in order, that capture all that a job's events tell of. Each has just its diff,
/// key, partitions and `full`. One with none of those reads the table whole.
std::vector<backup::Request> PlanBackups(const Claim& claim);

}  // namespace caravan::service
