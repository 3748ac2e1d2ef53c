#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace caravan::storage {

/// Whether it is an `s3://`, `webhdfs://` or `swebhdfs://` URL. Those work wherever a path does,
/// and `stop` ends the waits for their servers.
bool IsRemote(std::string_view path);
/// Throws Error(kUsage) if such a URL is malformed. Sends nothing.
void CheckUrl(std::string_view url);

/// A remote folder holds this file while it is not whole.
inline constexpr std::string_view kPublishingMarker = "_caravan_publishing";

/// What a path leads to, through any symbolic links.
enum class Shape : std::uint8_t {
  kNothing,
  kFile,
  kFolder,
  kStream,  // `-`, a pipe or a device.
};

struct Entry {
  std::string path;
  Shape shape = Shape::kNothing;
  int64_t size = 0;     // Of a file.
  std::string version;  // Of a remote file: reading fails once another has replaced it.

  [[nodiscard]] std::string name() const { return path.substr(path.rfind('/') + 1); }
  /// For messages about reading it.
  [[nodiscard]] std::string label() const { return path == "-" ? "standard input" : path; }
};

Entry Inspect(const std::string& path, const std::stop_token& stop = {});

/// The nearest folder at or above `path`, which need not exist, that holds a file `name`. The
/// search ends where this user may not look.
std::optional<std::string> FindAbove(const std::string& path, std::string_view name,
                                     const std::stop_token& stop);

struct Contents {
  std::vector<Entry> entries;       // With `part-2` before `part-10`.
  std::vector<std::string> hidden;  // The names that start with a dot.
};

/// The empty path is the current folder.
Contents Children(const std::string& folder, const std::stop_token& stop = {});

/// Everything below `folder` but staged work, as sorted relative paths. Those of folders end in
/// `/`.
std::vector<std::string> List(const std::string& folder, const std::stop_token& stop = {});

/// A file in the making. Use from one thread at a time.
class Output {
 public:
  virtual ~Output() = default;

  virtual void Write(const arrow::BufferVector& buffers) = 0;
  /// Makes the bytes durable.
  virtual void Close() = 0;
};

/// Files that readers see all at once or never. Nothing is touched before the first call.
/// Destroyed unpublished, it removes them; what a killed process left is removed by the next
/// Staging in the same folder. Remote storage promises less: see docs/storage.md.
class Staging {
 public:
  virtual ~Staging() = default;

  /// `name` is a relative path in a staged folder, and otherwise empty. Safe from any thread.
  virtual std::unique_ptr<Output> Create(const std::string& name) = 0;

  /// A new local path for data that is never published. Safe from any thread.
  virtual std::string ScratchPath() = 0;

  /// In a staged folder, moves a finished file from below a ScratchPath() to `name`.
  virtual void Adopt(const std::string& path, const std::string& name);

  /// Called once every Output is closed.
  virtual void Publish() = 0;
};

/// What Publish() does about whatever is at the path by then.
enum class IfExists : std::uint8_t {
  kRefuse,  // Unless it is an empty folder.
  kReplace,
  kAdd,  // Folders only: their files stay, beside the new ones.
};

/// These refuse at once what is bound to fail. Missing parent folders are made by Publish().
std::unique_ptr<Staging> StageFile(const std::string& path, IfExists if_exists,
                                   const std::stop_token& stop = {});
std::unique_ptr<Staging> StageFolder(const std::string& path, IfExists if_exists,
                                     std::stop_token stop);

/// A Shape::kStream cannot be staged: its reader gets the bytes as they are written. If that
/// reader goes away, writing throws Error(kCancelled).
std::unique_ptr<Staging> PassThrough(const std::string& path, std::stop_token stop);

}  // namespace caravan::storage
