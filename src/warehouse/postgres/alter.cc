#include "warehouse/postgres/alter.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "warehouse/postgres/alteration.h"
#include "warehouse/postgres/catalog_sql.h"
#include "warehouse/postgres/counterparts.h"
#include "warehouse/postgres/objects.h"

namespace caravan::postgres {
namespace {

void NeedSchema(pg::Connection& session, const std::string& schema) {
  if (session.Query("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = $1", {schema}).empty()) {
    session.Execute("CREATE SCHEMA IF NOT EXISTS " + QuoteName(schema));
  }
}

/// All but partitions that came or went.
bool KeepsItsFrame(const Difference& difference) {
  const Definition& was = difference.was;
  const Definition& is = difference.is;
  const bool same_names = !difference.renames_columns();  // Else the texts tell nothing.
  std::vector<std::string> key;
  for (const std::string& name : is.distribution.key) {
    const auto origin = difference.origins[difference.after.Require(name)];
    key.push_back(origin ? difference.before.columns[*origin].name : "");
  }
  if (was.distribution.kind != is.distribution.kind || was.distribution.key != key) return false;

  for (size_t i = 0; i < is.members.size(); ++i) {
    const std::optional<size_t> origin = difference.member_origins[i];
    if (!origin) continue;
    const Definition::Member& then = was.members[*origin];
    const Definition::Member& now = is.members[i];
    if (then.method != now.method || (is.on_greenplum && then.storage != now.storage) ||
        then.partition_key.empty() != now.partition_key.empty() ||
        (same_names && then.partition_key != now.partition_key)) {
      return false;
    }
  }
  for (size_t i = 0; i < difference.origins.size(); ++i) {
    const Column& column = difference.after.columns[i];
    const std::optional<size_t> origin = difference.origins[i];
    if (!origin || !column.generated) continue;
    const Column& earlier = difference.before.columns[*origin];
    if (!earlier.generated || (same_names && RulesOf(was, earlier.name).expression !=
                                                 RulesOf(is, column.name).expression)) {
      return false;
    }
  }
  // Such partitions have no bounds to be matched by.
  return !same_names || !is.root().partition_key.empty() ||
         was.classic_partitions == is.classic_partitions;
}

}  // namespace

void PrepareTypes(Postgres& warehouse, pg::Connection& session, std::span<const Table> tables) {
  // Each table lists a type after those that it needs. Tables may be of different ages.
  std::vector<const Definition::UserType*> types;
  std::map<std::string, std::optional<std::vector<std::string>>> here;  // With an enum's labels.
  std::vector<std::string> names;
  for (const Table& table : tables) {
    if (!table.definition) continue;
    for (const Definition::UserType& type : table.definition->types) {
      types.push_back(&type);
      if (here.try_emplace(type.name).second) names.push_back(type.name);
    }
  }
  if (types.empty()) return;
  for (const auto row : session.Query(
           fmt::format(R"(
      SELECT name, CASE t.typtype WHEN 'e' THEN {} END, t.typtype = 'e'
      FROM unnest($1::text[]) name JOIN pg_catalog.pg_type t ON t.oid = pg_catalog.to_regtype({}))",
                       TypePartsSql(), warehouse.dialect().Since(90600, "name", "textout(name)")),
           {pg::ArrayLiteral(names)})) {
    here[row.Text(0)] = TextsOf(row, 1);
  }

  // A failure shows when the table that needs the type is made or filled, and holds up no other.
  for (const Definition::UserType* type : types) {
    auto& labels = here[type->name];
    if (!labels) {
      if (type->create.empty() || !type->extension.empty()) continue;
      const auto make = [&] {
        NeedSchema(session, type->schema);
        session.Query(type->create);
      };
      if (!session.Attempt(make)) labels = type->labels;
      continue;
    }
    for (const std::string& sql : AddLabelsSql(type->name, *labels, type->labels)) {
      if (const auto error = session.Attempt(sql)) {
        warehouse.job().Note(
            fmt::format("cannot add a label to {}: {}", type->name, error->what()));
      }
    }
    for (const std::string& label : type->labels) {
      if (std::ranges::count(*labels, label) == 0) labels->push_back(label);
    }
  }
}

void Alterer::Reshape(const TableName& target, const Table& before, const Table& after) {
  Alteration(warehouse_, session_, steward_, target, before, after).Reshape(drops_columns_);
}

void Alterer::Conform(const TableName& target, const Table& before, const Table& after) {
  Alteration(warehouse_, session_, steward_, target, before, after).Conform();
}

void Alterer::Rename(const TableName& target, const TableName& name) {
  TableName now = target;
  const auto rename = [&](const std::string& wanted) {
    if (now.name == wanted) return;
    session_.Execute(fmt::format("ALTER TABLE {} RENAME TO {}", now.sql(), QuoteName(wanted)));
    now.name = wanted;
  };
  if (name.schema != target.schema) {
    NeedSchema(session_, name.schema);
    // Its old name may be taken there, and its new one here.
    if (name.name != target.name) rename("_" + RandomId());
    session_.Execute(
        fmt::format("ALTER TABLE {} SET SCHEMA {}", now.sql(), QuoteName(name.schema)));
    now.schema = name.schema;
  }
  rename(name.name);
}

bool CanAlter(const Table& before, const Table& after) {
  return KeepsItsFrame(Difference(Dialect::For(170000), before, after));
}

}  // namespace caravan::postgres
