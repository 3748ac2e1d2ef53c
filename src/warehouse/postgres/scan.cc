#include "warehouse/postgres/scan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "pg/script.h"
#include "warehouse/postgres/sharing.h"

namespace caravan::postgres {
namespace {

using Member = Definition::Member;

constexpr int kFirstVersionWithTidRanges = 140000;

std::string_view WithoutSemicolon(std::string_view sql) {
  for (sql = Trim(sql); sql.ends_with(';');) sql = Trim(sql.substr(0, sql.size() - 1));
  return sql;
}

/// In halves, since the server recurses at each UNION of a plain list.
std::string UnionAll(std::span<const std::string> selects) {
  if (selects.size() <= 1) return selects.empty() ? "" : selects.front();
  const size_t half = selects.size() / 2;
  return fmt::format("({}) UNION ALL ({})", UnionAll(selects.first(half)),
                     UnionAll(selects.subspan(half)));
}

/// Takes the size of a view or query from its plan, and whether that gathers the rows in order.
/// Planning also locks a query's tables before its snapshot is taken.
void Explain(Scan& scan) {
  const auto plan = scan.snapshot->leader().Query("EXPLAIN " + scan.SelectSql()).Texts();
  const auto [rows, width] = Estimate::Of(plan.front());
  scan.parts.front().bytes = static_cast<int64_t>(std::min(rows * width, 1e18));
  scan.sorted = !plan.front().starts_with("Gather Motion") ||
                (plan.size() > 1 && Trim(plan[1]).starts_with("Merge Key"));
}

/// Has the server read the user's condition without brackets round it. `a) OR (b` would escape
/// from them, and match rows outside a slice's range.
void CheckCondition(Scan scan, const std::string& where) {
  if (where.empty()) return;
  scan.where.clear();
  scan.snapshot->leader().Describe(scan.SelectSql(scan.parts.front(), where));
}

/// A subquery with a limit or a random order would choose other rows for each slice.
bool MayHaveSubquery(const std::string& where) {
  return pg::HasWord(where, "select") || pg::HasWord(where, "table");
}

/// The root would also show a table that is attached meanwhile, which its lock does not prevent.
void ReadByRoot(Scan& scan, const Draft& draft) {
  const Definition& definition = *draft.definition;
  if (draft.has_shards && !scan.whole_condition.empty()) {  // Shards have other OIDs.
    throw Error(
        fmt::format("cannot leave out partitions of {}, which must be read whole: it has row "
                    "security, the role may not read each partition, or --where has a subquery",
                    scan.table.name.label()),
        "choose the rows with --where, in place of --exclude");
  }
  const bool has_one_server =
      definition.distribution.kind == Definition::Distribution::Kind::kNone && !draft.has_shards;
  if (has_one_server && definition.is_table() && definition.root().readable) {
    auto read = definition.members | std::views::filter(&Member::is_read) |
                std::views::transform(&Member::oid);
    scan.whole_condition = fmt::format("tableoid = ANY('{{{}}}')", fmt::join(read, ","));
  }
  scan.Join();
}

}  // namespace

int64_t Scan::bytes() const {
  return std::transform_reduce(parts.begin(), parts.end(), int64_t{0}, std::plus(),
                               std::mem_fn(&Part::bytes));
}

void Scan::Join() {
  if (parts.size() == 1 && parts.front().name == whole.name) return;
  parts = {whole};
  if (!whole_condition.empty()) where = whole_condition + Clause(" AND ({}\n)", where);
}

std::string Scan::SelectSql(const Part& part, const std::string& condition) const {
  if (!query.empty()) return query;  // Greenplum ignores the ORDER BY of a subquery.
  std::vector<std::string> conditions;
  if (!condition.empty()) conditions.push_back(condition);
  if (!where.empty()) {
    conditions.push_back(fmt::format("({}\n)", where));  // It may end in a comment.
  }
  return fmt::format("SELECT {} FROM {} AS {}{}{}", QuoteNames(table.column_names()), part.from,
                     QuoteName(table.name.name.empty() ? "t" : table.name.name),
                     conditions.empty() ? "" : " WHERE ", fmt::join(conditions, " AND "));
}

std::string Scan::CopySubject(const Part& part, const std::string& condition) const {
  if (part.copyable && where.empty() && condition.empty() &&
      std::ranges::none_of(table.columns, &Column::generated)) {
    return fmt::format("{} ({})", part.name.sql(), QuoteNames(table.column_names()));
  }
  return fmt::format("({})", SelectSql(part, condition));
}

std::string Scan::SelectSql() const {
  std::vector<std::string> selects;
  selects.reserve(parts.size());
  for (const Part& part : parts) selects.push_back(SelectSql(part));
  return UnionAll(selects);
}

Scan ScanTable(const Draft& draft, const Selection& selection, const std::set<TableName>& chosen,
               std::span<const TablePattern> excluded, std::shared_ptr<Snapshot> snapshot,
               Job& job) {
  const Table& table = draft.table;
  Scan scan{.table = table.Select(selection.columns),
            .where = selection.where,
            .snapshot = std::move(snapshot)};
  Definition& definition = *draft.definition;
  const bool has_ranges = scan.snapshot->leader().server_version() >= kFirstVersionWithTidRanges;

  Scan::Part& whole =
      scan.whole = {.from = table.name.sql(), .name = table.name, .oid = definition.oid};
  std::vector<std::string> unwanted;
  bool all_heap = has_ranges;
  bool separately = !definition.has_row_security;
  for (Member& member : definition.members) {
    const bool is_root = member.oid == definition.oid;
    member.is_read = is_root || (definition.members[member.parent].is_read &&
                                 !MatchesAny(excluded, member.name) &&
                                 (member.is_partition || !chosen.contains(member.name)));
    if (!member.is_read) {
      unwanted.push_back(std::to_string(member.oid));
      continue;
    }
    if (!is_root && !member.is_partition) {
      job.Note(fmt::format("{} includes the rows of the tables that inherit from it",
                           table.name.label()));
    }
    separately = separately && (is_root || member.readable);
    if (member.kind == 'p') continue;
    scan.parts.push_back(
        {.from = "ONLY " + member.name.sql(),
         .pages = has_ranges && member.is_heap && member.readable ? member.pages : 0,
         .bytes = member.bytes,
         .copyable = member.kind == 'r',
         .name = member.name,
         .oid = member.oid,
         .lockable = member.kind == 'r' && member.readable});
    all_heap = all_heap && member.is_heap;
    whole.pages = std::max(whole.pages, member.pages);
    whole.bytes += member.bytes;
  }

  // A grant on columns does not cover ctid.
  if (!all_heap || !definition.root().readable) whole.pages = 0;
  if (!unwanted.empty()) {
    scan.whole_condition = fmt::format("tableoid NOT IN ({})", fmt::join(unwanted, ", "));
  }
  // Grants and policies are often on the root alone. A range of ctids then cuts every member.
  if (scan.parts.empty() || (!separately && definition.members.size() > 1)) {
    scan.parts.clear();
    ReadByRoot(scan, draft);
  }
  CheckCondition(scan, selection.where);
  if (MayHaveSubquery(selection.where)) {
    ReadByRoot(scan, draft);
    scan.parts.front().pages = 0;
    scan.indivisible = true;
    scan.snapshot->leader().Query("EXPLAIN " + scan.SelectSql());  // Locks the subquery's tables.
  }
  if (definition.root().kind == 'v') Explain(scan);
  return scan;
}

void Measure(Scan& scan) {
  pg::Connection& session = scan.snapshot->leader();
  std::vector<std::string> names;
  names.reserve(scan.parts.size());
  for (const Scan::Part& part : scan.parts) names.push_back(part.name.sql());
  const pg::Result sizes = session.Query(R"(
    SELECT pg_table_size(name), pg_relation_size(name) / current_setting('block_size')::int,
           name::oid
    FROM unnest($1::regclass[]) WITH ORDINALITY part(name, place) ORDER BY place)",
                                         {pg::ArrayLiteral(names)});
  const bool has_ranges = session.server_version() >= kFirstVersionWithTidRanges &&
                          scan.table.definition->root().is_heap;
  for (int i = 0; i < sizes.size(); ++i) {
    scan.parts[i].bytes = sizes[i].Int(0);
    scan.parts[i].pages = has_ranges ? sizes[i].Int(1) : 0;
    scan.parts[i].oid = static_cast<uint32_t>(sizes[i].Int(2));
  }
}

Scan ScanQuery(const Selection& selection, const Dialect& dialect,
               std::shared_ptr<Snapshot> snapshot) {
  pg::Connection& connection = snapshot->leader();
  const std::string query(WithoutSemicolon(selection.query));
  const auto fields = connection.Describe(query);
  QualifiedNames qualified(connection, dialect);
  Table table{.columns = ResolveTypes(connection, fields), .ordered = true};
  qualified.End();
  std::set<std::string> names;
  for (const Column& column : table.columns) {
    if (names.insert(column.name).second) continue;
    throw Error(fmt::format("the query has two columns called {}", Excerpt(column.name)),
                "give one of them another name with AS");
  }

  Scan scan{.table = table.Select(selection.columns),
            .where = selection.where,
            .parts = {{.from = fmt::format("({}\n)", query)}},
            .query = query + '\n',
            .snapshot = std::move(snapshot)};
  Explain(scan);
  if (!selection.columns.empty() || !selection.where.empty()) scan.query.clear();
  return scan;
}

std::vector<std::vector<std::optional<std::string>>> ToCells(const pg::Result& result) {
  const int columns = static_cast<int>(result.fields().size());
  std::vector<std::vector<std::optional<std::string>>> rows;
  for (const auto row : result) {
    auto& cells = rows.emplace_back(columns);
    for (int i = 0; i < columns; ++i) {
      if (!row.IsNull(i)) cells[i] = row.Text(i);
    }
  }
  return rows;
}

}  // namespace caravan::postgres
