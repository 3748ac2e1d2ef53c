#pragma once

// What a backup says of the tables and schemas that it covers but does not read.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "backup/task.h"

namespace caravan::backup {

/// This producer's tables that the patterns cover and the source no longer has. Throws if a name
/// or pattern answers to nothing at the source or in the store. Needs the source's snapshot.
std::vector<store::Head> FindDropped(const Run& run, const store::State& state,
                                     const std::vector<std::string>& unmatched);

/// This producer's tables that are now partitions of one that was backed up.
std::vector<store::Head> FindAttached(const Run& run, const store::State& state,
                                      std::span<const Task> tasks);

/// Reads the schemas that are covered whole, and returns what a commit should say of them.
std::map<std::string, store::Blob> KeepSchemas(const Run& run, warehouse::Warehouse& database,
                                               const store::State& state, Outcome& outcome);

}  // namespace caravan::backup
