#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/table.h"
#include "files/read/dates.h"
#include "pg/cells.h"
#include "pg/type.h"

namespace caravan::files {

/// What is known of how a whole file spells its values.
struct Habits {
  /// The decimal mark to expect; unset if the file casts doubt on both.
  std::optional<char> decimal_mark = '.';
  /// The user gave it, so no column can show otherwise.
  bool mark_is_given = false;
  /// Some number in the file has it, so in a column of integers the other mark parts thousands.
  bool mark_is_shown = false;
  /// The file is laid out as programs write it, where 1,5 is more likely a list than a number.
  bool standard = true;
  /// The format has numbers and NULLs of its own, so text is never taken for them.
  bool literal = false;
  std::string date_format;
};

/// A cell that cannot be read for its column.
struct BadCell {
  int64_t row = 0;
  std::string reason;
  std::string hint;
  bool is_ambiguous = false;
};

/// Reads the cells of one column of a text file for the column's type. Threads may share it.
class TextColumn {
 public:
  /// `sample` settles the decimal mark and the order of day and month. If the type is `guessed`,
  /// cells that it would change are refused too: 007 is no bigint then.
  TextColumn(Column column, bool guessed, std::span<const pg::Cell> sample, const Habits& habits);

  [[nodiscard]] const Column& column() const { return column_; }
  [[nodiscard]] const pg::Type& type() const { return type_; }

  /// Puts `cells` into PostgreSQL's spelling, keeping new text in `room`. A bad cell becomes NULL.
  void Respell(std::span<pg::Cell> cells, pg::Cells& room, std::vector<BadCell>& bad) const;

  /// Respells the cells and gives them as an array for a Batch.
  std::shared_ptr<arrow::Array> Read(std::span<pg::Cell> cells, pg::Cells& room,
                                     std::vector<BadCell>& bad) const;

 private:
  std::optional<BadCell> RespellAsNumber(pg::Cell& cell, pg::Cells& room) const;
  std::optional<BadCell> RespellAsDate(pg::Cell& cell, pg::Cells& room) const;
  [[nodiscard]] BadCell Misguessed(std::string reason) const;
  [[nodiscard]] BadCell Ambiguous(std::string_view doubt, std::string hint) const;

  Column column_;
  pg::Type type_;
  bool guessed_;
  Habits habits_;
  bool mark_is_settled_;  // So the other mark can only part thousands.
  DateOrder order_ = DateOrder::kUnknown;
};

bool IsNumber(pg::Family family);

/// true or false in any case, or psql's t or f.
bool IsBooleanWord(std::string_view text);

/// Whether a timestamp in ISO 8601 ends in a zone.
bool HasZone(std::string_view timestamp);

}  // namespace caravan::files
