#pragma once

// The queries behind ReadTables(). Unless stated, $1 is the tables' OIDs.

#include <string>

#include "warehouse/postgres/catalog.h"

namespace caravan::postgres {

std::string MembersSql(const Dialect& dialect);
std::string AttributesSql(const Dialect& dialect);
/// $1 and $2 are type OIDs and their modifiers.
std::string TypesSql();
std::string SequencesSql(const Dialect& dialect);
std::string SequencePositionSql(const Dialect& dialect, size_t number, const TableName& sequence);
/// $1 and $2 pair the OIDs of tables with those of their members.
std::string ConstraintsSql();
std::string UserTypesSql();
/// Comments, what depends on the tables, and what a copy leaves behind.
std::string SurroundingsSql(const Dialect& dialect);

}  // namespace caravan::postgres
