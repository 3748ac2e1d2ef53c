#pragma once

// What the holder of a shared read and the readers of its pieces both do.

#include <string>

#include "warehouse/postgres/postgres.h"
#include "warehouse/shared_read.h"

namespace caravan::postgres {

pg::Connection ConnectToRead(Postgres& warehouse, const warehouse::Subject& subject);

/// For Snapshot::Options.
std::string ReadSettings(const Postgres& warehouse);

/// Hands over the rows of `scan.query` from the snapshot's own session. If `scan.table` has no
/// columns, the query gives a count, and batches without columns stand for that many rows.
void ReadByCopy(Scan scan, Job& job, const BatchHandler& handle);

}  // namespace caravan::postgres
