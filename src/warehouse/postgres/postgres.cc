#include "warehouse/postgres/postgres.h"

#include <fmt/format.h>

#include "warehouse/postgres/copy_source.h"
#include "warehouse/postgres/destination.h"

namespace caravan::postgres {
namespace {

Route CopyRoute() { return {"copy", "PostgreSQL's COPY"}; }

}  // namespace

Postgres::Postgres(pg::Connection connection, warehouse::Access access, Job& job)
    : spare_(std::move(connection)),
      address_(spare_->address()),
      dialect_(Dialect::For(spare_->server_version())),
      access_(std::move(access)),
      job_(job),
      identity_(
          spare_->Query("SELECT pg_postmaster_start_time() || current_database()::text")[0].Text(
              0)) {}

std::vector<std::unique_ptr<warehouse::TableSource>> Postgres::OpenSources(
    const warehouse::TableChoice& choice, const Selection& selection) {
  pg::Connection leader = Connect();
  std::string settings;
  if (access_.row_security) settings += dialect_.Since(90500, "SET row_security = on;", "");
  // Partitions are read one by one, so they must be pruned one by one.
  if (!selection.where.empty()) settings += "SET constraint_exclusion = on;";

  std::vector<std::unique_ptr<warehouse::TableSource>> sources;
  if (!selection.query.empty()) {
    const auto snapshot = std::make_shared<Snapshot>(std::move(leader), settings, job_);
    sources.push_back(OpenScan(ScanQuery(selection, dialect_, snapshot)));
    return sources;
  }
  const std::vector<Relation> relations = ChooseRelations(leader, dialect_, choice, job_);
  const auto snapshot = std::make_shared<Snapshot>(std::move(leader), relations, settings, job_);
  const std::vector<TablePattern> excluded(choice.excluded.begin(), choice.excluded.end());
  std::set<TableName> chosen;
  for (const Relation& relation : relations) chosen.insert(relation.name);
  for (const Draft& draft : ReadTables(snapshot->leader(), dialect_, relations)) {
    if (draft.table.columns.empty()) {
      throw Error(fmt::format("{} has no columns", draft.table.name.label()),
                  "skip it with --exclude");
    }
    Scan scan = ScanTable(draft.table, selection, chosen, excluded, snapshot, job_);
    if (!selection.where.empty()) snapshot->leader().Describe(scan.SelectSql(scan.parts.front()));
    sources.push_back(OpenScan(std::move(scan)));
  }
  return sources;
}

std::optional<Table> Postgres::Describe(const TableName& name) {
  pg::Connection session = Connect();
  auto table = Describe(session, name);
  spare_ = std::move(session);
  return table;
}

std::optional<Table> Postgres::Describe(pg::Connection& session, const TableName& name) {
  const auto relation = FindRelation(session, name);
  if (!relation) return std::nullopt;
  const bool alone = !session.is_in_transaction();
  if (alone) session.Execute("BEGIN");
  const Table table = ReadTables(session, dialect_, {&*relation, 1}).front().table;
  if (alone) session.Execute("COMMIT");
  return table;
}

std::unique_ptr<Destination> Postgres::OpenDestination(const warehouse::LoadOptions& options) {
  return postgres::OpenDestination(*this, options);
}

pg::Connection Postgres::Connect() {
  auto spare = std::exchange(spare_, std::nullopt);
  return spare ? std::move(*spare) : pg::Connection(address_, job_.stop_token());
}

Route Postgres::ChooseLoadRoute(const Table& /*rows*/) { return CopyRoute(); }

std::unique_ptr<Sink> Postgres::OpenLoader(Load load, const Route& /*route*/) {
  return OpenCopySink(std::move(load), job_);
}

std::unique_ptr<warehouse::TableSource> Postgres::OpenScan(Scan scan) {
  return std::make_unique<CopySource>(scan, CopyRoute(), job_);
}

}  // namespace caravan::postgres
