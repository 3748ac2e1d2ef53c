// What must change before a table's rows do.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "warehouse/postgres/alteration.h"
#include "warehouse/postgres/counterparts.h"
#include "warehouse/postgres/dependents.h"
#include "warehouse/postgres/hidden.h"
#include "warehouse/postgres/prerequisites.h"

namespace caravan::postgres {

void Alteration::Reshape(bool drops_columns) {
  if (was.policies != is.policies && warehouse_.dialect().version >= 100000) {
    for (const Definition::Policy& policy : was.policies) {
      const std::optional<size_t> place = PlaceOf(was, policy.member);
      if (!place) continue;
      session_.Execute(fmt::format("DROP POLICY IF EXISTS {} ON {}", QuoteName(policy.name),
                                   Here().definition->members[*place].name.sql()));
    }
  }
  DropPartitions();
  std::vector<Held> stale;
  for (const Constraint& constraint : was.constraints) {
    if (Lasts(constraint)) continue;
    if (auto held = Find(was, constraint)) stale.push_back(std::move(*held));
  }
  const std::vector<std::string> dropped = RenameColumns();
  DropStale(stale);
  Retire(dropped, drops_columns);

  // With the types that stand in for those that the target lacks.
  Table changed{.name = target_, .definition = after.definition};
  std::set<std::string> added;
  for (size_t i = 0; i < origins.size(); ++i) {
    const Column& column = after.columns[i];
    const std::optional<size_t> origin = origins[i];
    if (!origin) {
      changed.columns.push_back(column);
      added.insert(column.name);
      continue;
    }
    const Column& earlier = before.columns[*origin];
    const std::string alter = "ALTER " + QuoteName(column.name);
    if (earlier.type != column.type ||
        RulesOf(was, earlier.name).collation != RulesOf(is, column.name).collation) {
      changed.columns.push_back(column);
    }
    if (earlier.generated && !column.generated &&
        Here().columns[Here().Require(column.name)].generated) {
      Alter(alter + " DROP EXPRESSION");
    }
    if (!RulesOf(was, earlier.name).identity.empty() && RulesOf(is, column.name).identity.empty() &&
        !RulesOf(*Here().definition, column.name).identity.empty()) {
      Alter(alter + " DROP IDENTITY");
    }
    if (earlier.not_null && !column.not_null &&
        std::ranges::count(Here().primary_key, column.name) == 0) {
      Alter(alter + " DROP NOT NULL");
    }
  }
  if (!changed.columns.empty()) {
    Prerequisites prerequisites(warehouse_.job());
    prerequisites.PlanTypes(session_, changed);
    prerequisites.Create(session_);
    const auto retyped = std::ranges::stable_partition(
        changed.columns, [&](const Column& column) { return added.contains(column.name); });
    Retype(retyped);
    for (const Column& column : std::span(changed.columns).first(added.size())) AddColumn(column);
  }
  AddPartitions();
}

std::vector<std::string> Alteration::RenameColumns() {
  std::vector<std::string> dropped;
  for (size_t i = 0; i < before.columns.size(); ++i) {
    if (std::ranges::count(origins, i) == 0) dropped.push_back(before.columns[i].name);
  }
  if (!renames_columns() && std::ranges::count(origins, std::optional<size_t>()) == 0)
    return dropped;

  std::map<std::string, std::string> renames;
  std::set<std::string> living;  // By their names until now.
  std::set<std::string> wanted;
  for (size_t i = 0; i < origins.size(); ++i) {
    const std::string& name = after.columns[i].name;
    wanted.insert(name);
    if (const std::optional<size_t> origin = origins[i]) {
      living.insert(before.columns[*origin].name);
      if (before.columns[*origin].name != name) renames[before.columns[*origin].name] = name;
    }
  }
  const std::vector<std::string> names = Here().column_names();
  std::set<std::string> taken(names.begin(), names.end());
  const auto rename = [&](const std::string& from, const std::string& to) {
    Alter(fmt::format("RENAME {} TO {}", QuoteName(from), QuoteName(to)));
    taken.erase(from);
    taken.insert(to);
  };

  for (const std::string& name : names) {
    if (living.contains(name) || !wanted.contains(name)) continue;
    std::string aside = FitName(name, "_dropped");
    for (int n = 2; taken.contains(aside) || wanted.contains(aside); ++n) {
      aside = FitName(name, fmt::format("_dropped{}", n));
    }
    rename(name, aside);
    std::ranges::replace(dropped, name, aside);
    warehouse_.job().Note(fmt::format("{}: the earlier column {} is now {}", target_.label(),
                                      Excerpt(name), Excerpt(aside)));
  }
  std::map<std::string, std::string> waiting;  // Names may have been swapped.
  for (const auto& [from, to] : renames) {
    const std::string name = taken.contains(to) ? "_" + RandomId() : to;
    rename(from, name);
    if (name != to) waiting[name] = to;
  }
  for (const auto& [from, to] : waiting) rename(from, to);
  return dropped;
}

void Alteration::DropStale(std::span<const Held> stale) {
  if (stale.empty()) return;
  const auto here = Here().definition;
  // Foreign keys come last in a definition, and may need the rest.
  for (const auto& [table, found] : std::views::reverse(stale)) {
    const auto now = std::ranges::find_if(here->constraints, [&](const Constraint& each) {
      return each.member == found.member && each.kind == found.kind && each.name == found.name;
    });
    // One that differed only in its own name or a column's needs no new index.
    if (now == here->constraints.end() ||
        std::ranges::any_of(is.constraints, [&](const Constraint& each) {
          return each.kind == now->kind && each.sql == now->sql && Earlier(each) == nullptr &&
                 (each.member == 0) == (now->member == 0) &&
                 (each.has_index() || each.name == now->name);
        })) {
      continue;
    }
    const TableName index{table.schema, found.name};
    std::optional<Dependents> dependents;
    if (found.has_index()) dependents.emplace(Dependents::OfIndex(warehouse_, session_, index));
    if (found.is_index()) {
      Run("DROP INDEX " + index.sql());
    } else {
      Run(fmt::format("ALTER TABLE {} DROP CONSTRAINT IF EXISTS {}", table.sql(),
                      QuoteName(found.name)));
    }
    if (dependents) dependents->Restore();
  }
}

void Alteration::Retire(std::span<const std::string> columns, bool drops) {
  if (columns.empty()) return;
  const Table here = Here();
  if (drops) {
    Dependents dependents = Dependents::OfColumns(warehouse_, session_, here, columns);
    // A generated column comes after those that it is computed from.
    for (const std::string& name : std::views::reverse(columns))
      Alter("DROP IF EXISTS " + QuoteName(name));
    dependents.Restore();
    return;
  }
  std::vector<Column> loosened;
  for (const Column& column : here.columns) {
    if (std::ranges::count(columns, column.name) == 0) continue;
    const Definition::ColumnRules& rules = RulesOf(*here.definition, column.name);
    const std::string alter = "ALTER " + QuoteName(column.name);
    if (column.generated) {
      if (warehouse_.dialect().version >= 130000) Alter(alter + " DROP EXPRESSION");
    } else if (!rules.identity.empty() || !rules.expression.empty()) {
      Alter(alter + (rules.identity.empty() ? " DROP DEFAULT" : " DROP IDENTITY"));
    }
    if (column.not_null) Alter(alter + " DROP NOT NULL");
    // A domain may refuse NULL, or have a default.
    if (std::ranges::any_of(here.definition->types, [&](const Definition::UserType& type) {
          return type.name == column.type && type.create.starts_with("CREATE DOMAIN");
        })) {
      loosened.push_back({.name = column.name, .type = column.base_type});
    }
  }
  Retype(loosened);
}

void Alteration::Retype(std::span<const Column> columns) {
  if (columns.empty()) return;
  std::vector<std::string> names;
  std::vector<std::string> actions;
  for (const Column& column : columns) {
    names.push_back(column.name);
    // Without USING, a value that does not fit is refused and not cut.
    actions.push_back(fmt::format("ALTER {} TYPE {}{}", QuoteName(column.name), column.type,
                                  Clause(" COLLATE {}", RulesOf(is, column.name).collation)));
  }
  const Table here = Here();
  Dependents dependents = Dependents::OfColumns(warehouse_, session_, here, names);
  const Dialect& dialect = warehouse_.dialect();
  const Dialect::Detour detour = dialect.retype ? dialect.retype(here, names) : Dialect::Detour();
  for (const std::string& sql : detour.before) Run(sql);
  Alter(fmt::to_string(fmt::join(actions, ", ")));  // One rewrite for all.
  for (const std::string& sql : detour.after) Run(sql);
  dependents.Restore();
}

void Alteration::AddColumn(const Column& column) {
  const Definition::ColumnRules& rules = RulesOf(is, column.name);
  const std::string add = fmt::format("ADD {} {}{}", QuoteName(column.name), column.type,
                                      Clause(" COLLATE {}", rules.collation));
  is_stale_ = true;
  if (column.generated && warehouse_.dialect().version >= 120000 &&
      (fitter_.Carry("the generated column " + Excerpt(column.name),
                     {fmt::format("ALTER TABLE {} {} GENERATED ALWAYS AS ({}) STORED",
                                  target_.sql(), add, rules.expression)}) ||
       std::ranges::count(is.computed, column.name, &Column::name) > 0)) {
    return;
  }
  // The default of the moment is what the rows that are there get.
  Alter(fmt::format("{} DEFAULT {}{}", add, column.missing ? QuoteLiteral(*column.missing) : "NULL",
                    column.missing && column.not_null ? " NOT NULL" : ""));
  Alter(fmt::format("ALTER {} DROP DEFAULT", QuoteName(column.name)));
}

}  // namespace caravan::postgres
