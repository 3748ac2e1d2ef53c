#pragma once

#include <arrow/type_fwd.h>

#include <chrono>
#include <memory>

#include "delta/actions.h"

namespace caravan::archive {

using Day = std::chrono::sys_days;

/// Every archive has these columns, and no row is NULL in the first two.
inline constexpr const char* kPartitionColumn = "_partition";  // int32
inline constexpr const char* kOffsetColumn = "_offset";        // int64
inline constexpr const char* kTimestampColumn = "_timestamp";  // Microseconds, UTC.
/// Gets a Bloom filter where nothing is sorted.
inline constexpr const char* kKeyColumn = "_key";
/// Delta's partition column. It is in no file, and no other column may have its name.
inline constexpr const char* kDayColumn = "_day";

/// A finished Parquet file.
struct FreshFile {
  delta::Add entry;           // Its path is set by Archive::Upload().
  arrow::BufferVector bytes;  // `entry.size` in all. They may be put aside until the upload.
};

/// Encodes some rows of one day in the years 1 to 9999. The batches have one schema, made of any
/// of the archive's columns, and at least one row between them. Does no I/O.
FreshFile EncodeFresh(Day day, const arrow::RecordBatchVector& rows);

}  // namespace caravan::archive
