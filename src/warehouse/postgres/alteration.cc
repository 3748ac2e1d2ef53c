#include "warehouse/postgres/alteration.h"

#include <fmt/format.h>

#include <algorithm>

#include "changes/evolution.h"
#include "warehouse/postgres/counterparts.h"
#include "warehouse/postgres/hidden.h"

namespace caravan::postgres {
namespace {

using Constraint = Definition::Constraint;

/// As NewTable sees it.
Table Settled(const Dialect& dialect, Table table) {
  Definition definition = SettleDefinition(table, false);
  if (dialect.version < 120000) definition.computed.clear();
  table.definition = std::make_shared<Definition>(std::move(definition));
  return WithComputed(std::move(table));
}

const Constraint* FindSame(const Definition& among, std::optional<size_t> member,
                           const Constraint& wanted) {
  const auto found = std::ranges::find_if(among.constraints, [&](const Constraint& each) {
    return each.member == member && each.kind == wanted.kind && each.name == wanted.name &&
           each.sql == wanted.sql;
  });
  return found == among.constraints.end() ? nullptr : &*found;
}

}  // namespace

Difference::Difference(const Dialect& dialect, const Table& earlier, const Table& later)
    : before(Settled(dialect, earlier)),
      after(Settled(dialect, later)),
      was(*before.definition),
      is(*after.definition),
      origins(changes::TraceColumns(before, after)),
      member_origins(MatchMembers(is, was, false)),
      member_fates(MatchMembers(was, is, false)) {}

const Constraint* Difference::Earlier(const Constraint& later) const {
  return FindSame(was, member_origins[later.member], later);
}

bool Difference::Lasts(const Constraint& earlier) const {
  return FindSame(is, member_fates[earlier.member], earlier) != nullptr;
}

bool Difference::renames_columns() const {
  for (size_t i = 0; i < origins.size(); ++i) {
    const std::optional<size_t> origin = origins[i];
    if (origin && before.columns[*origin].name != after.columns[i].name) return true;
  }
  return false;
}

Alteration::Alteration(Postgres& warehouse, pg::Connection& session, Steward& steward,
                       TableName target, const Table& earlier, const Table& later)
    : Difference(warehouse.dialect(), earlier, later),
      warehouse_(warehouse),
      session_(session),
      steward_(steward),
      target_(std::move(target)),
      fitter_(session, warehouse.dialect(), steward, warehouse.job(), target_.label()) {}

const Table& Alteration::Here() {
  if (std::exchange(is_stale_, false)) here_ = warehouse_.Describe(session_, target_);
  if (!here_) throw Error(target_.label() + " was just dropped");
  return *here_;
}

void Alteration::Run(const std::string& sql) {
  is_stale_ = true;
  try {
    session_.Query(sql);
  } catch (const pg::ServerError& error) {
    if (IsPassing(error)) throw;
    throw Error(fmt::format("{} cannot follow its source's change: {}: {}", target_.label(), sql,
                            error.what()));
  }
}

std::optional<size_t> Alteration::PlaceOf(const Definition& source, size_t member) {
  if (member == 0) return 0;
  const Definition& here = *Here().definition;
  // Such partitions get all that they have through their root.
  if (!here.classic_partitions.empty()) return std::nullopt;
  return MatchMembers(source, here, true)[member];
}

std::optional<Alteration::Held> Alteration::Find(const Definition& source,
                                                 const Constraint& constraint) {
  const std::optional<size_t> place = PlaceOf(source, constraint.member);
  if (!place) return std::nullopt;
  const Definition& here = *Here().definition;
  const std::string name =
      FitName(constraint.has_index() ? NameBeside(source.root().name, target_, constraint.name)
                                     : constraint.name,
              "");
  // Another version may spell it otherwise, and a name that was taken has had a number added.
  const auto likeness = [&](const Constraint& each) {
    if (each.member != *place || each.kind != constraint.kind) return 0;
    const bool same_name = each.name == name || each.name == constraint.name;
    if (each.sql == constraint.sql && each.name.starts_with(name)) return same_name ? 3 : 2;
    return same_name || each.kind == Constraint::Kind::kPrimaryKey ? 1 : 0;
  };
  const auto best = std::ranges::max_element(here.constraints, {}, likeness);
  if (best == here.constraints.end() || likeness(*best) == 0) return std::nullopt;
  return Held{here.members[*place].name, *best};
}

TableName Alteration::FreeName(const std::string& schema, const std::string& source_name) {
  const std::string wanted = NameBeside(is.root().name, target_, source_name);
  TableName name{schema, FitName(wanted, "")};
  for (int n = 1; !session_.Query("SELECT pg_catalog.to_regclass($1)", {name.sql()})[0].IsNull(0);
       ++n) {
    name.name = FitName(wanted, std::to_string(n));
  }
  return name;
}

}  // namespace caravan::postgres
