#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "pg/type.h"

namespace caravan::copy {

/// A hash for each value, the same for all spellings of one value of `type`: 1.50 and 1.5, or a
/// jsonb object with its keys in any order. What is no value of the type is hashed as its text.
std::vector<uint64_t> HashValues(const std::shared_ptr<arrow::Array>& array, const pg::Type& type);

}  // namespace caravan::copy
