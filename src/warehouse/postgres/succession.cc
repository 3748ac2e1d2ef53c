#include "warehouse/postgres/succession.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "changes/evolution.h"
#include "warehouse/postgres/loading.h"

namespace caravan::postgres {
namespace {

/// Those of `old` that the source never had, or has dropped although they are to stay.
std::vector<Column> OwnColumns(const warehouse::Update& update, const Table& old) {
  std::set<std::string> gone;
  if (update.drops_columns) {
    for (const Column& column : update.before->columns) gone.insert(column.name);
  }
  const auto places = changes::TraceColumns(*update.before, update.after);
  for (size_t i = 0; i < places.size(); ++i) {
    gone.insert(update.after.columns[i].name);
    if (places[i]) gone.insert(update.before->columns[*places[i]].name);
  }
  std::vector<Column> own = old.columns;
  std::erase_if(
      own, [&](const Column& column) { return column.generated || gone.contains(column.name); });
  return own;
}

}  // namespace

void InheritPlacement(const warehouse::Update& update, const Table& old, Table& rows) {
  const Definition& target = *old.definition;
  if (target.distribution.kind == Definition::Distribution::Kind::kNone || !rows.definition) return;
  Definition definition = *rows.definition;
  const auto spread = [](const Definition& one) {
    return std::tie(one.distribution.kind, one.distribution.key);
  };
  const bool is_new = update.before && update.before->definition &&
                      spread(*update.before->definition) != spread(definition);
  if (!is_new && rows.HasAll(target.distribution.key))
    definition.distribution = target.distribution;
  if (target.on_greenplum && !definition.on_greenplum) {
    for (Definition::Member& member : definition.members) {
      member.storage = target.members.back().storage;
      member.method = target.members.back().method;
    }
    definition.on_greenplum = true;
  }
  rows.definition = std::make_shared<Definition>(std::move(definition));
}

void InheritColumns(ApplyingSession& session, const warehouse::Update& update, const Table& old,
                    const TableName& hidden) {
  if (!update.before || update.kind != warehouse::Update::Kind::kLoad) return;
  pg::Connection& connection = session.connection();
  std::vector<std::string> names;
  for (const Column& column : OwnColumns(update, old)) {
    const auto error = connection.Attempt([&] {
      connection.Execute(
          fmt::format("ALTER TABLE {} ADD {}", hidden.sql(), StagingColumnSql(old, column)));
    });
    if (!error) {
      names.push_back(column.name);
    } else if (error->state() != "42701") {  // It is computed at the source, and so there already.
      throw pg::ServerError(*error);
    }
  }
  if (names.empty()) return;
  const std::vector<std::string>& key = update.after.primary_key;
  if (key.empty() || !old.HasAll(key)) {
    return session.warehouse().job().Note(
        fmt::format("{} has no key, so the columns that only the target has lost their values",
                    old.name.label()));
  }
  // The key's type may be what has changed.
  std::vector<std::string> matches;
  for (const std::string& name : key) {
    const std::string& type = update.after.columns[update.after.Require(name)].type;
    const bool is_same = old.columns[old.Require(name)].type == type;
    matches.push_back(fmt::format("t.{0}{1} = s.{0}{1}", QuoteName(name), is_same ? "" : "::text"));
  }
  connection.Execute(
      fmt::format("UPDATE {} t SET {} FROM (SELECT {}, {} FROM {} OFFSET 0) s WHERE {}",
                  hidden.sql(), JoinEach(names, "{0} = s.{0}", ", "), QuoteNames(key),
                  QuoteNames(names), old.name.sql(), fmt::join(matches, " AND ")));
}

void InheritGrants(ApplyingSession& session, const warehouse::Update& update, const Table& old,
                   const TableName& hidden) {
  const std::vector<Rights::Grant> none;
  const Rights& rights = old.definition->root().rights;
  const bool has_source =
      update.before && update.before->definition && !session.options().no_grants;
  const auto given =
      has_source ? update.before->definition->root().rights.grants.value_or(none) : none;
  for (const Rights::Grant& grant : rights.grants.value_or(none)) {
    if (grant.role == rights.owner || std::ranges::count(given, grant) > 0) continue;
    std::vector<std::string> privileges;
    for (const auto privilege : std::views::split(grant.privileges, ',')) {
      privileges.push_back(
          std::string(privilege.begin(), privilege.end()) +
          (grant.column.empty() ? "" : fmt::format(" ({})", QuoteName(grant.column))));
    }
    const std::string sql =
        fmt::format("GRANT {} ON {} TO {}{}", fmt::join(privileges, ","), hidden.sql(),
                    grant.role.empty() ? "PUBLIC" : QuoteName(grant.role),
                    grant.grantable ? " WITH GRANT OPTION" : "");
    if (const auto error = session.connection().Attempt(sql)) {
      session.warehouse().job().Note(fmt::format("{}: a grant was not kept: {}", old.name.label(),
                                                 Unhide(error->what(), old.name.label())));
    }
  }
}

}  // namespace caravan::postgres
