#include "warehouse/postgres/apply.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/definition.h"
#include "warehouse/replica.h"

namespace caravan::postgres {
namespace {

using enum Action;
using Mode = ChangeSet::Mode;

bool IsAlwaysIdentity(const Table& table, const std::string& column) {
  const auto rules = table.definition->rules.find(column);
  return rules != table.definition->rules.end() && rules->second.identity == "ALWAYS";
}

std::string FilterSql(const DeleteFilter& filter) {
  constexpr std::array<std::string_view, 6> kOperations = {"=", "<>", "<", "<=", ">", ">="};
  if (std::ranges::count(kOperations, filter.operation) == 0) {
    throw Error("a delete filter cannot compare by " + Excerpt(filter.operation));
  }
  return fmt::format("t.{} {} {}", QuoteName(filter.column), filter.operation,
                     QuoteLiteral(filter.literal));
}

}  // namespace

Applier::Applier(pg::Connection& session, ChangeSet changes, StagedRows staged, Table target,
                 Manner manner)
    : session_(session),
      changes_(std::move(changes)),
      staged_(std::move(staged)),
      target_(std::move(target)),
      manner_(manner),
      table_(target_.definition->own_rows_sql()),
      staging_(staged_.table.sql()),
      key_(JoinColumns(changes_, target_, staged_.columns)) {
  for (const Column& column : target_.columns) {
    if (column.generated) continue;
    const bool is_staged = std::ranges::count(staged_.columns, column.name) > 0;
    (is_staged ? written_ : own_).push_back(column.name);
    if (!is_staged || IsInKey(column.name)) continue;
    (IsAlwaysIdentity(target_, column.name) ? fixed_ : changing_).push_back(column.name);
  }
  if (changes_.mode == Mode::kKeyGroup && IsKeyUnique() && !changes_.delete_filter) {
    changes_.mode = Mode::kUniqueKey;
  }
  // Deleting first lets rows swap unique values, and move to other partitions and shards. But it
  // would set off triggers and foreign keys as if the row had gone.
  const Definition& definition = *target_.definition;
  const bool is_felt = definition.has_triggers || !definition.referrers.empty();
  in_place_ = changes_.mode == Mode::kUniqueKey && !changes_.truncate &&
              manner != Manner::kBypassing &&
              (is_felt || (manner == Manner::kMerge && !own_.empty()));
  const bool has_old_rows = !changes_.truncate || !staged_.has_actions;
  if (in_place_ || !has_old_rows || changes_.mode == Mode::kKeyGroup) own_.clear();

  if (manner == Manner::kMerge) RequireUnique(staging_ + " s", "s", "rows");
  if (changes_.mode == Mode::kKeyless) return;
  groups_ = GroupByNulls(key_, "true");
  for (const Group& group : groups_) {
    // One row must not take the place of several.
    if (manner != Manner::kMerge || IsKeyUnique()) break;
    RequireUnique(
        fmt::format("{} t, {} s WHERE {} AND {}", table_, staging_, group.members, group.match),
        "t", "of its rows");
  }
  if (changes_.has_absent) FillAbsent();
  if (!own_.empty()) KeepOwnColumns();
}

void Applier::Remove() {
  if (changes_.truncate) {
    Change("DELETE FROM " + table_);  // TRUNCATE would show some readers no rows.
    return;
  }
  if (changes_.mode == Mode::kKeyless) return RemoveKeyless();
  if (changes_.mode == Mode::kKeyGroup) return RemoveKeyGroups();
  for (const Group& group : groups_) {
    if (in_place_) {
      RequireFound(Delete(group, {kDelete}), group.Count({kDelete}), "delete");
      Delete(group, {kDiscard});
    } else {
      RequireFound(Delete(group, {kUpdate, kDelete}), group.Count({kUpdate, kDelete}),
                   "update or delete");
      Delete(group, {kUpsert, kDiscard});
    }
  }
}

void Applier::Write() {
  try {
    if (changes_.mode == Mode::kKeyless) return WriteKeyless();
    int64_t rows = 0;
    int64_t staged = 0;
    for (const Group& group : groups_) {
      // Only now, since a key that was removed may equal a new one that is spelled differently.
      if (group.Count({kInsert}) > 0 && !IsKeyUnique() && !changes_.truncate) {
        const int64_t there = CountMatches(group, Members(group, {kInsert}));
        if (there > 0) ThrowDrift(fmt::format("it already has {} of the keys to insert", there));
      }
      rows += group.Count({kInsert, kUpdate, kUpsert});
      staged += group.Count({kInsert, kUpdate, kDelete, kUpsert, kDiscard});
    }
    if (manner_ == Manner::kMerge) RequireAllRows(target_, staged, staged_.rows);
    if (in_place_) {
      for (const Group& group : groups_) WriteInPlace(group);
    } else if (rows > 0) {
      const std::string stays = fmt::format("s.{} IN (1, 2, 4)", kChangeColumn);
      RequireAllRows(target_, Insert(rows == staged ? "true" : stays), rows);
    }
  } catch (const pg::ServerError& error) {
    if (manner_ == Manner::kMerge || error.state() != "23505") throw;
    if (!in_place_) ThrowDrift(error.what());
    throw Error(fmt::format("cannot change {}: {}", target_.name.label(), error.what()),
                "for rows to swap unique values, let the role set session_replication_role");
  }
}

/// `rows` is a FROM clause, in which those called `alias` must have each key once.
void Applier::RequireUnique(const std::string& rows, const std::string& alias,
                            std::string_view whose) {
  const std::string key = JoinEach(key_, alias + ".{0}", ", ");
  const auto repeated = session_.Query(fmt::format(
      "SELECT ROW({0})::text, count(*) FROM {1} GROUP BY {0} HAVING count(*) > 1 LIMIT 1", key,
      rows));
  if (repeated.empty()) return;
  throw Error(
      fmt::format("cannot merge into {}: {} {} have the same key, ({}) = {}", target_.name.label(),
                  repeated[0].Text(1), whose, fmt::join(key_, ", "), repeated[0].Text(0)),
      "keep one row for each key, or name a longer --key");
}

void Applier::RefuseCascade() const {
  for (const Definition::Referrer& referrer : target_.definition->referrers) {
    if (manner_ == Manner::kBypassing || !referrer.follows_deletes) continue;
    throw Error(fmt::format("replacing rows of {} would delete or change rows of {}, through a "
                            "foreign key",
                            target_.name.label(), referrer.name.label()),
                "let the role set session_replication_role");
  }
}

void Applier::RefuseNewIdentities(const std::string& joined) {
  if (fixed_.empty()) return;
  const std::string differs = JoinEach(fixed_, "t.{0} <> s.{0}", " OR ");
  if (session_
          .Query(fmt::format("SELECT 1 FROM {} t, {} AND ({}) LIMIT 1", table_, joined, differs))
          .empty()) {
    return;
  }
  const bool is_merge = manner_ == Manner::kMerge;
  throw Error(
      fmt::format("the {} would change {} of {}, which is GENERATED ALWAYS",
                  is_merge ? "merge" : "update", QuoteNames(fixed_), target_.name.label()),
      is_merge ? "leave it out with --columns" : "let the role set session_replication_role");
}

void Applier::RequireFound(int64_t found, int64_t wanted, std::string_view what) const {
  if (found == wanted) return;
  ThrowDrift(fmt::format("the rows to {} are {}, but it has {}", what, wanted, found));
}

void Applier::ThrowDrift(const std::string& what) const {
  throw warehouse::Drift(target_.name, "has drifted from the store: " + what);
}

int64_t Applier::Change(const std::string& sql) {
  const int64_t rows = session_.Execute(sql).affected();
  writes_ += rows;
  return rows;
}

void Applier::FillAbsent() {
  std::vector<std::string> donors = key_;
  for (size_t i = 0; changes_.has_moves && i < donors.size(); ++i) donors[i] = DonorColumn(i);
  std::vector<std::string> assignments{fmt::format("{} = true", kKeptColumn)};
  for (size_t i = 0; i < staged_.columns.size(); ++i) {
    const std::string& column = staged_.columns[i];
    if (IsInKey(column)) continue;
    assignments.push_back(
        fmt::format("{0} = CASE substr(s.{1}, {2}, 1) WHEN '1' THEN t.{0} ELSE s.{0} END",
                    QuoteName(column), kAbsentColumn, i + 1));
  }
  if (!own_.empty()) assignments.push_back(JoinEach(own_, "{0} = t.{0}", ", "));
  const std::string is_partial =
      fmt::format("s.{} IS NOT NULL AND s.{} IN (1, 2, 4)", kAbsentColumn, kChangeColumn);
  for (const Group& group : GroupByNulls(donors, is_partial)) {
    const std::string members = fmt::format("{} AND {}", group.members, is_partial);
    const std::string sql = fmt::format(
        "UPDATE {} s SET {} FROM {} t WHERE {} AND {}", staging_, fmt::join(assignments, ", "),
        AsStaged(Reachable(group, members, donors)), members, group.match);
    RequireFound(changes_.truncate ? 0 : session_.Execute(sql).affected(),
                 group.Count({kInsert, kUpdate, kUpsert}), "take unchanged values from");
  }
}

void Applier::KeepOwnColumns() {
  for (const Group& group : groups_) {
    if (group.Count({kUpdate, kUpsert}) == 0) continue;
    const std::string members =
        fmt::format("{} AND s.{} IS NULL", Members(group, {kUpdate, kUpsert}), kKeptColumn);
    session_.Execute(fmt::format("UPDATE {} s SET {}, {} = true FROM {} t WHERE {} AND {}",
                                 staging_, JoinEach(own_, "{0} = t.{0}", ", "), kKeptColumn,
                                 AsStaged(Reachable(group, members, key_)), members, group.match));
  }
}

int64_t Applier::Delete(const Group& group, std::initializer_list<Action> actions) {
  if (group.Count(actions) == 0) return 0;
  const std::string members = Members(group, actions);
  int64_t rows = 0;
  for (const std::string& span : Spans(members)) {
    rows += Change(fmt::format("DELETE FROM {} t USING {} s WHERE {} AND {}{}", table_, staging_,
                               members, group.match, span));
  }
  return rows;
}

void Applier::RemoveKeyGroups() {
  RefuseCascade();
  const std::string filter = changes_.delete_filter ? FilterSql(*changes_.delete_filter) : "true";
  for (const Group& group : groups_) {
    // A plain join would pair each old row of a key with each new one.
    Change(fmt::format(
        "DELETE FROM {} t USING (SELECT DISTINCT {} FROM {} s WHERE {}) s WHERE {} AND {}", table_,
        QuoteNames(key_), staging_, group.members, group.match, filter));
  }
}

int64_t Applier::Update(const Group& group, Action action) {
  if (group.Count({action}) == 0) return 0;
  const std::string members = Members(group, {action});
  const std::string joined = fmt::format("{} s WHERE {} AND {}", staging_, members, group.match);
  RefuseNewIdentities(joined);
  if (changing_.empty()) return CountMatches(group, members);
  std::vector<std::string> values;
  for (const auto* columns : {&key_, &changing_}) {
    for (const std::string& column : *columns)
      values.push_back(fmt::format("{} AS {}", Value(column, column), QuoteName(column)));
  }
  return Change(fmt::format("UPDATE {} t SET {} FROM (SELECT {} FROM {} s WHERE {}{}) s WHERE {}",
                            table_, JoinEach(changing_, "{0} = s.{0}", ", "),
                            fmt::join(values, ", "), staging_, members,
                            manner_ == Manner::kMerge ? "" : CastBarrier(), group.match));
}

void Applier::WriteInPlace(const Group& group) {
  // New rows come first, since updated ones of the same table may refer to them.
  int64_t written = group.Count({kInsert}) > 0 ? Insert(Members(group, {kInsert})) : 0;
  RequireFound(Update(group, kUpdate), group.Count({kUpdate}), "update");
  if (group.Count({kUpsert}) > 0) {
    written += Update(group, kUpsert);
    const std::string members = Members(group, {kUpsert});
    written += Insert(fmt::format("{} AND NOT EXISTS (SELECT 1 FROM {} t WHERE {})", members,
                                  Reachable(group, members, key_), group.match));
  }
  RequireAllRows(target_, written, group.Count({kInsert, kUpsert}));
}

/// `rows` takes the place of the staging table.
int64_t Applier::Insert(const std::string& condition, const std::string& rows) {
  // An index takes rows in its own order far faster; but a large sort costs more than it saves.
  constexpr int64_t kMostToSort = 500'000;
  const bool sorts =
      manner_ == Manner::kBypassing && IsKeyUnique() && staged_.rows <= kMostToSort &&
      target_.definition->distribution.kind == Definition::Distribution::Kind::kNone &&
      changes_.mode != Mode::kKeyless;
  const std::string order =
      sorts ? " ORDER BY " + JoinEach(target_.primary_key, "s.{0}", ", ") : "";
  const auto insert = [&](const std::vector<std::string>& columns, const std::string& which) {
    std::vector<std::string> values;
    values.reserve(columns.size());
    for (const std::string& column : columns) values.push_back(Value(column, column));
    return Change(fmt::format("{} SELECT {} FROM {} s WHERE {}{}{}", InsertInto(target_, columns),
                              fmt::join(values, ", "), rows.empty() ? staging_ : rows, condition,
                              which, order));
  };
  if (own_.empty()) return insert(written_, "");
  std::vector<std::string> all = written_;
  all.insert(all.end(), own_.begin(), own_.end());
  const int64_t kept = insert(all, fmt::format(" AND s.{}", kKeptColumn));
  return kept + insert(written_, fmt::format(" AND s.{} IS NULL", kKeptColumn));
}

std::string JoinEach(const std::vector<std::string>& names, std::string_view pattern,
                     std::string_view separator) {
  std::vector<std::string> pieces;
  pieces.reserve(names.size());
  for (const std::string& name : names) {
    pieces.push_back(fmt::format(fmt::runtime(pattern), QuoteName(name)));
  }
  return fmt::to_string(fmt::join(pieces, separator));
}

std::string InsertInto(const Table& target, const std::vector<std::string>& columns) {
  const bool has_identity = std::ranges::any_of(
      target.definition->rules, [](const auto& entry) { return !entry.second.identity.empty(); });
  return fmt::format("INSERT INTO {} ({}){}", target.name.sql(), QuoteNames(columns),
                     has_identity ? " OVERRIDING SYSTEM VALUE" : "");
}

void RequireAllRows(const Table& target, int64_t written, int64_t staged) {
  if (written >= staged) return;
  throw Error(fmt::format("{} took only {} of {} rows", target.name.label(), written, staged),
              "look for a trigger or rule on it that drops rows");
}

}  // namespace caravan::postgres
