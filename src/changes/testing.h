#pragma once

// Tables in memory, for the tests of change sets and of the store.

#include <arrow/array/array_base.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "changes/passes.h"
#include "pg/render.h"
#include "pg/type.h"

namespace caravan::changes::testing {

using Value = std::optional<std::string>;
using Row = std::vector<Value>;
using Rows = std::vector<Row>;

inline pg::Cell CellOf(const Value& value) { return value ? pg::Cell(*value) : pg::kNull; }

/// Each column is a name and a type.
inline Table MakeTable(const std::vector<std::pair<std::string, std::string>>& columns) {
  Table table{.name = {"public", "t"}};
  for (const auto& [name, type] : columns) table.columns.push_back(pg::Type(type).MakeColumn(name));
  return table;
}

/// Has a slice for every few rows.
class RowsSource final : public Source {
 public:
  RowsSource(Table table, Rows rows) : table_(std::move(table)), rows_(std::move(rows)) {}

  [[nodiscard]] const Table& table() const override { return table_; }
  [[nodiscard]] std::string label() const override { return "rows"; }
  [[nodiscard]] int64_t weight() const override { return 100 * std::ssize(rows_); }

  std::optional<Slice> NextSlice() override {
    if (next_ == rows_.size()) return std::nullopt;
    const size_t first = std::exchange(next_, std::min(next_ + 37, rows_.size()));
    Batch batch{.rows = static_cast<int64_t>(next_ - first)};
    for (size_t column = 0; column < table_.columns.size(); ++column) {
      std::vector<pg::Cell> cells;
      for (size_t row = first; row < next_; ++row) cells.push_back(CellOf(rows_[row][column]));
      batch.columns.push_back(pg::Type(table_.columns[column].base_type).FromText(cells).array);
    }
    return Slice{0, [batch](const BatchHandler& handle) { handle(batch); }};
  }

 private:
  Table table_;
  Rows rows_;
  size_t next_ = 0;
};

inline Reopen Opener(const Table& table, const Rows& rows) {
  return [=] { return std::make_unique<RowsSource>(table, rows); };
}

inline Rows Sorted(Rows rows) {
  std::ranges::sort(rows);
  return rows;
}

inline Rows SortedRowsOf(Source& source) {
  Rows rows;
  ReadAll(source, [&](const Batch& batch) {
    TextRows cells(batch);
    for (int64_t i = 0; i < batch.rows; ++i) {
      Row& row = rows.emplace_back();
      for (const pg::Cell cell : cells[i]) row.push_back(pg::IsNull(cell) ? Value() : Value(cell));
    }
  });
  return Sorted(std::move(rows));
}

}  // namespace caravan::changes::testing
