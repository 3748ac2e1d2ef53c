#pragma once

// Makes a fresh snapshot as small as its table's history allows.

#include <span>

#include "backup/task.h"

namespace caravan::backup {

/// Throws Error(kUsage) if --key suits none of the tables.
void RequireKey(const Request& request, std::span<const Task> tasks);

/// Sets the key to compare by, if the table is to be compared. Needs the source's snapshot.
void ChooseKey(const Run& run, Task& task);

/// Turns the written snapshot into changes, or into no entry at all, where it can.
void Shrink(const Run& run, Task& task);

}  // namespace caravan::backup
