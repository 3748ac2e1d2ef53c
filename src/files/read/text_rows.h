#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/source.h"
#include "files/read/file_reader.h"
#include "files/read/text_column.h"
#include "pg/cells.h"

namespace caravan::files {

/// The habits that the user's options give a text file.
Habits HabitsFrom(const ReadOptions& options);

/// A TextColumn for one of the plan's stored columns. Notes it if ambiguity kept it text.
TextColumn PlanColumn(const ReadPlan& plan, size_t column, std::span<const pg::Cell> sample,
                      const Habits& habits, Job& job);

/// Gathers the records of a text file into batches, and sets the bad ones aside in order.
class TextRows {
 public:
  TextRows(std::span<const TextColumn> columns, const std::string& place, Reading& reading,
           const BatchHandler& handle);

  /// Holds the bytes of cells that are not in the file as they stand, until Flush().
  pg::Cells& room() { return room_; }

  /// Adds a row, with `cell(i)` for column i.
  template <typename CellOf>
  void Add(int64_t line, std::string_view record, CellOf cell) {
    const size_t row = records_.size();
    for (size_t i = 0; i < columns_.size(); ++i) cells_[i * capacity_ + row] = cell(i);
    lines_.push_back(line);
    records_.push_back(record);
    if (records_.size() == capacity_) Flush();
  }

  /// Sets a whole record aside.
  void Reject(int64_t line, std::string_view record, std::string reason, std::string hint = {});
  void Reject(const BadRow& row);

  /// Hands over the rows so far. They must not outlive their chunk.
  void Flush();

 private:
  std::span<const TextColumn> columns_;
  const std::string& place_;
  Reading& reading_;
  const BatchHandler& handle_;
  size_t capacity_;
  std::vector<pg::Cell> cells_;  // Column after column, each with room for `capacity_` rows.
  std::vector<pg::Cell> respelled_;
  std::vector<int64_t> lines_;
  std::vector<std::string_view> records_;
  pg::Cells room_;
};

}  // namespace caravan::files
