#include "backup/diff.h"

#include <arrow/array/util.h>
#include <arrow/scalar.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backup/stamps.h"
#include "changes/matching.h"
#include "changes/passes.h"
#include "core/definition.h"
#include "core/pump.h"
#include "pg/connection.h"
#include "pg/type.h"

namespace caravan::backup {
namespace {

using Kind = Task::Kind;

struct Verdict {
  Kind kind;
  std::string reason;
};

template <typename... Values>
Verdict Snapshot(fmt::format_string<Values...> reason, Values&&... values) {
  return {Kind::kSnapshot, fmt::format(reason, std::forward<Values>(values)...)};
}

int64_t CountRows(const store::Entry& entry) {
  int64_t rows = 0;
  for (const store::File& file : entry.files()) rows += file.rows;
  return rows;
}

std::string ExpressionOf(const Table& table, const Column& column) {
  return column.generated ? table.definition->rules.at(column.name).expression : "";
}

class Judge {
 public:
  Judge(const Run& run, const Task& task, const Table& diff_table)
      : run_(run),
        diff_(run.request.diff),
        task_(task),
        diff_table_(diff_table),
        stamps_(run, task, diff_.column),
        value_(stamps_.Parse("--diff-value", diff_.value)),
        set_{.mode = ChangeSet::Mode::kKeyGroup} {
    const Table& table = task.table;
    const std::vector<std::string>& key =
        run.request.key.empty() ? table.primary_key : run.request.key;
    if (key.empty()) {
      throw Error(ErrorKind::kUsage, table.name.label() + " has no primary key",
                  "name the columns that the job deletes by with --key");
    }
    set_.key = table.Select(key).column_names();
    if (!diff_.delete_filter.empty()) {
      set_.delete_filter = changes::ParseDeleteFilter(diff_.delete_filter, table);
    }
    if (diff_.previous.empty()) return;
    previous_ = stamps_.Parse("--diff-previous", diff_.previous);
    if (stamps_.Compare(previous_, value_) >= 0) {
      throw Error(ErrorKind::kUsage, "--diff-previous must be lower than --diff-value");
    }
  }

  [[nodiscard]] Verdict Decide() const {
    if (run_.request.full) return Snapshot("--full asks for it");
    if (diff_.invalid) return Snapshot("the job calls its diff invalid");
    if (!task_.head) return Snapshot("the table has no earlier version");
    if (!task_.same_producer) return Snapshot("the table was taken over");
    if (!task_.same_columns) return Snapshot("the table's columns have changed");
    if (task_.lost_partitions) return Snapshot("a partition is gone, which no diff shows");
    if (const auto verdict = CheckColumns()) return *verdict;
    const auto mark = MarkOf(task_.last);
    if (!mark) return Snapshot("its last version has no watermark to place the diff after");
    return stamps_.Compare(value_, *mark) > 0 ? DecideNewer(*mark) : DecideOlder(*mark);
  }

  [[nodiscard]] const ChangeSet& set() const { return set_; }
  [[nodiscard]] store::DiffMark mark() const {
    return {stamps_.column(), value_, diff_table_.name};
  }
  [[nodiscard]] std::string Condition(std::string_view operation, const std::string& value) const {
    return fmt::format("{} {} {}", QuoteName(stamps_.column()), operation, stamps_.Literal(value));
  }

 private:
  [[nodiscard]] std::optional<Verdict> CheckColumns() const {
    for (const Column& column : task_.table.columns) {
      const auto twin = std::ranges::find(diff_table_.columns, column.name, &Column::name);
      if (twin == diff_table_.columns.end() || twin->type != column.type ||
          ExpressionOf(diff_table_, *twin) != ExpressionOf(task_.table, column)) {
        return Snapshot("the diff table's columns differ: it lacks {} {}{}", Excerpt(column.name),
                        column.type, column.generated ? ", generated alike" : "");
      }
      if (std::ranges::count(set_.key, column.name) > 0 && !changes::CanMatch(column)) {
        return Snapshot("only a server can match keys of the type {}", column.type);
      }
    }
    return CheckCollations();
  }

  /// The store matches text by its bytes, and the job may have deleted 'A' for 'a'.
  [[nodiscard]] std::optional<Verdict> CheckCollations() const {
    std::vector<std::string> names = set_.key;
    if (set_.delete_filter) names.push_back(set_.delete_filter->column);
    std::erase_if(names, [this](const std::string& name) {
      const Column& column = task_.table.columns[task_.table.Require(name)];
      return pg::Type(column.base_type).family() != pg::Family::kText;
    });
    if (names.empty()) return std::nullopt;
    // Older servers have no such column.
    const auto loose = run_.source.Ask(fmt::format(R"(
        SELECT collname FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_collation c ON c.oid = attcollation
        WHERE attrelid = {} AND attname = ANY({}::name[]) AND row_to_json(c) ->> 'collisdeterministic' = 'false')",
                                                   task_.table.definition->oid,
                                                   QuoteLiteral(pg::ArrayLiteral(names))));
    if (loose.empty()) return std::nullopt;
    return Snapshot("only a server can match text by the collation {}",
                    Excerpt(loose[0][0].value_or("")));
  }

  [[nodiscard]] bool IsDiff(const store::Entry& entry) const {
    return entry.diff && entry.diff->column == stamps_.column() && entry.diff->table != TableName();
  }

  /// The highest value that the table has had all of at that entry; nullopt if there is no telling.
  [[nodiscard]] std::optional<std::string> MarkOf(const store::Entry& entry) const {
    if (entry.diff && entry.diff->column == stamps_.column()) return entry.diff->value;
    if (entry.diff && entry.diff->column.empty()) return std::nullopt;
    try {
      return stamps_.HighestStored(entry);
    } catch (const Error& error) {
      run_.job.ThrowIfCancelled();
      run_.job.Note(fmt::format("cannot read {} at version {}: {}", entry.name.label(),
                                entry.version, error.what()));
      return std::nullopt;
    }
  }

  [[nodiscard]] std::optional<store::Entry> ParentOf(const store::Entry& entry) const {
    return entry.parent == 0 ? std::nullopt : run_.store->FindEntry(entry.table, entry.parent);
  }

  [[nodiscard]] std::string DiffRowsSql() const { return run_.source.RowsSql(task_.place + 1); }

  /// Goes back through the diffs, whose values fall, to the snapshot that they follow.
  [[nodiscard]] Verdict DecideOlder(const std::string& head_mark) const {
    for (std::optional entry = task_.last; entry; entry = ParentOf(*entry)) {
      const auto mark = entry->version == task_.last.version ? head_mark : MarkOf(*entry);
      if (!mark) break;
      const auto order = stamps_.Compare(value_, *mark);
      if (order > 0) break;
      if (!IsDiff(*entry)) {
        return {
            Kind::kUnchanged,
            fmt::format("the diff is covered by the snapshot of version {}, whose watermark is {}",
                        entry->version, Excerpt(*mark))};
      }
      if (order < 0) continue;
      const auto counted = run_.source.Ask(
          fmt::format("SELECT count(*) FROM {} WHERE {}", DiffRowsSql(), Condition("=", value_)));
      if (const auto grown = CheckGrowth(*entry, counted.at(0).at(0))) return *grown;
      return {Kind::kUnchanged,
              fmt::format("the diff is already recorded, in version {}", entry->version)};
    }
    return Snapshot("{} is an unknown older value: the table has come to {}", Excerpt(value_),
                    Excerpt(head_mark));
  }

  /// Fewer rows are no harm, since old diffs get purged.
  static std::optional<Verdict> CheckGrowth(const store::Entry& recorded,
                                            const std::optional<std::string>& count) {
    if (std::stoll(count.value_or("0")) <= CountRows(recorded)) return std::nullopt;
    return Snapshot("a count mismatch: the diff of version {} had {} rows, and now has {}",
                    recorded.version, CountRows(recorded), count.value_or("0"));
  }

  /// A snapshot's watermark falls below a diff whose rows have all been deleted since.
  [[nodiscard]] bool WasRecordedBeforeSnapshot() const {
    constexpr int kFurthest = 32;
    auto entry = IsDiff(task_.last) ? std::nullopt : ParentOf(task_.last);
    for (int back = 0; entry && back < kFurthest; ++back, entry = ParentOf(*entry)) {
      if (!IsDiff(*entry)) continue;
      if (const auto order = stamps_.Compare(value_, entry->diff->value); order >= 0)
        return order == 0;
    }
    return false;
  }

  [[nodiscard]] Verdict DecideNewer(const std::string& mark) const {
    if (!previous_.empty()) {
      const auto order = stamps_.Compare(previous_, mark);
      if (order > 0 || (order < 0 && IsDiff(task_.last))) {
        return Snapshot("a gap: the diff follows {}, but the table has come to {}",
                        Excerpt(previous_), Excerpt(mark));
      }
    }
    if (WasRecordedBeforeSnapshot()) {
      return Snapshot("the diff was recorded before a snapshot that has none of its rows");
    }
    for (const TableName& partition : task_.new_partitions) {
      if (MayHaveOlderRows(partition)) {
        return Snapshot("the new partition {} has rows that came by no diff", partition.label());
      }
    }
    std::vector<std::string> nulls;
    nulls.reserve(set_.key.size());
    for (const std::string& name : set_.key) nulls.push_back(QuoteName(name) + " IS NULL");
    const auto facts = run_.source
                           .Ask(fmt::format("SELECT count(CASE WHEN {0} THEN 1 END), count(CASE "
                                            "WHEN {0} AND ({1}) THEN 1 END), "
                                            "count(CASE WHEN {2} THEN 1 END), min(CASE WHEN NOT "
                                            "({0} OR {2}) THEN {3}::text END) "
                                            "FROM {4} WHERE {5} AND {6}",
                                            Condition("=", value_), fmt::join(nulls, " OR "),
                                            mark.empty() ? "false" : Condition("=", mark),
                                            QuoteName(stamps_.column()), DiffRowsSql(),
                                            mark.empty() ? "true" : Condition(">=", mark),
                                            Condition("<=", value_)))
                           .at(0);
    const int64_t rows = std::stoll(facts[0].value_or("0"));
    if (const auto& missed = facts[3]) {
      return Snapshot("a gap: the diff table has {}, which was never recorded", Excerpt(*missed));
    }
    if (const auto grown = IsDiff(task_.last) ? CheckGrowth(task_.last, facts[2]) : std::nullopt)
      return *grown;
    if (diff_.rows && diff_.rows != rows) {
      return Snapshot("a count mismatch: the job wrote {} rows, but the diff table has {}",
                      *diff_.rows, rows);
    }
    if (facts[1] != "0") return Snapshot("the diff has a NULL key");
    if (rows == 0 && !diff_.rows && IsInMainTable()) {
      return Snapshot(
          "a count mismatch: the table has rows with that value, but the diff table has none");
    }
    return {Kind::kChanges, fmt::format("the diff {}", Excerpt(value_))};
  }

  [[nodiscard]] bool MayHaveOlderRows(const TableName& partition) const {
    try {
      return !run_.source
                  .Ask(fmt::format("SELECT 1 FROM {} WHERE ({}) IS NOT TRUE LIMIT 1",
                                   partition.sql(), Condition(">=", value_)))
                  .empty();
    } catch (const Unreadable&) {
      return true;
    }
  }

  [[nodiscard]] bool IsInMainTable() const {
    return !run_.source
                .Ask(fmt::format("SELECT 1 FROM {} WHERE {} LIMIT 1",
                                 run_.source.RowsSql(task_.place), Condition("=", value_)))
                .empty();
  }

  const Run& run_;
  const Diff& diff_;
  const Task& task_;
  const Table& diff_table_;
  Stamps stamps_;
  std::string value_;
  std::string previous_;
  ChangeSet set_;
};

Batch AsUpserts(const Batch& batch) {
  Batch upserts = batch;
  const arrow::Int64Scalar action(static_cast<int64_t>(Action::kUpsert));
  upserts.columns.push_back(Unwrap(arrow::MakeArrayFromScalar(action, batch.rows)));
  return upserts;
}

}  // namespace

std::optional<Reading> JudgeDiff(const Run& run, Task& task, const Table& diff_table) {
  const Judge judge(run, task, diff_table);
  Verdict verdict = judge.Decide();
  task.End(verdict.kind, std::move(verdict.reason));
  task.must_be_snapshot = verdict.kind == Kind::kSnapshot;
  if (verdict.kind != Kind::kChanges) return std::nullopt;

  task.entry.kind = store::Entry::Kind::kChanges;
  task.entry.diff = judge.mark();
  store::Changes& stored = task.entry.changes.emplace_back(judge.set());
  const Selection selection{task.table.column_names(), judge.Condition("=", judge.mark().value)};
  return Reading{&task,
                 [&run, &task, &stored, selection] {
                   auto rows = run.source.OpenRows(task.place + 1, selection);
                   task.outcome.route = rows->route();
                   return changes::MapBatches(std::move(rows), stored.set.RowsFor(task.table),
                                              AsUpserts);
                 },
                 &stored.files};
}

}  // namespace caravan::backup
