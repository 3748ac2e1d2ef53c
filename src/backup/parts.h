#pragma once

#include <span>

#include "backup/task.h"

namespace caravan::backup {

/// Throws Error(kUsage) unless each --partition is one of these tables'.
void RequirePartitions(const Request& request, std::span<const Task> tasks);

/// Lists the parts of a snapshot, with the last one's files for those that need not be read.
void ChooseParts(const Run& run, Task& task);

}  // namespace caravan::backup
