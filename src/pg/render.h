#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/batch.h"
#include "pg/cells.h"
#include "pg/type.h"

namespace caravan::pg {

/// Adds each value of an array of any Arrow type, as PostgreSQL reads it. Nothing is lost: a
/// timestamp keeps its nanoseconds. Flat lists become array literals, other nested values JSON.
/// The cells may point into `array`.
void ToText(const arrow::Array& array, Cells& cells);

/// The same for one value, for a message.
std::optional<std::string> TextOf(const arrow::Array& array, int64_t row);

/// As ToText(), but each cell that is not NULL is one JSON value on one line. `type` tells what
/// a utf8 array holds: JSON and numbers go in bare. NaN and the infinities become strings.
void ToJson(const arrow::Array& array, const Type& type, Cells& cells);

/// Whether it is a list of values that are not nested themselves, and so a PostgreSQL array.
bool IsFlatList(const arrow::DataType& type);

void AppendJsonString(std::string_view text, std::string& out);

/// Adds `element` to an array literal in the making, quoted if it must be.
void AppendArrayElement(Cell element, std::string& out);

/// The cells as a utf8 array.
std::shared_ptr<arrow::Array> TextArray(std::span<const Cell> cells);

/// One row as a JSON object, for messages and the rejects file.
std::string RowAsJson(const Batch& batch, int64_t row, std::span<const Column> columns);

}  // namespace caravan::pg
