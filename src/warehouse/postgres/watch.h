#pragma once

// Sees whether anyone but an applier has written to a marked table. PostgreSQL has a statement
// trigger say so. Clusters take none, so there it is read from counters.

#include <span>
#include <string>
#include <vector>

#include "warehouse/postgres/postgres.h"
#include "warehouse/replica.h"

namespace caravan::postgres {

/// The table that writes are reported in, and the function that the triggers call.
extern const char* const kInstallWatchSql;

/// Leaves `has_rows` true. `markers` are those of the names, or more.
std::vector<warehouse::Found> Inspect(Postgres& warehouse, pg::Connection& session,
                                      std::span<const TableName> names,
                                      std::span<const warehouse::Marker> markers, bool installed);

/// Whether a crash would empty some of the table.
inline bool IsUnlogged(const warehouse::Found& table) {
  return table.seal.witness.find('u') != std::string::npos;
}

/// Sets `seal.writes` of those that are otherwise unwatched, and suspects those with too many.
void CountWrites(Postgres& warehouse, pg::Connection& session, std::span<warehouse::Found> tables);

/// Puts the trigger on those of the tables and their partitions that lack it, if the role may.
void Watch(pg::Connection& session, std::span<const TableName> tables);
/// Takes every trigger away that it can without a long wait.
void StopWatching(pg::Connection& session, Job& job);

/// Forgets the writes to `members`, and returns those that another transaction wrote to.
std::vector<uint32_t> TakeWrites(pg::Connection& session, std::span<const uint32_t> members);

}  // namespace caravan::postgres
