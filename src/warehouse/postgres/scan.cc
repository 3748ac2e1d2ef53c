#include "warehouse/postgres/scan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace caravan::postgres {
namespace {

using Member = Definition::Member;

constexpr int kFirstVersionWithTidRanges = 140000;

std::string_view WithoutSemicolon(std::string_view sql) {
  for (sql = Trim(sql); sql.ends_with(';');) sql = Trim(sql.substr(0, sql.size() - 1));
  return sql;
}

/// The planner's guess. Planning also locks the query's tables before its snapshot is taken.
int64_t EstimateBytes(pg::Connection& connection, const std::string& query) {
  const std::string plan = connection.Query("EXPLAIN " + query)[0].Text(0);
  const auto number_after = [&](std::string_view word) {
    const size_t at = plan.rfind(word);
    return at == std::string::npos ? 0 : std::strtod(plan.c_str() + at + word.size(), nullptr);
  };
  return static_cast<int64_t>(std::min(number_after(" rows=") * number_after(" width="), 1e18));
}

}  // namespace

int64_t Scan::bytes() const {
  return std::transform_reduce(parts.begin(), parts.end(), int64_t{0}, std::plus(),
                               std::mem_fn(&Part::bytes));
}

std::string Scan::SelectSql(const Part& part, const std::string& condition) const {
  std::vector<std::string> conditions;
  if (!condition.empty()) conditions.push_back(condition);
  if (!where.empty())
    conditions.push_back(fmt::format("({}\n)", where));  // It may end in a comment.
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
  return fmt::to_string(fmt::join(selects, " UNION ALL "));
}

Scan ScanTable(const Table& table, const Selection& selection, const std::set<TableName>& chosen,
               std::span<const TablePattern> excluded, std::shared_ptr<Snapshot> snapshot,
               Job& job) {
  Scan scan{table.Select(selection.columns), selection.where, {}, std::move(snapshot)};
  const Definition& definition = *table.definition;
  const bool has_ranges = scan.snapshot->leader().server_version() >= kFirstVersionWithTidRanges;

  Scan::Part whole{.from = table.name.sql(), .name = table.name};
  bool all_heap = has_ranges;
  bool separately = !definition.has_row_security;
  std::vector<bool> wanted;
  for (const Member& member : definition.members) {
    const bool is_root = wanted.empty();
    wanted.push_back(is_root || (wanted[member.parent] && !MatchesAny(excluded, member.name) &&
                                 (member.is_partition || !chosen.contains(member.name))));
    if (!wanted.back()) continue;
    if (!is_root && !member.is_partition) {
      job.Note(fmt::format("{} includes the rows of the tables that inherit from it",
                           table.name.label()));
    }
    separately = separately && (is_root || member.readable);
    if (member.kind == 'p') continue;
    scan.parts.push_back({.from = "ONLY " + member.name.sql(),
                          .pages = has_ranges && member.is_heap ? member.pages : 0,
                          .bytes = member.bytes,
                          .copyable = member.kind == 'r',
                          .name = member.name});
    all_heap = all_heap && member.is_heap;
    whole.pages = std::max(whole.pages, member.pages);
    whole.bytes += member.bytes;
  }

  // Grants and policies are often on the root alone. A range of ctids then cuts every member.
  if (scan.parts.empty() || (!separately && definition.members.size() > 1)) {
    std::vector<std::string> unwanted;
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i])
        unwanted.push_back(QuoteLiteral(definition.members[i].name.sql()) + "::regclass");
    }
    if (!unwanted.empty()) {
      scan.where = fmt::format("tableoid NOT IN ({}) AND ({}\n)", fmt::join(unwanted, ", "),
                               scan.where.empty() ? "true" : scan.where);
    }
    if (!all_heap) whole.pages = 0;
    scan.parts = {whole};
  }
  return scan;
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

  Scan scan{table.Select(selection.columns),
            selection.where,
            {{.from = fmt::format("({}\n)", query)}},
            std::move(snapshot)};
  scan.parts.front().bytes = EstimateBytes(connection, scan.SelectSql());
  return scan;
}

}  // namespace caravan::postgres
