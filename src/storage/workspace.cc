#include "storage/workspace.h"

#include <sys/file.h>

#include "core/names.h"

namespace caravan::storage {
namespace {

constexpr std::string_view kPrefix = ".caravan-staging-";

void RemoveIfPossible(const fs::path& path) {
  std::error_code ignored;  // The next sweep tries again.
  fs::remove_all(path, ignored);
}

}  // namespace

Workspace::~Workspace() {
  if (lock_) RemoveIfPossible(path_);
}

const fs::path& Workspace::path() {
  const std::scoped_lock guard(mutex_);
  // Until it is locked, another process may take the new folder for an abandoned one.
  while (!lock_) {
    path_ = parent_ / (std::string(kPrefix) + RandomId());
    if (mkdir(path_.c_str(), 0700) != 0) Fail("write in", parent_);
    lock_ = TryLockFolder(path_);
    if (!lock_ && errno != EWOULDBLOCK && errno != ENOENT) {
      const int code = errno;
      RemoveIfPossible(path_);
      Fail("lock a folder in", parent_, code);
    }
  }
  return path_;
}

bool Workspace::IsOne(const fs::path& path) {
  return path.filename().native().starts_with(kPrefix);
}

void Workspace::Sweep(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (!IsOne(entry->path())) continue;
    if (const Descriptor lock = TryLockFolder(entry->path())) RemoveIfPossible(entry->path());
  }
}

Descriptor TryLockFolder(const fs::path& path) {
  auto folder = Descriptor::Open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (!folder || flock(folder.number(), LOCK_EX | LOCK_NB) != 0) return Descriptor();
  struct stat locked{};
  const auto named = Stat(path);
  if (named && fstat(folder.number(), &locked) == 0 && locked.st_ino == named->st_ino) {
    return folder;
  }
  errno = EWOULDBLOCK;
  return Descriptor();
}

}  // namespace caravan::storage
