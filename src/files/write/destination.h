#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/job.h"
#include "core/sink.h"
#include "files/format.h"

namespace caravan::files {

struct FilePlan;

struct WriteOptions {
  std::optional<FileKind> kind;  // Unset: from the path; Parquet for a folder, CSV for `-`.
  CsvOptions csv;
  Mode mode = Mode::kCreate;
  /// Empty: zstd inside Parquet and Arrow, and what the name says for text.
  std::string compression;
  int64_t file_size = 0;  // Start another file at about this many bytes; 0 is never.
  std::vector<std::string> partition_by;
  /// The path is a folder with an entry for each table, named as in TableName::label().
  bool many_tables = false;
  /// For files that are written elsewhere: makes the sink that stages them, in a folder a table.
  std::function<std::unique_ptr<Sink>(const FilePlan&, const Table&)> make_sink;
};

/// `path` is a file, a folder or `-`.
std::unique_ptr<Destination> OpenDestination(const std::string& path, WriteOptions options,
                                             Job& job);

}  // namespace caravan::files
