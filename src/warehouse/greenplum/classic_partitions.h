#pragma once

// Greenplum 6 declares all of a table's partitions in one clause; PostgreSQL and later releases
// attach each with its own bound. These translate between the two.

#include <span>
#include <string>

#include "warehouse/postgres/catalog.h"

namespace caravan::greenplum {

/// Gives each partitioned table its clause and, if PostgreSQL can have its partitions, its
/// members their keys and bounds.
void ReadClassicPartitions(pg::Connection& session, std::span<postgres::Draft> drafts);

/// The clause for members with keys and bounds. Empty if Greenplum 6 cannot have them: hashes,
/// several columns, expressions, or branches that differ in shape.
std::string ToClassicPartitions(std::span<const Definition::Member> members);

/// As Dialect::repartition. It has an action for a partition of the only level.
std::string Repartition(const Definition& table, const Definition::Member& partition, bool adds);

/// Renaming `hidden` renames its partitions, and cuts their names. Throws if two would be alike.
void RequireRoomForPartitionNames(const TableName& wanted, pg::Connection& session,
                                  const TableName& hidden);

}  // namespace caravan::greenplum
