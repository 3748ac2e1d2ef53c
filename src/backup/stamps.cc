#include "backup/stamps.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "changes/passes.h"
#include "core/definition.h"
#include "core/pump.h"
#include "pg/connection.h"
#include "pg/render.h"
#include "store/rows.h"

namespace caravan::backup {
namespace {

template <typename Number>
int64_t RowOfHighest(const arrow::Array& array) {
  const auto* const values = array.data()->GetValues<Number>(1);
  int64_t best = 0;
  for (int64_t row = 0; row < array.length(); ++row) {
    if (array.IsValid(row) && (array.IsNull(best) || values[row] > values[best])) best = row;
  }
  return best;
}

/// All of it, unless its type has but one order.
std::shared_ptr<arrow::Array> MayBeHighest(const std::shared_ptr<arrow::Array>& array) {
  switch (array->type_id()) {
    case arrow::Type::INT32:
    case arrow::Type::DATE32:
      return array->Slice(RowOfHighest<int32_t>(*array), 1);
    case arrow::Type::INT64:
    case arrow::Type::TIMESTAMP:
      return array->Slice(RowOfHighest<int64_t>(*array), 1);
    default:
      return array;
  }
}

/// With `column`, and the others only if they must be.
std::unique_ptr<Source> OpenStored(const store::Store& store, const store::Entry& entry,
                                   const std::string& column, Job& job) {
  if (entry.kind == store::Entry::Kind::kSnapshot) {
    return store::ReadFiles(store, store.TableOf(entry).Select({column}), entry.files(), job);
  }
  return store::ReadTable(store, store.Chain(store.StateAt(entry.version).tables.at(entry.table)),
                          job);
}

}  // namespace

Stamps::Stamps(const Run& run, const Task& task, const std::string& column)
    : run_(run), task_(task), column_(task.table.columns[task.table.Require(column)]) {
  const auto& rules = task.table.definition->rules;
  if (const auto own = rules.find(column_.name); own != rules.end()) {
    collate_ = Clause(" COLLATE {}", own->second.collation);
  }
}

std::string Stamps::Literal(const std::string& value) const {
  return fmt::format("(CAST({} AS {}){})", QuoteLiteral(value), column_.type, collate_);
}

std::string Stamps::Parse(const std::string& option, const std::string& value) const {
  try {
    return run_.source.Ask("SELECT " + Literal(value)).at(0).at(0).value_or("");
  } catch (const Unreadable& error) {
    throw Error(ErrorKind::kUsage, fmt::format("{}: {}", option, error.what()));
  }
}

std::strong_ordering Stamps::Compare(const std::string& value, const std::string& other) const {
  if (value == other || value.empty() || other.empty()) return value <=> other;
  const auto row =
      run_.source.Ask(fmt::format("SELECT {0} < {1}, {0} > {1}", Literal(value), Literal(other)))
          .at(0);
  return (row.at(1) == "t") <=> (row.at(0) == "t");
}

std::string Stamps::Highest(const std::string& expression, const std::string& from) const {
  // Not every type that has an order has max().
  const auto rows = run_.source.Ask(fmt::format(
      "SELECT {0} FROM {1} WHERE {0} IS NOT NULL ORDER BY 1 DESC LIMIT 1", expression, from));
  return rows.empty() ? "" : rows[0][0].value_or("");
}

std::string Stamps::HighestAtSource() const {
  return Highest(QuoteName(column()), run_.source.RowsSql(task_.place));
}

std::string Stamps::HighestStored(const store::Entry& entry) const {
  constexpr size_t kMostInOneQuery = 10000;
  std::set<std::string, std::less<>> candidates;
  const auto ask = [&] {
    const std::vector<std::string> all(candidates.begin(), candidates.end());
    return Highest(fmt::format("CAST(v AS {}){}", column_.type, collate_),
                   fmt::format("unnest({}::text[]) v", QuoteLiteral(pg::ArrayLiteral(all))));
  };
  Job part(run_.job, run_.job.limits());
  const auto rows = OpenStored(*run_.store, entry, column(), part);
  const size_t place = rows->table().Require(column());
  std::mutex mutex;
  changes::ReadSideBySide(*rows, part, [&](const Batch& batch) {
    const auto array = MayBeHighest(batch.columns[place]);
    pg::Cells cells;
    pg::ToText(*array, cells);
    const std::scoped_lock lock(mutex);
    for (const pg::Cell cell : cells.span()) {
      if (!pg::IsNull(cell) && !candidates.contains(cell)) candidates.emplace(cell);
    }
    if (candidates.size() >= kMostInOneQuery) candidates = {ask()};
  });
  return ask();
}

void MarkSnapshot(const Run& run, Task& task) {
  if (task.entry.diff || run.request.dry_run) return;
  std::string column = run.request.diff.column;
  if (column.empty() && task.last.diff && task.table.HasAll({task.last.diff->column})) {
    column = task.last.diff->column;
  }
  if (column.empty()) return;
  const Stamps stamps(run, task, column);
  if (task.to_take.empty() && !task.lost_partitions && task.last.diff &&
      task.last.diff->column == stamps.column() && task.last.diff->table == TableName()) {
    task.entry.diff = task.last.diff;
    return;
  }
  try {
    task.entry.diff = {stamps.column(), stamps.HighestAtSource()};
  } catch (const Unreadable&) {  // NOLINT(bugprone-empty-catch): the next diff looks in the files.
  }
}

}  // namespace caravan::backup
