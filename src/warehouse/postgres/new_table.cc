#include "warehouse/postgres/new_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/pump.h"
#include "pg/type.h"

namespace caravan::postgres {
namespace {

using Kind = Definition::Constraint::Kind;

/// The statement needs something that the target lacks: a function, a column, a feature.
bool IsUnsupported(const pg::ServerError& error) {
  const std::string& state = error.state();
  return state.starts_with("42") || state.starts_with("0A") || state.starts_with("3F") ||
         state == "22023";
}

bool IsCheckedOnArrival(const Definition::Constraint& constraint) {
  return constraint.kind == Kind::kCheck && !constraint.sql.ends_with("NOT VALID");
}

/// A full sample of a wide table can take longer than its load, so a smaller table gets a smaller
/// one. Autovacuum still takes the full one after an ANALYZE of named columns.
void Analyze(pg::Connection& session, const TableName& relation, const Table& table, int64_t rows) {
  constexpr int64_t kSmallestTarget = 10;  // Each unit samples 300 rows.
  constexpr int64_t kRowsForEachUnit = 200000;
  const Definition& definition = *table.definition;
  constexpr int kUsualShards = 32;
  // Citus samples each shard, so they share the target.
  const bool by_shard = definition.is_hashed() && !definition.on_greenplum;
  const int64_t samples = by_shard ? std::max(definition.distribution.parts, kUsualShards) : 1;
  const int64_t usual = session.Query("SHOW default_statistics_target")[0].Int(0);
  const int64_t target =
      std::clamp<int64_t>(std::max(rows / kRowsForEachUnit, kSmallestTarget) / samples, 1, usual);
  session.ExecuteEach(
      {"SET LOCAL citus.propagate_set_commands = local",  // For each shard too.
       fmt::format("SET LOCAL default_statistics_target = {}", target),
       fmt::format("ANALYZE {} ({})", relation.sql(), QuoteNames(table.column_names()))});
}

}  // namespace

NewTable::NewTable(Table table, const warehouse::LoadOptions& options, Postgres& warehouse,
                   HiddenNames& names)
    : table_(std::move(table)), warehouse_(warehouse), names_(names) {
  if (table_.definition) source_ = *table_.definition;
  if (source_.members.empty()) source_.members.push_back({.name = table_.name});
  std::erase_if(source_.rules, [&](const auto& entry) {
    return std::ranges::count(table_.columns, entry.first, &Column::name) == 0;
  });
  if (source_.includes_children()) {
    std::erase_if(source_.constraints, [this](const Definition::Constraint& constraint) {
      const bool holds = constraint.kind == Kind::kIndex ||
                         (constraint.kind == Kind::kCheck &&
                          constraint.sql.find(" NO INHERIT") == std::string::npos);
      if (!holds) {
        source_.left_behind.push_back(constraint.name +
                                      ", which its children's rows need not keep");
      }
      return !holds;
    });
    if (table_.primary_key == source_.primary_key && options.key.empty()) {
      table_.primary_key.clear();
    }
    source_.primary_key.clear();
  }
  // The key may be the user's, and a file's has no constraint yet.
  const auto key = std::ranges::find_if(source_.constraints, [](const auto& constraint) {
    return constraint.kind == Kind::kPrimaryKey && constraint.member == 0;
  });
  const bool same_key = source_.primary_key == table_.primary_key;
  if (!table_.primary_key.empty() && !same_key) {
    if (key != source_.constraints.end()) source_.constraints.erase(key);
    source_.constraints.push_back(
        {.kind = Kind::kPrimaryKey,
         .name = source_.root().name.name + "_pkey",
         .sql = fmt::format("PRIMARY KEY ({})", QuoteNames(table_.primary_key))});
  }
  for (const std::string& name : table_.primary_key) {
    table_.columns[table_.Require(name)].not_null = true;
  }

  placement_ = warehouse_.Place(table_, source_, options);
  table_.definition = std::make_shared<Definition>(source_);

  members_.push_back(names_.Hide(table_.name, true));
  counterparts_[source_.root().name] = hidden();
  if (!source_.root().partition_key.empty()) {
    for (size_t i = 1; i < source_.members.size(); ++i) {
      members_.push_back(Hide(source_.members[i].name.name));
    }
  }
  if (!source_.left_behind.empty()) {
    NoteLeftBehind(fmt::to_string(fmt::join(source_.left_behind, ", ")));
  }
}

void NewTable::Create(pg::Connection& session) {
  for (auto& [column, rules] : source_.rules) {
    if (!rules.collation.empty() && !Carry(session, "the collation of " + Excerpt(column),
                                           {"SELECT ''::text COLLATE " + rules.collation})) {
      rules.collation.clear();
    }
  }
  const auto faithful = CreateSql(true);
  const auto plain = CreateSql(false);
  if (faithful == plain ||
      !Carry(session, "partitions, generated columns, collations and storage", faithful)) {
    session.ExecuteEach(plain);
    members_.resize(1);
    for (Column& column : table_.columns) {
      if (std::exchange(column.generated, false)) source_.rules[column.name].expression.clear();
    }
  }
  AddRules(session);
  AddDefaults(session);
  if (placement_.distribute) {
    if (const auto error = session.Attempt([&] { placement_.distribute(session, hidden()); })) {
      throw Error(fmt::format("cannot distribute {}: {}", table_.name.label(),
                              Unhide(error->what(), table_.name.label())),
                  error->hint());
    }
  }

  // A type of the same name may be made of something else here.
  const auto is_built_in = [](const Column& column) { return pg::Type(column.type).is_known(); };
  if (std::ranges::all_of(table_.columns, is_built_in)) return;
  session.Execute("BEGIN");
  const QualifiedNames qualified(session, warehouse_.dialect());
  const auto made = ResolveTypes(session, session.Describe("SELECT * FROM " + hidden().sql()));
  session.Execute("COMMIT");
  for (size_t i = 0; i < made.size(); ++i) table_.columns[i].base_type = made[i].base_type;
}

std::string NewTable::ColumnSql(const Column& column, bool faithful) const {
  std::string sql = fmt::format("{} {}{}", QuoteName(column.name), column.type,
                                column.not_null ? " NOT NULL" : "");
  const auto rules = source_.rules.find(column.name);
  if (!faithful || rules == source_.rules.end()) return sql;
  sql += Clause(" COLLATE {}", rules->second.collation);
  if (column.generated) sql += Clause(" GENERATED ALWAYS AS ({}) STORED", rules->second.expression);
  return sql + Clause(" ENCODING ({})", rules->second.encoding);
}

std::vector<std::string> NewTable::CreateSql(bool faithful) const {
  std::vector<std::string> columns;
  columns.reserve(table_.columns.size());
  for (const Column& column : table_.columns) columns.push_back(ColumnSql(column, faithful));
  const auto rest = [&](const Definition::Member& member) {
    std::string key = Clause(" PARTITION BY {}", faithful ? member.partition_key : "");
    const std::string& own = faithful ? member.storage : placement_.with;
    if (!key.empty()) return key;
    return Clause(" USING {}", faithful ? member.method : "") +
           Clause(" WITH ({})", placement_.with.empty() ? own : placement_.with);
  };
  std::vector sql{fmt::format("CREATE TABLE {} ({}){} {} {}", hidden().sql(),
                              fmt::join(columns, ", "), rest(source_.root()),
                              placement_.distribution, faithful ? source_.classic_partitions : "")};
  for (size_t i = 1; faithful && i < members_.size(); ++i) {
    const Definition::Member& member = source_.members[i];
    sql.push_back(fmt::format("CREATE TABLE {} PARTITION OF {} {}{}", members_[i].sql(),
                              members_[member.parent].sql(), member.bound, rest(member)));
  }
  return sql;
}

void NewTable::AddRules(pg::Connection& session) {
  const auto comment = [&](const std::string& subject, const std::string& text) {
    if (!text.empty()) {
      session.Execute(fmt::format("COMMENT ON {} IS {}", subject, QuoteLiteral(text)));
    }
  };
  comment("TABLE " + hidden().sql(), table_.comment);
  for (const Column& column : table_.columns) {
    comment(fmt::format("COLUMN {}.{}", hidden().sql(), QuoteName(column.name)), column.comment);
  }
  for (const auto& constraint : source_.constraints) {
    if (IsCheckedOnArrival(constraint)) AddConstraint(session, constraint);
  }
}

void NewTable::Complete(pg::Pool& pool, int64_t rows) {
  std::vector<const Definition::Constraint*> indexes;
  for (const auto& constraint : source_.constraints) {
    if (constraint.kind == Kind::kIndex || constraint.kind == Kind::kUniqueIndex) {
      indexes.push_back(&constraint);
    } else if (constraint.kind != Kind::kForeignKey && !IsCheckedOnArrival(constraint)) {
      AddConstraint(*pool.Acquire(), constraint);  // Each locks the whole table.
    }
  }
  RunSideBySide(indexes.size(), warehouse_.job(),
                [&](size_t i) { AddConstraint(*pool.Acquire(), *indexes[i]); });
  Analyze(*pool.Acquire(), hidden(), table_, rows);
}

void NewTable::AddConstraint(pg::Connection& session, const Definition::Constraint& constraint) {
  if (constraint.member >= members_.size()) return;
  const std::string table = members_[constraint.member].sql();
  // Indexes share their schema's names; checks and foreign keys have their table's.
  const bool has_index = constraint.kind != Kind::kCheck && constraint.kind != Kind::kForeignKey;
  const std::string name = QuoteName(has_index ? Hide(constraint.name).name : constraint.name);
  if (constraint.kind == Kind::kIndex || constraint.kind == Kind::kUniqueIndex) {
    Carry(
        session, "index " + constraint.name,
        {fmt::format("CREATE {}INDEX {} ON {} {}", constraint.kind == Kind::kIndex ? "" : "UNIQUE ",
                     name, table, constraint.sql)});
  } else {
    Carry(session, "constraint " + constraint.name,
          {fmt::format("ALTER TABLE {} ADD CONSTRAINT {} {}", table, name, constraint.sql)});
  }
}

TableName NewTable::Hide(const std::string& name) {
  const std::string& before = source_.root().name.name;
  const std::string& now = table_.name.name;
  if (before == now) return names_.Hide({table_.name.schema, name});
  return names_.Hide({table_.name.schema,
                      now + (name.starts_with(before) ? name.substr(before.size()) : "_" + name)});
}

bool NewTable::Carry(pg::Connection& session, const std::string& what,
                     const std::vector<std::string>& statements) {
  const auto error = session.Attempt([&] { session.ExecuteEach(statements); });
  if (!error) return true;
  const std::string cause = Unhide(error->what(), table_.name.label());
  if (!IsUnsupported(*error)) {
    throw Error(fmt::format("cannot give {} {}: {}", table_.name.label(), what, cause),
                error->hint());
  }
  NoteLeftBehind(fmt::format("{} ({})", what, cause.substr(0, cause.find('\n'))));
  return false;
}

void NewTable::NoteLeftBehind(const std::string& what) {
  warehouse_.job().Note(fmt::format("{}: not carried over: {}", table_.name.label(), what));
}

}  // namespace caravan::postgres
