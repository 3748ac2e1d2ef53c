#pragma once

#include <arrow/type_fwd.h>
#include <parquet/properties.h>

#include <cstdint>
#include <memory>

namespace caravan::files {

/// `base`, with an encoding for each column that suits `sample`, and with pages and dictionaries
/// of such a size that all columns' together take a small part of `memory`.
std::shared_ptr<parquet::WriterProperties> TuneParquet(const parquet::WriterProperties& base,
                                                       const parquet::SchemaDescriptor& leaves,
                                                       const arrow::RecordBatch& sample,
                                                       int64_t memory);

}  // namespace caravan::files
