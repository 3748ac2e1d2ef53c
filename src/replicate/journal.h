#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "changes/fold.h"
#include "core/job.h"
#include "core/source.h"
#include "replicate/batching.h"
#include "store/commit.h"

namespace caravan::store {
class Store;
}

namespace caravan::replicate {

class BatchWriter;
class Journal;
struct Round;

/// One table of a Journal, which owns it. Nothing done to it is stored before the next Commit().
class Track {
 public:
  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] const Table& table() const { return table_; }
  /// What the capture keeps with the table, such as its identity at the source.
  [[nodiscard]] const std::string& note() const { return note_; }
  void SetNote(std::string note);

  /// Gives the table's definition and name from here on, and the mode and key of its changes. Call
  /// it before the first Add() of each run. Changes that wait are carried over to the new columns,
  /// as changes::TraceColumns() matches them. It may be called within a source transaction.
  void Define(Table table, const ChangeSet& kind);

  /// `change` has the columns of table().
  void Add(const changes::Change& change);
  void Truncate();

  /// Forgets the changes that wait. Those that follow are kept out of the store until Fill().
  void Restart();
  /// Gives the rows, with the definition `rows`, that the table had at the last Restart(), or when
  /// it was added. `files` come from Journal::Copy(), or are none for an empty table.
  void Fill(Table rows, std::vector<store::File> files);

 private:
  friend class Journal;
  enum class End : std::uint8_t { kNone, kDropped, kReleased };
  struct Base {
    Table rows;
    std::vector<store::File> files;
  };

  Track(Journal& journal, std::string id, Table table)
      : journal_(journal), id_(std::move(id)), table_(std::move(table)) {}

  changes::Fold& fold();
  [[nodiscard]] bool has_changes() const { return !steps_.empty() || (fold_ && !fold_->empty()); }
  [[nodiscard]] bool has_pending() const;
  void ForgetChanges();
  void Edit();

  Journal& journal_;
  std::string id_;
  Table table_;
  ChangeSet kind_;
  std::string note_;
  std::optional<Base> base_;
  std::vector<changes::Step> steps_;  // What came before `fold_`, under another definition.
  std::unique_ptr<changes::Fold> fold_;
  int64_t bytes_ = 0;  // Of the changes that wait.
  bool is_stored_ = false;
  bool is_waiting_ = false;  // For Fill().
  bool is_edited_ = false;   // Its definition or note.
  End end_ = End::kNone;
};

/// Writes one stream into a store, which must exist: folds its changes under one memory budget, and
/// writes each batch while the next is read. Use it from one thread.
/// After an error it is good for nothing more, and the store has whole commits only.
class Journal {
 public:
  Journal(const std::string& store, std::string stream, const Batching& batching, Job& job);
  ~Journal();

  /// That of the stream's latest commit when this was opened; empty for a new stream.
  [[nodiscard]] const std::string& position() const { return position_; }
  /// As of the latest Commit(), or the store's.
  [[nodiscard]] bool is_whole() const { return is_whole_; }
  [[nodiscard]] const Batching& batching() const { return batching_; }
  /// For its folder and id. Its state is that of when this was opened.
  [[nodiscard]] const store::Store& store() const { return *store_; }

  /// The stream's tables, with the definitions and notes that they were last given.
  [[nodiscard]] std::vector<Track*> tracks() const;
  /// A table that waits for Fill(). If the stream once had one of that name, this goes on with its
  /// history. Throws Refusal if another producer has the name.
  Track& Add(Table table, const ChangeSet& kind);
  /// The source has dropped the table. The track must not be used again.
  void Drop(Track& track);
  /// The table stays in the store as it is, but leaves the stream. Likewise.
  void Release(Track& track);

  /// Writes the rows of each source side by side, for Track::Fill(). Safe from any other thread.
  std::vector<std::vector<store::File>> Copy(std::vector<std::unique_ptr<Source>> sources,
                                             Job& job);

  /// Whether Commit() has anything to store but the position.
  [[nodiscard]] bool has_pending() const;
  /// Whether the batch has reached its rows or bytes.
  [[nodiscard]] bool is_full() const {
    return rows_ >= batching_.rows || bytes_ >= batching_.bytes;
  }
  /// Whether it is full, or has changes that are `every` old. Cheap.
  [[nodiscard]] bool is_due() const;
  /// The bytes of all changes that wait, in memory or on disk.
  [[nodiscard]] int64_t backlog() const { return backlog_; }
  /// What has been made durable.
  [[nodiscard]] Totals totals() const;

  /// Ends the batch, at the end of a source transaction, and returns once the one before it is
  /// durable. `durable` is called from another thread when this one is. `whole` says that all the
  /// stored tables show one moment of the source; while one waits for Fill() they never do.
  ///
  /// A table with both a Fill() and changes takes two versions. The first has the filled rows and
  /// the note, but the position before, and is not whole.
  void Commit(std::string position, bool whole, std::function<void()> durable = {});
  /// Waits until all is durable, and returns the store's version.
  store::Version Flush();
  /// Throws if writing has failed. Commit() and Flush() do too.
  void ThrowIfFailed();

 private:
  friend class Track;
  using Clock = std::chrono::steady_clock;

  void Count(Track& track, int64_t bytes);
  void KeepToBudget();
  void Collect(Track& track, Round& filled, Round& changed, Round& dropped);

  std::string stream_;
  Batching batching_;
  Job& job_;
  std::unique_ptr<store::Store> store_;
  std::string position_;
  bool is_whole_ = true;
  std::vector<std::unique_ptr<Track>> tracks_;
  std::map<TableName, std::string> former_;  // The ids of those that have left.
  std::string committed_;                    // The position of the latest Commit().
  int64_t budget_;                           // For the folds of one batch.
  int64_t backlog_ = 0;
  int64_t rows_ = 0;
  int64_t bytes_ = 0;
  int64_t unweighed_ = 0;  // Bytes added since the budget was last looked at.
  std::optional<Clock::time_point> begun_;
  std::unique_ptr<BatchWriter> writer_;
};

/// Throws Refusal if the store has a table of that name from another producer than `stream`.
void RequireOwn(const store::Store& store, const std::string& stream, const TableName& name);

}  // namespace caravan::replicate
