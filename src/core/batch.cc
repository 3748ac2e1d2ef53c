#include "core/batch.h"

#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/compute/api_vector.h>
#include <arrow/util/byte_size.h>

#include "core/error.h"

namespace caravan {

int64_t Batch::bytes() const {
  int64_t total = 0;
  for (const auto& column : columns) {
    total += arrow::util::ReferencedBufferSize(*column).ValueOr(0);
  }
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
