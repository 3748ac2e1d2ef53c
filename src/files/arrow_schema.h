#pragma once

#include <arrow/type_fwd.h>

#include <memory>

#include "core/table.h"

namespace caravan::files {

/// Under this key, each file of a partitioned table has the whole table's schema, as IPC in base64.
inline constexpr const char* kPartitionSchema = "caravan.partition_schema";

/// The schema of a typed file, with the PostgreSQL types, key and comments in its metadata.
std::shared_ptr<arrow::Schema> ToArrowSchema(const Table& table);

/// The reverse, for any writer's schema. Metadata that no longer fits its field is ignored.
Table FromArrowSchema(const arrow::Schema& schema);

}  // namespace caravan::files
