#include "warehouse/postgres/destination.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>
#include <mutex>
#include <ranges>
#include <set>

#include "warehouse/postgres/existing_table.h"
#include "warehouse/postgres/loading.h"
#include "warehouse/postgres/markers.h"
#include "warehouse/postgres/workshop.h"

namespace caravan::postgres {
namespace {

class DatabaseDestination final : public Destination {
 public:
  DatabaseDestination(Postgres& warehouse, warehouse::LoadOptions options, Delegate* delegate)
      : warehouse_(warehouse),
        options_(std::move(options)),
        delegate_(delegate),
        workshop_(warehouse, options_, delegate) {
    publisher_ = std::make_unique<pg::Pool>(warehouse.Connect(), nullptr, warehouse.job());
    publisher_->UseOnlyFirst();
  }

  ~DatabaseDestination() override {
    if (!started_ || published_) return;
    publisher_.reset();
    workshop_.Abandon(true);
  }

  std::unique_ptr<Sink> OpenSink(const Table& rows) override {
    pg::Connection& session = publisher_->first();
    RequireShortName(rows.name.schema);
    RequireShortName(rows.name.name);
    std::optional<Table> target = delegate_ != nullptr
                                      ? delegate_->Describe(session, rows.name)
                                      : warehouse_.Describe(session, rows.name, Detail::kTarget);
    const TableName name = target ? target->name : InCurrentSchema(session, rows.name);
    Claim(name);
    if (target) {
      for (const Definition::Member& member : std::span(target->definition->members).subspan(1)) {
        if (member.is_partition) Claim(member.name);
      }
      RequireUsable(rows, *target);
    }
    if (target && options_.mode != Mode::kRecreate) return OpenExisting(rows, std::move(*target));
    if (target) doomed_.push_back(name);
    locks_ += LocksToReveal(rows);
    Table made = rows;
    made.name = name;
    return workshop_.Add(session, std::move(made), [this] { Start(); });
  }

  void Publish() override {
    Start();
    const pg::Pool::Lease session = publisher_->Acquire();
    try {
      if (delegate_ != nullptr) delegate_->BeforePublishing(*session);
      ExistingTable::Apply(*session, existing_);
      workshop_.Link(*session);
      if (!doomed_.empty()) {
        session->Execute(fmt::format(
            "DROP TABLE {}", fmt::join(std::views::transform(doomed_, &TableName::sql), ", ")));
      }
      workshop_.Reveal(*session);
      if (delegate_ != nullptr) delegate_->AfterPublishing(*session);
      ClearMarkers(*session, std::vector(targets_.begin(), targets_.end()));
      session->Commit();
    } catch (const pg::ServerError& error) {
      // The server would advise CASCADE.
      throw Error(
          Unhide(error.what(), targets_.size() == 1 ? targets_.begin()->label() : "a new table"),
          error.state() == "2BP01" ? kKeepIt : error.hint());
    }
    published_ = true;
    try {
      // Only statistics are left to commit, and each partition's would wait for the disk.
      if (!warehouse_.is_cluster()) session->Execute("SET synchronous_commit = off");
      for (const ExistingTable* table : existing_) table->Analyze(*session);
    } catch (const Error& error) {
      warehouse_.job().Note(fmt::format("the rows are in, but ANALYZE failed: {}", error.what()));
    }
  }

 private:
  static constexpr const char* kKeepIt = "--mode replace swaps the rows and keeps the table";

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

  std::unique_ptr<Sink> OpenExisting(const Table& rows, Table target) {
    ExistingTable& table =
        existing_tables_.emplace_back(rows, std::move(target), options_, warehouse_);
    existing_.push_back(&table);
    const Route& route = table.route();
    const auto start = [this, &table, route] {
      Start();
      const auto builders = [this]() -> pg::Pool& { return workshop_.builders(); };
      return workshop_.OpenLoading(
          table.Start(delegate_ != nullptr ? nullptr : publisher_->Acquire(), builders, existing_,
                      workshop_.names()),
          table.target().name, table.columns(), route);
    };
    return std::make_unique<TableSink>(
        table.target().name.label(), route, start,
        [&table](const Staged& staged) { table.SetStaged(staged.rows); });
  }

  /// The first change to the database. A dry run never comes here.
  void Start() {
    const std::scoped_lock lock(start_mutex_);
    if (start_failure_) std::rethrow_exception(start_failure_);
    if (std::exchange(started_, true)) return;
    try {
      pg::Connection& session = publisher_->first();
      RequireRoomForLocks(session, locks_ + LocksToDrop(session, doomed_), targets_.size());
      workshop_.Open(session);
      session.Execute("BEGIN");
    } catch (...) {
      start_failure_ = std::current_exception();
      throw;
    }
  }

  Postgres& warehouse_;
  warehouse::LoadOptions options_;
  Delegate* delegate_;
  Workshop workshop_;
  std::unique_ptr<pg::Pool> publisher_;  // One session, whose transaction publishes.
  std::set<TableName> targets_;
  std::deque<ExistingTable> existing_tables_;
  std::vector<ExistingTable*> existing_;
  std::vector<TableName> doomed_;
  int64_t locks_ = 0;  // That giving the new tables their names will take.
  std::mutex start_mutex_;
  std::exception_ptr start_failure_;
  bool started_ = false;
  bool published_ = false;
};

}  // namespace

std::unique_ptr<Destination> OpenDestination(Postgres& warehouse,
                                             const warehouse::LoadOptions& options,
                                             Delegate* delegate) {
  return std::make_unique<DatabaseDestination>(warehouse, options, delegate);
}

}  // namespace caravan::postgres
