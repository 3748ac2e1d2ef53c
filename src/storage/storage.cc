#include "storage/storage.h"

#include <algorithm>
#include <cstring>

#include "storage/posix.h"
#include "storage/workspace.h"

namespace caravan::storage {

void Staging::Adopt(const std::string& path, const std::string& /*name*/) {
  Fail("publish", path, ENOTSUP);
}

Entry Inspect(const std::string& path) {
  if (path == "-") return {path, Shape::kStream};
  const auto status = Stat(path);
  if (!status) return {path, Shape::kNothing};
  if (S_ISREG(status->st_mode)) return {path, Shape::kFile, status->st_size};
  return {path, S_ISDIR(status->st_mode) ? Shape::kFolder : Shape::kStream};
}

std::vector<Entry> Children(const std::string& folder) {
  std::error_code error;
  const fs::directory_iterator children(folder.empty() ? "." : folder, error);
  if (error) Fail("list", folder, error.value());
  std::vector<Entry> entries;
  for (const auto& child : children) {
    const std::string name = child.path().filename();
    if (name.starts_with('.')) continue;
    entries.push_back(Inspect(folder.empty() && name != "-" ? name : child.path().string()));
    if (entries.back().shape == Shape::kNothing) Fail("read", entries.back().path, ENOENT);
  }
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return strverscmp(a.path.c_str(), b.path.c_str()) < 0;
  });
  return entries;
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

}  // namespace caravan::storage
