// How Applier's statements pair staged rows with the target's, and pass values between the two.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "core/definition.h"
#include "pg/type.h"
#include "warehouse/postgres/apply.h"

namespace caravan::postgres {
namespace {

/// Whether bounds on `column` rule out partitions of a plain table, and are spelled exactly.
bool IsCutBy(const Table& table, const Column& column) {
  using enum pg::Family;
  const Definition& definition = *table.definition;
  const pg::Type type(column.base_type);
  const auto is_key = [&](const std::string& name) {
    return definition.root().partition_key == fmt::format("RANGE ({})", name);
  };
  return definition.distribution.kind == Definition::Distribution::Kind::kNone &&
         (is_key(column.name) || is_key(QuoteName(column.name))) && !type.is_array() &&
         (type.family() == kInteger || type.family() == kDate || type.family() == kTimestamp);
}

}  // namespace

int64_t Applier::Group::Count(std::initializer_list<Action> actions) const {
  int64_t count = 0;
  for (const Action action : actions) count += rows.at(static_cast<size_t>(action));
  return count;
}

std::vector<Applier::Group> Applier::GroupByNulls(const std::vector<std::string>& by,
                                                  const std::string& condition) {
  const bool has_actions = staged_.has_actions && changes_.mode != ChangeSet::Mode::kKeyless;
  const std::string nulls = JoinEach(by, "{0} IS NULL", ", ");
  std::map<std::string, Group> groups;
  for (const auto row : session_.Query(fmt::format(
           "SELECT {0}, count(*){1} FROM {2} s WHERE {3} GROUP BY 1{1}",
           has_actions ? kChangeColumn : "4", Clause(", {}", nulls), staging_, condition))) {
    Group group;
    for (int i = 0; i < std::ssize(by); ++i) {
      const bool is_null = row.Bool(i + 2);
      group.members += fmt::format(" AND {}s.{} IS NULL", is_null ? "" : "NOT ", QuoteName(by[i]));
      group.match += fmt::format(" AND t.{} {}", QuoteName(key_[i]),
                                 is_null ? "IS NULL" : "= " + Value(key_[i], by[i]));
    }
    if (row.Int(0) < 1 || row.Int(0) >= std::ssize(group.rows)) {
      throw Error(fmt::format("a change to {} has the unknown action {}", target_.name.label(),
                              row.Int(0)));
    }
    groups.try_emplace(group.members, group).first->second.rows.at(row.Int(0)) += row.Int(1);
  }
  const auto values = std::views::values(groups);
  return {values.begin(), values.end()};
}

std::string Applier::Members(const Group& group, std::initializer_list<Action> actions) const {
  if (!staged_.has_actions) return group.members;
  const auto numbers =
      actions | std::views::transform([](Action a) { return static_cast<int>(a); });
  return fmt::format("{} AND s.{} IN ({})", group.members, kChangeColumn, fmt::join(numbers, ", "));
}

std::vector<std::string> Applier::Spans(const std::string& members) {
  constexpr size_t kPartitionsInSpan = 300;
  const Definition& definition = *target_.definition;
  const size_t count = definition.members.size() / kPartitionsInSpan;
  const auto key = std::ranges::find_if(key_, [this](const std::string& column) {
    return IsCutBy(target_, target_.columns[target_.Require(column)]);
  });
  // Triggers and foreign keys would see the table between two statements.
  if (count == 0 || in_place_ || key == key_.end()) return {""};

  const std::string name = QuoteName(*key);
  std::vector<std::string> spans;
  // JSON spells times exactly, whatever DateStyle a user's script has set.
  const std::string bounds = fmt::format(R"(
      SELECT to_json(min(k)) #>> '{{}}', to_json(max(k)) #>> '{{}}'
      FROM (SELECT s.{0} AS k, ntile({1}) OVER (ORDER BY s.{0}) AS span FROM {2} s WHERE {3}) s
      GROUP BY span)",
                                         name, count, staging_, members);
  for (const auto row : session_.Query(bounds)) {
    if (row.Text(0).empty()) return {""};  // A group's keys are all NULL, or none is.
    spans.push_back(fmt::format(" AND t.{0} BETWEEN {1} AND {2} AND s.{0} BETWEEN {1} AND {2}",
                                name, QuoteLiteral(row.Text(0)), QuoteLiteral(row.Text(1))));
  }
  return spans;
}

std::string Applier::Reachable(const Group& group, const std::string& members,
                               const std::vector<std::string>& by) const {
  // A cluster can look a row up in place only by its distribution key. Otherwise it is given the
  // matches as a result of their own.
  const auto& distribution = target_.definition->distribution.key;
  const auto is_in_key = [this](const std::string& column) { return IsInKey(column); };
  const bool is_beside =
      distribution.empty() || (by == key_ && std::ranges::all_of(distribution, is_in_key));
  if (is_beside && (manner_ == Manner::kMerge || CastBarrier().empty())) {
    return table_;
  }
  return fmt::format(
      "(SELECT t.* FROM {} t, (SELECT DISTINCT {} FROM {} s WHERE {} OFFSET 0) s WHERE {} OFFSET "
      "0)",
      table_, QuoteNames(by), staging_, members, group.match);
}

std::string Applier::Value(const std::string& column, const std::string& staged_as) const {
  const Column& own = target_.columns[target_.Require(column)];
  const bool is_alike = own.type == own.base_type || manner_ == Manner::kMerge ||
                        (column == staged_as && IsInKey(column));
  return fmt::format("s.{}{}", QuoteName(staged_as), is_alike ? "" : "::" + own.type);
}

std::string Applier::OldValues(const std::vector<std::string>& columns) const {
  std::vector<std::string> values;
  for (const std::string& name : columns) {
    const Column& column = target_.columns[target_.Require(name)];
    const bool is_alike = column.type == column.base_type || IsInKey(name);
    values.push_back(
        fmt::format("t.{0}{1} AS {0}", QuoteName(name), is_alike ? "" : "::" + column.base_type));
  }
  return fmt::to_string(fmt::join(values, ", "));
}

std::string Applier::AsStaged(const std::string& rows) const {
  return fmt::format("(SELECT {} FROM {} t{})", OldValues(target_.column_names()), rows,
                     CastBarrier());
}

bool Applier::IsInKey(const std::string& column) const {
  return std::ranges::count(key_, column) > 0;
}

bool Applier::IsKeyUnique() const {
  const auto& unique = target_.primary_key;
  return !unique.empty() &&
         std::ranges::all_of(unique, [this](const auto& column) { return IsInKey(column); });
}

std::string_view Applier::CastBarrier() const {
  const Definition& definition = *target_.definition;
  const bool is_sharded = definition.distribution.kind != Definition::Distribution::Kind::kNone &&
                          !definition.on_greenplum;
  const auto is_cast = [](const Column& column) { return column.type != column.base_type; };
  return is_sharded && std::ranges::any_of(target_.columns, is_cast) ? " OFFSET 0" : "";
}

int64_t Applier::CountMatches(const Group& group, const std::string& members) {
  return session_
      .Query(fmt::format("SELECT count(*) FROM {} t, {} s WHERE {} AND {}", table_, staging_,
                         members, group.match))[0]
      .Int(0);
}

}  // namespace caravan::postgres
