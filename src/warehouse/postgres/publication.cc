#include "warehouse/postgres/publication.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "core/pump.h"
#include "warehouse/postgres/alter.h"
#include "warehouse/postgres/dependents.h"
#include "warehouse/postgres/landing.h"
#include "warehouse/postgres/loading.h"
#include "warehouse/postgres/markers.h"
#include "warehouse/postgres/replica_table.h"
#include "warehouse/postgres/succession.h"
#include "warehouse/postgres/watch.h"
#include "warehouse/postgres/workshop.h"

namespace caravan::postgres {
namespace {

using warehouse::Found;
using warehouse::Marker;
using warehouse::Overtaken;
using warehouse::Update;
using Kind = Update::Kind;
using Trust = Found::Trust;

/// Whether a plan that was made for `then` holds for `now`. Its trust is judged afresh.
bool IsAsItWas(const Found& then, const Found& now) {
  const auto facts = [](const Found& found) {
    const Marker marker = found.marker.value_or(Marker());
    return std::tuple(found.seal.relation, found.seal.shape, found.members, found.triggers,
                      marker.source, marker.commit, marker.stop);
  };
  return facts(then) == facts(now);
}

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
    Lock();
    Check();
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
  struct Item {
    const Update* update;
    std::optional<Table> old;
    std::optional<ReplicaTable> kept;
    std::optional<size_t> built;  // Its number in the workshop.
    Found now;                    // Under the lock.
    bool is_cleared = false;      // Whatever was written to it before the lock does not matter.

    [[nodiscard]] bool loses_rows() const {
      return old && update->kind != Kind::kMark && update->kind != Kind::kChanges;
    }
    [[nodiscard]] bool is_doomed() const { return old && !kept; }
  };

  /// Decides which tables are kept, and makes what the others need.
  void Plan() {
    std::vector<const Found*> existing;
    for (const Item& item : items_) {
      if (item.update->found.exists) existing.push_back(&item.update->found);
    }
    std::vector<Table> tables = session_.Describe(existing);
    std::vector<Table> redefined;
    std::vector<Item*> built;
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
      locks += 1 + LocksToReveal(update.after) + (item.is_doomed() ? LocksToDrop(*item.old) : 0);
    }
    RequireRoomForLocks(connection_, locks, items_.size());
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

  void Lock() {
    std::set<TableName> claimed;
    std::set<std::string> locked;
    for (const Item& item : items_) {
      claimed.insert({item.update->found.name, item.update->marker.table});
      for (const auto& landing : item.update->landings) claimed.insert(landing.table);
      if (item.old) locked.insert(item.old->name.sql());
    }
    // Another applier is waited for however long it takes, but no table holds up the others.
    connection_.Execute("BEGIN;" + ClaimSql(std::vector(claimed.begin(), claimed.end())) +
                        ";SET LOCAL lock_timeout = '1min'");
    if (locked.empty()) return;
    const auto is_redefined = [](const Item& item) {
      return item.is_doomed() || (item.old && item.update->redefines());
    };
    if (std::ranges::any_of(items_, is_redefined))
      connection_.ExecuteEach(warehouse_.dialect().before_ddl);
    for (const Item& item : items_) {
      if (item.old) warehouse_.PrepareToChange(connection_, *item.old);
    }
    // Keeping writers out would also stop autovacuum. Where a trigger reports them, Mark() looks.
    connection_.Execute(fmt::format("LOCK TABLE {} IN {} MODE", fmt::join(locked, ", "),
                                    warehouse_.is_cluster() ? "EXCLUSIVE" : "ROW EXCLUSIVE"));
  }

  void Check() {
    std::vector<TableName> names;
    names.reserve(items_.size());
    for (const Item& item : items_) names.push_back(item.update->found.name);
    std::vector<Found> found =
        Inspect(warehouse_, connection_, names, ReadMarkers(connection_, names), true);
    for (size_t i = 0; i < items_.size(); ++i) {
      items_[i].now = std::move(found[i]);
      const Update& update = *items_[i].update;
      if (IsAsItWas(update.found, items_[i].now) || AwaitsPartition(items_[i])) continue;
      // A new table may be waiting for the name of one that leaves.
      if (update.found.exists || std::ranges::count(names, names[i]) == 1) {
        throw Overtaken(names[i].label() + " keeps being changed by someone else");
      }
    }
    for (Item& item : items_) {
      if (item.old) RequireTrust(item);
    }
  }

  /// Whether a new table's name is still that of a partition which another is about to lose.
  [[nodiscard]] bool AwaitsPartition(const Item& item) const {
    return !item.update->found.exists && !item.now.members.empty() &&
           std::ranges::any_of(items_, [&](const Item& other) {
             const auto& members = other.update->found.members;
             return other.loses_rows() && members.size() > 1 &&
                    std::count(members.begin() + 1, members.end(), item.now.members.front()) > 0;
           });
  }

  void RequireTrust(Item& item) {
    const Update& update = *item.update;
    const Found& now = item.now;
    if (update.forgets && update.kind == Kind::kMark) return;
    const bool is_doubted = update.must_vouch || !now.is_as_marked() || now.marker->held ||
                            std::max(now.trust, update.found.trust) >=
                                (item.loses_rows() ? Trust::kUnwatched : Trust::kSuspect);
    if (!is_doubted && !item.loses_rows()) return;
    const std::string table = item.old->name.sql();
    if (!warehouse_.is_cluster())
      connection_.Execute(fmt::format("LOCK TABLE {} IN EXCLUSIVE MODE", table));
    item.is_cleared = is_doubted || !update.vouch;
    if (!is_doubted || !update.vouch) return;
    if (update.found.has_rows || update.kind == Kind::kMark) {
      update.vouch([&] { return session_.Read(*item.old); });
    } else if (!connection_.Query(fmt::format("SELECT 1 FROM {} LIMIT 1", table)).empty()) {
      throw Overtaken(item.old->name.label() + " is no longer empty");
    }
  }

  /// By way of other names, since tables may swap theirs.
  void Rename() {
    Alterer alterer(warehouse_, connection_, session_.options(), false);
    std::vector<std::pair<TableName, TableName>> moves;
    for (Item& item : items_) {
      const TableName& name = item.update->marker.table;
      if (AwaitsPartition(item))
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

  /// The tables as this transaction leaves them, with their triggers.
  std::vector<Found> Survey() {
    std::vector<TableName> names;
    std::vector<TableName> unwatched;
    std::vector<Found> found;
    bool is_same = !warehouse_.is_cluster();
    for (const Item& item : items_) {
      const TableName& name = names.emplace_back(item.update->marker.table);
      found.push_back(item.now);
      const bool is_plain =
          item.kept && !item.kept->is_altered() && !item.is_cleared && name == item.now.name;
      if (!is_plain && !item.update->forgets) unwatched.push_back(name);
      is_same = is_same && is_plain && !IsUnlogged(item.now);
    }
    if (!warehouse_.is_cluster()) {
      Watch(connection_, unwatched);
      RefuseNewWrites();
    }
    return is_same ? found : Inspect(warehouse_, connection_, names, {}, false);
  }

  void RefuseNewWrites() {
    std::vector<uint32_t> members;
    for (const Item& item : items_) {
      if (item.old) members.insert(members.end(), item.now.members.begin(), item.now.members.end());
    }
    if (members.empty()) return;
    for (const uint32_t written : TakeWrites(connection_, members)) {
      for (const Item& item : items_) {
        if (item.is_cleared || std::ranges::count(item.now.members, written) == 0 ||
            (item.update->forgets && item.update->kind == Kind::kMark)) {
          continue;
        }
        throw Overtaken(item.now.name.label() + " keeps being written to");
      }
    }
  }

  std::vector<warehouse::Updated> Mark() {
    std::vector<Found> found = Survey();
    connection_.Execute(TurnSql("pg_advisory_xact_lock_shared", Turn::kGate));
    RequireNoStop();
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

  /// The last look at what a user may have decided meanwhile.
  void RequireNoStop() {
    const Update& first = *items_.front().update;
    const warehouse::Controls controls = ReadControls(connection_, first.marker.store);
    if ((controls.promoted || controls.paused) && !first.overrules) {
      throw Overtaken("the target was paused or promoted");
    }
    std::map<TableName, Marker::Stop> stops;
    std::vector<TableName> names;
    for (const Item& item : items_) {
      if (!item.update->found.marker) continue;
      stops[names.emplace_back(item.now.name)] = item.update->found.marker->stop;
    }
    if (names.empty()) return;
    const std::vector<Marker> markers = ReadMarkers(connection_, names);
    const auto is_same = [&](const Marker& marker) {
      return marker.stop == stops.at(marker.table);
    };
    if (markers.size() == names.size() && std::ranges::all_of(markers, is_same)) return;
    throw Overtaken("a table was paused, or copied to");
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
