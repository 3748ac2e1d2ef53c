#include "warehouse/postgres/fitter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "warehouse/postgres/hidden.h"

namespace caravan::postgres {
namespace {

using Constraint = Definition::Constraint;
using Member = Definition::Member;

/// The statement needs something that the target lacks: a function, a column, a feature.
bool IsUnsupported(const pg::ServerError& error) {
  const std::string& state = error.state();
  return state.starts_with("42") || state.starts_with("0A") || state.starts_with("3F") ||
         state == "22023";
}

std::string Describe(const Constraint& constraint) {
  return (constraint.is_index() ? "index " : "constraint ") + constraint.name;
}

}  // namespace

bool IsPassing(const pg::ServerError& error) {
  const std::string_view group = std::string_view(error.state()).substr(0, 2);
  return group.empty() || group == "08" || group == "40" || group == "53" || group == "57" ||
         error.state() == "55P03";
}

void RunAll(pg::Connection& session, const Dialect& dialect,
            const std::vector<std::string>& statements) {
  if (!dialect.takes_scripts || statements.size() < 2) return session.ExecuteEach(statements);
  session.Execute(fmt::to_string(fmt::join(statements, ";\n")));
}

bool Fitter::Carry(const std::string& what, const Statements& statements) {
  const auto error = session_.Attempt([&] { RunAll(session_, dialect_, statements); });
  if (!error) return true;
  const std::string cause = Unhide(error->what(), label_);
  if (!IsUnsupported(*error) && !(forgives_rows_ && error->is_about_data())) {
    throw Error(fmt::format("cannot give {} {}: {}", label_, what, cause), error->hint());
  }
  NoteLeftBehind(fmt::format("{} ({})", what, cause.substr(0, cause.find('\n'))));
  return false;
}

void Fitter::Queue(std::string what, Statements statements) {
  if (!statements.empty()) queue_.push_back({std::move(what), std::move(statements)});
}

void Fitter::Flush() {
  const std::vector<Step> steps = std::exchange(queue_, {});
  if (steps.size() > 1 && dialect_.takes_scripts) {
    Statements all;
    for (const Step& step : steps)
      all.insert(all.end(), step.statements.begin(), step.statements.end());
    if (!session_.Attempt([&] { RunAll(session_, dialect_, all); })) return;
  }
  for (const Step& step : steps) Carry(step.what, step.statements);
}

void Fitter::NoteLeftBehind(const std::string& what) const {
  job_.Note(fmt::format("{}: not carried over: {}", label_, what));
}

void Fitter::Comment(const std::string& subject, const std::string& before,
                     const std::string& after) {
  if (before == after) return;
  Queue("a comment", {fmt::format("COMMENT ON {} IS {}", subject, QuoteLiteral(after))});
}

void Fitter::SetDefault(const TableName& table, const std::string& column,
                        const std::string& expression) {
  Queue("the default of " + Excerpt(column),
        {fmt::format("ALTER TABLE {} ALTER {} {}", table.sql(), QuoteName(column),
                     expression.empty() ? "DROP DEFAULT" : "SET DEFAULT " + expression)});
}

void Fitter::Tune(const TableName& table, const std::string& column,
                  const Definition::ColumnRules& before, const Definition::ColumnRules& after) {
  for (const std::string& setting : after.settings) {
    if (std::ranges::count(before.settings, setting) > 0) continue;
    Queue(fmt::format("{} of {}", setting, Excerpt(column)),
          {fmt::format("ALTER TABLE {} ALTER {} {}", table.sql(), QuoteName(column), setting)});
  }
}

void Fitter::SetPosition(const TableName& table, const std::string& column,
                         const Definition::Sequence& sequence, const std::string& made) {
  const std::string what = "the position of sequence " + sequence.name.label();
  if (sequence.last_value) {
    return Queue(what, {fmt::format("SELECT setval({}, {}, {})", QuoteLiteral(made),
                                    *sequence.last_value, sequence.is_called)});
  }
  NoteLeftBehind(what + ", which the role may not read; it goes on after the highest value");
  Queue(what, {fmt::format("SELECT setval({}, max({})) FROM {}", QuoteLiteral(made),
                           QuoteName(column), table.sql())});
}

void Fitter::AddConstraint(const TableName& table, const std::string& name,
                           const Constraint& constraint) {
  Statements sql{constraint.is_index()
                     ? fmt::format("CREATE {}INDEX {} ON {} {}",
                                   constraint.kind == Constraint::Kind::kIndex ? "" : "UNIQUE ",
                                   QuoteName(name), table.sql(), constraint.sql)
                     : fmt::format("ALTER TABLE {} ADD CONSTRAINT {} {}", table.sql(),
                                   QuoteName(name), constraint.sql)};
  // The server's text of the definition has no place for the tablespace.
  const std::string tablespace =
      constraint.has_index() ? steward_.Tablespace(session_, constraint.tablespace) : "";
  if (!tablespace.empty()) {
    sql.insert(sql.begin(), "SET LOCAL default_tablespace = " + tablespace);
    sql.emplace_back("SET LOCAL default_tablespace TO DEFAULT");
  }
  Queue(Describe(constraint), std::move(sql));
  Trim(table, name, {.tablespace = constraint.tablespace}, constraint);
}

void Fitter::Trim(const TableName& table, const std::string& name, const Constraint& before,
                  const Constraint& after) {
  const std::string index = TableName{table.schema, name}.sql();
  Comment(after.is_index() ? "INDEX " + index
                           : fmt::format("CONSTRAINT {} ON {}", QuoteName(name), table.sql()),
          before.comment, after.comment);
  if (after.storage != before.storage && !after.storage.empty()) {
    Queue("the storage of " + Describe(after),
          {fmt::format("ALTER INDEX {} SET ({})", index, after.storage)});
  }
  if (after.tablespace != before.tablespace) {
    Queue("the tablespace of " + Describe(after),
          {fmt::format("ALTER INDEX {} SET TABLESPACE {}", index,
                       steward_.NamedTablespace(session_, after.tablespace))});
  }
  if (after.is_replica_identity && !before.is_replica_identity) {
    Queue("its replica identity", {fmt::format("ALTER TABLE {} REPLICA IDENTITY USING INDEX {}",
                                               table.sql(), QuoteName(name))});
  }
  if (after.is_clustered && !before.is_clustered) {
    Queue("CLUSTER ON " + after.name,
          {fmt::format("ALTER TABLE {} CLUSTER ON {}", table.sql(), QuoteName(name))});
  }
}

void Fitter::Guard(const TableName& table, const Member* before, const Member& after) {
  static const Member kBlank;
  const Member& was = before != nullptr ? *before : kBlank;
  const std::string alter = fmt::format("ALTER TABLE {} ", table.sql());
  Comment("TABLE " + table.sql(), was.comment, after.comment);
  if (was.replica_identity != after.replica_identity) {
    Queue("its replica identity",
          {alter + "REPLICA IDENTITY " +
           (after.replica_identity.empty() ? "DEFAULT" : after.replica_identity)});
  }
  // A new partitioned table gets it only now, so that its partitions did not inherit it.
  if (before != nullptr ? was.tablespace != after.tablespace
                        : !after.partition_key.empty() &&
                              !steward_.Tablespace(session_, after.tablespace).empty()) {
    Queue("its tablespace",
          {alter + "SET TABLESPACE " + steward_.NamedTablespace(session_, after.tablespace)});
  }
  if (was.forces_row_security != after.forces_row_security) {
    Queue("FORCE ROW LEVEL SECURITY",
          {alter + (after.forces_row_security ? "" : "NO ") + "FORCE ROW LEVEL SECURITY"});
  }
  Flush();

  Steward::Subject subject{.keyword = "TABLE", .name = table.sql(), .label = label_};
  if (after.row_security) {
    subject.is_unguarded =
        (!was.row_security || was.rights != after.rights) &&
        !Carry("row security, nor therefore its grants", {alter + "ENABLE ROW LEVEL SECURITY"});
  } else if (was.row_security) {
    Carry("the end of its row security", {alter + "DISABLE ROW LEVEL SECURITY"});
  }
  if (before == nullptr || was.rights != after.rights || subject.is_unguarded) {
    steward_.Give(session_, subject, before != nullptr ? &was.rights : nullptr, after.rights);
  }
}

void Fitter::AddPolicies(const TableName& table, const Definition& source, size_t member) {
  Statements sql;
  for (const Definition::Policy& policy : source.policies) {
    if (policy.member != member) continue;
    std::vector<std::string> roles;
    for (const std::string& role : policy.roles) {
      if (steward_.HasRole(session_, role)) roles.push_back(role);
    }
    if (roles.size() < policy.roles.size()) {
      // Without its role, a policy that allows has nobody to allow, but one that restricts must
      // hold when the role comes.
      if (policy.scope.starts_with("AS RESTRICTIVE")) {
        return NoteLeftBehind("its policies, one of which restricts a role that the target lacks");
      }
      if (roles.empty()) continue;
    }
    const std::string name = fmt::format("POLICY {} ON {}", QuoteName(policy.name), table.sql());
    sql.push_back(fmt::format("CREATE {} {}{} {}", name, policy.scope,
                              Clause(" TO {}", QuoteNames(roles)), policy.conditions));
    if (!policy.comment.empty()) {
      sql.push_back(fmt::format("COMMENT ON {} IS {}", name, QuoteLiteral(policy.comment)));
    }
  }
  if (!sql.empty()) Carry("its policies", sql);
}

std::string Fitter::StorageSql(const Member& member, const std::string& with) {
  if (!member.partition_key.empty()) return " PARTITION BY " + member.partition_key;
  return Clause(" USING {}", member.method) +
         Clause(" WITH ({})", with.empty() ? member.storage : with) +
         Clause(" TABLESPACE {}", steward_.Tablespace(session_, member.tablespace));
}

std::string Fitter::CreatePartitionSql(const TableName& name, const TableName& parent,
                                       const Member& member, const std::string& with) {
  return fmt::format("CREATE {}TABLE {} PARTITION OF {} {}{}", member.unlogged ? "UNLOGGED " : "",
                     name.sql(), parent.sql(), member.bound, StorageSql(member, with));
}

}  // namespace caravan::postgres
