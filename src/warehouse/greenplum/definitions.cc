#include "warehouse/greenplum/definitions.h"

#include <fmt/format.h>

#include <algorithm>

#include "warehouse/greenplum/classic_partitions.h"
#include "warehouse/greenplum/layouts.h"

namespace caravan::greenplum {
namespace {

/// Greenplum will not change the type of a column that is indexed or that places the rows.
postgres::Dialect::Detour Retype(const Table& table, std::span<const std::string> columns) {
  const Definition& definition = *table.definition;
  const std::string alter = fmt::format("ALTER TABLE {} ", table.name.sql());
  const bool moves_rows =
      std::ranges::find_first_of(columns, definition.distribution.key) != columns.end();
  postgres::Dialect::Detour detour;
  if (moves_rows) detour.after.push_back(alter + "SET " + DistributionSql(definition.distribution));
  for (const Definition::Constraint& constraint : definition.constraints) {
    // A name that only looks like the column's costs an index's rebuilding, and no more.
    const auto is_named = [&](const std::string& column) {
      return column.find('"') != std::string::npos ||
             constraint.sql.find(column) != std::string::npos;
    };
    if (constraint.member != 0 || !constraint.has_index() ||
        std::ranges::none_of(columns, is_named))
      continue;
    const std::string name = QuoteName(constraint.name);
    if (constraint.is_index()) {
      detour.before.push_back("DROP INDEX " + TableName{table.name.schema, constraint.name}.sql());
      detour.after.push_back(
          fmt::format("CREATE {}INDEX {} ON {} {}",
                      constraint.kind == Definition::Constraint::Kind::kIndex ? "" : "UNIQUE ",
                      name, table.name.sql(), constraint.sql));
    } else {
      detour.before.push_back(fmt::format("{}DROP CONSTRAINT {}", alter, name));
      detour.after.push_back(fmt::format("{}ADD CONSTRAINT {} {}", alter, name, constraint.sql));
    }
  }
  if (moves_rows) detour.before.push_back(alter + "SET DISTRIBUTED RANDOMLY");
  return detour;
}

}  // namespace

void AdaptDefinitions(postgres::Dialect& dialect) {
  dialect.takes_scripts = false;
  dialect.retype = Retype;
  dialect.repartition = Repartition;
}

}  // namespace caravan::greenplum
