#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <optional>
#include <string>

#include "core/batch.h"
#include "core/source.h"
#include "core/table.h"
#include "files/read/file_reader.h"

// What Parquet files, Arrow files and DuckDB's results have in common.
namespace caravan::files {

/// The table that a schema describes, in the plain types that MakePlain() gives.
Table DescribeSchema(const arrow::Schema& schema, const std::string& place);

/// The whole table, if the schema is that of a part which lacks the partition columns.
std::optional<Table> DescribePartitioned(const arrow::Schema& schema, const std::string& place);

/// The same values without dictionaries, extension types, or large and view layouts.
std::shared_ptr<arrow::Array> MakePlain(std::shared_ptr<arrow::Array> array,
                                        const std::string& place);

/// Hands over a batch of plain arrays, less the rows whose text is not UTF-8, which are set aside.
/// `plan` names its columns.
void HandOverChecked(const Batch& batch, const ReadPlan& plan, Reading& reading,
                     const BatchHandler& handle);

/// Any array as utf8, in PostgreSQL's spelling.
std::shared_ptr<arrow::Array> AsText(const arrow::Array& array);

}  // namespace caravan::files
