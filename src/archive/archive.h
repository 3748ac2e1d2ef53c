#pragma once

#include <arrow/type_fwd.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "archive/fresh_file.h"
#include "archive/offsets.h"
#include "archive/settings.h"
#include "storage/folder.h"

namespace caravan::delta {
class Log;
struct State;
}  // namespace caravan::delta

namespace caravan::archive {

/// Uploaded files, and the offsets whose kept rows are just those in the files.
struct Delivery {
  std::vector<delta::Add> files;
  std::vector<Advance> advances;  // At most one for each partition.

  // Archive::Deliver() keeps these, to recognise a try whose reply was lost.
  std::string id;
  std::optional<delta::Version> tried;
};

struct Receipt {
  /// Partitions that are no longer where their Advance starts: another process has moved them.
  std::vector<int> fenced;
  /// The files were uploaded so long ago that they were taken for a dead process's.
  bool swept = false;

  /// Otherwise nothing was: drop the rows, and go on from Archive::positions().
  [[nodiscard]] bool committed() const { return fenced.empty() && !swept; }
};

/// A Delta table of one topic's messages. Any number of processes may have it open. Safe from any
/// thread, though each call may wait for another's requests to the storage. After an Error, any
/// call may be made again.
class Archive {
 public:
  /// Whether the folder holds a Delta table, which Open() then takes or refuses.
  static bool IsAt(storage::Folder& folder);
  /// Null if the folder holds no Delta table. Throws if it holds another, or a newer format.
  static std::unique_ptr<Archive> Open(storage::Folder& folder);
  /// As Open(), but throws if there is none.
  static std::unique_ptr<Archive> Require(storage::Folder& folder);
  /// Creates it with `columns` in an empty folder, or else opens it and adopts `settings`.
  static std::unique_ptr<Archive> OpenToWrite(storage::Folder& folder, const Settings& settings,
                                              const arrow::FieldVector& columns);
  ~Archive();

  /// Throws unless OpenToWrite() would take them.
  void RequireCompatible(const Settings& wanted) const;

  /// Catches up with other processes. Every commit does so too.
  void Refresh();

  [[nodiscard]] storage::Folder& folder() const { return folder_; }
  [[nodiscard]] Settings settings() const;
  [[nodiscard]] Positions positions() const;
  /// Without kDayColumn. It is the same object until columns are added.
  [[nodiscard]] std::shared_ptr<arrow::Schema> schema() const;

  /// Appends those that it lacks, by name and ignoring case, while it has fewer than `most`, and
  /// returns the schema. Columns never change or go, so where another process was first, its type
  /// and metadata stand. For the types and names that are allowed, see delta/schema.h.
  std::shared_ptr<arrow::Schema> AddColumns(const arrow::FieldVector& columns, int most);

  /// Gives the file a new name and writes it where no reader looks yet.
  void Upload(FreshFile& file);
  /// Commits all of it or nothing. After an Error, pass the same object again. Never delete its
  /// files: the Sealer does.
  Receipt Deliver(Delivery& delivery);

  /// Calls `look` with the state, which it must not keep.
  void Inspect(const std::function<void(const delta::State&)>& look) const;
  /// Commits what `change` makes of the latest state, asking again whenever another process was
  /// quicker. Returns false once it makes nothing. Neither function may call this object.
  bool Update(const std::function<std::optional<delta::Commit>(const delta::State&)>& change);

 private:
  Archive(storage::Folder& folder, std::unique_ptr<delta::Log> log);

  storage::Folder& folder_;
  mutable std::mutex mutex_;
  std::unique_ptr<delta::Log> log_;
  mutable std::string schema_text_;
  mutable std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace caravan::archive
