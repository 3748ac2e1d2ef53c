#include "warehouse/postgres/apply.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/definition.h"

namespace caravan::postgres {
namespace {

/// Formats each name, quoted, into `pattern` as {0}.
std::string JoinEach(const std::vector<std::string>& names, std::string_view pattern,
                     std::string_view separator) {
  std::vector<std::string> pieces;
  pieces.reserve(names.size());
  for (const std::string& name : names) {
    pieces.push_back(fmt::format(fmt::runtime(pattern), QuoteName(name)));
  }
  return fmt::to_string(fmt::join(pieces, separator));
}

/// In its statements the staging table is s, and the target t.
class Applier {
 public:
  Applier(pg::Connection& session, const ChangeSet& changes,
          const std::vector<std::string>& columns, const TableName& staging, const Table& target)
      : session_(session),
        changes_(changes),
        columns_(columns),
        staging_(staging),
        target_(target),
        table_(target.definition->own_rows_sql()) {
    for (const std::string& column : columns) {
      if (!IsInKey(column)) (IsAlwaysIdentity(column) ? fixed_ : changing_).push_back(column);
    }
  }

  void Run(int64_t rows) {
    RequireUnique(staging_.sql() + " s", "s", "rows");
    const std::vector<Group> groups = GroupByNulls();
    for (const Group& group : groups) RefuseAmbiguousKeys(group);
    if (MustUpdateInPlace()) {
      RequireAllRows(target_, Count("true"), rows);
      for (const Group& group : groups) UpdateAndAdd(group);
      return;
    }
    for (const auto& [members, match] : groups) {
      session_.Execute(fmt::format("DELETE FROM {} t USING {} s WHERE {} AND {}", table_,
                                   staging_.sql(), members, match));
    }
    RequireAllRows(target_, InsertStaged(session_, columns_, staging_, target_), rows);
  }

 private:
  /// The staged rows whose keys are NULL in the same places, and how they join the target. One
  /// join with IS NOT DISTINCT FROM would do for all, but it can be neither hashed nor indexed.
  struct Group {
    std::string members = "true";
    std::string match = "true";
  };

  [[nodiscard]] bool IsInKey(const std::string& column) const {
    return std::ranges::count(changes_.key, column) > 0;
  }

  [[nodiscard]] bool IsAlwaysIdentity(const std::string& column) const {
    const auto rules = target_.definition->rules.find(column);
    return rules != target_.definition->rules.end() && rules->second.identity == "ALWAYS";
  }

  /// Deleting first lets rows swap unique values. But it would lose absent values, and set off
  /// triggers and foreign keys as if the row had gone.
  [[nodiscard]] bool MustUpdateInPlace() const {
    const auto stored = std::ranges::count(target_.columns, false, &Column::generated);
    return std::ssize(columns_) < stored || target_.definition->has_triggers ||
           !target_.definition->referrers.empty();
  }

  int64_t Count(const std::string& condition) {
    const std::string sql =
        fmt::format("SELECT count(*) FROM {} s WHERE {}", staging_.sql(), condition);
    return session_.Query(sql)[0].Int(0);
  }

  /// `rows` is a FROM clause, in which those called `alias` must have each key once.
  void RequireUnique(const std::string& rows, const std::string& alias, std::string_view whose) {
    const std::string key = JoinEach(changes_.key, alias + ".{0}", ", ");
    const auto repeated = session_.Query(fmt::format(
        "SELECT ROW({0})::text, count(*) FROM {1} GROUP BY {0} HAVING count(*) > 1 LIMIT 1", key,
        rows));
    if (repeated.empty()) return;
    throw Error(fmt::format("cannot merge into {}: {} {} have the same key, ({}) = {}",
                            target_.name.label(), repeated[0].Text(1), whose,
                            fmt::join(changes_.key, ", "), repeated[0].Text(0)),
                "keep one row for each key, or name a longer --key");
  }

  /// One row must not take the place of several.
  void RefuseAmbiguousKeys(const Group& group) {
    const auto& unique = target_.primary_key;
    if (!unique.empty() &&
        std::ranges::all_of(unique, [this](const auto& column) { return IsInKey(column); })) {
      return;
    }
    RequireUnique(fmt::format("{} t, {} s WHERE {} AND {}", table_, staging_.sql(), group.members,
                              group.match),
                  "t", "of its rows");
  }

  std::vector<Group> GroupByNulls() {
    std::vector<Group> groups;
    const std::string nulls = JoinEach(changes_.key, "{0} IS NULL", ", ");
    for (const auto row :
         session_.Query(fmt::format("SELECT DISTINCT {} FROM {}", nulls, staging_.sql()))) {
      Group& group = groups.emplace_back();
      for (int i = 0; i < std::ssize(changes_.key); ++i) {
        const std::string column = QuoteName(changes_.key[i]);
        group.members += fmt::format(" AND {}s.{} IS NULL", row.Bool(i) ? "" : "NOT ", column);
        group.match += row.Bool(i) ? fmt::format(" AND t.{} IS NULL", column)
                                   : fmt::format(" AND t.{0} = s.{0}", column);
      }
    }
    return groups;
  }

  void UpdateAndAdd(const Group& group) {
    const std::string joined =
        fmt::format("{} s WHERE {} AND {}", staging_.sql(), group.members, group.match);
    RefuseNewIdentities(joined);
    int64_t written = 0;
    if (!changing_.empty()) {
      const std::string updates = JoinEach(changing_, "{0} = s.{0}", ", ");
      written = session_.Execute(fmt::format("UPDATE {} t SET {} FROM {}", table_, updates, joined))
                    .affected();
    }
    // A cluster can look a row up in place only by its distribution key. Otherwise it is given the
    // matches as a result of their own.
    const bool in_place =
        std::ranges::all_of(target_.definition->distribution.key,
                            [this](const auto& column) { return IsInKey(column); });
    const std::string known =
        in_place ? table_
                 : fmt::format("(SELECT {} FROM {} t, {} OFFSET 0)",
                               JoinEach(changes_.key, "t.{0}", ", "), table_, joined);
    const std::string is_new = fmt::format("{} AND NOT EXISTS (SELECT 1 FROM {} t WHERE {})",
                                           group.members, known, group.match);
    written += InsertStaged(session_, columns_, staging_, target_, is_new);
    if (!changing_.empty()) RequireAllRows(target_, written, Count(group.members));
  }

  void RefuseNewIdentities(const std::string& joined) {
    if (fixed_.empty()) return;
    const std::string differs = JoinEach(fixed_, "t.{0} <> s.{0}", " OR ");
    if (session_
            .Query(fmt::format("SELECT 1 FROM {} t, {} AND ({}) LIMIT 1", table_, joined, differs))
            .empty()) {
      return;
    }
    throw Error(fmt::format("the merge would change {} of {}, which is GENERATED ALWAYS",
                            QuoteNames(fixed_), target_.name.label()),
                "leave it out with --columns");
  }

  pg::Connection& session_;
  const ChangeSet& changes_;
  const std::vector<std::string>& columns_;
  const TableName& staging_;
  const Table& target_;
  std::string table_;
  std::vector<std::string> changing_;
  std::vector<std::string> fixed_;  // No UPDATE can set these.
};

}  // namespace

void Apply(pg::Connection& session, const ChangeSet& changes,
           const std::vector<std::string>& columns, const TableName& staging, int64_t rows,
           const Table& target) {
  Applier(session, changes, columns, staging, target).Run(rows);
}

int64_t InsertStaged(pg::Connection& session, const std::vector<std::string>& columns,
                     const TableName& staging, const Table& target, const std::string& condition) {
  const bool has_identity = std::ranges::any_of(
      target.definition->rules, [](const auto& entry) { return !entry.second.identity.empty(); });
  const std::string sql = fmt::format(
      "INSERT INTO {0} ({1}) {2} SELECT {1} FROM {3} s WHERE {4}", target.name.sql(),
      QuoteNames(columns), has_identity ? "OVERRIDING SYSTEM VALUE" : "", staging.sql(), condition);
  return session.Execute(sql).affected();
}

void RequireAllRows(const Table& target, int64_t written, int64_t staged) {
  if (written >= staged) return;
  throw Error(fmt::format("{} took only {} of {} rows", target.name.label(), written, staged),
              "look for a trigger or rule on it that drops rows");
}

}  // namespace caravan::postgres
