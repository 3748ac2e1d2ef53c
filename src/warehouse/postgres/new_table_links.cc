// The steps of NewTable that involve other relations: sequences, defaults and foreign keys.

#include <fmt/format.h>

#include "warehouse/postgres/new_table.h"

namespace caravan::postgres {
namespace {

/// `expression`, drawing on `sequence` in place of the one that it names.
std::string DrawingOn(std::string expression, const TableName& sequence) {
  const size_t start = expression.find("nextval('");
  const size_t end = expression.find("'::regclass", start);
  if (end == std::string::npos) return expression;
  return expression.replace(start, end + 1 - start, "nextval(" + QuoteLiteral(sequence.sql()));
}

}  // namespace

void NewTable::AddDefaults(pg::Connection& session) {
  for (const auto& [column, rules] : source_.rules) {
    if (rules.sequence && rules.sequence->owned) {
      AddSequence(session, column, rules, *rules.sequence);
    } else if (!rules.sequence && !table_.columns[table_.Require(column)].generated) {
      SetDefault(session, column, rules.expression);
    }
  }
}

void NewTable::AddSequence(pg::Connection& session, const std::string& column,
                           const Definition::ColumnRules& rules,
                           const Definition::Sequence& sequence) {
  const TableName made = Hide(sequence.name.name);
  const std::string type = session.server_version() >= 100000 ? sequence.type : "";
  const std::vector serial = {
      fmt::format("CREATE SEQUENCE {}{} {}", made.sql(), Clause(" AS {}", type), sequence.options),
      fmt::format("ALTER SEQUENCE {} OWNED BY {}.{}", made.sql(), hidden().sql(),
                  QuoteName(column))};
  const std::vector identity = {
      fmt::format("ALTER TABLE {} ALTER {} ADD GENERATED {} AS IDENTITY (SEQUENCE NAME {} {})",
                  hidden().sql(), QuoteName(column), rules.identity, made.sql(), sequence.options)};
  if (!Carry(session, "the sequence of " + Excerpt(column),
             rules.identity.empty() ? serial : identity)) {
    return;
  }
  counterparts_[sequence.name] = made;
  SetDefault(session, column, DrawingOn(rules.expression, made));
}

void NewTable::SetDefault(pg::Connection& session, const std::string& column,
                          const std::string& expression) {
  if (expression.empty()) return;
  Carry(session, "the default of " + Excerpt(column),
        {fmt::format("ALTER TABLE {} ALTER {} SET DEFAULT {}", hidden().sql(), QuoteName(column),
                     expression)});
}

void NewTable::SetPosition(pg::Connection& session, const std::string& column,
                           const Definition::Sequence& sequence, const TableName& made) {
  const std::string what = "the position of sequence " + sequence.name.label();
  const std::string name = QuoteLiteral(made.sql());
  if (sequence.last_value) {
    Carry(
        session, what,
        {fmt::format("SELECT setval({}, {}, {})", name, *sequence.last_value, sequence.is_called)});
    return;
  }
  NoteLeftBehind(what + ", which the role may not read; it goes on after the highest value");
  Carry(
      session, what,
      {fmt::format("SELECT setval({}, max({})) FROM {}", name, QuoteName(column), hidden().sql())});
}

void NewTable::Link(pg::Connection& session, const Counterparts& all) {
  for (const auto& [column, rules] : source_.rules) {
    if (!rules.sequence) continue;
    const Definition::Sequence& sequence = *rules.sequence;
    const auto made = all.find(sequence.name);
    if (sequence.owned) {
      if (made != all.end()) SetPosition(session, column, sequence, made->second);
      continue;
    }
    if (made == all.end() &&
        session.Query("SELECT pg_catalog.to_regclass($1)", {sequence.name.sql()})[0].IsNull(0) &&
        Carry(session, "sequence " + sequence.name.label(),
              {fmt::format("CREATE SEQUENCE {} {}", sequence.name.sql(), sequence.options)})) {
      SetPosition(session, column, sequence, sequence.name);
    }
    SetDefault(session, column,
               made == all.end() ? rules.expression : DrawingOn(rules.expression, made->second));
  }

  for (Definition::Constraint constraint : source_.constraints) {
    if (constraint.kind != Definition::Constraint::Kind::kForeignKey) continue;
    const auto parent = all.find(constraint.referenced);
    const std::string reference = fmt::format(") REFERENCES {}(", constraint.referenced_as);
    const size_t at = constraint.sql.find(reference);
    if (parent == all.end() || at == std::string::npos) {
      NoteLeftBehind(
          fmt::format("foreign key {} to {}", constraint.name, constraint.referenced.label()));
      continue;
    }
    constraint.sql.replace(at, reference.size(),
                           fmt::format(") REFERENCES {}(", parent->second.sql()));
    AddConstraint(session, constraint);
  }
}

}  // namespace caravan::postgres
