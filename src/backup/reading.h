#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "backup/task.h"

namespace caravan::backup {

class SegmentWriter;

/// Some rows of a task's table, and where their files are to be listed.
struct Reading {
  Task* task = nullptr;
  std::function<std::unique_ptr<Source>()> open;
  std::vector<store::File>* files = nullptr;
};

/// Writes the files, or in a dry run just finds the routes. A task whose rows cannot be read
/// fails, and the others go on. `segments` may be null.
void Read(const Run& run, std::span<const Reading> readings, SegmentWriter* segments);

}  // namespace caravan::backup
