#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/job.h"
#include "files/file_names.h"
#include "files/format.h"
#include "storage/input.h"

namespace caravan::files {

struct InputFile {
  storage::Entry entry;
  FileKind kind;
  std::vector<Partition> partitions;  // From the folders below the one that the user named.
};

/// The files of one table, in order: at least one, of one format and with the same partition keys.
/// `path` is a file, a pipe, a folder or, if there is nothing of that name, a glob.
std::vector<InputFile> ListFiles(const std::string& path, std::optional<FileKind> kind, Job& job);

}  // namespace caravan::files
