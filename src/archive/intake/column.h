#pragma once

#include <arrow/buffer_builder.h>
#include <arrow/type_fwd.h>
#include <arrow/util/bit_util.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

#include "core/error.h"
#include "pg/cells.h"

namespace caravan::archive::intake {

/// One column of a batch, filled in the order of its rows. A row that is passed over is NULL and
/// costs nothing, which matters where messages have few of many fields.
class SparseColumn {
 public:
  /// `bytes` is a guess at the length of all its strings.
  SparseColumn(std::shared_ptr<arrow::DataType> type, int64_t most_rows, int64_t bytes);

  [[nodiscard]] bool has(int64_t row) const { return next_row_ > row; }
  [[nodiscard]] const arrow::DataType& type() const { return *type_; }
  [[nodiscard]] int64_t string_bytes() const { return strings_.length(); }

  /// `value` has the width of the column's type.
  template <typename T>
  void Set(int64_t row, const T& value) {
    std::memcpy(slots_ + row * sizeof value, &value, sizeof value);
    Mark(row);
  }

  void Set(int64_t row, bool value) {
    arrow::bit_util::SetBitTo(slots_, row, value);
    Mark(row);
  }

  void Set(int64_t row, std::string_view text) {
    if (std::ssize(text) > strings_.capacity() - strings_.length()) {
      Check(strings_.Reserve(std::ssize(text)));
    }
    StartStringsUpTo(row);
    pg::Append(text, reinterpret_cast<char*>(strings_.mutable_data()) + strings_.length());
    strings_.UnsafeAdvance(std::ssize(text));
    Mark(row);
  }

  /// Call it once.
  std::shared_ptr<arrow::Array> Finish(int64_t rows);

 private:
  void Mark(int64_t row) {
    arrow::bit_util::SetBit(valid_, row);
    next_row_ = row + 1;
    ++values_;
  }

  void StartStringsUpTo(int64_t row) {
    const auto offset = static_cast<int32_t>(strings_.length());
    for (int64_t each = next_row_; each <= row; ++each) {
      std::memcpy(slots_ + each * sizeof offset, &offset, sizeof offset);
    }
  }

  uint8_t* valid_;
  uint8_t* slots_;  // Values, or the offsets of strings.
  int64_t next_row_ = 0;
  int64_t values_ = 0;
  arrow::BufferBuilder strings_;
  std::shared_ptr<arrow::DataType> type_;
  arrow::BufferVector buffers_;
};

}  // namespace caravan::archive::intake
