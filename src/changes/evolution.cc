#include "changes/evolution.h"

#include <arrow/array/array_binary.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "changes/passes.h"
#include "pg/convert.h"
#include "pg/render.h"

namespace caravan::changes {
namespace {

using Trace = std::vector<std::optional<size_t>>;

/// Column `place` of the rows afterwards.
std::shared_ptr<arrow::Array> Carry(const Batch& batch, const Table& before, const Table& after,
                                    size_t place, std::optional<size_t> origin) {
  const Column& column = after.columns[place];
  if (origin && before.columns[*origin].base_type == column.base_type)
    return batch.columns[*origin];
  const pg::Cell missing = column.missing ? pg::Cell(*column.missing) : pg::kNull;
  pg::Cells scratch;
  pg::Parsed parsed =
      pg::Convert(origin ? batch.columns[*origin] : pg::TextArray(std::vector(batch.rows, missing)),
                  pg::Type(column.base_type), scratch);
  if (parsed.invalid.empty()) return std::move(parsed.array);
  throw Error(fmt::format("an earlier value in column {} of {} {}", Excerpt(column.name),
                          after.name.label(), parsed.invalid.front().reason));
}

std::shared_ptr<arrow::Array> CarryMarks(const arrow::Array& array,
                                         std::span<const std::optional<size_t>> trace) {
  pg::Cells cells;
  std::string after;
  for (const auto before : dynamic_cast<const arrow::StringArray&>(array)) {
    after.clear();
    for (size_t i = 0; before && i < trace.size(); ++i)
      after += trace[i] ? before->at(*trace[i]) : '0';
    before ? cells.AddCopy(after) : cells.Add(pg::kNull);
  }
  return pg::TextArray(cells.span());
}

/// `marks` is where kAbsentColumn is afterwards, if anywhere.
std::unique_ptr<Source> Reshape(std::unique_ptr<Source> rows, const Table& after,
                                const Trace& trace, std::optional<size_t> marks) {
  auto map = [before = rows->table(), after, trace, marks](const Batch& batch) {
    Batch evolved{.rows = batch.rows, .origin = batch.origin};
    for (size_t i = 0; i < trace.size(); ++i) {
      auto array = Carry(batch, before, after, i, trace[i]);
      evolved.columns.push_back(i == marks ? CarryMarks(*array, std::span(trace).first(i - 1))
                                           : array);
    }
    return evolved;
  };
  return MapBatches(std::move(rows), after, std::move(map));
}

}  // namespace

Trace TraceColumns(const Table& before, const Table& after) {
  std::map<int, size_t> by_number;
  std::map<std::string_view, size_t> by_name;
  for (size_t i = 0; i < before.columns.size(); ++i) {
    by_number[before.columns[i].number] = by_name[before.columns[i].name] = i;
  }
  by_number.erase(0);
  Trace trace;
  for (const Column& column : after.columns) {
    auto& origin = trace.emplace_back();
    const auto named = by_name.find(column.name);
    if (const auto numbered = by_number.find(column.number); numbered != by_number.end()) {
      origin = numbered->second;
    } else if (named != by_name.end() &&
               (column.number == 0 || before.columns[named->second].number == 0)) {
      origin = named->second;
    }
  }
  return trace;
}

bool HaveSameColumns(const Table& one, const Table& other) {
  const auto shape = [](const Column& column) {
    return std::tie(column.name, column.type, column.base_type);
  };
  return std::ranges::equal(one.columns, other.columns, {}, shape, shape);
}

std::unique_ptr<Source> Evolve(std::unique_ptr<Source> rows, const Table& after) {
  const Trace trace = TraceColumns(rows->table(), after);
  return Reshape(std::move(rows), after, trace, std::nullopt);
}

Step Evolve(Step step, const Table& before, const Table& after) {
  Trace trace = TraceColumns(before, after);
  const auto rename = [&](std::string& name) {
    const auto found = std::ranges::find(trace, before.Require(name));
    if (found == trace.end()) {
      throw Error(fmt::format("changes to {} need the column {}, which was dropped",
                              after.name.label(), Excerpt(name)));
    }
    name = after.columns[found - trace.begin()].name;
  };
  std::ranges::for_each(step.set.key, rename);
  if (step.set.delete_filter) rename(step.set.delete_filter->column);

  const Table rows = step.set.RowsFor(after);
  for (size_t i = before.columns.size(); trace.size() < rows.columns.size(); ++i)
    trace.emplace_back(i);
  const auto marks = step.set.has_absent ? std::optional(after.columns.size() + 1) : std::nullopt;
  step.rows = [open = std::move(step.rows), rows, trace, marks] {
    return Reshape(open(), rows, trace, marks);
  };
  return step;
}

}  // namespace caravan::changes
