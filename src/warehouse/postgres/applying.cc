#include "warehouse/postgres/applying.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/pump.h"
#include "pg/copy_format.h"
#include "warehouse/postgres/loading.h"
#include "warehouse/postgres/markers.h"

namespace caravan::postgres {
namespace {

using warehouse::Found;

/// A table's rows through one session, so that they are read under its locks.
class SessionSource final : public Source {
 public:
  SessionSource(pg::Connection& session, Table table)
      : session_(session), table_(std::move(table)) {}

  [[nodiscard]] const Table& table() const override { return table_; }
  [[nodiscard]] std::string label() const override { return table_.name.label(); }
  [[nodiscard]] int64_t weight() const override { return 0; }

  std::optional<Slice> NextSlice() override {
    if (std::exchange(is_read_, true)) return std::nullopt;
    return Slice{0, [this](const BatchHandler& handle) {
                   const pg::CopyFormat format = pg::BestFormat(pg::TypesOf(table_.columns));
                   pg::CopyDecoder decoder(pg::TypesOf(table_.columns), format);
                   session_.CopyOut(
                       fmt::format("COPY (SELECT {} FROM {}) TO STDOUT {}",
                                   QuoteNames(table_.column_names()),
                                   table_.definition->own_rows_sql(), pg::CopyOptions(format)),
                       [&](std::span<char> rows) { handle(decoder.Decode(rows)); });
                 }};
  }

 private:
  pg::Connection& session_;
  Table table_;
  bool is_read_ = false;
};

/// Outside the key a cell may be NULL whatever its domain says, so it has the base type.
std::vector<Column> StagingColumns(const Table& target, const std::vector<std::string>& key,
                                   const ChangeSet& set) {
  ChangeSet widest = set;
  widest.has_absent = widest.has_moves = set.mode == ChangeSet::Mode::kUniqueKey;
  std::vector<Column> columns = widest.RowsFor(target).columns;
  for (Column& column : columns) {
    if (std::ranges::count(key, column.name) == 0) column.type = column.base_type;
  }
  columns.push_back({kKeptColumn, "boolean"});
  return columns;
}

const Column& Match(std::span<const Column> columns, const Column& wanted, const Table& target) {
  const auto found = std::ranges::find(columns, wanted.name, &Column::name);
  if (found != columns.end()) return *found;
  throw Error(fmt::format("{} has no column {}", target.name.label(), Excerpt(wanted.name)),
              "add it, or let --mode replace make the table anew");
}

}  // namespace

ApplyingSession::ApplyingSession(Postgres& warehouse, warehouse::LoadOptions options)
    : warehouse_(warehouse),
      options_(std::move(options)),
      connection_(std::make_shared<pg::Connection>(warehouse.Connect())) {
  connection_->Execute(warehouse.ApplierSettings() +
                       warehouse.dialect().Since(110000, ";SET jit = off", ""));
  bypasses_ = !connection_->Attempt("SET LOCAL session_replication_role = replica; SELECT 1");
}

void ApplyingSession::Bypass(bool on) {
  if (!bypasses_ || std::exchange(is_bypassing_, on) == on) return;
  warehouse_.SetEverywhere(*connection_, on ? "session_replication_role = replica"
                                            : "session_replication_role = origin");
}

ApplyingSession::~ApplyingSession() {
  Close();
  if (!has_lasting_tables_) return;
  try {
    pg::Connection session(warehouse_.address(), {});
    names_.Drop(session);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next run will do it.
  }
}

bool ApplyingSession::IsInstalled() {
  installed_ = installed_ || HasMarkers(*connection_);
  return installed_;
}

void ApplyingSession::Alone(const std::function<void()>& work) {
  connection_->Execute(TurnSql("pg_advisory_lock", Turn::kSetup));
  if (!installed_) InstallMarkers(*connection_, !warehouse_.is_cluster());
  installed_ = true;
  work();
  connection_->Execute(TurnSql("pg_advisory_unlock", Turn::kSetup));
}

std::vector<Table> ApplyingSession::Describe(std::span<const Found* const> tables) {
  std::vector<const Found*> unknown;
  std::vector<TableName> names;
  for (const Found* table : tables) {
    const auto known = described_.find(table->seal.relation);
    const auto facts = [](const Found& found) {
      return std::tuple(found.name, found.seal.shape, found.members, found.triggers,
                        found.marker ? found.marker->definition : "");
    };
    if (known != described_.end() && facts(known->second.found) == facts(*table)) continue;
    unknown.push_back(table);
    names.push_back(table->name);
  }
  if (!names.empty()) {
    auto described = DescribeTables(*connection_, warehouse_.dialect(), names);
    for (size_t i = 0; i < names.size(); ++i) {
      std::optional<Table>& table = described[i];
      if (!table) throw warehouse::Overtaken(names[i].label() + " was just dropped");
      described_[unknown[i]->seal.relation] = {*unknown[i], std::move(*table)};
    }
  }
  std::vector<Table> found;
  for (const Found* table : tables) found.push_back(described_.at(table->seal.relation).table);
  return found;
}

StagedRows ApplyingSession::Stage(const Table& target, const ChangeSet& set,
                                  std::unique_ptr<Source> rows) {
  StagedRows staged;
  for (const Column& column : rows->table().columns) {
    staged.has_actions |= column.name == kChangeColumn;
    if (!staged.has_actions) staged.columns.push_back(column.name);
  }
  std::vector<std::string> key = Applier::JoinColumns(set, target, staged.columns);
  const std::vector<Column> all = StagingColumns(target, key, set);
  std::vector<Column> columns;
  for (const Column& column : rows->table().columns) columns.push_back(Match(all, column, target));

  Bypass(false);
  Staging& staging = EmptyStaging(target, key, set);
  staged.table = staging.table;
  staged.rows = Load(target, staging.table, columns, std::move(rows));
  staging.rows += staged.rows;

  // Greenplum hashes a small table without being told, and its ANALYZE is slow.
  constexpr int64_t kFewRows = 20'000;
  if (target.definition->on_greenplum && staged.rows < kFewRows) return staged;
  key.emplace_back(kChangeColumn);
  key.emplace_back(kKeptColumn);
  if (set.has_absent) key.emplace_back(kAbsentColumn);
  connection_->Execute("SET LOCAL default_statistics_target = 10");
  connection_->Execute(fmt::format("ANALYZE {} ({})", staged.table.sql(), QuoteNames(key)));
  return staged;
}

int64_t ApplyingSession::Add(const Table& target, std::unique_ptr<Source> rows) {
  std::vector<Column> columns;
  for (const Column& column : rows->table().columns) {
    // The loader leaves out what is generated, and so the columns of a change set too.
    columns.push_back(column.name.starts_with("_caravan_") && !target.HasAll({column.name})
                          ? Column{.generated = true}
                          : Match(target.columns, column, target));
  }
  return Load(target, target.name, columns, std::move(rows));
}

std::unique_ptr<Source> ApplyingSession::Read(const Table& target) {
  return std::make_unique<SessionSource>(*connection_, target);
}

void ApplyingSession::Tidy() {
  constexpr size_t kMostTables = 300;  // Ending the session locks all staging tables at once.
  constexpr int64_t kVacuumEvery = 500;
  if (described_.size() > 4 * kMostTables) described_.clear();
  while (stagings_.size() > kMostTables) {
    connection_->Execute("DROP TABLE " + stagings_.begin()->second.table.sql());
    stagings_.erase(stagings_.begin());
  }
  if (++transactions_ % kVacuumEvery == 0 && !warehouse_.has_autovacuum()) {
    connection_->Attempt("VACUUM caravan.markers");
  }
}

ApplyingSession::Staging& ApplyingSession::EmptyStaging(const Table& target,
                                                        const std::vector<std::string>& key,
                                                        const ChangeSet& set) {
  constexpr int64_t kMostDeadRows = 20'000;  // TRUNCATE leaves a dead row in the catalog instead.
  std::vector<std::string> columns;
  for (const Column& column : StagingColumns(target, key, set)) {
    columns.push_back(StagingColumnSql(target, column));
  }
  const Placement placement = warehouse_.PlaceStaging(target, key);
  const std::string shape =
      fmt::format("({}) {}", fmt::join(columns, ", "), placement.distribution);
  Staging& staging = stagings_[target.definition->oid];
  if (staging.shape == shape + QuoteNames(key)) {
    const bool truncates = staging.rows > kMostDeadRows;
    connection_->Execute((truncates ? "TRUNCATE " : "DELETE FROM ") + staging.table.sql());
    if (truncates) staging.rows = 0;
    return staging;
  }
  if (!staging.shape.empty()) connection_->Execute("DROP TABLE " + staging.table.sql());
  const bool is_lasting = placement.distribute || !placement.may_be_temporary;
  if (is_lasting && !std::exchange(has_lasting_tables_, true)) names_.Claim(*connection_);
  // Other runs drop a table with a hidden name unless that is claimed.
  const TableName temporary{"pg_temp", fmt::format("_caravan_staging_{}", target.definition->oid)};
  staging = {is_lasting ? names_.Hide({"caravan", ""}) : temporary, shape + QuoteNames(key)};
  connection_->Execute(fmt::format("CREATE {} TABLE {} {}", is_lasting ? "UNLOGGED" : "TEMP",
                                   staging.table.sql(), shape));
  if (placement.distribute) placement.distribute(*connection_, staging.table);
  return staging;
}

int64_t ApplyingSession::Load(const Table& target, const TableName& relation,
                              const std::vector<Column>& columns, std::unique_ptr<Source> rows) {
  Table loaded = target;
  loaded.weight = std::max(rows->table().weight, rows->weight());
  Route route = warehouse_.ChooseLoadRoute(loaded, {}, options_);
  if (!warehouse_.LoadsInPlace(route)) route = {"coordinator"};
  const auto start = [&] {
    return OpenLoading(warehouse_, {.relation = relation, .session = connection_}, target.name,
                       columns, route);
  };
  Transfer transfer{std::move(rows), std::make_unique<TableSink>(target.name.label(), route, start,
                                                                 [](const Staged&) {})};
  Pump({&transfer, 1}, warehouse_.job());
  return transfer.staged.rows;
}

}  // namespace caravan::postgres
