#include "warehouse/postgres/choose.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "warehouse/postgres/hidden.h"

namespace caravan::postgres {
namespace {

constexpr std::string_view kRelations = R"(
  SELECT c.oid, nspname, relname,
         relkind IN ('r', 'p') AND has_table_privilege(c.oid, 'SELECT'), {}
  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND {})";

constexpr std::string_view kIsUsers = R"(
  nspname !~ '^(pg_|(information_schema|caravan|gp_toolkit)$)' AND relname !~ $1
  AND c.oid NOT IN (SELECT objid FROM pg_catalog.pg_depend
                    WHERE deptype = 'e' AND classid = 'pg_catalog.pg_class'::regclass)
  ORDER BY nspname, relname)";

Relation ToRelation(pg::Row row) {
  return {static_cast<uint32_t>(row.Int(0)), {row.Text(1), row.Text(2)}, row.Bool(3)};
}

constexpr std::string_view kIsNamed = "c.oid = pg_catalog.to_regclass($1)";

std::vector<Listed> List(pg::Connection& connection, const Dialect& dialect,
                         std::string_view condition, const std::string& parameter) {
  const std::string more = fmt::format(
      R"(relkind IN ('r', 'p') AND {},
         (SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid AND {}), relkind,
         CASE WHEN NOT has_schema_privilege(n.oid, 'USAGE') THEN 'the role lacks USAGE on its schema'
              WHEN NOT has_any_column_privilege(c.oid, 'SELECT') THEN 'the role lacks SELECT on it'
              WHEN {} THEN 'row security would hide rows from the role' END)",
      dialect.is_stored, dialect.is_partition,
      dialect.Since(90500, "row_security_active(c.oid)", "false"));
  std::vector<Listed> listed;
  for (const auto row : connection.Query(fmt::format(kRelations, more, condition), {parameter})) {
    listed.push_back({ToRelation(row), row.Bool(4), static_cast<uint32_t>(row.Int(5)),
                      row.Text(6)[0], row.Text(7)});
  }
  return listed;
}

void AddMatches(const std::string& text, std::span<const Listed> listed,
                std::vector<Relation>& chosen, std::vector<std::string>& passed_over) {
  const TablePattern pattern(text);
  std::set<uint32_t> matched;
  for (const Listed& each : listed) {
    if (pattern.Matches(each.relation.name)) matched.insert(each.relation.oid);
  }
  const size_t before = chosen.size();
  for (const Listed& each : listed) {
    if (!matched.contains(each.relation.oid) || matched.contains(each.partition_of)) continue;
    each.is_table ? chosen.push_back(each.relation)
                  : passed_over.push_back(each.relation.name.label());
  }
  if (chosen.size() == before) {
    throw Error(text == "*" ? "the database has no tables"
                            : fmt::format("no table matches {}", text));
  }
}

}  // namespace

std::vector<Listed> ListRelations(pg::Connection& connection, const Dialect& dialect) {
  return List(connection, dialect, kIsUsers, kHiddenPattern);
}

std::optional<Listed> FindListed(pg::Connection& connection, const Dialect& dialect,
                                 const TableName& name) {
  const std::vector<Listed> found = List(connection, dialect, kIsNamed, name.sql());
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::optional<Relation> FindRelation(pg::Connection& connection, const TableName& name) {
  const auto found = connection.Query(fmt::format(kRelations, "0", kIsNamed), {name.sql()});
  return found.empty() ? std::nullopt : std::optional(ToRelation(found[0]));
}

std::vector<Relation> ChooseRelations(pg::Connection& connection, const Dialect& dialect,
                                      const warehouse::TableChoice& choice, Job& job) {
  std::vector<Relation> chosen;
  std::vector<Listed> listed;
  std::vector<std::string> passed_over;
  for (const std::string& text :
       choice.tables.empty() ? std::vector<std::string>{"*"} : choice.tables) {
    if (TablePattern(text).has_wildcards()) {
      if (listed.empty()) listed = ListRelations(connection, dialect);
      AddMatches(text, listed, chosen, passed_over);
    } else if (const auto relation = FindRelation(connection, TableName::Parse(text))) {
      chosen.push_back(*relation);
    } else {
      throw Error(fmt::format("there is no table or view {}", TableName::Parse(text).label()),
                  R"(write it as in SQL: schema.table, with "double quotes" round capitals)");
    }
  }

  const std::vector<TablePattern> excluded(choice.excluded.begin(), choice.excluded.end());
  std::set<uint32_t> seen;
  std::erase_if(chosen, [&](const Relation& relation) {
    return MatchesAny(excluded, relation.name) || !seen.insert(relation.oid).second;
  });
  if (chosen.empty()) throw Error("--exclude leaves no table");
  for (const Relation& relation : chosen) std::erase(passed_over, relation.name.label());
  if (!passed_over.empty()) {
    job.Note(fmt::format("views and foreign tables are copied only when named; left out: {}",
                         fmt::join(passed_over, ", ")));
  }
  return chosen;
}

}  // namespace caravan::postgres
