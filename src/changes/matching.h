#pragma once

// Which comparisons Caravan can make just as a server would. Only those can be in a change set
// whose keys were written by someone else, since a store must be readable with no database.

#include <string>
#include <string_view>

#include "core/change_set.h"
#include "core/table.h"
#include "pg/type.h"

namespace caravan::changes {

/// False for types such as citext and interval, whose equal values have many spellings.
bool CanMatch(const Column& column);

/// Reads `day >= '2026-01-01'`. Throws Error(kUsage) unless it suits a column of `table`.
DeleteFilter ParseDeleteFilter(const std::string& text, const Table& table);

/// Whether a value of the filter's column, which has that `type`, meets it.
bool Meets(const DeleteFilter& filter, const pg::Type& type, pg::Cell value);

/// Gives one text for all spellings of a value. Null for a type that needs none.
using Respeller = std::string (*)(std::string_view);
Respeller RespellerOf(const pg::Type& type);
/// The same for 1.50 and 15e-1.
std::string CanonicalNumber(std::string_view text);

}  // namespace caravan::changes
