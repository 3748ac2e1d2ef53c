#include "warehouse/postgres/schemas_read.h"

#include <algorithm>
#include <deque>
#include <map>
#include <ranges>

#include "warehouse/postgres/objects.h"
#include "warehouse/postgres/rights.h"
#include "warehouse/postgres/schemas_sql.h"

namespace caravan::postgres {
namespace {

using Object = Schema::Object;
using Kind = Object::Kind;

struct Found {
  uint32_t schema = 0;
  Object object;
};

/// By the catalog that each is in, and its OID there.
using Catalogs = std::map<RightsOf, std::map<uint32_t, Found*>>;

RightsOf CatalogOf(Kind kind) {
  if (kind == Kind::kFunction || kind == Kind::kProcedure) return RightsOf::kFunctions;
  if (kind == Kind::kType || kind == Kind::kDomain) return RightsOf::kTypes;
  return kind == Kind::kCollation ? RightsOf::kCollations : RightsOf::kRelations;
}

void ReadNeeds(pg::Connection& session, Catalogs& catalogs) {
  constexpr std::array kOrder = {RightsOf::kRelations, RightsOf::kFunctions, RightsOf::kTypes};
  std::vector<std::string> oids;
  oids.reserve(kOrder.size());
  for (const RightsOf catalog : kOrder)
    oids.push_back(NumberArray(std::views::keys(catalogs[catalog])));
  for (const auto row : session.Query(NeedsSql(), oids)) {
    Object& object = catalogs[kOrder.at(row.Int(0))].at(static_cast<uint32_t>(row.Int(1)))->object;
    if (!row.IsNull(3)) {
      object.tables.push_back(TableName{row.Text(3), row.Text(2)}.sql());
    } else if (row.Text(2) != object.name) {
      object.needs.push_back(row.Text(2));
    }
  }
}

void ReadFreePositions(pg::Connection& session, const Dialect& dialect, std::deque<Found>& all) {
  std::deque<Definition::Sequence> sequences;
  std::vector<Definition::Sequence*> wanted;
  std::vector<Object*> objects;
  for (auto& [schema, object] : all) {
    if (object.kind != Kind::kSequence || object.parts.empty()) continue;
    const auto name = std::exchange(object.parts, {});
    wanted.push_back(&sequences.emplace_back(Definition::Sequence{{name[0], name[1]}}));
    objects.push_back(&object);
  }
  ReadPositions(session, dialect, wanted);
  for (size_t i = 0; i < objects.size(); ++i) {
    objects[i]->sql += sequences[i].options;
    objects[i]->last_value = sequences[i].last_value;
    objects[i]->is_called = sequences[i].is_called;
  }
}

std::deque<Found> Read(pg::Connection& session, const Dialect& dialect, const std::string& sql) {
  std::deque<Found> all;
  Catalogs catalogs;
  for (const auto row : session.Query(sql)) {
    const auto kind = static_cast<Kind>(row.Int(0));
    all.push_back({static_cast<uint32_t>(row.Int(2)),
                   {.kind = kind,
                    .name = row.Text(3),
                    .sql = row.Text(4),
                    .additions = TextsOf(row, 5),
                    .comment = row.Text(6),
                    .lends_rights = row.Bool(7),
                    .parts = TextsOf(row, 8),
                    .generation = row.Int(9),
                    .tablespace = row.Text(10)}});
    if (kind != Kind::kExtension) {
      catalogs[CatalogOf(kind)][static_cast<uint32_t>(row.Int(1))] = &all.back();
    }
  }
  if (all.empty()) return all;
  for (const auto& [catalog, found] : catalogs) {
    const auto keys = std::views::keys(found);
    for (auto& [oid, rights] :
         ReadRights(session, catalog, std::vector(keys.begin(), keys.end()))) {
      found.at(oid)->object.rights = std::move(rights);
    }
  }
  ReadNeeds(session, catalogs);
  ReadFreePositions(session, dialect, all);
  for (auto& [schema, object] : all) {
    std::ranges::sort(object.needs);
    std::ranges::sort(object.tables);
  }
  std::ranges::sort(
      all, {}, [](const Found& found) { return std::tie(found.object.kind, found.object.name); });
  return all;
}

}  // namespace

std::vector<Schema> ReadSchemas(pg::Connection& session, const Dialect& dialect,
                                std::span<const std::string> names) {
  QualifiedNames qualified(session, dialect);
  std::vector<Schema> schemas;
  std::map<uint32_t, size_t> places;
  std::vector<uint32_t> changed;  // Since initdb.
  for (const auto row : session.Query(SchemasSql(dialect), {pg::ArrayLiteral(names)})) {
    places[static_cast<uint32_t>(row.Int(0))] = schemas.size();
    schemas.push_back({.name = row.Text(1), .comment = row.Text(2)});
    if (!row.Bool(3)) changed.push_back(static_cast<uint32_t>(row.Int(0)));
  }
  if (!schemas.empty()) {
    const std::string oids = NumberArray(std::views::keys(places));
    for (auto& [oid, rights] : ReadRights(session, RightsOf::kSchemas, changed)) {
      schemas[places.at(oid)].rights = std::move(rights);
    }
    for (auto& [oid, object] : Read(session, dialect, ObjectsSql(dialect, oids, "{}", "{}"))) {
      Schema& schema = schemas[places.at(oid)];
      if (object.kind == Kind::kSequence && !object.last_value) {
        schema.left_out.push_back("the position of " + Label(object) +
                                  ", which the role may not read");
      }
      if (!object.sql.empty()) {
        schema.objects.push_back(std::move(object));
      } else {
        schema.left_out.push_back(object.kind == Kind::kFunction ? "aggregate " + object.name
                                                                 : Label(object));
      }
    }
    for (const auto row : session.Query(LeftOutSql(dialect), {oids})) {
      schemas[places.at(static_cast<uint32_t>(row.Int(0)))].left_out.push_back(row.Text(1));
    }
    for (Schema& schema : schemas) std::ranges::sort(schema.left_out);
  }
  qualified.End();
  return schemas;
}

std::vector<Object> ReadObjects(pg::Connection& session, const Dialect& dialect,
                                std::span<const uint32_t> relations,
                                std::span<const uint32_t> functions) {
  if (relations.empty() && functions.empty()) return {};
  QualifiedNames qualified(session, dialect);
  std::vector<Object> objects;
  for (Found& found :
       Read(session, dialect,
            ObjectsSql(dialect, "{}", NumberArray(relations), NumberArray(functions)))) {
    objects.push_back(std::move(found.object));
  }
  qualified.End();
  return objects;
}

}  // namespace caravan::postgres
