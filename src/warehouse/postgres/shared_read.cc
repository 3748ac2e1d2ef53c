#include "warehouse/shared_read.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "warehouse/postgres/cuts.h"
#include "warehouse/postgres/hidden.h"
#include "warehouse/postgres/interference.h"
#include "warehouse/postgres/page_source.h"
#include "warehouse/postgres/pieces.h"
#include "warehouse/postgres/subject.h"

namespace caravan::postgres {
namespace {

using warehouse::Cut;
using warehouse::Outline;
using warehouse::Subject;
using warehouse::Wanted;
using enum Outline::Way;

constexpr const char* kHashColumn = "_caravan_hash";

/// None unless the portion is just all the rows on some pages.
warehouse::Piece::Pages PagesOf(const Wanted& wanted, const Portion& portion) {
  const Scan::Part& part = portion.scan->parts[portion.part];
  if (!part.copyable || !portion.condition.empty() || !portion.scan->where.empty() ||
      wanted.columns.empty() || !wanted.totals.empty() || wanted.limit) {
    return {};
  }
  return {part.pages, portion.pages.from, portion.pages.to.value_or(-1)};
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
    RequireSameRelations(session, whole.parts);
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
      const Scan::Part& part = portion.scan->parts[portion.part];
      piece.reads.push_back({server.host, server.port, server.ip, exported_.at(portion.scan),
                             SelectSql(wanted_, portion), part.name.schema, part.name.name,
                             part.oid,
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
      const Scan::Part& part = portion.scan->parts[portion.part];
      RequireSameRelations(portion.scan->snapshot->leader(), {&part, 1});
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

}  // namespace
}  // namespace caravan::postgres

namespace caravan::warehouse {

using postgres::Postgres;

Description SharedRead::Describe(Warehouse& warehouse, const Subject& subject) {
  const postgres::Scan scan = postgres::OpenScan(dynamic_cast<Postgres&>(warehouse), subject,
                                                 postgres::Purpose::kDescribing);
  return {scan.table, scan.snapshot->leader().Query("SHOW server_encoding")[0].Text(0) == "UTF8"};
}

std::unique_ptr<SharedRead> SharedRead::Open(Warehouse& warehouse, const Subject& subject,
                                             const std::vector<Column>& known, const Wanted& wanted,
                                             const Cut& cut, const Outline& outline,
                                             const std::function<void()>& locked) {
  return std::make_unique<postgres::HeldRead>(dynamic_cast<Postgres&>(warehouse), subject, known,
                                              wanted, cut, outline, locked);
}

}  // namespace caravan::warehouse
