// How large a shared read is, which way its rows go, and in how many pieces.

#include <fmt/format.h>

#include <algorithm>

#include "pg/script.h"
#include "warehouse/postgres/cuts.h"
#include "warehouse/postgres/page_source.h"
#include "warehouse/postgres/pieces.h"
#include "warehouse/postgres/subject.h"
#include "warehouse/shared_read.h"

namespace caravan::postgres {
namespace {

using warehouse::Cut;
using warehouse::Outline;
using warehouse::Subject;
using warehouse::Wanted;
using enum Outline::Way;

/// More than this is copied on the server, rather than relayed through one process.
constexpr double kMostRelayedBytes = 1 << 30;
constexpr double kRowBytes = 8;  // Beside its values.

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
  if (!whole.where.empty() || names.size() < whole.table.columns.size()) {
    whole.snapshot->leader().Attempt(
        [&] { all = Explain(whole, "SELECT * FROM " + whole.parts.front().from, sharing); });
  }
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

Outline SharedRead::Plan(Warehouse& warehouse, const Subject& subject, const Wanted& wanted,
                         const Cut& cut) {
  return postgres::Plan(dynamic_cast<postgres::Postgres&>(warehouse), subject, wanted, cut);
}

}  // namespace caravan::warehouse
