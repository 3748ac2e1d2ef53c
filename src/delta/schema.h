#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <string>

namespace caravan::delta {

/// Metadata::schema, with each field nullable and with its metadata. The types are boolean, int32,
/// int64, float64, decimal128, utf8, binary, date32 and timestamp(MICRO, "UTC"). Throws for any
/// other, for names that differ only in case, and for those with white space or one of `,;{}()=`.
std::string EncodeSchema(const arrow::FieldVector& fields);

/// The reverse.
arrow::FieldVector DecodeSchema(const std::string& text);

}  // namespace caravan::delta
