#include "archive/intake/column.h"

#include <arrow/array/data.h>
#include <arrow/array/util.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

namespace caravan::archive::intake {

SparseColumn::SparseColumn(std::shared_ptr<arrow::DataType> type, int64_t most_rows, int64_t bytes)
    : type_(std::move(type)) {
  const bool has_strings = arrow::is_base_binary_like(type_->id());
  const int64_t slot_bits = has_strings ? (most_rows + 1) * 32 : most_rows * type_->bit_width();
  buffers_ = {Unwrap(arrow::AllocateEmptyBitmap(most_rows)),
              Unwrap(arrow::AllocateEmptyBitmap(slot_bits))};
  valid_ = buffers_[0]->mutable_data();
  slots_ = buffers_[1]->mutable_data();
  if (has_strings) Check(strings_.Reserve(bytes));
}

std::shared_ptr<arrow::Array> SparseColumn::Finish(int64_t rows) {
  if (arrow::is_base_binary_like(type_->id())) {
    StartStringsUpTo(rows);
    const bool is_wasteful = strings_.capacity() > strings_.length() * 5 / 4;
    buffers_.push_back(Unwrap(strings_.Finish(/*shrink_to_fit=*/is_wasteful)));
  }
  return arrow::MakeArray(arrow::ArrayData::Make(type_, rows, std::move(buffers_), rows - values_));
}

}  // namespace caravan::archive::intake
