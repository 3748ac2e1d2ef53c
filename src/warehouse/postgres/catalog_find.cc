// Finding and describing many tables by name.

#include <fmt/format.h>

#include <map>

#include "warehouse/postgres/catalog.h"

namespace caravan::postgres {

std::vector<std::optional<Relation>> FindRelations(pg::Connection& connection,
                                                   std::span<const TableName> names) {
  std::vector<std::string> spelled;
  for (const TableName& name : names) spelled.push_back(name.sql());
  std::vector<std::optional<Relation>> relations(names.size());
  // Before 9.6, to_regclass() takes a cstring.
  for (const auto row :
       connection.Query(fmt::format(R"(
      SELECT place, c.oid, nspname, relname,
             relkind IN ('r', 'p') AND has_table_privilege(c.oid, 'SELECT')
      FROM (SELECT place, pg_catalog.to_regclass({}) AS oid
            FROM unnest($1::text[]) WITH ORDINALITY given(name, place) OFFSET 0) found
      JOIN pg_catalog.pg_class c ON c.oid = found.oid
      JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
      WHERE relkind IN ('r', 'p', 'v', 'm', 'f'))",
                                    connection.server_version() < 90600 ? "textout(name)" : "name"),
                        {pg::ArrayLiteral(spelled)})) {
    relations[row.Int(0) - 1] =
        Relation{static_cast<uint32_t>(row.Int(1)), {row.Text(2), row.Text(3)}, row.Bool(4)};
  }
  return relations;
}

std::vector<std::optional<Table>> DescribeTables(pg::Connection& connection, const Dialect& dialect,
                                                 std::span<const TableName> names) {
  const auto found = FindRelations(connection, names);
  std::vector<Relation> relations;
  std::map<uint32_t, size_t> places;  // Two names may lead to one table.
  for (const auto& relation : found) {
    if (relation && places.try_emplace(relation->oid, relations.size()).second) {
      relations.push_back(*relation);
    }
  }
  std::vector<std::optional<Table>> tables(names.size());
  if (relations.empty()) return tables;
  const bool alone = !connection.is_in_transaction();
  if (alone) connection.Execute("BEGIN");
  const std::vector<Draft> drafts = ReadTables(connection, dialect, relations);
  if (alone) connection.Execute("COMMIT");
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i]) tables[i] = drafts[places.at(found[i]->oid)].table;
  }
  return tables;
}

}  // namespace caravan::postgres
