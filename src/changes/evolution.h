#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "core/table.h"

namespace caravan::changes {

/// For each column of `after`, its place in `before`; nullopt if it is new. Columns are matched by
/// their numbers where both have one, and otherwise by name.
std::vector<std::optional<size_t>> TraceColumns(const Table& before, const Table& after);

/// Whether both have the same names and types, in the same order.
bool HaveSameColumns(const Table& one, const Table& other);

}  // namespace caravan::changes
