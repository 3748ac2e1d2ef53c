#include "warehouse/replica.h"

#include <fmt/format.h>

#include <map>

#include "warehouse/postgres/alter.h"
#include "warehouse/postgres/loading.h"
#include "warehouse/postgres/markers.h"
#include "warehouse/postgres/publication.h"
#include "warehouse/postgres/watch.h"

namespace caravan::postgres {
namespace {

using warehouse::Found;
using warehouse::Marker;

class PostgresReplica final : public warehouse::Replica {
 public:
  PostgresReplica(Postgres& warehouse, const warehouse::LoadOptions& options)
      : session_(warehouse, options) {}

  std::vector<Marker> Markers() override {
    return session_.IsInstalled() ? ReadAllMarkers(connection()) : std::vector<Marker>();
  }

  warehouse::Controls ReadControls(const std::string& store) override {
    return session_.IsInstalled() ? postgres::ReadControls(connection(), store)
                                  : warehouse::Controls();
  }

  TableName Qualify(const TableName& name) override {
    if (!name.schema.empty()) return name;
    const auto relation = FindRelation(connection(), name);
    return relation ? relation->name : InCurrentSchema(connection(), name);
  }

  std::vector<Found> Inspect(std::span<const TableName> names) override {
    const bool installed = session_.IsInstalled();
    // One snapshot, so that a table and its marker are of the same moment.
    connection().Execute("BEGIN ISOLATION LEVEL REPEATABLE READ");
    std::vector<Found> tables = postgres::Inspect(
        session_.warehouse(), connection(), names,
        installed ? ReadMarkers(connection(), names) : std::vector<Marker>(), installed);
    connection().Execute("COMMIT");
    CountWrites(session_.warehouse(), connection(), tables);
    for (Found& table : tables) {
      const bool may_have_crashed = IsUnlogged(table) && table.trust == Found::Trust::kSuspect;
      if (!table.is_table || (table.is_as_marked() && !may_have_crashed)) continue;
      connection().Attempt([&] {
        table.has_rows =
            !connection()
                 .Execute(fmt::format("SET LOCAL lock_timeout = '5s'; SELECT 1 FROM {} LIMIT 1",
                                      table.name.sql()))
                 .empty();
      });
    }
    return tables;
  }

  [[nodiscard]] bool CanAlter(const Table& before, const Table& after) const override {
    return postgres::CanAlter(before, after);
  }

  [[nodiscard]] bool enforces_foreign_keys() const override { return !session_.bypasses(); }

  std::vector<warehouse::Updated> Publish(std::span<const warehouse::Update> updates) override {
    return PublishUpdates(session_, updates);
  }

  void Alone(const std::function<void()>& work) override { session_.Alone(work); }

  void Annotate(std::span<const Marker> markers, bool with_stops) override {
    if (markers.empty()) return;
    std::map<TableName, const Marker*> wanted;
    std::vector<TableName> names;
    for (const Marker& marker : markers) wanted[names.emplace_back(marker.table)] = &marker;
    connection().Execute("BEGIN;" + TurnSql("pg_advisory_xact_lock", Turn::kGate));
    std::vector<Marker> now = ReadMarkers(connection(), names);
    for (Marker& marker : now) {
      const Marker& given = *wanted.at(marker.table);
      if (with_stops) marker.stop = given.stop;
      if (marker.commit != given.commit) continue;
      marker.held = given.held;
      marker.problem = given.problem;
    }
    ReplaceMarkers(connection(), names, now);
    connection().Execute("COMMIT");
  }

  void SetPaused(const std::string& store, bool paused) override { Set("paused", store, paused); }

  void SetPromoted(bool promoted) override {
    Set("promoted", "", promoted);
    if (promoted) StopWatching(connection(), session_.warehouse().job());
  }

  void SetWhole(const std::string& store) override { Set("whole", store, true); }

 private:
  pg::Connection& connection() { return session_.connection(); }

  void Set(std::string_view control, const std::string& store, bool on) {
    if (!session_.IsInstalled()) {
      if (!on) return;
      session_.Alone([] {});
    }
    SetControl(connection(), control, store, on);
  }

  ApplyingSession session_;
};

}  // namespace

std::unique_ptr<warehouse::Replica> Postgres::OpenReplica(const warehouse::LoadOptions& options) {
  return std::make_unique<PostgresReplica>(*this, options);
}

}  // namespace caravan::postgres
