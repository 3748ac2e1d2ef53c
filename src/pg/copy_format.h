#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/batch.h"
#include "core/table.h"
#include "pg/cells.h"
#include "pg/type.h"

namespace caravan::pg {

enum class CopyFormat : std::uint8_t { kText, kBinary };

/// What a binary COPY stream has before its first row and after its last.
inline constexpr std::string_view kBinaryHeader{"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0", 19};
inline constexpr std::string_view kBinaryTrailer = "\xff\xff";

std::vector<Type> TypesOf(std::span<const Column> columns);

/// Binary, if every type has a binary codec.
CopyFormat BestFormat(std::span<const Type> types);

/// `(FORMAT binary)`
std::string_view CopyOptions(CopyFormat format);

/// Turns what COPY TO sends into batches. One for each thread.
class CopyDecoder {
 public:
  CopyDecoder(std::vector<Type> types, CopyFormat format);

  /// Takes whole rows, and overwrites them.
  Batch Decode(std::span<char> rows);
  /// Checks and counts binary rows, and leaves them as they are.
  Batch Wrap(std::string_view rows) { return {.rows = SplitBinary(rows), .raw = rows}; }

 private:
  int64_t SplitBinary(std::string_view rows);
  int64_t SplitText(std::span<char> rows);
  /// Where the cells of a row go: column `i` is at `i * capacity_`.
  Cell* RoomForRow(int64_t row);

  std::vector<Type> types_;
  CopyFormat format_;
  std::vector<Cell> cells_;
  int64_t capacity_ = 0;
};

/// Turns batches that a Conformer made for these types into what COPY FROM takes. One for each
/// thread.
class CopyEncoder {
 public:
  explicit CopyEncoder(std::vector<Type> types);

  /// Binary, unless a type has no binary codec or the batch has misfits.
  [[nodiscard]] CopyFormat FormatFor(const Batch& batch) const;

  /// The rows, without header or trailer. They last until the next call.
  std::string_view Encode(const Batch& batch, CopyFormat format);

  /// Where each row of the last Encode() ends.
  [[nodiscard]] std::span<const size_t> row_ends() const { return row_ends_; }

 private:
  char* JoinBinary(char* out);
  char* JoinText(char* out);

  std::vector<Type> types_;
  std::vector<Cells> columns_;
  std::vector<size_t> row_ends_;
  Cells rows_;
};

}  // namespace caravan::pg
