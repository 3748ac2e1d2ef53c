// The steps of NewTable that may involve other tables: sequences, defaults and foreign keys.

#include <fmt/format.h>

#include "warehouse/postgres/new_table.h"

namespace caravan::postgres {

void NewTable::CreateSequences(pg::Connection& session, Counterparts& counterparts) {
  counterparts[source_name_] = hidden();
  for (const auto& [column, rules] : source_.rules) {
    if (!rules.sequence || !rules.sequence->owned) continue;
    const Definition::Sequence& sequence = *rules.sequence;
    const TableName made = Hide(sequence.name.name);
    const std::string alter =
        fmt::format("ALTER TABLE {} ALTER {}", hidden().sql(), QuoteName(column));
    const std::string identity =
        fmt::format("{} ADD GENERATED {} AS IDENTITY (SEQUENCE NAME {} {})", alter, rules.identity,
                    made.sql(), sequence.options);
    if (rules.identity.empty() || session.Attempt(identity)) {
      std::vector serial{
          fmt::format("CREATE SEQUENCE {}{} {}", made.sql(),
                      Clause(" AS {}", session.server_version() >= 100000 ? sequence.type : ""),
                      sequence.options),
          fmt::format("ALTER SEQUENCE {} OWNED BY {}.{}", made.sql(), hidden().sql(),
                      QuoteName(column))};
      if (!rules.identity.empty()) {
        serial.push_back(
            fmt::format("{} SET DEFAULT nextval({})", alter, QuoteLiteral(made.sql())));
        NoteLeftBehind(
            fmt::format("the identity of {}, which is a serial column here", Excerpt(column)));
      }
      if (!Carry(session, "the sequence of " + Excerpt(column), serial)) continue;
    }
    counterparts[sequence.name] = made;
    SetPosition(session, column, sequence, made);
  }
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

void NewTable::Link(pg::Connection& session, const Counterparts& counterparts) {
  for (const auto& [column, rules] : source_.rules) {
    if (rules.expression.empty() || table_.columns[table_.Require(column)].generated) continue;
    std::string expression = rules.expression;
    if (rules.sequence) {
      const Definition::Sequence& sequence = *rules.sequence;
      const auto made = counterparts.find(sequence.name);
      const size_t start = expression.find("nextval('");
      const size_t end = expression.find("'::regclass", start);
      if (made != counterparts.end() && end != std::string::npos) {
        expression.replace(start, end + 1 - start, "nextval(" + QuoteLiteral(made->second.sql()));
      } else if (session.Query("SELECT pg_catalog.to_regclass($1)", {sequence.name.sql()})[0]
                     .IsNull(0) &&
                 Carry(session, "sequence " + sequence.name.label(),
                       {fmt::format("CREATE SEQUENCE {} {}", sequence.name.sql(),
                                    sequence.options)})) {
        SetPosition(session, column, sequence, sequence.name);
      }
    }
    Carry(session, "the default of " + Excerpt(column),
          {fmt::format("ALTER TABLE {} ALTER {} SET DEFAULT {}", hidden().sql(), QuoteName(column),
                       expression)});
  }

  for (Definition::Constraint constraint : source_.constraints) {
    if (constraint.kind != Definition::Constraint::Kind::kForeignKey) continue;
    const auto parent = counterparts.find(constraint.referenced);
    const std::string reference = fmt::format(") REFERENCES {}(", constraint.referenced_as);
    const size_t at = constraint.sql.find(reference);
    if (parent == counterparts.end() || at == std::string::npos) {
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
