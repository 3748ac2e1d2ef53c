#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/job.h"
#include "core/sink.h"
#include "files/write/encoding.h"
#include "storage/storage.h"

namespace caravan::files {

/// Where the rows of a table or partition go, and in what form.
struct FilePlan {
  std::string label;
  std::shared_ptr<const Encoding> encoding;
  storage::Staging* staging = nullptr;
  /// Where in the staging the files go: empty, or ending in a slash.
  std::string folder;
  /// The name of each file in `folder`, given its number.
  std::function<std::string(int)> name;
  int64_t file_size = 0;  // 0: just one file.
  bool keep_order = true;
};

/// Writes one table into a file or a series of them, of which there is always at least one.
/// Batches are conformed to `columns`, unless that is empty.
std::unique_ptr<Sink> MakeFileSink(FilePlan plan, std::vector<Column> columns, Job& job);

}  // namespace caravan::files
