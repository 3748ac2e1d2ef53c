#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "replicate/journal.h"
#include "replicate/postgres/copier.h"
#include "replicate/postgres/fingerprint.h"

namespace caravan::replicate::wal {

/// A table that is captured, or is about to be.
struct Watched {
  enum class State : std::uint8_t {
    kStale,    // Its changes are passed over until it has a snapshot.
    kCopying,  // They wait for the snapshot that is being copied.
    kStreaming,
  };

  State state = State::kStale;
  TableName name;
  Track* track = nullptr;  // Null until a new table's copy begins.
  Fingerprint print;
  std::string stamp;  // Of the survey that it was last described from.
  std::vector<uint32_t> leaves;
  ColumnNames names;
  bool is_awaited = false;  // The stream is not whole without it.
  bool is_gone = false;     // But the stream may still have changes to it.
};

/// Follows the tables of a stream through DDL.
///
/// A survey shows DDL without saying where in the stream it belongs. The table takes its new
/// definition at once, older rows are mapped onto that, and no commit is whole until the stream has
/// passed the moment of the survey. What cannot be mapped is copied again.
class Roster {
 public:
  Roster(Journal& journal, const Position& position, Choice choice, Job& job);

  [[nodiscard]] const Choice& choice() const { return choice_; }
  /// The table that has this leaf, or null.
  [[nodiscard]] Watched* Find(uint32_t leaf);
  /// Changes whenever a result of Find(), or its state or columns, may have.
  [[nodiscard]] int64_t generation() const { return generation_; }

  /// Takes in what has changed. `session` is still in the survey's transaction.
  void Reconcile(const Survey& survey, pg::Connection& session);
  void MarkStale(Watched& table, const std::string& why);
  /// False if the stream has no such table.
  bool Resync(const std::string& id);
  /// The stream has changes to a relation that the survey lacks, and which may be a partition.
  /// Either it is gone, or the survey cannot see it yet.
  void NoticeStranger(bool is_gone);
  void AdvanceSequences(pg::Connection& session);

  /// The stale tables that can be copied now.
  [[nodiscard]] std::set<uint32_t> ToCopy(const Survey& survey) const;
  void BeginCopy(const Copier::Start& start);
  void EndCopy(const Copier::Start& start, Copier::Files files);

  /// Whether, since the last call, something has changed whose place in the stream is unknown.
  bool TakeDoubt() { return std::exchange(has_doubt_, false); }
  /// The stream has passed all that was in doubt.
  void Settle();

  /// The tables that are not streaming.
  [[nodiscard]] std::set<uint32_t> unready() const;
  [[nodiscard]] bool awaits_table() const;
  /// What keeps awaited tables from being copied.
  [[nodiscard]] const std::vector<Problem>& obstacles() const { return obstacles_; }
  /// The chosen tables that are not in the stream, since they cannot be captured.
  [[nodiscard]] const std::set<TableName>& left_out() const { return left_out_; }

 private:
  void SeeOff(const Survey& survey);
  void Welcome(const Found& found);
  void Report(const Found& found);
  void Update(Watched& table, const Found& found, Table after);
  void Record(Watched& table, const Found& found, Table definition, pg::Lsn since);
  void Index();

  Journal& journal_;
  Choice choice_;
  Job& job_;
  std::map<int64_t, Watched> tables_;  // By OID; negative where that is from another slot's time.
  std::unordered_map<uint32_t, Watched*> by_leaf_;
  int64_t generation_ = 0;
  bool has_doubt_;
  bool awaits_new_tables_;  // Only until the first survey.
  std::vector<Problem> obstacles_;
  std::set<TableName> left_out_;
  std::set<std::string> reported_;
};

}  // namespace caravan::replicate::wal
