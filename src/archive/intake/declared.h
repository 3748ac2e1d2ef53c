#pragma once

#include <arrow/type_fwd.h>

#include <string>

namespace caravan::archive::intake {

/// The columns of a --schema file: `{"user.id": "bigint", "amount": "numeric(12,2)"}`. Throws
/// Error(kUsage).
arrow::FieldVector ReadDeclaredColumns(const std::string& file);

}  // namespace caravan::archive::intake
