#include "warehouse/postgres/destination.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>
#include <mutex>
#include <set>

#include "warehouse/postgres/existing_table.h"
#include "warehouse/postgres/new_table.h"
#include "warehouse/postgres/prerequisites.h"
#include "warehouse/postgres/table_sink.h"

namespace caravan::postgres {
namespace {

void RequireShortName(const std::string& name) {
  if (name.size() <= kMaxNameBytes) return;
  throw Error(
      fmt::format("the name {} is longer than PostgreSQL's {} bytes", Excerpt(name), kMaxNameBytes),
      "choose another: --into names a table, and AS in --query a column");
}

class DatabaseDestination final : public Destination {
 public:
  DatabaseDestination(Postgres& warehouse, warehouse::LoadOptions options)
      : warehouse_(warehouse), options_(std::move(options)), prerequisites_(warehouse.job()) {
    publisher_ = std::make_unique<pg::Pool>(warehouse.Connect(), nullptr, warehouse.job());
    publisher_->UseOnlyFirst();
  }

  ~DatabaseDestination() override {
    if (!started_ || published_) return;
    builders_.reset();
    publisher_.reset();
    try {
      pg::Connection session(warehouse_.address(), {});
      names_.Drop(session);
      prerequisites_.Undo(session);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next run will do it.
    }
  }

  std::unique_ptr<Sink> OpenSink(const Table& rows) override {
    pg::Connection& session = publisher_->first();
    RequireShortName(rows.name.schema);
    RequireShortName(rows.name.name);
    std::optional<Table> target = warehouse_.Describe(session, rows.name);
    const TableName name = target ? target->name : Qualify(rows.name);
    Claim(name);
    if (target) {
      for (const Definition::Member& member : std::span(target->definition->members).subspan(1)) {
        if (member.is_partition) Claim(member.name);
      }
      RequireUsable(rows, *target);
    }
    if (target && options_.mode != Mode::kRecreate) return OpenExisting(rows, std::move(*target));
    if (target) doomed_.push_back(name.sql());
    return OpenNew(rows, name);
  }

  void Publish() override {
    Start();
    const pg::Pool::Lease session = publisher_->Acquire();
    try {
      ExistingTable::Apply(*session, existing_);
      Counterparts counterparts;
      for (const NewTable& table : new_tables_) {
        counterparts.insert(table.counterparts().begin(), table.counterparts().end());
      }
      for (NewTable& table : new_tables_) table.Link(*session, counterparts);
      if (!doomed_.empty()) {
        session->Execute(fmt::format("DROP TABLE {}", fmt::join(doomed_, ", ")));
      }
      if (!new_tables_.empty()) names_.Reveal(*session);
      session->Commit();
    } catch (const pg::ServerError& error) {
      // The server would advise CASCADE.
      throw Error(
          Unhide(error.what(), targets_.size() == 1 ? targets_.begin()->label() : "a new table"),
          error.state() == "2BP01" ? kKeepIt : error.hint());
    }
    published_ = true;
    try {
      for (const ExistingTable* table : existing_) table->Analyze(*session);
    } catch (const Error& error) {
      warehouse_.job().Note(fmt::format("the rows are in, but ANALYZE failed: {}", error.what()));
    }
  }

 private:
  static constexpr const char* kKeepIt = "--mode replace swaps the rows and keeps the table";

  TableName Qualify(TableName name) {
    if (!name.schema.empty()) return name;
    name.schema = publisher_->first().Query("SELECT current_schema()")[0].Text(0);
    if (name.schema.empty()) {
      throw Error("the search path has no schema to create a table in",
                  "name one with --into-schema");
    }
    return name;
  }

  void Claim(const TableName& name) {
    if (targets_.insert(name).second) return;
    throw Error(fmt::format("two tables would both be copied to {}", name.label()),
                "copy them separately, with --into");
  }

  void RequireUsable(const Table& rows, const Table& target) const {
    const std::string label = target.name.label();
    const Definition& definition = *target.definition;
    if (!definition.is_table()) throw Error(fmt::format("{} exists, and is not a table", label));
    if (options_.mode == Mode::kCreate) {
      throw Error(fmt::format("table {} exists", label),
                  "choose --mode append, replace, recreate or merge");
    }
    const bool empties = options_.mode == Mode::kReplace || options_.mode == Mode::kRecreate;
    if (empties && definition.is_partitioned() && rows.definition &&
        rows.definition->is_partitioned() &&
        !std::ranges::all_of(rows.definition->members, &Definition::Member::is_read)) {
      throw Error(
          fmt::format("this would also empty the partitions of {} that are excluded", label),
          "name the partitions to replace with --table");
    }
    if (options_.mode == Mode::kRecreate && definition.has_parent) {
      throw Error(
          fmt::format("cannot recreate {}, since its rows are part of another table", label),
          kKeepIt);
    }
    if (options_.mode == Mode::kRecreate && !definition.dependent_views.empty()) {
      throw Error(fmt::format("cannot recreate {}, since views depend on it: {}", label,
                              fmt::join(definition.dependent_views, ", ")),
                  kKeepIt);
    }
  }

  std::unique_ptr<Sink> OpenNew(Table rows, const TableName& name) {
    rows.name = name;
    for (const Column& column : rows.columns) RequireShortName(column.name);
    if (!options_.key.empty()) rows.primary_key = rows.Select(options_.key).column_names();
    prerequisites_.Plan(publisher_->first(), rows);
    // Only a text file's types are guesses.
    const std::string hint =
        rows.definition ? "" : "choose the column's type with --cast COLUMN=TYPE";
    NewTable& table = new_tables_.emplace_back(std::move(rows), options_, warehouse_, names_);
    const Route route = warehouse_.ChooseLoadRoute(table.table(), {}, options_);
    const auto start = [this, &table, route, hint] {
      Start();
      table.Create(*Builders().Acquire());
      return OpenLoader({.relation = table.hidden(), .hint = hint, .pool = &Builders()},
                        table.table().name, table.table().columns, route);
    };
    return std::make_unique<TableSink>(
        name.label(), route, start,
        [this, &table](const Staged& staged) { table.Complete(Builders(), staged.rows); });
  }

  std::unique_ptr<Sink> OpenExisting(const Table& rows, Table target) {
    ExistingTable& table =
        existing_tables_.emplace_back(rows, std::move(target), options_, warehouse_);
    existing_.push_back(&table);
    const Route& route = table.route();
    const auto start = [this, &table, route] {
      Start();
      const auto builders = [this]() -> pg::Pool& { return Builders(); };
      return OpenLoader(table.Start(publisher_->Acquire(), builders, existing_, names_),
                        table.target().name, table.columns(), route);
    };
    return std::make_unique<TableSink>(
        table.target().name.label(), route, start,
        [&table](const Staged& staged) { table.SetStaged(staged.rows); });
  }

  TableSink::Loading OpenLoader(Load load, const TableName& name,
                                const std::vector<Column>& columns, const Route& route) {
    TableSink::Loading loading;
    load.label = name.label();
    for (size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].generated) continue;
      loading.columns.push_back(i);
      load.columns.push_back(columns[i]);
    }
    loading.loader = warehouse_.OpenLoader(std::move(load), route);
    return loading;
  }

  /// Sessions for hidden tables.
  pg::Pool& Builders() {
    const std::scoped_lock lock(start_mutex_);
    if (builders_) return *builders_;
    const auto prepare = [this](pg::Connection& builder) {
      builder.Execute(warehouse_.BuilderSettings());
    };
    builders_ = std::make_unique<pg::Pool>(warehouse_.Connect(), prepare, warehouse_.job());
    prepare(builders_->first());
    return *builders_;
  }

  /// The first change to the database. A dry run never comes here.
  void Start() {
    const std::scoped_lock lock(start_mutex_);
    if (start_failure_) std::rethrow_exception(start_failure_);
    if (std::exchange(started_, true)) return;
    try {
      pg::Connection& session = publisher_->first();
      names_.Claim(session);
      prerequisites_.Create(session);
      session.Execute("BEGIN");
    } catch (...) {
      start_failure_ = std::current_exception();
      throw;
    }
  }

  Postgres& warehouse_;
  warehouse::LoadOptions options_;
  HiddenNames names_;
  Prerequisites prerequisites_;
  std::unique_ptr<pg::Pool> publisher_;  // One session, whose transaction publishes.
  std::unique_ptr<pg::Pool> builders_;
  std::set<TableName> targets_;
  std::deque<NewTable> new_tables_;
  std::deque<ExistingTable> existing_tables_;
  std::vector<ExistingTable*> existing_;
  std::vector<std::string> doomed_;
  std::mutex start_mutex_;
  std::exception_ptr start_failure_;
  bool started_ = false;
  bool published_ = false;
};

}  // namespace

std::unique_ptr<Destination> OpenDestination(Postgres& warehouse,
                                             const warehouse::LoadOptions& options) {
  return std::make_unique<DatabaseDestination>(warehouse, options);
}

}  // namespace caravan::postgres
