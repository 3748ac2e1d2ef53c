#include "pg/array_maker.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/util/bit_util.h>

#include <limits>

#include "core/error.h"

namespace caravan::pg {

ArrayMaker::ArrayMaker(std::shared_ptr<arrow::DataType> type, size_t rows)
    : data_(arrow::ArrayData::Make(std::move(type), static_cast<int64_t>(rows), {nullptr}, 0)) {}

void ArrayMaker::SetNull(size_t row) {
  auto& validity = data_->buffers.front();
  if (!validity) {
    validity = Unwrap(arrow::AllocateBitmap(data_->length));
    std::memset(validity->mutable_data(), 0xff, validity->size());
  }
  arrow::bit_util::ClearBit(validity->mutable_data(), static_cast<int64_t>(row));
}

void ArrayMaker::AddChild(const arrow::Array& child) { data_->child_data.push_back(child.data()); }

std::shared_ptr<arrow::Array> ArrayMaker::Finish() {
  if (data_->buffers.front()) data_->null_count = arrow::kUnknownNullCount;
  return arrow::MakeArray(data_);
}

uint8_t* ArrayMaker::AddBytes(size_t size) {
  return data_->buffers.emplace_back(Unwrap(arrow::AllocateBuffer(static_cast<int64_t>(size))))
      ->mutable_data();
}

std::shared_ptr<arrow::Array> BytesArray(std::shared_ptr<arrow::DataType> type,
                                         std::span<const Cell> cells) {
  size_t total = 0;
  for (const Cell cell : cells) total += cell.size();
  if (total > std::numeric_limits<int32_t>::max()) throw Error("a value's text is over 2 GiB");

  ArrayMaker maker(std::move(type), cells.size());
  auto* const offsets = maker.AddBuffer<int32_t>(cells.size() + 1);
  char* const bytes = maker.AddBuffer<char>(total);
  char* out = bytes;
  offsets[0] = 0;
  for (size_t row = 0; row < cells.size(); ++row) {
    if (IsNull(cells[row])) maker.SetNull(row);
    out = Append(cells[row], out);
    offsets[row + 1] = static_cast<int32_t>(out - bytes);
  }
  return maker.Finish();
}

void AddViews(const arrow::Array& array, Cells& cells) {
  const auto& values = static_cast<const arrow::BinaryArray&>(array);
  const int32_t* const offsets = values.raw_value_offsets();
  // An array of empty strings may have no bytes at all, and they must not read as NULL.
  const char* const bytes =
      values.raw_data() != nullptr ? reinterpret_cast<const char*>(values.raw_data()) : "";
  const bool has_nulls = array.null_count() > 0;
  const std::span<Cell> added = cells.Extend(array.length());
  for (int64_t row = 0; row < std::ssize(added); ++row) {
    if (has_nulls && array.IsNull(row)) continue;
    added[row] = Cell(bytes + offsets[row], offsets[row + 1] - offsets[row]);
  }
}

}  // namespace caravan::pg
