#pragma once

#include <span>

#include "warehouse/postgres/postgres.h"
#include "warehouse/postgres/rights.h"

namespace caravan::postgres {

/// Makes the types that the tables' columns need and the target lacks, and gives enums the labels
/// that they lack. Call it outside a transaction, before any rows are staged: a label cannot be
/// used in the transaction that adds it. It sends nothing if all the types are built in.
void PrepareTypes(Postgres& warehouse, pg::Connection& session, std::span<const Table> tables);

/// Makes at the target the changes that a source's table went through. What the target's table has
/// of its own (an index, a grant, a column) stays. Use it inside the transaction that holds the
/// table's lock. `before` and `after` are the source's; they may lack definitions.
class Alterer {
 public:
  /// Unless `drops_columns`, a column that the source dropped keeps its data and becomes nullable.
  /// It is renamed to NAME_dropped only once another column wants its name.
  Alterer(Postgres& warehouse, pg::Connection& session, const warehouse::LoadOptions& options,
          bool drops_columns)
      : warehouse_(warehouse),
        session_(session),
        steward_(options, warehouse.job()),
        drops_columns_(drops_columns) {}

  /// Before the rows change: adds, renames, widens and drops columns, adds and drops partitions,
  /// drops NOT NULL, and drops the constraints, indexes and policies that are gone or have changed.
  /// Throws if the target cannot follow.
  void Reshape(const TableName& target, const Table& before, const Table& after);

  /// Once the rows are as of `after`: NOT NULL, the primary key, constraints, indexes, defaults,
  /// comments, owner, grants, row security and sequence positions. What the target cannot have is
  /// a note. Like Reshape(), it sends nothing if nothing has changed.
  void Conform(const TableName& target, const Table& before, const Table& after);

  /// Also into another schema, which is made if need be.
  void Rename(const TableName& target, const TableName& name);

 private:
  Postgres& warehouse_;
  pg::Connection& session_;
  Steward steward_;
  bool drops_columns_;
};

/// False if no target could follow (another distribution, partition key or kind of storage), and
/// the table should be made anew.
bool CanAlter(const Table& before, const Table& after);

}  // namespace caravan::postgres
