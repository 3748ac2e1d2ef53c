#include "warehouse/postgres/subject.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "warehouse/postgres/interference.h"
#include "warehouse/postgres/pieces.h"

namespace caravan::postgres {
namespace {

using warehouse::Subject;
using warehouse::Wanted;

/// As many rows as show() and head() ask for.
constexpr int64_t kMostInAGlance = 1001;

/// nullopt if DDL came between finding the table and locking it.
std::optional<Scan> TryToOpen(Postgres& warehouse, const Subject& subject, Purpose purpose) {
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
      purpose == Purpose::kDescribing || purpose == Purpose::kGlancing
          ? std::make_shared<Snapshot>(std::move(leader), relations, options, warehouse.job())
          : warehouse.TakeSnapshot(std::move(leader), relations, options);
  const Dialect& dialect = warehouse.dialect();
  if (relations.empty()) return ScanQuery({.query = subject.query}, dialect, snapshot);
  if (!AreAsListed(snapshot->leader(), relations)) return std::nullopt;
  const Detail detail = purpose == Purpose::kDescribing ? Detail::kColumns : Detail::kSource;
  std::vector<Draft> drafts = ReadTables(snapshot->leader(), dialect, relations, detail);
  if (dialect.read_sizes && detail == Detail::kSource)
    dialect.read_sizes(snapshot->leader(), drafts);
  Scan scan = ScanTable(drafts.front(), {}, {}, {}, snapshot, warehouse.job());
  if (!relations.front().lockable && HasLockedTooLate(snapshot->leader())) return std::nullopt;
  return scan;
}

}  // namespace

bool IsGlance(const Wanted& wanted) {
  return wanted.totals.empty() && wanted.limit && *wanted.limit <= kMostInAGlance;
}

Scan OpenScan(Postgres& warehouse, const Subject& subject, Purpose purpose) {
  std::optional<Scan> scan;
  RetryUntilUndisturbed([&] {
    scan = TryToOpen(warehouse, subject, purpose);
    return scan.has_value();
  });
  return *std::move(scan);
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

bool IsStored(const Table& table) {
  return table.definition &&
         std::ranges::none_of(table.definition->members, [](const auto& member) {
           return member.kind == 'v' || member.kind == 'f';
         });
}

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

}  // namespace caravan::postgres
