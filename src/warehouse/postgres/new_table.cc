#include "warehouse/postgres/new_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/pump.h"
#include "pg/type.h"
#include "warehouse/postgres/counterparts.h"

namespace caravan::postgres {
namespace {

using Kind = Definition::Constraint::Kind;

/// Up to here indexes are built in one go, and the planner does well without statistics.
constexpr int64_t kFewRows = 1000;

bool IsCheckedOnArrival(const Definition::Constraint& constraint) {
  return constraint.kind == Kind::kCheck && !constraint.sql.ends_with("NOT VALID");
}

/// Takes away what only a faithful table gets.
void MakePlain(Definition& definition) {
  const Definition::Member& root = definition.root();
  const auto leave = [&](bool has, const char* what) {
    if (has) definition.left_behind.emplace_back(what);
  };
  leave(root.unlogged, "UNLOGGED");
  leave(root.rights.grants.has_value(), "grants");
  leave(
      root.replica_identity == "FULL" ||
          std::ranges::any_of(definition.constraints, &Definition::Constraint::is_replica_identity),
      "its replica identity");
  leave(!root.tablespace.empty(), "its tablespace");
  leave(root.row_security, "row security");
  std::ranges::sort(definition.left_behind);

  for (Definition::Member& member : definition.members) {
    member.tablespace = member.replica_identity = member.comment = "";
    member.unlogged = member.row_security = member.forces_row_security = false;
    member.rights = {};
  }
  for (Definition::Constraint& constraint : definition.constraints) {
    constraint.comment = constraint.tablespace = constraint.storage = "";
    constraint.is_replica_identity = constraint.is_clustered = false;
  }
  for (auto& rules : std::views::values(definition.rules)) rules.settings.clear();
}

std::string ColumnSql(const Column& column) {
  return fmt::format("{} {}{}", QuoteName(column.name), column.type,
                     column.not_null ? " NOT NULL" : "");
}

}  // namespace

NewTable::NewTable(Table table, const warehouse::LoadOptions& options, Postgres& warehouse,
                   HiddenNames& names, Steward& steward)
    : table_(std::move(table)),
      warehouse_(warehouse),
      names_(names),
      faithful_(options.faithful),
      steward_(steward) {
  source_ = SettleDefinition(table_, !options.key.empty());
  if (!faithful_) MakePlain(source_);
  if (warehouse_.dialect().version < 120000) {
    for (const Column& column : std::exchange(source_.computed, {})) {
      source_.left_behind.push_back("the generated column " + Excerpt(column.name));
    }
  }
  std::erase_if(source_.rules, [&](const auto& entry) {
    return std::ranges::count(table_.columns, entry.first, &Column::name) == 0 &&
           std::ranges::count(source_.computed, entry.first, &Column::name) == 0;
  });

  placement_ = warehouse_.Place(table_, source_, options);
  table_.definition = std::make_shared<Definition>(source_);

  members_.push_back(names_.Hide(table_.name, true));
  counterparts_[source_.root().name] = hidden();
  if (!source_.root().partition_key.empty()) {
    const bool in_own_schemas = faithful_ && source_.root().name.schema == table_.name.schema;
    for (const Definition::Member& member : std::span(source_.members).subspan(1)) {
      members_.push_back(
          Hide((in_own_schemas ? member.name : table_.name).schema, member.name.name));
    }
  }
  if (!source_.left_behind.empty()) {
    warehouse_.job().Note(fmt::format("{}: not carried over: {}", table_.name.label(),
                                      fmt::join(source_.left_behind, ", ")));
  }
}

Fitter NewTable::Fit(pg::Connection& session) const {
  return {session, warehouse_.dialect(), steward_, warehouse_.job(), table_.name.label()};
}

void NewTable::Create(pg::Connection& session) {
  Fitter fitter = Fit(session);
  for (auto& [column, rules] : source_.rules) {
    if (!rules.collation.empty() && !fitter.Carry("the collation of " + Excerpt(column),
                                                  {"SELECT ''::text COLLATE " + rules.collation})) {
      rules.collation.clear();
    }
  }
  const std::vector<std::string> whole = CreateSql(session);
  const std::string plain = CreatePlainSql();
  if (whole == std::vector{plain} ||
      !fitter.Carry("partitions, generated columns, collations and storage", whole)) {
    session.Execute(plain);
    members_.resize(1);
    source_.members.front().partition_key.clear();
    for (const Column& column : std::exchange(source_.computed, {}))
      source_.rules.erase(column.name);
    for (Column& column : table_.columns) {
      if (std::exchange(column.generated, false)) source_.rules[column.name].expression.clear();
    }
  }
  AddRules(session);
  if (placement_.distribute) {
    if (const auto error = session.Attempt([&] { placement_.distribute(session, hidden()); })) {
      throw Error(fmt::format("cannot distribute {}: {}", table_.name.label(),
                              Unhide(error->what(), table_.name.label())),
                  error->hint());
    }
  }
  ResolveBaseTypes(session);
}

void NewTable::ResolveBaseTypes(pg::Connection& session) {
  // A type of the same name may be made of something else here.
  const auto is_built_in = [](const Column& column) { return pg::Type(column.type).is_known(); };
  if (std::ranges::all_of(table_.columns, is_built_in)) return;
  session.Execute("BEGIN");
  const QualifiedNames qualified(session, warehouse_.dialect());
  const auto made = ResolveTypes(
      session, session.Describe(fmt::format("SELECT {} FROM {}", QuoteNames(table_.column_names()),
                                            hidden().sql())));
  session.Execute("COMMIT");
  for (size_t i = 0; i < made.size(); ++i) table_.columns[i].base_type = made[i].base_type;
}

std::string NewTable::CreatePlainSql() const {
  return fmt::format("CREATE TABLE {} ({}){} {} ", hidden().sql(),
                     fmt::join(std::views::transform(table_.columns, ColumnSql), ", "),
                     Clause(" WITH ({})", placement_.with), placement_.distribution);
}

std::vector<std::string> NewTable::CreateSql(pg::Connection& session) const {
  std::vector<std::string> columns;
  for (const Column& column : WithComputed(table_).columns) {
    std::string& sql = columns.emplace_back(ColumnSql(column));
    const auto rules = source_.rules.find(column.name);
    if (rules == source_.rules.end()) continue;
    sql += Clause(" COLLATE {}", rules->second.collation);
    if (column.generated)
      sql += Clause(" GENERATED ALWAYS AS ({}) STORED", rules->second.expression);
    sql += Clause(" ENCODING ({})", rules->second.encoding);
  }
  std::string classic = source_.classic_partitions;
  if (faithful_ && !classic.empty()) {
    classic = MapTablespaces(classic, [&](const std::string& tablespace) {
      return steward_.NamedTablespace(session, tablespace);
    });
  }
  Fitter fitter = Fit(session);
  std::vector sql{fmt::format(
      "CREATE {}TABLE {} ({}){} {} {}", source_.root().unlogged ? "UNLOGGED " : "", hidden().sql(),
      fmt::join(columns, ", "), fitter.StorageSql(source_.root(), placement_.with),
      placement_.distribution, classic)};
  for (size_t i = 1; i < members_.size(); ++i) {
    const Definition::Member& member = source_.members[i];
    sql.push_back(
        fitter.CreatePartitionSql(members_[i], members_[member.parent], member, placement_.with));
  }
  return sql;
}

void NewTable::AddRules(pg::Connection& session) {
  Fitter fitter = Fit(session);
  for (size_t i = 0; i < members_.size() && !source_.members[i].rights.owner.empty(); ++i) {
    fitter.Queue("its grants", steward_.SealSql(session, members_[i]));
  }
  fitter.Comment("TABLE " + hidden().sql(), "", table_.comment);
  for (const auto* columns : {&table_.columns, &source_.computed}) {
    for (const Column& column : *columns) {
      fitter.Comment(fmt::format("COLUMN {}.{}", hidden().sql(), QuoteName(column.name)), "",
                     column.comment);
    }
  }
  for (const auto& constraint : source_.constraints) {
    if (IsCheckedOnArrival(constraint)) AddConstraint(fitter, constraint);
  }
  AddDefaults(fitter);
  fitter.Flush();
}

void NewTable::Complete(pg::Pool& pool, int64_t rows) {
  std::vector<const Definition::Constraint*> keys;
  std::vector<const Definition::Constraint*> indexes;
  for (const auto& constraint : source_.constraints) {
    if (constraint.kind == Kind::kForeignKey || IsCheckedOnArrival(constraint)) continue;
    // These lock the whole table.
    const bool alone =
        !constraint.is_index() || constraint.is_replica_identity || constraint.is_clustered;
    (alone || rows <= kFewRows ? keys : indexes).push_back(&constraint);
  }
  const auto build = [&](const Definition::Constraint* constraint) {
    const pg::Pool::Lease session = pool.Acquire();
    Fitter fitter = Fit(*session);
    AddConstraint(fitter, *constraint);
    fitter.Flush();
  };
  if (rows > kFewRows) {
    std::ranges::for_each(std::exchange(keys, {}), build);
    RunSideBySide(indexes.size(), warehouse_.job(), [&](size_t i) { build(indexes[i]); });
  }

  const pg::Pool::Lease session = pool.Acquire();
  Fitter fitter = Fit(*session);
  for (const auto* constraint : keys) AddConstraint(fitter, *constraint);
  SetPositions(fitter);
  fitter.Flush();
  if (!faithful_ || rows > kFewRows) Analyze(*session, rows);
  if (faithful_) HandOver(*session, fitter);
}

// A full sample of a wide table can take longer than its load, so a smaller table gets a smaller
// one. Autovacuum still takes the full one after an ANALYZE of named columns.
void NewTable::Analyze(pg::Connection& session, int64_t rows) const {
  constexpr int64_t kSmallestTarget = 10;  // Each unit samples 300 rows.
  constexpr int64_t kRowsForEachUnit = 200000;
  const Dialect& dialect = warehouse_.dialect();
  const int64_t samples = dialect.count_samples ? dialect.count_samples(source_) : 1;
  const int64_t usual = session.Query("SHOW default_statistics_target")[0].Int(0);
  const int64_t target =
      std::clamp<int64_t>(std::max(rows / kRowsForEachUnit, kSmallestTarget) / samples, 1, usual);
  std::vector<std::string> sql = dialect.share_settings;
  sql.push_back(fmt::format("SET LOCAL default_statistics_target = {}", target));
  sql.push_back(fmt::format("ANALYZE {} ({})", hidden().sql(), QuoteNames(table_.column_names())));
  RunAll(session, dialect, sql);
}

void NewTable::AddConstraint(Fitter& fitter, const Definition::Constraint& constraint) {
  if (constraint.member >= members_.size()) return;
  const TableName& table = members_[constraint.member];
  // Indexes share their schema's names; checks and foreign keys have their table's.
  fitter.AddConstraint(
      table, constraint.has_index() ? Hide(table.schema, constraint.name).name : constraint.name,
      constraint);
}

TableName NewTable::Hide(const std::string& schema, const std::string& name) {
  return names_.Hide({schema, NameBeside(source_.root().name, table_.name, name)});
}

}  // namespace caravan::postgres
