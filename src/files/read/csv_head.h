#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "files/read/csv_tokenizer.h"
#include "files/read/open.h"

// DuckDB's sniffer is not asked for the header: where rows differ in width, it skips data.
namespace caravan::files {

/// A record that has more than delimiters.
struct Row {
  std::vector<std::string_view> fields;
  std::string_view text;
  int64_t line = 0;
  size_t end = 0;     // The offset of the next record.
  size_t filled = 0;  // How many fields are not blank.
  size_t reach = 0;   // How many there are up to the last of those.
  bool well_formed = true;
  bool after_gap = false;
};

/// The first rows of a file, as one dialect reads them.
class Head {
 public:
  Head(const Chunk& sample, Dialect dialect);

  [[nodiscard]] const Dialect& dialect() const { return dialect_; }
  [[nodiscard]] std::span<const Row> rows() const { return rows_; }
  /// That of most rows.
  [[nodiscard]] size_t width() const { return width_; }

  [[nodiscard]] bool is_regular() const {
    return std::ranges::all_of(
        rows_, [&](const Row& row) { return row.well_formed && row.fields.size() == width_; });
  }

 private:
  Dialect dialect_;
  pg::Cells unescaped_;
  std::vector<Row> rows_;
  size_t width_ = 0;
};

bool NamesColumnsOf(const Table& target, const Row& row);

/// Which row is the header. It is the first, unless a later one is plainly it: to take data for a
/// title would lose rows.
size_t FindHeader(const Head& head, const std::optional<Table>& target, char usual_delimiter);

/// Whether `rows[0]` has numbers or dates just where the rows below do. Names such as 2023,2024 or
/// 0,1 count up, and the user may vouch for others by naming them.
bool LacksHeader(std::span<const Row> rows, const ReadOptions& options);

}  // namespace caravan::files
