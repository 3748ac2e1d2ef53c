#include "core/batch.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/compute/api_vector.h>
#include <arrow/util/byte_size.h>

#include "core/error.h"

namespace caravan {

namespace {

int64_t BytesOf(const arrow::Array& array) {
  if (array.length() == 0) return 0;
  if (arrow::is_binary_like(array.type_id())) {
    return static_cast<const arrow::BinaryArray&>(array).total_values_length() + 4 * array.length();
  }
  if (arrow::is_fixed_width(array.type_id())) {
    return (array.length() * array.type()->bit_width() + 7) / 8;
  }
  return arrow::util::ReferencedBufferSize(array).ValueOr(0);  // Right for any type, but slow.
}

}  // namespace

int64_t Batch::bytes() const {
  int64_t total = std::ssize(raw);
  for (const auto& column : columns) total += BytesOf(*column);
  return total;
}

Batch Batch::Take(const std::vector<int64_t>& indices) const {
  Batch taken{.rows = std::ssize(indices), .origin = {origin.place, origin.unit}};
  const arrow::Int64Array selection(taken.rows, arrow::Buffer::Wrap(indices));
  for (const auto& column : columns) {
    taken.columns.push_back(Unwrap(arrow::compute::Take(*column, selection)));
  }
  for (const int64_t row : indices) taken.origin.numbers.push_back(origin.Number(row));
  return taken;
}

}  // namespace caravan
