#pragma once

#include <string>

#include "files/format.h"
#include "files/write/compressor.h"
#include "files/write/destination.h"
#include "storage/storage.h"

namespace caravan::files {

/// What a path and the options come to, with nothing left open.
struct Target {
  storage::Shape shape = storage::Shape::kFile;  // Never kNothing.
  FileKind kind;
  Compression compression;

  char delimiter = ',';
  std::string null;
  bool header = true;
};

/// `existing` is what the path leads to now. Throws Error(kUsage) if the options contradict each
/// other or the name.
Target ChooseTarget(const std::string& path, storage::Shape existing, const WriteOptions& options);

}  // namespace caravan::files
