#pragma once

#include <mutex>
#include <utility>

#include "storage/posix.h"

namespace caravan::storage {

/// A hidden folder for unpublished work, made on first use and removed with all that it holds.
/// It is locked for as long as its process lives, which tells it from one that was abandoned.
class Workspace {
 public:
  explicit Workspace(fs::path parent) : parent_(std::move(parent)) {}
  ~Workspace();

  /// Safe from any thread.
  const fs::path& path();
  [[nodiscard]] const fs::path& parent() const { return parent_; }

  static bool IsOne(const fs::path& path);
  /// Removes the workspaces that dead processes left in `folder`, as far as this user may.
  static void Sweep(const fs::path& folder);

 private:
  fs::path parent_;
  std::mutex mutex_;
  fs::path path_;
  Descriptor lock_;
};

/// Locks the folder that is at `path` now. The result is false if another holds the lock, if the
/// folder was moved meanwhile (both EWOULDBLOCK), or if it cannot be opened.
Descriptor TryLockFolder(const fs::path& path);

}  // namespace caravan::storage
