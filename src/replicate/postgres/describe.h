#pragma once

#include <span>
#include <vector>

#include "core/table.h"
#include "replicate/postgres/survey.h"

namespace caravan::replicate::wal {

/// The tables as the store has them, in the transaction of their survey. The stream lacks the
/// values of generated columns, so those are in Definition::computed and not among the columns.
std::vector<Table> Describe(pg::Connection& session, std::span<const Found* const> tables);

/// Whether they differ in more than the positions of their sequences.
bool IsRedefined(const Table& before, const Table& after);

/// Brings the positions of the tables' sequences up to date, and returns the places of the tables
/// that it changed. A sequence that is locked is left for the next time.
std::vector<size_t> AdvanceSequences(pg::Connection& session, std::span<Table> tables);
bool HasSequences(const Table& table);

}  // namespace caravan::replicate::wal
