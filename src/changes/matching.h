#pragma once

// Which comparisons Caravan can make just as a server would. Only those can be in a change set
// whose keys were written by someone else, since a store must be readable with no database.

#include <string>

#include "core/change_set.h"
#include "core/table.h"

namespace caravan::changes {

/// False for types such as citext and interval, whose equal values have many spellings.
bool CanMatch(const Column& column);

/// Reads `day >= '2026-01-01'`. Throws Error(kUsage) unless it suits a column of `table`.
DeleteFilter ParseDeleteFilter(const std::string& text, const Table& table);

}  // namespace caravan::changes
