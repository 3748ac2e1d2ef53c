#pragma once

#include <arrow/type_fwd.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "storage/storage.h"

namespace caravan::storage {

namespace fs = std::filesystem;

/// Owns a file descriptor, or is false.
class Descriptor {
 public:
  explicit Descriptor(int owned = -1) noexcept : number_(owned) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  /// On failure the result is false and errno says why.
  static Descriptor Open(const fs::path& path, int flags);

  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int number() const { return number_; }
  /// Leads to the open file even if that has no name.
  [[nodiscard]] fs::path path() const;

 private:
  int number_;
};

/// Throws "cannot <verb> <path>: <cause>".
[[noreturn]] void Fail(std::string_view verb, const fs::path& path, int code = errno);
[[noreturn]] void FailAsExisting(const std::string& path);
[[noreturn]] void FailAsOccupied(const std::string& folder);
[[noreturn]] void FailAsNoFolder(const std::string& path);

/// Refuses a URL that other commands take, which would make a folder called `kafka:`.
void RequirePath(std::string_view place);

/// A file in TMPDIR that has no name, and so cannot be left behind; and what errors call it.
Descriptor TemporaryFile();
std::string TemporaryLabel();

/// Follows symbolic links; nullopt if there is nothing.
std::optional<struct stat> Stat(const fs::path& path);

/// The absolute path without symbolic links, even if it, or a link's target, does not exist yet.
fs::path Resolve(const fs::path& path);

/// The closest folder above `path` that exists. Throws unless files can be made in it.
fs::path NearestFolder(const fs::path& path);

/// Makes `folder` and its missing parents, durably.
void MakeFolders(const fs::path& folder);
void SyncFolder(const fs::path& folder);

/// Runs a step that follows the publishing of `label`. Its errors become kOutcomeUnknown.
void AfterPublishing(const std::string& label, const std::function<void()>& step);

/// Gives `to` the permissions of `from` and, where this user may, its owner. Does nothing if
/// `from` is missing.
void CopyAccess(const fs::path& from, const fs::path& to);

/// `label` names the file in errors. `stop` ends a wait for a slow reader.
void WriteAll(const Descriptor& file, const arrow::BufferVector& buffers, const std::string& label,
              const std::stop_token& stop = {});

/// Writes to a regular file. If `sync_later` is given, Close() calls it in place of making a small
/// file durable.
std::unique_ptr<Output> MakeDiskOutput(Descriptor file, std::string label,
                                       std::function<void()> sync_later = nullptr);

}  // namespace caravan::storage
