#pragma once

#include <arrow/io/interfaces.h>

#include <memory>
#include <string>
#include <vector>

#include "storage/remote/remote.h"

namespace caravan::storage {

/// One version of a remote file. Reading throws if that is replaced, and so never mixes two.
struct Download {
  Remote remote;
  std::string key;
  int64_t size = 0;
  std::string version;

  /// From start to end, a little ahead of the reader.
  [[nodiscard]] std::shared_ptr<arrow::io::InputStream> Stream() const;
  /// Each read is a request, unless it lies in `ranges`: those are fetched now, in few requests,
  /// into a local file that has no name.
  [[nodiscard]] std::shared_ptr<arrow::io::RandomAccessFile> Open(
      std::vector<arrow::io::ReadRange> ranges = {}) const;

  /// Null unless `file` came from Open().
  static const Download* Behind(const arrow::io::RandomAccessFile& file);
};

}  // namespace caravan::storage
