// The steps of NewTable that involve something else: sequences, defaults, roles and foreign keys.

#include <fmt/format.h>

#include "warehouse/postgres/counterparts.h"
#include "warehouse/postgres/new_table.h"

namespace caravan::postgres {

void NewTable::AddDefaults(Fitter& fitter) {
  for (const auto& [column, rules] : source_.rules) {
    fitter.Tune(hidden(), column, {}, rules);
    const auto place = std::ranges::find(table_.columns, column, &Column::name);
    if (place == table_.columns.end() || place->generated) continue;
    std::string expression = rules.expression;
    if (rules.sequence) {
      if (!rules.sequence->owned) continue;
      const TableName made = Hide(hidden().schema, rules.sequence->name.name);
      if (!fitter.Carry(
              "the sequence of " + Excerpt(column),
              OwnedSequenceSql(hidden(), column, rules, made, warehouse_.dialect().version))) {
        continue;
      }
      counterparts_[rules.sequence->name] = made;
      expression = DrawingOn(expression, made);
    }
    if (!expression.empty()) fitter.SetDefault(hidden(), column, expression);
  }
}

void NewTable::SetPositions(Fitter& fitter) {
  for (const auto& [column, rules] : source_.rules) {
    if (!rules.sequence || !rules.sequence->owned) continue;
    const auto made = counterparts_.find(rules.sequence->name);
    if (made == counterparts_.end()) continue;
    fitter.SetPosition(hidden(), column, *rules.sequence, made->second.sql());
    if (faithful_) fitter.Comment("SEQUENCE " + made->second.sql(), "", rules.sequence->comment);
  }
}

void NewTable::HandOver(pg::Connection& session, Fitter& fitter) {
  for (size_t i = 0; i < members_.size(); ++i) {
    Definition::Member member = source_.members[i];
    if (member.rights.grants) {
      std::erase_if(*member.rights.grants, [&](const Rights::Grant& grant) {
        return !grant.column.empty() && !table_.HasAll({grant.column}) &&
               std::ranges::count(source_.computed, grant.column, &Column::name) == 0;
      });
    }
    fitter.Guard(members_[i], nullptr, member);
  }
  for (const auto& [column, rules] : source_.rules) {
    if (!rules.sequence || !rules.sequence->owned) continue;
    const auto made = counterparts_.find(rules.sequence->name);
    if (made == counterparts_.end()) continue;
    steward_.Give(session,
                  {.keyword = "SEQUENCE", .name = made->second.sql(), .is_part_of_table = true},
                  nullptr, rules.sequence->rights);
  }
}

void NewTable::Link(pg::Connection& session, const Counterparts& all) {
  Fitter fitter = Fit(session);
  for (const auto& [column, rules] : source_.rules) {
    if (!rules.sequence || rules.sequence->owned) continue;
    const Definition::Sequence& sequence = *rules.sequence;
    const auto made = all.find(sequence.name);
    if (made == all.end() &&
        session.Query("SELECT pg_catalog.to_regclass($1)", {sequence.name.sql()})[0].IsNull(0)) {
      if (faithful_) continue;  // It may belong to a table that is still to come.
      if (fitter.Carry(
              "sequence " + sequence.name.label(),
              {fmt::format("CREATE SEQUENCE {} {}", sequence.name.sql(), sequence.options)})) {
        fitter.SetPosition(hidden(), column, sequence, sequence.name.sql());
      }
    }
    fitter.SetDefault(
        hidden(), column,
        made == all.end() ? rules.expression : DrawingOn(rules.expression, made->second));
  }
  fitter.Flush();
  if (faithful_) return;

  for (Definition::Constraint constraint : source_.constraints) {
    if (constraint.kind != Definition::Constraint::Kind::kForeignKey) continue;
    const auto parent = all.find(constraint.referenced);
    if (parent == all.end() || !Redirect(constraint, parent->second)) {
      fitter.NoteLeftBehind(
          fmt::format("foreign key {} to {}", constraint.name, constraint.referenced.label()));
      continue;
    }
    AddConstraint(fitter, constraint);
    fitter.Flush();
  }
}

}  // namespace caravan::postgres
