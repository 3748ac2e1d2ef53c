#include "warehouse/shared_read.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "pg/script.h"
#include "warehouse/postgres/cuts.h"
#include "warehouse/postgres/hidden.h"
#include "warehouse/postgres/page_source.h"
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

/// As many rows as show() and head() ask for. One session fetches them.
constexpr int64_t kMostInAGlance = 1001;
constexpr double kRowBytes = 8;  // Beside its values.
constexpr const char* kHashColumn = "_caravan_hash";

enum class Purpose : std::uint8_t { kGlancing, kSharing, kRelaying, kCopying };

bool IsGlance(const Wanted& wanted) {
  return wanted.totals.empty() && wanted.limit && *wanted.limit <= kMostInAGlance;
}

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
  // A cluster's snapshot may pause its writers, which a glance has no need of.
  const auto snapshot =
      purpose == Purpose::kGlancing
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

std::string LimitSql(const Wanted& wanted) {
  return wanted.limit ? fmt::format(" LIMIT {}", *wanted.limit) : "";
}

std::string SelectSql(const Wanted& wanted, const Portion& portion) {
  const std::string from = portion.FromSql();
  const std::string limit = LimitSql(wanted);
  if (wanted.columns.empty()) {
    return fmt::format("SELECT count(*) FROM (SELECT 1 {}{}) counted", from, limit);
  }
  if (!wanted.totals.empty()) {
    return fmt::format(
        "SELECT {} {}{}{}", fmt::join(wanted.totals, ", "), from,
        Clause(" GROUP BY {}", fmt::to_string(fmt::join(
                                   std::span(wanted.totals).first(wanted.groups.size()), ", "))),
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

/// None unless the portion is just all the rows on some pages.
warehouse::Piece::Pages PagesOf(const Wanted& wanted, const Portion& portion) {
  const Scan::Part& part = portion.scan->parts[portion.part];
  if (!part.copyable || !portion.condition.empty() || !portion.scan->where.empty() ||
      wanted.columns.empty() || !wanted.totals.empty() || wanted.limit) {
    return {};
  }
  return {part.name.schema, part.name.name, part.pages, portion.pages.from,
          portion.pages.to.value_or(-1)};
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

Estimate Explain(const Scan& scan, const std::string& sql, const Sharing& sharing) {
  return sharing.ReadPlan(scan.snapshot->leader().Query("EXPLAIN " + sql).Texts());
}

/// The rows of `wanted`, before any totals. Too small a size would have a huge table taken for a
/// tiny one, so the planner's word is checked against the table's real size.
Estimate EstimateRows(const Scan& whole, const Wanted& wanted, const Sharing& sharing) {
  constexpr double kLeastShare = 0.01;  // Stale statistics can make any condition look selective.
  constexpr double kMostSlack = 8;      // Row headers, free space and guesses at compression.
  const std::vector<std::string> names =
      wanted.totals.empty() ? Table{.columns = wanted.columns}.column_names() : wanted.groups;
  Estimate chosen = Explain(
      whole, fmt::format("SELECT {} {}", names.empty() ? "1" : QuoteNames(names), FromSql(whole)),
      sharing);
  if (!IsStored(whole.table)) return chosen;
  Estimate all = chosen;  // Unless the role may read every column.
  whole.snapshot->leader().Attempt(
      [&] { all = Explain(whole, "SELECT * FROM " + whole.parts.front().from, sharing); });
  chosen.rows = std::max(chosen.rows, all.rows * kLeastShare);
  if (whole.bytes() > kLargeTableBytes) {
    const double least = static_cast<double>(whole.bytes()) / kMostSlack;
    chosen.rows *= std::max(least / (std::max(all.rows, 1.0) * (all.width + kRowBytes)), 1.0);
  }
  return chosen;
}

/// Without them, the planner takes any column to have 200 values.
bool HasStatistics(const Scan& whole, const std::vector<std::string>& columns) {
  const TableName& name = whole.table.name;
  const pg::Result known = whole.snapshot->leader().Query(
      "SELECT DISTINCT attname FROM pg_catalog.pg_stats WHERE schemaname = $1 AND tablename = $2 "
      "AND attname = ANY($3::name[])",
      {name.schema, name.name, pg::ArrayLiteral(columns)});
  return known.size() == std::ssize(columns);
}

/// Returns the likely bytes. The outline gets them only if they are more than a guess.
double Weigh(const Scan& whole, const Wanted& wanted, const Sharing& sharing, Outline& outline) {
  constexpr double kTotalBytes = 16;
  const bool is_one_row = !wanted.totals.empty() && wanted.groups.empty();
  Estimate estimate = is_one_row ? Estimate{.rows = 1} : EstimateRows(whole, wanted, sharing);
  estimate.width += kTotalBytes * static_cast<double>(wanted.totals.size() - wanted.groups.size());
  if (!wanted.groups.empty() && HasStatistics(whole, wanted.groups)) {
    estimate.rows = Explain(whole, SelectSql(wanted, {&whole}), sharing).rows;
  }
  if (wanted.limit) estimate.rows = std::min(estimate.rows, static_cast<double>(*wanted.limit));
  const double bytes = std::min(estimate.rows * (estimate.width + kRowBytes), 1e18);
  if (is_one_row || IsStored(whole.table)) {
    outline.rows = static_cast<int64_t>(std::min(estimate.rows, 1e18));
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

/// A table that is read by its root would also show the partitions that are attached meanwhile.
void KeepToMembers(Scan& scan) {
  const Definition* const table = scan.table.definition.get();
  if (table == nullptr || !table->is_table() || scan.parts.front().from != table->root().name.sql())
    return;
  if (table->is_partitioned() && table->root().kind != 'p') return;  // Greenplum 6 needs our lock.
  const auto oids = std::views::transform(table->members, &Definition::Member::oid);
  scan.where =
      fmt::format("tableoid = ANY('{}'){}", NumberArray(oids), Clause(" AND {}", scan.where));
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

  /// Ends the snapshot of `whole`. A hash is computed just once, into kHashColumn.
  TableName Fill(const Scan& whole, const Subject& subject, const Wanted& wanted, const Cut& cut) {
    Table kept{.columns = wanted.columns};
    if (!cut.column.empty()) {
      const Column& column = whole.table.columns[whole.table.Require(cut.column)];
      if (!kept.HasAll({column.name})) kept.columns.push_back(column);
    }
    std::vector<std::string> outputs;
    outputs.reserve(kept.columns.size() + 1);
    for (const Column& column : kept.columns) outputs.push_back(QuoteName(column.name));
    outputs.push_back(fmt::format("({}\n) AS {}", cut.hash.empty() ? "0" : cut.hash, kHashColumn));
    pg::Connection& session = whole.snapshot->leader();
    const TableName name = names_.Hide({FindScratchSchema(session, subject), ""});
    session.Query(fmt::format("CREATE UNLOGGED TABLE {} AS SELECT {} {}{} {}", name.sql(),
                              fmt::join(outputs, ", "), FromSql(whole), LimitSql(wanted),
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
           Wanted wanted, Cut cut, const Outline& outline, const std::function<void()>& locked)
      : job_(warehouse.job()),
        wanted_(std::move(wanted)),
        is_relayed_(outline.way == kRelayed),
        is_by_pages_(warehouse.access().route == kPagesRoute) {
    Purpose purpose = outline.way == kShared ? Purpose::kSharing : Purpose::kCopying;
    if (is_relayed_) purpose = IsGlance(wanted_) ? Purpose::kGlancing : Purpose::kRelaying;
    Scan scan = OpenScan(warehouse, subject, purpose);
    locked();
    RequireColumns(scan.table, known);
    scan.where = wanted_.where;
    if (outline.way == kCopied) {
      const TableName copy = copy_.emplace(warehouse).Fill(Whole(scan), subject, wanted_, cut);
      scan = OpenScan(warehouse, {.table = copy, .setup = subject.setup}, Purpose::kSharing);
      if (!cut.hash.empty()) cut.hash = kHashColumn;
    }
    whole_ = Whole(scan);
    if (is_relayed_) {
      pieces_ = {{Portion{&whole_}}};
      return;
    }
    Sharing& sharing = Sharing::Of(warehouse);
    located_ = sharing.Locate(scan);
    for (Scan& each : located_) {
      KeepToMembers(each);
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
      piece.reads.push_back({server.host, server.port, exported_.at(portion.scan),
                             SelectSql(wanted_, portion),
                             is_by_pages_ ? PagesOf(wanted_, portion) : warehouse::Piece::Pages()});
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
      const pg::Result waiting =
          scan.snapshot->leader().Query(R"(
        WITH locks AS (
          SELECT * FROM pg_catalog.pg_locks
          WHERE database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()))
        SELECT 1 FROM locks WHERE NOT granted AND relation IN (
          SELECT relation FROM locks WHERE pid = (SELECT pg_backend_pid())
          UNION ALL SELECT c.oid FROM pg_catalog.pg_class c
          JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2))",
                                        {whole_.table.name.schema, whole_.table.name.name});
      return !waiting.empty();
    };
    return has_waiter(whole_) || std::ranges::any_of(located_, [&](const Scan& scan) {
             return scan.snapshot != whole_.snapshot && has_waiter(scan);
           });
  }

 private:
  Job& job_;
  Wanted wanted_;
  bool is_relayed_;
  bool is_by_pages_;
  std::optional<Copy>
      copy_;  // Outlives the snapshots, whose locks would keep it from being dropped.
  Scan whole_;
  std::vector<Scan> located_;
  std::map<const Scan*, std::string> exported_;
  std::vector<std::vector<Portion>> pieces_;
  int64_t piece_bytes_ = 0;
};

std::string WhyUnshared(Postgres& warehouse, const Scan& scan, const Subject& subject,
                        const Cut& cut) {
  if (!subject.is_deterministic) {
    if (!IsStored(scan.table)) return "a query or view may give other rows each time it runs";
    if (!cut.hash.empty() &&
        !IsImmutable(ConnectToRead(warehouse, subject), scan.table, cut.hash)) {
      return "the hash may give a row another value in each session";
    }
  }
  return Sharing::Of(warehouse).WhyUnshared(scan);
}

Outline Plan(Postgres& warehouse, const Subject& subject, const Wanted& wanted, const Cut& cut) {
  if (warehouse.access().route == kPagesRoute && typeid(warehouse) != typeid(Postgres))
    throw Error(ErrorKind::kUsage, "only plain PostgreSQL has the route pages");
  Sharing& sharing = Sharing::Of(warehouse);
  Scan scan = OpenScan(warehouse, subject, Purpose::kGlancing);
  scan.where = wanted.where;
  const Scan whole = Whole(scan);
  if (!cut.column.empty()) static_cast<void>(scan.table.Require(cut.column));
  Outline outline{.way = kRelayed};
  const double bytes = Weigh(whole, wanted, sharing, outline);
  if (!wanted.totals.empty() || (IsGlance(wanted) && !cut.is_given())) return outline;

  const std::string obstacle = WhyUnshared(warehouse, scan, subject, cut);
  if (obstacle.empty()) {
    outline.way = kShared;
    outline.pieces = IsStored(scan.table) ? CountPieces(scan, sharing, cut.slots) : 1;
  } else {
    if (!cut.is_given() && bytes < kMostRelayedBytes) return outline;
    if (!cut.is_given() && pg::FindOuterWords(subject.query, "order", "by") != std::string::npos) {
      warehouse.job().Note("one session reads all the rows, as one partition, to keep their order");
      return outline;
    }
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
      postgres::OpenScan(dynamic_cast<Postgres&>(warehouse), subject, postgres::Purpose::kGlancing);
  return {scan.table, scan.snapshot->leader().Query("SHOW server_encoding")[0].Text(0) == "UTF8"};
}

Outline SharedRead::Plan(Warehouse& warehouse, const Subject& subject, const Wanted& wanted,
                         const Cut& cut) {
  return postgres::Plan(dynamic_cast<Postgres&>(warehouse), subject, wanted, cut);
}

std::unique_ptr<SharedRead> SharedRead::Open(Warehouse& warehouse, const Subject& subject,
                                             const std::vector<Column>& known, const Wanted& wanted,
                                             const Cut& cut, const Outline& outline,
                                             const std::function<void()>& locked) {
  return std::make_unique<postgres::HeldRead>(dynamic_cast<Postgres&>(warehouse), subject, known,
                                              wanted, cut, outline, locked);
}

}  // namespace caravan::warehouse
