#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/change_set.h"
#include "core/table.h"
#include "pg/connection.h"

namespace caravan::postgres {

/// A boolean of a staging table: the row has values for the columns that only the target has.
inline constexpr const char* kKeptColumn = "_caravan_kept";

/// The rows of a change set, in a table.
struct StagedRows {
  TableName table;
  std::vector<std::string> columns;  // Of the target, in the order that kAbsentColumn counts them.
  int64_t rows = 0;
  bool has_actions = false;  // Without kChangeColumn, each is a kUpsert.
};

enum class Manner : std::uint8_t {
  /// Anyone's rows, in which a key may come twice. That throws, naming the key.
  kMerge,
  /// A store's rows, for which a target that does not fit throws warehouse::Drift. The staging
  /// table has kKeptColumn and all the target's columns. If the set truncates but has no actions,
  /// a key that stays keeps the values that only the target has.
  kReplica,
  /// The same, in a session that sets off no trigger and checks no foreign key.
  kBypassing,
};

/// Applies a change set to `target` with a few set-based statements, in the caller's transaction.
/// Remove() and Write() are each called once; in that order, unless may_remove_last().
class Applier {
 public:
  Applier(pg::Connection& session, ChangeSet changes, StagedRows staged, Table target,
          Manner manner);

  void Remove();
  void Write();
  [[nodiscard]] bool may_remove_last() const { return in_place_ && !changes_.truncate; }

  /// How many rows of the target it has inserted, updated or deleted.
  [[nodiscard]] int64_t writes() const { return writes_; }

  /// The columns by which staged rows meet the target's.
  static std::vector<std::string> JoinColumns(const ChangeSet& changes, const Table& target,
                                              const std::vector<std::string>& staged);

 private:
  /// The staged rows whose keys are NULL in the same places, and how they join the target. One
  /// join with IS NOT DISTINCT FROM would do for all, but it can be neither hashed nor indexed.
  /// In statements the staging table is s, and the target t.
  struct Group {
    std::string members = "true";
    std::string match = "true";
    std::array<int64_t, 6> rows{};  // By Action.

    [[nodiscard]] int64_t Count(std::initializer_list<Action> actions) const;
  };

  std::vector<Group> GroupByNulls(const std::vector<std::string>& by, const std::string& condition);
  [[nodiscard]] std::string Members(const Group& group,
                                    std::initializer_list<Action> actions) const;
  /// Conditions, each starting with AND, that between them let all of `members` meet the target.
  /// The time to plan a join grows with the square of the partitions that it may reach.
  std::vector<std::string> Spans(const std::string& members);
  /// The target, or as much of it as the rows that meet `members` join by the columns `by`.
  [[nodiscard]] std::string Reachable(const Group& group, const std::string& members,
                                      const std::vector<std::string>& by) const;
  /// The staged column, as the target's type.
  [[nodiscard]] std::string Value(const std::string& column, const std::string& staged_as) const;
  /// A select list of the target's columns, as the staged types.
  [[nodiscard]] std::string OldValues(const std::vector<std::string>& columns) const;
  [[nodiscard]] std::string AsStaged(const std::string& rows) const;
  /// Citus refuses most casts in an UPDATE, and takes them only in a result of its own.
  [[nodiscard]] std::string_view CastBarrier() const;
  [[nodiscard]] bool IsInKey(const std::string& column) const;
  [[nodiscard]] bool IsKeyUnique() const;

  void RequireUnique(const std::string& rows, const std::string& alias, std::string_view whose);
  void RefuseCascade() const;
  void RefuseNewIdentities(const std::string& joined);
  void RequireFound(int64_t found, int64_t wanted, std::string_view what) const;
  [[noreturn]] void ThrowDrift(const std::string& what) const;
  int64_t CountMatches(const Group& group, const std::string& members);

  /// Runs a statement on the target, and returns its count.
  int64_t Change(const std::string& sql);
  void FillAbsent();
  void KeepOwnColumns();
  int64_t Delete(const Group& group, std::initializer_list<Action> actions);
  void RemoveKeyGroups();
  int64_t Update(const Group& group, Action action);
  void WriteInPlace(const Group& group);
  int64_t Insert(const std::string& condition, const std::string& rows = {});

  void RemoveKeyless();
  void WriteKeyless();

  pg::Connection& session_;
  ChangeSet changes_;
  StagedRows staged_;
  Table target_;
  Manner manner_;
  std::string table_;
  std::string staging_;
  std::vector<std::string> key_;
  std::vector<std::string> written_;   // The staged columns that are not generated.
  std::vector<std::string> own_;       // Those that only the target has, and are carried over.
  std::vector<std::string> changing_;  // Those that an UPDATE sets,
  std::vector<std::string> fixed_;     // and those that none can.
  bool in_place_ = false;
  std::vector<Group> groups_;
  int64_t writes_ = 0;
};

/// Formats each name, quoted, into `pattern` as {0}.
std::string JoinEach(const std::vector<std::string>& names, std::string_view pattern,
                     std::string_view separator);

/// `INSERT INTO target (columns)`, overriding identity columns.
std::string InsertInto(const Table& target, const std::vector<std::string>& columns);

void RequireAllRows(const Table& target, int64_t written, int64_t staged);

}  // namespace caravan::postgres
