#pragma once

#include <memory>

#include "pg/cells.h"
#include "pg/type.h"

namespace caravan::pg {

/// Gives the values of any array as values of `type`, exactly or not at all. An array that is right
/// already is not copied. `text` is scratch space.
Parsed Convert(const std::shared_ptr<arrow::Array>& array, const Type& type, Cells& text);

}  // namespace caravan::pg
