#include "warehouse/schemas.h"

#include "warehouse/postgres/postgres.h"
#include "warehouse/postgres/schemas_read.h"
#include "warehouse/postgres/schemas_restore.h"

namespace caravan::postgres {
namespace {

/// Each call has a session of its own, since a follower may outlive any.
class DatabaseSchemas final : public warehouse::Schemas {
 public:
  DatabaseSchemas(Postgres& warehouse, warehouse::LoadOptions options)
      : warehouse_(warehouse), options_(std::move(options)) {}

  std::vector<Schema> Read(const std::vector<std::string>& names) override {
    pg::Connection session = Connect();
    session.Execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
    return ReadSchemas(session, warehouse_.dialect(), names);
  }

  void Prepare(std::span<const Schema> schemas) override {
    if (schemas.empty()) return;
    pg::Connection session = Connect();
    Steward steward(options_, warehouse_.job());
    SchemaRestorer(warehouse_, session, steward, schemas).Prepare();
  }

  void Complete(std::span<const Schema> schemas, std::span<const Table> tables) override {
    pg::Connection session = Connect();
    Steward steward(options_, warehouse_.job());
    std::set<std::string> in_place;
    for (const Table& table : tables) {
      if (!table.definition || table.definition->root().name != table.name) continue;
      in_place.insert(table.name.sql());
      for (const Definition::Member& member : table.definition->members) {
        if (member.is_partition) in_place.insert(member.name.sql());
      }
    }
    std::optional<SchemaRestorer> restorer;
    if (!schemas.empty())
      restorer.emplace(warehouse_, session, steward, schemas).Complete(in_place);
    // A policy may need a view, and a materialized view must see the policies.
    LinkTables(warehouse_, session, steward, tables);
    if (restorer) restorer->Fill();
  }

 private:
  pg::Connection Connect() { return {warehouse_.address(), warehouse_.job().stop_token()}; }

  Postgres& warehouse_;
  warehouse::LoadOptions options_;
};

}  // namespace

std::unique_ptr<warehouse::Schemas> Postgres::OpenSchemas(const warehouse::LoadOptions& options) {
  return std::make_unique<DatabaseSchemas>(*this, options);
}

}  // namespace caravan::postgres
