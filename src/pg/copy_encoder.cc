#include <arrow/array/array_primitive.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <charconv>
#include <cmath>

#include "pg/big_endian.h"
#include "pg/copy_format.h"
#include "pg/render.h"
#include "pg/render_lists.h"

namespace caravan::pg {
namespace {

/// Greenplum 6 rounds a double twice as it reads it, which can change the last bit of one that
/// comes in its shortest spelling. Seventeen digits are close enough to survive that.
void ToServerText(const arrow::Array& array, Cells& cells) {
  const arrow::DataType& type = *array.type();
  if (IsFlatList(type)) return AddLists(array, '{', '}', ToServerText, AppendArrayElement, cells);
  if (type.id() != arrow::Type::DOUBLE) return ToText(array, cells);
  constexpr size_t kLongest = 32;
  const auto& doubles = static_cast<const arrow::DoubleArray&>(array);
  for (int64_t row = 0; row < array.length(); ++row) {
    const double value = doubles.Value(row);
    if (doubles.IsNull(row)) {
      cells.Add(kNull);
    } else if (std::isfinite(value)) {
      char* const out = cells.Reserve(kLongest);
      cells.Commit(std::to_chars(out, out + kLongest, value, std::chars_format::general, 17).ptr);
    } else {
      cells.AddCopy(*TextOf(array, row));
    }
  }
}

bool NeedsEscape(char c) { return (c == '\\') | (c == '\t') | (c == '\n') | (c == '\r'); }

bool AnyNeedsEscape(std::string_view text) {
  unsigned char any = 0;  // No early exit, so that the loop is vectorised.
  for (const char c : text) any |= static_cast<unsigned char>(NeedsEscape(c));
  return any != 0;
}

/// Replaces the cells that have a tab, a line break or a backslash by escaped copies.
void Escape(const arrow::Array& array, Cells& cells) {
  if (arrow::is_primitive(array.type_id()) || arrow::is_decimal(array.type_id())) return;
  if (array.type_id() == arrow::Type::STRING) {
    const auto* const offsets = array.data()->GetValues<int32_t>(1);
    const char* const bytes = array.data()->GetValues<char>(2, 0);
    if (!AnyNeedsEscape({bytes + offsets[0], bytes + offsets[array.length()]})) return;
  }
  for (size_t row = 0; row < cells.size(); ++row) {
    const Cell cell = cells[row];
    if (!AnyNeedsEscape(cell)) continue;
    char* const start = cells.Allocate(2 * cell.size());
    char* out = start;
    for (const char c : cell) {
      if (NeedsEscape(c)) {
        *out++ = '\\';
        *out++ = "\\tnr"[std::string_view("\\\t\n\r").find(c)];
      } else {
        *out++ = c;
      }
    }
    cells.Set(row, {start, out});
  }
}

}  // namespace

CopyEncoder::CopyEncoder(std::vector<Type> types)
    : types_(std::move(types)), columns_(types_.size()) {}

CopyFormat CopyEncoder::FormatFor(const Batch& batch) const {
  for (size_t i = 0; i < types_.size(); ++i) {
    if (batch.columns[i]->type_id() != types_[i].arrow_type()->id()) return CopyFormat::kText;
  }
  return BestFormat(types_);
}

std::string_view CopyEncoder::Encode(const Batch& batch, CopyFormat format) {
  row_ends_.resize(batch.rows);
  if (batch.rows == 0) return {};
  size_t most = batch.rows * (2 + 4 * types_.size());
  for (size_t i = 0; i < types_.size(); ++i) {
    const arrow::Array& array = *batch.columns[i];
    columns_[i].Clear();
    if (format == CopyFormat::kBinary) {
      types_[i].ToBinary(array, columns_[i]);
    } else {
      ToServerText(array, columns_[i]);
      Escape(array, columns_[i]);
    }
    for (const Cell cell : columns_[i].span()) most += cell.size();
  }
  rows_.Clear();
  char* const start = rows_.Allocate(most);
  return {start, format == CopyFormat::kBinary ? JoinBinary(start) : JoinText(start)};
}

char* CopyEncoder::JoinBinary(char* out) {
  const char* const start = out;
  const std::span<const Cells> columns = columns_;
  for (size_t row = 0; row < row_ends_.size(); ++row) {
    out = Store(static_cast<int16_t>(columns.size()), out);
    for (const Cells& column : columns) out = StoreField(column[row], out);
    row_ends_[row] = out - start;
  }
  return out;
}

char* CopyEncoder::JoinText(char* out) {
  const char* const start = out;
  const std::span<const Cells> columns = columns_;
  for (size_t row = 0; row < row_ends_.size(); ++row) {
    for (const Cells& column : columns) {
      out = Append(IsNull(column[row]) ? "\\N" : column[row], out);
      *out++ = '\t';
    }
    out[-1] = '\n';
    row_ends_[row] = out - start;
  }
  return out;
}

}  // namespace caravan::pg
