#include "warehouse/postgres/pieces.h"

#include <algorithm>
#include <map>

#include "changes/passes.h"
#include "pg/settings.h"
#include "warehouse/postgres/interference.h"
#include "warehouse/postgres/page_source.h"
#include "warehouse/postgres/sharing.h"

namespace caravan::postgres {
namespace {

/// One server's share of a piece.
struct Visit {
  std::unique_ptr<warehouse::Warehouse> warehouse;
  std::shared_ptr<Snapshot> snapshot;

  [[nodiscard]] Postgres& server() const { return dynamic_cast<Postgres&>(*warehouse); }
};

std::shared_ptr<Snapshot> Import(Postgres& server, const warehouse::Subject& subject,
                                 const std::string& id) {
  pg::Connection session = ConnectToRead(server, subject);
  try {
    const bool writable = Sharing::Of(server).HasRoutesForPieces();  // For temporary tables.
    const Snapshot::Options options{ReadSettings(server), false, writable, id};
    return std::make_shared<Snapshot>(std::move(session), std::span<const Relation>(), options,
                                      server.job());
  } catch (const pg::ServerError& error) {
    throw Error(fmt::format("the snapshot of this read has ended: {}", error.what()),
                "run it again; a pooler or load balancer must lead every session to one server");
  }
}

/// Reads of one server that are made as one, since a small partition costs more to ask for than to
/// read.
struct Run {
  const warehouse::Piece::Read* first = nullptr;
  std::string sql;
  std::vector<Scan::Part> parts;
};

std::vector<Run> JoinReads(const warehouse::Piece& piece, bool are_counts) {
  constexpr size_t kMostParts = 32;
  std::vector<Run> runs;
  for (const warehouse::Piece::Read& read : piece.reads) {
    const auto can_join = [&](const Run& run) {
      return !are_counts && run.parts.size() < kMostParts && run.first->host == read.host &&
             run.first->port == read.port && run.first->pages.count == 0 && read.pages.count == 0;
    };
    if (runs.empty() || !can_join(runs.back())) {
      runs.push_back({&read, read.sql});
    } else {
      Run& run = runs.back();
      if (run.parts.size() == 1) run.sql = fmt::format("({})", run.sql);
      run.sql += fmt::format(" UNION ALL ({})", read.sql);
    }
    runs.back().parts.push_back({.name = {read.schema, read.name}, .oid = read.oid});
  }
  return runs;
}

}  // namespace

pg::Connection ConnectToRead(Postgres& warehouse, const warehouse::Subject& subject) {
  pg::Connection session = warehouse.Connect();
  if (!subject.setup.empty()) {
    session.Execute(subject.setup);
    pg::PinSettingsAgain(session);
  }
  if (subject.timeout_seconds > 0) {
    session.Execute(fmt::format("SET statement_timeout = '{}s'", subject.timeout_seconds));
  }
  return session;
}

std::string ReadSettings(const Postgres& warehouse) {
  // Partitions are read one by one, so they must be pruned one by one. Greenplum's segments are
  // sure to keep a float's digits only if they are told in the transaction.
  return "SET constraint_exclusion = on; SET extra_float_digits = 3;" +
         warehouse.dialect().Since(
             90500, warehouse.access().row_security ? "SET row_security = on;" : "", "");
}

void ReadByCopy(Scan scan, Job& job, const BatchHandler& handle) {
  constexpr int64_t kMostRows = 1 << 20;
  if (scan.table.columns.empty()) {
    const int64_t rows = scan.snapshot->leader().Query(scan.query)[0].Int(0);
    for (int64_t left = rows; left > 0; left -= kMostRows) handle({std::min(left, kMostRows)});
    return;
  }
  scan.parts.resize(1);
  CopySource source(std::move(scan), {}, job);
  changes::ReadAll(source, handle);
}

}  // namespace caravan::postgres

namespace caravan::warehouse {

std::optional<Route> ReadPiece(const Opener& open, const Subject& subject,
                               const std::vector<Column>& columns, const Piece& piece, Job& job,
                               const BatchHandler& handle) {
  std::map<std::pair<std::string, std::string>, postgres::Visit> visits;
  const std::vector<postgres::Run> runs = postgres::JoinReads(piece, columns.empty());
  for (const postgres::Run& run : runs) {
    const Piece::Read& read = *run.first;
    postgres::Visit& visit = visits[{read.host, read.port}];
    if (!visit.warehouse) {
      visit.warehouse = open(read);
      visit.snapshot = postgres::Import(visit.server(), subject, read.snapshot);
    }
    // Planning takes every lock that reading will need.
    pg::Connection& session = visit.snapshot->leader();
    try {
      session.Execute("SET lock_timeout = 500");
      session.Query("EXPLAIN " + run.sql);
      session.Execute("RESET lock_timeout");
    } catch (const pg::ServerError& error) {
      if (error.state() == "55P03") return std::nullopt;
      throw;
    }
  }

  // With the table's key, each segment sends the rows that it has.
  const auto definition = std::make_shared<Definition>();
  definition->distribution = {Definition::Distribution::Kind::kHashed, piece.key};
  definition->members.resize(1);
  Route route;
  for (const postgres::Run& run : runs) {
    const Piece::Read& read = *run.first;
    const postgres::Visit& visit = visits.at({read.host, read.port});
    const TableName name{read.schema, read.name};
    postgres::Scan scan{.table = {.name = subject.table, .columns = columns},
                        .parts = {{.bytes = piece.bytes}},
                        .query = run.sql,
                        .snapshot = visit.snapshot};
    if (const Piece::Pages& pages = read.pages; pages.count > 0) {
      scan.query.clear();
      scan.parts = {
          {.from = "ONLY " + name.sql(), .pages = pages.count, .copyable = true, .name = name}};
      const postgres::PageRange range{pages.from,
                                      pages.to < 0 ? std::nullopt : std::optional(pages.to)};
      route = postgres::ReadPages(std::move(scan), range, job, handle);
    } else if (columns.empty() || !postgres::Sharing::Of(visit.server()).HasRoutesForPieces()) {
      postgres::ReadByCopy(std::move(scan), job, handle);
    } else {
      scan.table.definition = definition;
      const auto source = visit.server().OpenScan(std::move(scan));
      route = source->route();
      changes::ReadAll(*source, handle);
    }
    postgres::RequireSameRelations(visit.snapshot->leader(), run.parts);
  }
  return route;
}

}  // namespace caravan::warehouse
