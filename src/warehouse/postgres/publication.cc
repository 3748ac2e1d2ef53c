#include "warehouse/postgres/publication.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/pump.h"
#include "warehouse/postgres/alter.h"
#include "warehouse/postgres/dependents.h"
#include "warehouse/postgres/fence.h"
#include "warehouse/postgres/landing.h"
#include "warehouse/postgres/loading.h"
#include "warehouse/postgres/markers.h"
#include "warehouse/postgres/replica_table.h"
#include "warehouse/postgres/succession.h"
#include "warehouse/postgres/workshop.h"

namespace caravan::postgres {
namespace {

using warehouse::Found;
using warehouse::Marker;
using warehouse::Overtaken;
using warehouse::Update;
using Kind = Update::Kind;
using Item = Fence::Item;

class Publication {
 public:
  Publication(ApplyingSession& session, std::span<const Update> updates)
      : session_(session),
        warehouse_(session.warehouse()),
        connection_(session.connection()),
        workshop_(warehouse_, session.options()) {
    for (const Update& update : updates) items_.push_back({&update});
  }

  ~Publication() {
    if (published_) return;
    transfers_.clear();
    items_.clear();
    session_.Close();
    if (opened_) workshop_.Abandon(false);
  }

  std::vector<warehouse::Updated> Run() {
    Plan();
    fence_.Lock();
    fence_.Check();
    Pump(transfers_, warehouse_.job());
    Rename();
    Swap();
    ApplyRows();
    if (dependents_) dependents_->Restore();
    LandDiffs();
    std::vector<warehouse::Updated> updated = Mark();
    connection_.Commit();
    published_ = true;
    Maintain();
    return updated;
  }

 private:
  /// Decides which tables are kept, and makes what the others need.
  void Plan() {
    std::vector<const Found*> existing;
    for (const Item& item : items_) {
      if (item.update->found.exists) existing.push_back(&item.update->found);
    }
    std::vector<Table> tables = session_.Describe(existing);
    std::vector<Table> redefined;
    std::vector<Item*> built;
    std::vector<TableName> doomed;
    int64_t locks = 0;
    for (auto table = tables.begin(); Item& item : items_) {
      const Update& update = *item.update;
      if (update.found.exists) item.old = std::move(*table++);
      const bool loads = update.kind == Kind::kLoad || update.kind == Kind::kRebuild;
      if (loads && !(item.old && update.kind == Kind::kLoad &&
                     ReplicaTable::CanKeep(session_, update, *item.old))) {
        built.push_back(&item);
      } else if (item.old && update.kind != Kind::kDrop) {
        item.kept.emplace(session_, update, *item.old);
      }
      if (loads || update.redefines()) {
        redefined.push_back(update.after);
      }
      locks += 1 + LocksToReveal(update.after);
      if (item.is_doomed()) doomed.push_back(item.old->name);
    }
    RequireRoomForLocks(connection_, locks + LocksToDrop(connection_, doomed), items_.size());
    if (redefined.empty() && session_.IsInstalled()) return;
    session_.Alone([&] {
      PrepareTypes(warehouse_, connection_, redefined);
      std::ranges::for_each(built, std::bind_front(&Publication::PlanNew, this));
      opened_ = !built.empty();
      if (opened_) workshop_.Open(workshop_.builders().first());
    });
  }

  void PlanNew(Item* item) {
    std::unique_ptr<Source> source = item->update->rows({});
    Table rows = source->table();
    rows.name = item->update->marker.table;
    rows.weight = std::max(rows.weight, source->weight());
    if (item->old) InheritPlacement(*item->update, *item->old, rows);
    item->built = transfers_.size();
    transfers_.push_back({std::move(source), workshop_.Add(connection_, std::move(rows), [] {})});
  }

  /// By way of other names, since tables may swap theirs.
  void Rename() {
    Alterer alterer(warehouse_, connection_, session_.options(), false);
    std::vector<std::pair<TableName, TableName>> moves;
    for (Item& item : items_) {
      const TableName& name = item.update->marker.table;
      if (fence_.AwaitsPartition(item))
        alterer.Rename(name, {name.schema, "_caravan_leaving_" + RandomId()});
      if (!item.old || item.old->name == name) continue;
      const TableName aside{item.old->name.schema, "_caravan_moving_" + RandomId()};
      alterer.Rename(item.old->name, aside);
      moves.emplace_back(aside, name);
      item.old->name = name;
    }
    for (const auto& [aside, name] : moves) alterer.Rename(aside, name);
  }

  void Swap() {
    std::vector<TableName> doomed;
    std::vector<std::string> spelled;
    workshop_.Link(connection_);
    for (const Item& item : items_) {
      if (!item.is_doomed()) continue;
      doomed.push_back(item.old->name);
      spelled.push_back(item.old->name.sql());
      if (!item.built) continue;
      const TableName& hidden = workshop_.table(*item.built).hidden();
      InheritColumns(session_, *item.update, *item.old, hidden);
      InheritGrants(session_, *item.update, *item.old, hidden);
    }
    if (!doomed.empty()) {
      dependents_.emplace(warehouse_, connection_, doomed);
      connection_.Execute(fmt::format("DROP TABLE {}", fmt::join(spelled, ", ")));
    }
    workshop_.Reveal(connection_);
  }

  void ApplyRows() {
    std::vector<ReplicaTable*> tables;
    std::vector<const Table*> targets;
    for (Item& item : items_) {
      if (!item.kept) continue;
      item.kept->Reshape();
      tables.push_back(&*item.kept);
      targets.push_back(&item.kept->target());
    }
    const auto is_referred_to = [](const Table* table) {
      return !table->definition->referrers.empty();
    };
    if (session_.bypasses() || std::ranges::none_of(targets, is_referred_to)) {
      for (ReplicaTable* table : tables) {
        table->Begin();
        table->Write();
        table->End();
      }
    } else {
      const std::vector<size_t> order = ParentsFirst(targets);
      connection_.Execute("SET CONSTRAINTS ALL DEFERRED");
      for (const size_t i : order | std::views::reverse) tables[i]->Begin();
      for (const size_t i : order) tables[i]->Write();
      for (const size_t i : order | std::views::reverse) tables[i]->End();
    }
    session_.Bypass(false);
    if (!session_.bypasses()) connection_.Execute("SET CONSTRAINTS ALL IMMEDIATE");
    for (ReplicaTable* table : tables) table->Conform();
  }

  void LandDiffs() {
    for (const Item& item : items_) {
      for (const warehouse::Landing& landing : item.update->landings) {
        std::vector<Marker> own = ReadMarkers(connection_, {&landing.table, 1});
        Land(session_, landing, item.update->marker.table,
             !own.empty() || item.update->kind != Kind::kChanges);
        if (own.empty()) continue;
        own.front().stop = Marker::Stop::kFed;
        fed_[landing.table] = own.front();
      }
    }
  }

  std::vector<warehouse::Updated> Mark() {
    std::vector<Found> found = fence_.CheckAgain();
    std::vector<warehouse::Updated> updated;
    std::vector<TableName> old;
    std::vector<Marker> markers;
    for (size_t i = 0; i < items_.size(); ++i) {
      const Item& item = items_[i];
      const Update& update = *item.update;
      Found& now = found[i];
      old.insert(old.end(), {update.found.name, update.marker.table});
      now.marker.reset();
      const int64_t built = item.built ? transfers_[*item.built].staged.rows : 0;
      now.seal.writes = item.kept ? update.found.seal.writes + item.kept->writes() : built;
      if (!update.forgets) {
        if (!now.exists) throw Overtaken(now.name.label() + " was just dropped");
        now.marker = update.marker;
        now.marker->seal = now.seal;
        if (fed_.erase(now.name) > 0) now.marker->stop = Marker::Stop::kFed;
        markers.push_back(*now.marker);
      }
      updated.push_back({std::move(now), item.kept ? item.kept->rows() : built});
    }
    for (const auto& [name, marker] : fed_) {
      old.push_back(name);
      markers.push_back(marker);
    }
    ReplaceMarkers(connection_, old, markers);
    return updated;
  }

  void Maintain() {
    try {
      for (Item& item : items_) {
        if (item.kept) item.kept->Maintain();
      }
      session_.Tidy();
    } catch (const Error& error) {
      warehouse_.job().Note(
          fmt::format("the rows are in, but tidying up failed: {}", error.what()));
    }
  }

  ApplyingSession& session_;
  Postgres& warehouse_;
  pg::Connection& connection_;
  Workshop workshop_;
  std::deque<Item> items_;
  Fence fence_{session_, items_};
  std::vector<Transfer> transfers_;
  std::optional<Dependents> dependents_;
  std::map<TableName, Marker> fed_;
  bool opened_ = false;
  bool published_ = false;
};

}  // namespace

std::vector<warehouse::Updated> PublishUpdates(ApplyingSession& session,
                                               std::span<const Update> updates) {
  return Publication(session, updates).Run();
}

}  // namespace caravan::postgres
