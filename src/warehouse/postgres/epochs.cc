#include "warehouse/postgres/epochs.h"

#include <fmt/format.h>

#include "warehouse/postgres/markers.h"

namespace caravan::postgres {

namespace {

/// The first role to stream owns the table.
void RequireRights(pg::Connection& session) {
  const pg::Result role = session.Query(R"(
    SELECT current_user FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE nspname = 'caravan' AND relname = 'epochs' AND NOT (
      has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
      AND has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'DELETE')))");
  if (role.empty()) return;
  throw Error("the role may not keep its stream's epochs in caravan.epochs",
              fmt::format("GRANT USAGE ON SCHEMA caravan TO {0}; "
                          "GRANT SELECT, INSERT, DELETE ON caravan.epochs TO {0}",
                          QuoteName(role[0].Text(0))));
}

}  // namespace

void InstallEpochs(pg::Connection& session) {
  const auto lacks = [&](const char* sql) { return session.Query(sql).empty(); };
  const char* const table = R"(
    SELECT 1 FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE nspname = 'caravan' AND relname = 'epochs')";
  if (!lacks(table)) return RequireRights(session);
  const auto error = session.Attempt([&] {
    session.Execute("BEGIN");
    session.Execute(TurnSql("pg_advisory_xact_lock", Turn::kSetup));
    if (lacks("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = 'caravan'")) {
      session.Execute("CREATE SCHEMA caravan");
    }
    if (lacks(table)) {
      session.Execute(
          "CREATE TABLE caravan.epochs (stream text NOT NULL, target text NOT NULL, "
          "epoch bigint NOT NULL, PRIMARY KEY (stream, target))");
    }
    session.Execute("COMMIT");
  });
  if (!error) return;
  throw Error(fmt::format("cannot keep epochs in the schema caravan: {}", error->what()),
              "grant the role CREATE on the database, or make that schema for it");
}

bool ClaimEpoch(pg::Connection& session, const warehouse::Epoch& epoch, const TableName& table) {
  session.Execute(ClaimSql(std::array{TableName{"caravan.epochs", epoch.stream}}));
  return session
      .Query("SELECT 1 FROM caravan.epochs WHERE stream = $1 AND target = $2 AND epoch >= $3",
             {epoch.stream, table.label(), std::to_string(epoch.number)})
      .empty();
}

void RecordEpoch(pg::Connection& session, const warehouse::Epoch& epoch, const TableName& table) {
  session.Query("DELETE FROM caravan.epochs WHERE stream = $1 AND target = $2",
                {epoch.stream, table.label()});
  session.Query("INSERT INTO caravan.epochs VALUES ($1, $2, $3)",
                {epoch.stream, table.label(), std::to_string(epoch.number)});
}

}  // namespace caravan::postgres
