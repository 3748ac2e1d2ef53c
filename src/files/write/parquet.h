#pragma once

#include <memory>

#include "files/write/encoding.h"

namespace caravan::files {

/// Parquet, with a row group for each piece. Throws if a column's type has no Parquet form.
std::unique_ptr<Encoding> MakeParquetEncoding(std::shared_ptr<arrow::Schema> schema,
                                              Compression compression);

}  // namespace caravan::files
