// What restored tables get once they are all there.

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "warehouse/postgres/counterparts.h"
#include "warehouse/postgres/fitter.h"
#include "warehouse/postgres/schemas_restore.h"

namespace caravan::postgres {
namespace {

using Constraint = Definition::Constraint;

bool IsForeignKey(const Constraint& constraint) {
  return constraint.kind == Constraint::Kind::kForeignKey;
}

bool Borrows(const Definition::ColumnRules& rules) {
  return rules.sequence && !rules.sequence->owned;
}

class Linker {
 public:
  Linker(Postgres& warehouse, pg::Connection& session, Steward& steward,
         std::span<const Table> tables)
      : warehouse_(warehouse), session_(session), steward_(steward) {
    for (const Table& table : tables) {
      if (!table.definition) continue;
      names_[table.definition->root().name] = table.name;
      for (const Definition::Member& member : table.definition->members) {
        if (member.is_partition && table.name == table.definition->root().name) {
          names_.emplace(member.name, member.name);
        }
      }
      for (const auto& [column, rules] : table.definition->rules) {
        if (rules.sequence && rules.sequence->owned)
          owners_[rules.sequence->name] = {table.name, column};
      }
    }
  }

  void Link(const Definition& source, const Table& target) {
    const Definition& here = *target.definition;
    Fitter fitter(session_, warehouse_.dialect(), steward_, warehouse_.job(), target.name.label());
    const auto places = MatchMembers(source, here, true);
    for (const auto& [column, rules] : source.rules) {
      const auto has = here.rules.find(column);
      if (Borrows(rules) && target.HasAll({column}) &&
          (has == here.rules.end() || has->second.expression.empty())) {
        Lend(fitter, target.name, column, rules);
      }
    }
    for (size_t member = 0; member < places.size(); ++member) {
      const std::optional<size_t> place = places[member];
      if (!place) continue;
      const TableName& table = here.members[*place].name;
      if (std::ranges::count(here.policies, *place, &Definition::Policy::member) == 0) {
        fitter.AddPolicies(table, source, member);
      }
      for (const Constraint& key : source.constraints) {
        const auto is_same = [&](const Constraint& other) {
          return other.member == *place && other.name == key.name;
        };
        if (key.member == member && IsForeignKey(key) &&
            std::ranges::none_of(here.constraints, is_same)) {
          AddKey(fitter, table, key);
        }
      }
    }
  }

 private:
  void AddKey(Fitter& fitter, const TableName& table, Constraint key) {
    const auto parent = names_.find(key.referenced);
    if (parent == names_.end() || !Redirect(key, parent->second)) {
      return fitter.NoteLeftBehind(
          fmt::format("foreign key {} to {}", key.name, key.referenced.label()));
    }
    // Tables that were backed up at different times need not agree.
    fitter.ForgiveRows();
    fitter.AddConstraint(table, key.name, key);
    fitter.Flush();
  }

  void Lend(Fitter& fitter, const TableName& table, const std::string& column,
            const Definition::ColumnRules& rules) {
    const Definition::Sequence sequence = rules.sequence.value_or(Definition::Sequence());
    TableName name = sequence.name;
    if (const auto owner = owners_.find(name); owner != owners_.end()) {
      name = OwnedSequence(session_, owner->second.first, owner->second.second).value_or(name);
    }
    if (session_.Query("SELECT pg_catalog.to_regclass($1)", {name.sql()})[0].IsNull(0)) {
      if (!fitter.Carry("sequence " + name.label(),
                        {fmt::format("CREATE SEQUENCE {} {}", name.sql(), sequence.options)})) {
        return;
      }
      fitter.SetPosition(table, column, sequence, name.sql());
    }
    fitter.SetDefault(table, column, DrawingOn(rules.expression, name));
    fitter.Flush();
  }

  Postgres& warehouse_;
  pg::Connection& session_;
  Steward& steward_;
  std::map<TableName, TableName> names_;  // The source's, and the target's.
  std::map<TableName, std::pair<TableName, std::string>> owners_;  // Of the source's sequences.
};

}  // namespace

void LinkTables(Postgres& warehouse, pg::Connection& session, Steward& steward,
                std::span<const Table> tables) {
  std::vector<const Definition*> sources;
  std::vector<TableName> names;
  for (const Table& table : tables) {
    const Definition* const source = table.definition.get();
    if (source != nullptr &&
        (!source->policies.empty() || std::ranges::any_of(source->constraints, IsForeignKey) ||
         std::ranges::any_of(std::views::values(source->rules), Borrows))) {
      sources.push_back(source);
      names.push_back(table.name);
    }
  }
  if (names.empty()) return;
  Linker linker(warehouse, session, steward, tables);
  const auto targets = DescribeTables(session, warehouse.dialect(), names);
  for (size_t i = 0; i < targets.size(); ++i) {
    if (const auto& target = targets[i]) linker.Link(*sources[i], *target);
  }
}

}  // namespace caravan::postgres
