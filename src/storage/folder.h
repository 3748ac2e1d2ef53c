#pragma once

#include <arrow/io/type_fwd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "storage/storage.h"

namespace caravan::storage {

/// Whole files below one root, on a disk, S3 or HDFS, with no more than all three can promise.
/// Names are relative paths, and folders come and go with their files. "Not there" is never
/// confused with a failure, which throws once retries are used up. Safe from any thread.
class Folder {
 public:
  struct Listed {
    std::string name;  // Relative to the root.
    int64_t bytes = 0;
  };

  /// `place` is a path or a URL. Nothing is touched yet. Waits end once `stop` is asked for.
  static std::unique_ptr<Folder> Open(const std::string& place, std::stop_token stop);

  virtual ~Folder() = default;

  /// For people; never with a secret.
  [[nodiscard]] virtual std::string label() const = 0;
  [[nodiscard]] virtual bool is_remote() const = 0;

  virtual std::optional<int64_t> Size(const std::string& name) = 0;
  virtual std::optional<std::string> Read(const std::string& name) = 0;
  /// The file itself or a local copy that has no name; null if it is not there.
  virtual std::shared_ptr<arrow::io::RandomAccessFile> Fetch(const std::string& name) = 0;
  /// The same, but a remote file is fetched only as it is read: see Prefetch().
  virtual std::shared_ptr<arrow::io::RandomAccessFile> OpenRanges(const std::string& name) {
    return Fetch(name);
  }
  /// Every file at any depth below `prefix`, which is empty or ends in a slash, whose name sorts
  /// after `after`; in that order. Unless `after` is empty, the names must be ASCII.
  virtual std::vector<Listed> List(const std::string& prefix, const std::string& after) = 0;

  /// Makes the file appear whole and durable, unless there is one: of several who race, just one
  /// succeeds. False may also mean that an earlier try of this very call landed, so read the file
  /// to know whose it is. Throws Error(kOutcomeUnknown) if it may still land.
  virtual bool Create(const std::string& name, std::string_view bytes) = 0;
  /// The same for a file of any size. `write` gives the bytes, and does not call Close().
  virtual bool CreateLarge(const std::string& name, const std::function<void(Output&)>& write) = 0;
  /// Readers see the old bytes or the new.
  virtual void Overwrite(const std::string& name, std::string_view bytes) = 0;
  /// For a file of any size. It appears whole at Close(), in place of any other of that name, and
  /// is durable once Flush() has followed.
  virtual std::unique_ptr<Output> Write(const std::string& name) = 0;
  /// The same, but cheaper for many small files, under a new name that nobody else knows until
  /// Flush() has returned. Until then the file may be there in part, even after a crash.
  virtual std::unique_ptr<Output> WriteOwn(const std::string& name) { return Write(name); }
  virtual void Flush() = 0;
  /// Does nothing if it is not there.
  virtual void Remove(const std::string& name) = 0;
};

std::unique_ptr<Folder> OpenDiskFolder(const std::string& path);

}  // namespace caravan::storage
