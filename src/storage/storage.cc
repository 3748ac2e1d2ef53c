#include "storage/storage.h"

#include <arrow/io/file.h>

#include <algorithm>

#include "core/error.h"
#include "storage/posix.h"
#include "storage/workspace.h"

namespace caravan::storage {

Entry Inspect(const std::string& path) {
  if (path == "-") return Entry::kStream;
  const auto status = Stat(path);
  if (!status) return Entry::kNothing;
  if (S_ISDIR(status->st_mode)) return Entry::kFolder;
  return S_ISREG(status->st_mode) ? Entry::kFile : Entry::kStream;
}

std::vector<std::string> List(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (Workspace::IsOne(entry->path())) {
      entry.disable_recursion_pending();
      continue;
    }
    const bool is_folder = !entry->is_symlink() && entry->is_directory();
    names.push_back(entry->path().lexically_relative(folder).string() + (is_folder ? "/" : ""));
  }
  if (error) Fail("list", folder, error.value());
  std::ranges::sort(names);
  return names;
}

std::shared_ptr<arrow::io::RandomAccessFile> OpenInput(const std::string& path) {
  return Unwrap(arrow::io::ReadableFile::Open(path), "cannot read " + path);
}

}  // namespace caravan::storage
