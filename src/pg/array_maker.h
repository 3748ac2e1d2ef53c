#pragma once

#include <arrow/array/data.h>

#include <memory>
#include <span>

#include "pg/cells.h"

namespace caravan::pg {

/// Assembles an Arrow array of a known length. Arrow's own builders check for room and set a
/// validity bit at every value, which here would double the cost.
class ArrayMaker {
 public:
  ArrayMaker(std::shared_ptr<arrow::DataType> type, size_t rows);

  void SetNull(size_t row);

  /// Adds the array's next buffer, uninitialised.
  template <typename T>
  T* AddBuffer(size_t count) {
    return reinterpret_cast<T*>(AddBytes(count * sizeof(T)));
  }
  void AddChild(const arrow::Array& child);

  std::shared_ptr<arrow::Array> Finish();

 private:
  uint8_t* AddBytes(size_t size);

  std::shared_ptr<arrow::ArrayData> data_;
};

/// The cells as an array of utf8 or binary.
std::shared_ptr<arrow::Array> BytesArray(std::shared_ptr<arrow::DataType> type,
                                         std::span<const Cell> cells);

/// The reverse. The cells point into `array`.
void AddViews(const arrow::Array& array, Cells& cells);

}  // namespace caravan::pg
