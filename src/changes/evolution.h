#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "changes/fold.h"
#include "core/source.h"

namespace caravan::changes {

/// For each column of `after`, its place in `before`; nullopt if it is new. Columns are matched by
/// their numbers where both have one, and otherwise by name.
std::vector<std::optional<size_t>> TraceColumns(const Table& before, const Table& after);

/// Whether both have the same names and types, in the same order.
bool HaveSameColumns(const Table& one, const Table& other);

/// Rows from before a change of definition, as the table has them afterwards.
std::unique_ptr<Source> Evolve(std::unique_ptr<Source> rows, const Table& after);
Step Evolve(Step step, const Table& before, const Table& after);

}  // namespace caravan::changes
