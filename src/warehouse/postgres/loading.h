#pragma once

// Steps that every load of a table shares.

#include <string>
#include <vector>

#include "warehouse/postgres/postgres.h"
#include "warehouse/postgres/table_sink.h"

namespace caravan::postgres {

/// `columns` has the relation's column for each of the rows'. Generated ones are left out.
TableSink::Loading OpenLoading(Postgres& warehouse, Load load, const TableName& name,
                               const std::vector<Column>& columns, const Route& route);

/// `"name" type COLLATE …`, for a table that stages the column of `target`.
std::string StagingColumnSql(const Table& target, const Column& column);

/// Moves the sequences of those of the target's `columns` past their values in `relation`.
void AdvanceSequences(pg::Connection& session, const Table& target,
                      const std::vector<std::string>& columns, const TableName& relation, Job& job);

/// The places of `tables`, each after those that its foreign keys refer to, as far as can be.
std::vector<size_t> ParentsFirst(std::span<const Table* const> tables);

/// `name`, or if it has no schema, the name that CREATE TABLE would give it.
TableName InCurrentSchema(pg::Connection& session, TableName name);

/// How many rows the table had when it was last analysed.
int64_t KnownRows(pg::Connection& session, const TableName& table);

/// About how many locks a transaction takes to give the table its name.
int64_t LocksToReveal(const Table& table);
int64_t LocksToDrop(pg::Connection& session, std::span<const TableName> tables);
/// Throws if one transaction cannot have so many. Call it outside one.
void RequireRoomForLocks(pg::Connection& session, int64_t locks, size_t tables);

}  // namespace caravan::postgres
