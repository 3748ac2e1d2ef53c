#pragma once

// Opening the subject of a shared read and asking for its rows, which planning and holding both do.

#include <cstdint>
#include <string>

#include "warehouse/postgres/cuts.h"
#include "warehouse/postgres/postgres.h"
#include "warehouse/shared_read.h"

namespace caravan::postgres {

enum class Purpose : std::uint8_t { kDescribing, kGlancing, kSharing, kRelaying, kCopying };

/// Whether so few rows are wanted that one session fetches them.
bool IsGlance(const warehouse::Wanted& wanted);

/// Has all the subject's columns.
Scan OpenScan(Postgres& warehouse, const warehouse::Subject& subject, Purpose purpose);

/// The same rows, as one part.
Scan Whole(Scan scan);

/// ` LIMIT n`, or nothing.
std::string LimitSql(const warehouse::Wanted& wanted);
std::string SelectSql(const warehouse::Wanted& wanted, const Portion& portion);

/// Whether the rows are stored in the database, so that a snapshot alone fixes them.
bool IsStored(const Table& table);

/// Empty if the role cannot make a table.
std::string FindScratchSchema(pg::Connection& session, const warehouse::Subject& subject);

}  // namespace caravan::postgres
