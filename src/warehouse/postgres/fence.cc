#include "warehouse/postgres/fence.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "warehouse/postgres/markers.h"
#include "warehouse/postgres/watch.h"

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

}  // namespace

void Fence::Lock() {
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

void Fence::Check() {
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

bool Fence::AwaitsPartition(const Item& item) const {
  return !item.update->found.exists && !item.now.members.empty() &&
         std::ranges::any_of(items_, [&](const Item& other) {
           const auto& members = other.update->found.members;
           return other.loses_rows() && members.size() > 1 &&
                  std::count(members.begin() + 1, members.end(), item.now.members.front()) > 0;
         });
}

void Fence::RequireTrust(Item& item) {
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

std::vector<Found> Fence::CheckAgain() {
  std::vector<Found> found = Survey();
  connection_.Execute(TurnSql("pg_advisory_xact_lock_shared", Turn::kGate));
  RequireNoStop();
  return found;
}

std::vector<Found> Fence::Survey() {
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

void Fence::RefuseNewWrites() {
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

/// The last look at what a user may have decided meanwhile.
void Fence::RequireNoStop() {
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
  const auto is_same = [&](const Marker& marker) { return marker.stop == stops.at(marker.table); };
  if (markers.size() == names.size() && std::ranges::all_of(markers, is_same)) return;
  throw Overtaken("a table was paused, or copied to");
}

}  // namespace caravan::postgres
