#pragma once

#include <optional>
#include <string>
#include <vector>

#include "warehouse/postgres/catalog.h"

namespace caravan::postgres {

/// A table, a view or a foreign table.
struct Listed {
  Relation relation;
  bool is_table = false;  // With its rows in the database.
  uint32_t partition_of = 0;
  char kind = 'r';       // As pg_class.relkind.
  std::string obstacle;  // Why the role cannot read all of it; empty if it can.
};

/// All that are the users' own, by name.
std::vector<Listed> ListRelations(pg::Connection& connection, const Dialect& dialect);

std::optional<Listed> FindListed(pg::Connection& connection, const Dialect& dialect,
                                 const TableName& name);

}  // namespace caravan::postgres
