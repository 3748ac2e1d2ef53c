#pragma once

#include <optional>

#include "backup/reading.h"
#include "backup/task.h"

namespace caravan::backup {

/// Decides what the request's diff means for the task's table, and says why in its outcome:
/// nothing, a snapshot, or changes, whose rows are then the Reading. Needs the source's snapshot.
std::optional<Reading> JudgeDiff(const Run& run, Task& task, const Table& diff_table);

}  // namespace caravan::backup
