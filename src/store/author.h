#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/sink.h"
#include "core/source.h"
#include "store/lease.h"
#include "store/store.h"

namespace caravan::store {

/// Another writer has moved these tables, or the stream, since their entries were planned.
class Conflict : public Error {
 public:
  Conflict(const std::string& message, std::vector<std::string> tables)
      : Error(message, "look for a second backup or replicate of the same tables"),
        tables_(std::move(tables)) {}

  /// Their ids.
  [[nodiscard]] const std::vector<std::string>& tables() const { return tables_; }

 private:
  std::vector<std::string> tables_;
};

/// Writes files into a store, and commits them, any number of times. Expiry leaves its files alone
/// while it lives, and it removes those that it has not committed when it dies. Safe from any
/// thread, with Commit() counting as a method of the Store that is not const.
class Author {
 public:
  explicit Author(Store& store);
  ~Author();

  /// Once the sink has finished, `files` has what it wrote: nothing if there were no rows.
  std::unique_ptr<Sink> OpenSink(const Table& rows, std::vector<File>& files, Job& job);
  /// Pumps the source into such a sink.
  std::vector<File> Write(std::unique_ptr<Source> source, Job& job);
  /// A name for a file that is written some other way, such as by a segment.
  std::string NewPath();
  /// Removes files that will not be committed after all.
  void Discard(std::span<const File> files);

  /// Returns `known`, which must be from the latest version, if it has the same contents.
  Blob Keep(const Table& table, const Blob& known = {});
  Blob Keep(const Schema& schema, const Blob& known = {});

  /// Durable once it returns. Throws Conflict unless each entry's parent is its table's head, and
  /// each stream's version its latest; the commit may then be tried again without those.
  Version Commit(store::Commit commit);

 private:
  Blob KeepBytes(const std::string& bytes, const Blob& known);
  void ClosePack();
  [[nodiscard]] bool Owns(const std::string& path) const;
  void SetCommitted(const store::Commit& commit);
  std::string NewPath(std::string_view extension);

  Store& store_;
  Lease lease_;
  std::mutex mutex_;
  int64_t paths_ = 0;
  std::set<std::string> uncommitted_;
  std::mutex pack_mutex_;
  std::string pack_path_;
  std::string pack_;
};

}  // namespace caravan::store
