#pragma once

// Tables' definitions, as far as messages tell them.

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/table.h"
#include "replicate/kafka/event.h"

namespace caravan::replicate {

/// Oracle's unquoted names are in capitals, and PostgreSQL's in small letters.
std::string LocalName(std::string_view name, const Event& event);

/// As Table::Find(), but `USER_ID` is `user_id` even beside `userid`. Throws Refusal.
std::optional<size_t> FindField(const Table& table, std::string_view name);

/// For a message that has two fields for the column.
[[noreturn]] void RefuseRepeat(const Column& column);

/// Whether the member of an image is a column, and not a remark on the change.
bool IsColumn(const Json& member, const Event& event);

/// For a table that only its messages describe. Without a schema a number is a numeric, an object
/// or array jsonb, and a string or null text.
Table ShapeOf(TableName name, const Event& event);

/// `table` after the message's new columns and wider types, or nullopt if it has none. `base` is
/// the table as the base database has it now. `gone` are the columns that messages were known to
/// lack; one that returns is another column if the messages come `is_in_order`. Throws if the
/// change may have touched rows for which no message comes.
std::optional<Table> Reshape(const Table& table, const Event& event,
                             const std::optional<Table>& base, bool is_in_order,
                             std::set<std::string>& gone);

}  // namespace caravan::replicate
