#include "warehouse/shared_read.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "warehouse/postgres/cuts.h"
#include "warehouse/postgres/hidden.h"
#include "warehouse/postgres/pieces.h"

namespace caravan::postgres {
namespace {

using warehouse::Cut;
using warehouse::Outline;
using warehouse::Subject;
using warehouse::Wanted;
using enum Outline::Way;

/// More than this is copied on the server, rather than relayed through one process.
constexpr double kMostRelayedBytes = 1 << 30;

enum class Purpose : std::uint8_t { kPlanning, kSharing, kRelaying, kCopying };

/// Has all the subject's columns.
Scan OpenScan(Postgres& warehouse, const Subject& subject, Purpose purpose) {
  pg::Connection leader = ConnectToRead(warehouse, subject);
  Snapshot::Options options{.settings = ReadSettings(warehouse),
                            .shared = false,
                            .writable = purpose == Purpose::kCopying};
  std::vector<Relation> relations;
  if (subject.query.empty()) {
    const auto relation = FindRelation(leader, subject.table);
    if (!relation) {
      throw Error(fmt::format("there is no table or view {}", subject.table.label()),
                  R"(write it as in SQL: schema.table, with "double quotes" round capitals)");
    }
    relations.push_back(*relation);
  } else if (purpose == Purpose::kSharing) {
    leader.Describe(
        subject.query);  // Waits out a TRUNCATE, which would leave the snapshot no rows.
    options.settings += "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;";
  }
  // A cluster's snapshot may pause its writers, which planning has no need of.
  const auto snapshot =
      purpose == Purpose::kPlanning
          ? std::make_shared<Snapshot>(std::move(leader), relations, options, warehouse.job())
          : warehouse.TakeSnapshot(std::move(leader), relations, options);
  const Dialect& dialect = warehouse.dialect();
  if (relations.empty()) return ScanQuery({.query = subject.query}, dialect, snapshot);
  std::vector<Draft> drafts = ReadTables(snapshot->leader(), dialect, relations);
  if (dialect.read_sizes) dialect.read_sizes(snapshot->leader(), drafts);
  return ScanTable(drafts.front(), {}, {}, {}, snapshot, warehouse.job());
}

Scan Whole(Scan scan) {
  scan.Join();
  return scan;
}

std::string SelectSql(const Wanted& wanted, const Portion& portion) {
  const std::string from = portion.FromSql();
  const std::string limit = wanted.limit ? fmt::format(" LIMIT {}", *wanted.limit) : "";
  if (wanted.columns.empty()) {
    return fmt::format("SELECT count(*) FROM (SELECT 1 {}{}) counted", from, limit);
  }
  if (!wanted.totals.empty()) {
    return fmt::format(
        "SELECT {} {}{}{}", fmt::join(wanted.totals, ", "), from,
        Clause(" GROUP BY {}",
               fmt::to_string(fmt::join(std::span(wanted.totals).first(wanted.groups), ", "))),
        limit);
  }
  const Scan& scan = *portion.scan;
  const std::vector<std::string> names = Table{.columns = wanted.columns}.column_names();
  // Greenplum ignores the ORDER BY of a subquery.
  if (!scan.query.empty() && names == scan.table.column_names() && scan.where.empty() &&
      portion.condition.empty() && !wanted.limit) {
    return scan.query;
  }
  return fmt::format("SELECT {} {}{}", QuoteNames(names), from, limit);
}

/// Whether the rows are stored in the database, so that a snapshot alone fixes them.
bool IsStored(const Table& table) {
  return table.definition &&
         std::ranges::none_of(table.definition->members, [](const auto& member) {
           return member.kind == 'v' || member.kind == 'f';
         });
}

/// Empty if the role cannot make a table.
std::string FindScratchSchema(pg::Connection& session, const Subject& subject) {
  const pg::Result found = session.Query(R"(
      SELECT nspname FROM pg_catalog.pg_namespace
      WHERE nspname = coalesce(nullif($1, ''), current_schema()::text)
        AND has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')
        AND NOT pg_is_in_recovery() AND NOT current_setting('default_transaction_read_only')::bool)",
                                         {subject.scratch_schema});
  if (found.empty() && !subject.scratch_schema.empty()) {
    throw Error("the role cannot create tables in a schema " + Excerpt(subject.scratch_schema));
  }
  return found.empty() ? "" : found[0].Text(0);
}

/// Returns the likely bytes. A size that is too small would have a huge table taken for a tiny one,
/// so the planner's word is checked against the table's real size.
double Weigh(const Scan& whole, const Wanted& wanted, const Sharing& sharing, Outline& outline) {
  constexpr double kLeastShare = 0.01;  // Stale statistics can make any condition look selective.
  constexpr double kMostSlack = 8;      // Row headers, free space and guesses at compression.
  constexpr double kRowBytes = 8;
  const auto explain = [&](const std::string& sql) {
    return sharing.ReadPlan(whole.snapshot->leader().Query("EXPLAIN " + sql).Texts());
  };
  const Wanted unlimited{wanted.columns, wanted.where, {}, wanted.totals, wanted.groups};
  Estimate chosen = explain(wanted.columns.empty() ? "SELECT 1 " + FromSql(whole)
                                                   : SelectSql(unlimited, {&whole}));
  const bool is_stored = IsStored(whole.table);
  if (is_stored && wanted.totals.empty()) {
    Estimate all = chosen;  // Unless the role may read every column.
    whole.snapshot->leader().Attempt(
        [&] { all = explain("SELECT * FROM " + whole.parts.front().from); });
    chosen.rows = std::max(chosen.rows, all.rows * kLeastShare);
    const double least = static_cast<double>(whole.bytes()) / kMostSlack;
    if (least > kLargeTableBytes / kMostSlack) {
      chosen.rows *= std::max(least / (std::max(all.rows, 1.0) * (all.width + kRowBytes)), 1.0);
    }
  }
  if (!wanted.totals.empty() && wanted.groups == 0) chosen.rows = 1;
  if (wanted.limit) chosen.rows = std::min(chosen.rows, static_cast<double>(*wanted.limit));
  const double bytes = std::min(chosen.rows * (chosen.width + kRowBytes), 1e18);
  if (is_stored || !wanted.totals.empty()) {
    outline.rows = static_cast<int64_t>(std::min(chosen.rows, 1e18));
    outline.bytes = static_cast<int64_t>(bytes);
  }
  return bytes;
}

void RequireColumns(const Table& table, const std::vector<Column>& known) {
  for (const Column& column : known) {
    const auto now = std::ranges::find(table.columns, column.name, &Column::name);
    if (now != table.columns.end() && now->type == column.type) continue;
    throw Error(fmt::format("column {} has been dropped or changed since it was described",
                            Excerpt(column.name)),
                "load it again");
  }
}

/// The rows of a scan, in a hidden table that is dropped with it.
class Copy {
 public:
  explicit Copy(Postgres& warehouse) : warehouse_(warehouse), claimant_(warehouse.Connect()) {
    names_.Claim(claimant_);
  }

  ~Copy() {
    try {
      pg::Connection session(warehouse_.address(), {});
      names_.Drop(session);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next run will do it.
    }
  }

  /// Ends the snapshot of `whole`.
  TableName Fill(const Scan& whole, const Subject& subject, const Wanted& wanted, const Cut& cut) {
    Table kept{.columns = wanted.columns};
    if (!cut.column.empty()) {
      const Column& column = whole.table.columns[whole.table.Require(cut.column)];
      if (!kept.HasAll({column.name})) kept.columns.push_back(column);
    }
    if (!cut.hash.empty() || kept.columns.empty()) kept = whole.table;
    pg::Connection& session = whole.snapshot->leader();
    const TableName name = names_.Hide({FindScratchSchema(session, subject), ""});
    session.Query(fmt::format("CREATE UNLOGGED TABLE {} AS {}\n{}", name.sql(),
                              SelectSql({.columns = kept.columns, .limit = wanted.limit}, {&whole}),
                              Sharing::Of(warehouse_).AnywhereClause()));
    whole.snapshot->Confirm(whole.table);
    session.Execute("COMMIT");
    return name;
  }

 private:
  Postgres& warehouse_;
  pg::Connection claimant_;
  HiddenNames names_;
};

class HeldRead final : public warehouse::SharedRead {
 public:
  HeldRead(Postgres& warehouse, const Subject& subject, const std::vector<Column>& known,
           Wanted wanted, const Cut& cut, const Outline& outline)
      : job_(warehouse.job()), wanted_(std::move(wanted)), is_relayed_(outline.way == kRelayed) {
    const Purpose purpose = outline.way == kShared ? Purpose::kSharing : Purpose::kRelaying;
    Scan scan = OpenScan(warehouse, subject, outline.way == kCopied ? Purpose::kCopying : purpose);
    RequireColumns(scan.table, known);
    scan.where = wanted_.where;
    if (outline.way == kCopied) {
      const TableName copy = copy_.emplace(warehouse).Fill(Whole(scan), subject, wanted_, cut);
      const TableName alias = scan.table.name;
      scan = OpenScan(warehouse, {.table = copy, .setup = subject.setup}, Purpose::kSharing);
      scan.table.name = alias;
    }
    whole_ = Whole(scan);
    if (is_relayed_) {
      pieces_ = {{Portion{&whole_}}};
      return;
    }
    Sharing& sharing = Sharing::Of(warehouse);
    located_ = sharing.Locate(scan);
    for (const Scan& each : located_) {
      exported_[&each] =
          each.snapshot->leader().Query("SELECT pg_catalog.pg_export_snapshot()")[0].Text(0);
    }
    pieces_ = CutScan(whole_, located_, cut, outline, sharing);
    piece_bytes_ = outline.bytes.value_or(scan.bytes()) / outline.pieces;
  }

  std::optional<warehouse::Piece> Share(size_t number) override {
    if (is_relayed_) return std::nullopt;
    warehouse::Piece piece{.bytes = piece_bytes_};
    if (whole_.table.definition) piece.key = whole_.table.definition->distribution.key;
    for (const Portion& portion : pieces_.at(number)) {
      const pg::Address server = portion.scan->snapshot->leader().address();
      piece.reads.push_back(
          {server.host, server.port, exported_.at(portion.scan), SelectSql(wanted_, portion)});
    }
    return piece;
  }

  void Relay(size_t number, const BatchHandler& handle) override {
    for (const Portion& portion : pieces_.at(number)) {
      ReadByCopy({.table = {whole_.table.name, wanted_.columns},
                  .query = SelectSql(wanted_, portion),
                  .snapshot = portion.scan->snapshot},
                 job_, handle);
      portion.scan->snapshot->Confirm(whole_.table);
    }
  }

  bool IsInTheWay() override {
    // Citus takes its locks on the workers first, where another of our sessions holds the table.
    const auto has_waiter = [this](const Scan& scan) {
      const pg::Result waiting = scan.snapshot->leader().Query(R"(
        SELECT 1 FROM pg_catalog.pg_locks WHERE NOT granted AND relation IN (
          SELECT relation FROM pg_catalog.pg_locks WHERE pid = (SELECT pg_backend_pid())
          UNION ALL SELECT oid FROM pg_catalog.pg_class WHERE relname = $1))",
                                                               {whole_.table.name.name});
      return !waiting.empty();
    };
    return has_waiter(whole_) || std::ranges::any_of(located_, has_waiter);
  }

 private:
  Job& job_;
  Wanted wanted_;
  bool is_relayed_;
  std::optional<Copy>
      copy_;  // Outlives the snapshots, whose locks would keep it from being dropped.
  Scan whole_;
  std::vector<Scan> located_;
  std::map<const Scan*, std::string> exported_;
  std::vector<std::vector<Portion>> pieces_;
  int64_t piece_bytes_ = 0;
};

Outline Plan(Postgres& warehouse, const Subject& subject, const Wanted& wanted, const Cut& cut) {
  Sharing& sharing = Sharing::Of(warehouse);
  Scan scan = OpenScan(warehouse, subject, Purpose::kPlanning);
  scan.where = wanted.where;
  const Scan whole = Whole(scan);
  if (!cut.column.empty()) static_cast<void>(scan.table.Require(cut.column));
  Outline outline{.way = kRelayed};
  const double bytes = Weigh(whole, wanted, sharing, outline);
  if (!wanted.totals.empty()) return outline;

  const std::string obstacle = IsStored(scan.table) || subject.is_deterministic
                                   ? sharing.WhyUnshared(scan)
                                   : "a query or view may give other rows each time it runs";
  if (obstacle.empty()) {
    outline.way = kShared;
    outline.pieces = IsStored(scan.table) ? CountPieces(scan, sharing, cut.slots) : 1;
  } else {
    const bool may_be_ordered = ToLower(subject.query).find("order") != std::string::npos;
    if (!cut.is_given() && (bytes < kMostRelayedBytes || may_be_ordered)) return outline;
    if (FindScratchSchema(scan.snapshot->leader(), subject).empty()) {
      warehouse.job().Note(fmt::format(
          "one session reads all the rows, as one partition, since {} and the role has no "
          "schema for a copy of them",
          obstacle));
      return outline;
    }
    warehouse.job().Note("the rows are first copied to a hidden table, since " + obstacle);
    outline.way = kCopied;
    outline.pieces = cut.slots;
  }
  if (cut.count > 0) outline.pieces = cut.count;
  if (cut.is_by_value()) {
    outline.values = FindValues(whole, cut.column);
    outline.pieces = std::max(static_cast<int>(outline.values.size()), 1);
  }
  return outline;
}

}  // namespace
}  // namespace caravan::postgres

namespace caravan::warehouse {

using postgres::Postgres;

Description SharedRead::Describe(Warehouse& warehouse, const Subject& subject) {
  const postgres::Scan scan =
      postgres::OpenScan(dynamic_cast<Postgres&>(warehouse), subject, postgres::Purpose::kPlanning);
  return {scan.table, scan.snapshot->leader().Query("SHOW server_encoding")[0].Text(0) == "UTF8"};
}

Outline SharedRead::Plan(Warehouse& warehouse, const Subject& subject, const Wanted& wanted,
                         const Cut& cut) {
  return postgres::Plan(dynamic_cast<Postgres&>(warehouse), subject, wanted, cut);
}

std::unique_ptr<SharedRead> SharedRead::Open(Warehouse& warehouse, const Subject& subject,
                                             const std::vector<Column>& known, const Wanted& wanted,
                                             const Cut& cut, const Outline& outline) {
  return std::make_unique<postgres::HeldRead>(dynamic_cast<Postgres&>(warehouse), subject, known,
                                              wanted, cut, outline);
}

}  // namespace caravan::warehouse
