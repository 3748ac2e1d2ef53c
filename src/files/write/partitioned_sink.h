#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "files/write/file_sink.h"

namespace caravan::files {

/// A table's columns, split into those that name folders and those that stay in the files.
struct Partitioning {
  /// Throws if a name is not a column's, or no column would be left.
  Partitioning(const Table& table, const std::vector<std::string>& names);

  Table whole;
  Table rest;
  std::vector<size_t> keys;           // Indices into `whole`, outermost folder first.
  std::vector<std::string> prefixes;  // For each key, as from PartitionPrefix().
};

/// Writes Hive partitions below `plan.folder`. Rows are first sorted into a scratch file and then
/// written a partition at a time, on `jobs` threads, so that however they arrive each partition
/// gets whole files and few are open at once.
std::unique_ptr<Sink> MakePartitionedSink(FilePlan plan, Partitioning partitioning, int jobs,
                                          Job& job);

}  // namespace caravan::files
