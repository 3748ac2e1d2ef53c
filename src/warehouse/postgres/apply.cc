#include "warehouse/postgres/apply.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "warehouse/postgres/definition.h"

namespace caravan::postgres {
namespace {

/// Formats each name, quoted, into `pattern` as {0}.
std::string JoinEach(const std::vector<std::string>& names, std::string_view pattern,
                     std::string_view separator) {
  std::vector<std::string> pieces;
  pieces.reserve(names.size());
  for (const std::string& name : names)
    pieces.push_back(fmt::format(fmt::runtime(pattern), QuoteName(name)));
  return fmt::to_string(fmt::join(pieces, separator));
}

void RefuseRepeatedKeys(pg::Connection& session, const ChangeSet& changes, const TableName& staging,
                        const Table& target) {
  const std::string key = QuoteNames(changes.key);
  const auto repeated = session.Query(fmt::format(
      "SELECT ROW({0})::text, count(*) FROM {1} GROUP BY {0} HAVING count(*) > 1 LIMIT 1", key,
      staging.sql()));
  if (repeated.empty()) return;
  throw Error(
      fmt::format("cannot merge into {}: {} rows have the same key, ({}) = {}", target.name.label(),
                  repeated[0].Text(1), fmt::join(changes.key, ", "), repeated[0].Text(0)),
      "keep one row for each key, or name a longer --key");
}

/// The staged rows whose keys are NULL in the same places, and how they join the target. One join
/// with IS NOT DISTINCT FROM would do for all, but it can be neither hashed nor indexed.
struct Group {
  std::string members;
  std::string match;
};

std::vector<Group> GroupByNulls(pg::Connection& session, const ChangeSet& changes,
                                const TableName& staging) {
  std::vector<Group> groups;
  for (const auto row :
       session.Query(fmt::format("SELECT DISTINCT {} FROM {}",
                                 JoinEach(changes.key, "{0} IS NULL", ", "), staging.sql()))) {
    Group& group = groups.emplace_back("true", "true");
    for (int i = 0; i < std::ssize(changes.key); ++i) {
      const std::string column = QuoteName(changes.key[i]);
      group.members += fmt::format(" AND {}s.{} IS NULL", row.Bool(i) ? "" : "NOT ", column);
      group.match += row.Bool(i) ? fmt::format(" AND t.{} IS NULL", column)
                                 : fmt::format(" AND t.{0} = s.{0}", column);
    }
  }
  return groups;
}

/// Deleting first lets rows swap unique values. But it would lose absent values, and set off
/// triggers and foreign keys as if the row had gone.
bool MustUpdateInPlace(const ChangeSet& changes, const Table& target) {
  const auto stored = std::ranges::count(target.columns, false, &Column::generated);
  return std::ssize(changes.columns) < stored || target.definition->has_triggers ||
         !target.definition->referrers.empty();
}

/// No UPDATE can set a column that is GENERATED ALWAYS AS IDENTITY.
bool IsFixed(const Table& target, const std::string& column) {
  const auto rules = target.definition->rules.find(column);
  return rules != target.definition->rules.end() && rules->second.identity == "ALWAYS";
}

}  // namespace

void Apply(pg::Connection& session, const ChangeSet& changes, const TableName& staging,
           int64_t rows, const Table& target) {
  RefuseRepeatedKeys(session, changes, staging, target);
  const std::string table = target.definition->own_rows_sql();
  const std::vector<Group> groups = GroupByNulls(session, changes, staging);
  const auto count = [&](const std::string& condition) {
    return session
        .Query(fmt::format("SELECT count(*) FROM {} s WHERE {}", staging.sql(), condition))[0]
        .Int(0);
  };

  if (!MustUpdateInPlace(changes, target)) {
    for (const auto& [members, match] : groups) {
      session.Execute(fmt::format("DELETE FROM {} t USING {} s WHERE {} AND {}", table,
                                  staging.sql(), members, match));
    }
    return RequireAllRows(target, InsertStaged(session, changes.columns, staging, target), rows);
  }
  RequireAllRows(target, count("true"), rows);
  std::vector<std::string> fixed;
  std::vector<std::string> changing;
  for (const std::string& column : changes.columns) {
    if (std::ranges::count(changes.key, column) == 0)
      (IsFixed(target, column) ? fixed : changing).push_back(column);
  }
  const std::string updates = JoinEach(changing, "{0} = s.{0}", ", ");
  for (const auto& [members, match] : groups) {
    if (!fixed.empty() &&
        count(fmt::format("{} AND EXISTS (SELECT 1 FROM {} t WHERE {} AND ({}))", members, table,
                          match, JoinEach(fixed, "t.{0} <> s.{0}", " OR "))) > 0) {
      throw Error(fmt::format("the merge would change {} of {}, which is GENERATED ALWAYS",
                              QuoteNames(fixed), target.name.label()),
                  "leave it out with --columns");
    }
    const int64_t updated =
        updates.empty() ? 0
                        : session
                              .Execute(fmt::format("UPDATE {} t SET {} FROM {} s WHERE {} AND {}",
                                                   table, updates, staging.sql(), members, match))
                              .affected();
    const std::string is_new =
        fmt::format("{} AND NOT EXISTS (SELECT 1 FROM {} t WHERE {})", members, table, match);
    const int64_t added = InsertStaged(session, changes.columns, staging, target, is_new);
    if (!updates.empty()) RequireAllRows(target, updated + added, count(members));
  }
}

int64_t InsertStaged(pg::Connection& session, const std::vector<std::string>& columns,
                     const TableName& staging, const Table& target, const std::string& condition) {
  const bool has_identity = std::ranges::any_of(
      target.definition->rules, [](const auto& entry) { return !entry.second.identity.empty(); });
  return session
      .Execute(fmt::format("INSERT INTO {0} ({1}) {2} SELECT {1} FROM {3} s WHERE {4}",
                           target.name.sql(), QuoteNames(columns),
                           has_identity ? "OVERRIDING SYSTEM VALUE" : "", staging.sql(), condition))
      .affected();
}

void RequireAllRows(const Table& target, int64_t written, int64_t staged) {
  if (written >= staged) return;
  throw Error(fmt::format("{} took only {} of {} rows", target.name.label(), written, staged),
              "look for a trigger or rule on it that drops rows");
}

}  // namespace caravan::postgres
