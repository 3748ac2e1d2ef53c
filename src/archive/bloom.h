#pragma once

// Parquet's Bloom filters, for columns of integers, text and bytes.

#include <arrow/type_fwd.h>

#include <memory>

namespace caravan::archive {

bool CanHaveBloom(const arrow::DataType& type);

std::shared_ptr<arrow::Buffer> MakeBloom(const arrow::ArrayVector& values);

/// False only if the filter was made of none of `values`, which have the same type.
bool MayHoldAny(const std::shared_ptr<arrow::Buffer>& bloom, const arrow::Array& values);

}  // namespace caravan::archive
