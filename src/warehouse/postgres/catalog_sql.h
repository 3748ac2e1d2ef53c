#pragma once

// The queries behind ReadTables(). Unless stated, $1 is the tables' OIDs.

#include <string>

#include "warehouse/postgres/catalog.h"

namespace caravan::postgres {

std::string MembersSql(const Dialect& dialect, Detail detail);
std::string AttributesSql(const Dialect& dialect);
/// $1 and $2 are type OIDs and their modifiers.
std::string TypesSql();
std::string SequencesSql(const Dialect& dialect);
std::string SequencePositionSql(const Dialect& dialect, size_t number, const TableName& sequence);
/// In these three, $1 and $2 pair the OIDs of tables with those of their members.
std::string ConstraintsSql();
std::string MissingOfPartitionsSql();
std::string PoliciesSql();
std::string UserTypesSql();
/// What depends on the tables, and what they have that a Definition does not describe.
std::string SurroundingsSql(const Dialect& dialect);

// Expressions that the reader of schemas shares.

/// The options of the sequence that is pg_class row `c`; NULL where only the sequence has them.
std::string SequenceOptionsSql(const Dialect& dialect);
/// `a='1', b='x'` for an array of storage options.
std::string OptionsSql(std::string_view options, std::string_view prefix = "");
/// The comment on an object of a catalog.
std::string CommentSql(std::string_view catalog, std::string_view oid);
/// For pg_type row `t`: an array as in Schema::Object::parts, and the statement that makes it.
std::string TypePartsSql();
std::string CreateTypeSql();
/// The name of the tablespace of pg_class row `c`.
inline constexpr const char* kTablespaceSql =
    "(SELECT spcname FROM pg_tablespace s WHERE s.oid = c.reltablespace)";

}  // namespace caravan::postgres
