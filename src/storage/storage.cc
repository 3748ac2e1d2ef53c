#include "storage/storage.h"

#include <algorithm>
#include <cstring>

#include "storage/posix.h"
#include "storage/remote/places.h"
#include "storage/settings.h"
#include "storage/workspace.h"

namespace caravan::storage {
namespace {

Contents ChildrenOnDisk(const std::string& folder) {
  std::error_code error;
  const fs::directory_iterator children(folder.empty() ? "." : folder, error);
  if (error) Fail("list", folder, error.value());
  Contents contents;
  for (const auto& child : children) {
    const std::string name = child.path().filename();
    if (name.starts_with('.')) {
      contents.hidden.push_back(name);
      continue;
    }
    Entry entry = Inspect(folder.empty() && name != "-" ? name : child.path().string());
    if (entry.shape == Shape::kNothing) Fail("read", entry.path, ENOENT);
    contents.entries.push_back(std::move(entry));
  }
  return contents;
}

}  // namespace

Settings& ProcessSettings() {
  static Settings settings;
  return settings;
}

bool IsRemote(std::string_view path) {
  return path.starts_with("s3://") || path.starts_with("webhdfs://") ||
         path.starts_with("swebhdfs://");
}

void CheckUrl(std::string_view url) { Url::Parse(url); }

void Staging::Adopt(const std::string& path, const std::string& /*name*/) {
  Fail("publish", path, ENOTSUP);
}

Entry Inspect(const std::string& path, const std::stop_token& stop) {
  if (IsRemote(path)) return remote::Inspect(path, stop);
  RequirePath(path);
  if (path == "-") return {path, Shape::kStream};
  const auto status = Stat(path);
  if (!status) return {path, Shape::kNothing};
  if (S_ISREG(status->st_mode)) return {path, Shape::kFile, status->st_size};
  return {path, S_ISDIR(status->st_mode) ? Shape::kFolder : Shape::kStream};
}

std::optional<std::string> FindAbove(const std::string& path, std::string_view name,
                                     const std::stop_token& stop) {
  if (IsRemote(path)) return remote::FindAbove(path, name, stop);
  std::error_code ignored;
  fs::path folder = fs::weakly_canonical(fs::absolute(path.empty() ? "." : path), ignored);
  for (; !fs::exists(folder / name, ignored); folder = folder.parent_path()) {
    if (!folder.has_relative_path()) return std::nullopt;
  }
  return folder;
}

Contents Children(const std::string& folder, const std::stop_token& stop) {
  Contents contents = IsRemote(folder) ? remote::Children(folder, stop) : ChildrenOnDisk(folder);
  std::ranges::sort(contents.entries, [](const Entry& a, const Entry& b) {
    return strverscmp(a.path.c_str(), b.path.c_str()) < 0;
  });
  return contents;
}

std::vector<std::string> List(const std::string& folder, const std::stop_token& stop) {
  if (IsRemote(folder)) return remote::List(folder, stop);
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
