#include "service/engine/watcher.h"

#include <algorithm>

#include "service/engine/registration.h"
#include "service/state/adapting.h"
#include "service/state/jobs.h"
#include "service/state/tables.h"
#include "storage/storage.h"
#include "store/checksum.h"
#include "store/log.h"

namespace caravan::service {
namespace {

using namespace std::chrono_literals;

// So that no transaction keeps an event waiting.
constexpr size_t kRowsAtOnce = 200;
constexpr store::Version kCommitsAtOnce = 200;

template <typename Item, typename Note>
void WriteEach(StateFile& state, std::span<const Item> items, const Note& note) {
  for (size_t first = 0; first < items.size(); first += kRowsAtOnce) {
    state.Write([&](const Books& books) {
      for (const Item& item : items.subspan(first, std::min(kRowsAtOnce, items.size() - first)))
        note(books, item);
    });
  }
}

}  // namespace

Watcher::Watcher(Shared& shared, std::string name, std::shared_ptr<KeptStore> kept)
    : shared_(shared),
      name_(std::move(name)),
      kept_(std::move(kept)),
      routine_(shared.log, "reading " + name_, std::bind_front(&Watcher::Step, this)) {}

std::chrono::microseconds Watcher::Step(const std::stop_token& stop) {
  const std::chrono::microseconds rest = storage::IsRemote(kept_->url) ? 5s : 500ms;
  const auto config = shared_.state.config();
  if (!config->shelves.contains(name_)) return rest;
  const std::string signature =
      store::Checksum::Of(config->shelves.at(name_).signature + kept_->url);
  Known known = ReadKnown();
  const bool realigns = known.signature != signature;

  std::vector<store::Head> moved;
  std::optional<Known> now;
  try {
    now = Look(realigns ? Known() : known, moved);
  } catch (const Error& error) {
    kept_->job.ThrowIfCancelled();
    shared_.outages.NoteDown(name_, error.what(), *config);
    return rest;
  }
  shared_.outages.NoteUp(name_);
  if (!known.id.empty() && (!now || known.id != now->id || known.seen > now->seen)) {
    shared_.alerts.Raise("failure", name_ + " is not the store that it was", {{"place", name_}});
    shared_.state.Write([&](const Books& books) { ForgetStore(books, name_); });
    return 0s;
  }
  if (!now) {
    if (realigns) NoteStore(known, {.signature = signature});
    return rest;
  }
  now->signature = signature;
  NoteHeads(moved, realigns, stop);
  if (realigns || now->seen > known.seen || now->id != known.id) NoteStore(known, *now);

  now->indexed = known.indexed;
  const bool is_indexed = Index(*now);
  if (config->shelves.at(name_).use == Shelf::Use::kMirrors) Register();
  return is_indexed ? rest : 0s;
}

Watcher::Known Watcher::ReadKnown() {
  Known known;
  shared_.state.Read([&](const Books& books) {
    if (const auto row = books.db.Find(
            "SELECT id, signature, seen, indexed_to, floor, schemas FROM stores WHERE name = ?1",
            {name_}))
      known = {row->Text(0), row->Text(1), row->Int(2), row->Int(3), row->Int(4), row->Text(5)};
  });
  return known;
}

std::optional<Watcher::Known> Watcher::Look(const Known& known, std::vector<store::Head>& moved) {
  std::optional<Known> now;
  kept_->store.Inspect([&](const store::Store& store) {
    const store::State& state = store.state();
    now = {.id = store.id(), .seen = state.version, .floor = state.floor, .schemas = known.schemas};
    if (state.version <= known.seen) return;
    std::string schemas;
    for (const auto& [name, blob] : state.schemas) schemas += blob.checksum;
    now->schemas = schemas.empty() ? "" : store::Checksum::Of(schemas);
    for (const auto& [id, head] : state.tables) {
      const bool has_heir = head.dropped && state.Find(head.name) != nullptr;
      if (std::max(head.version, head.base_in) > known.seen && !has_heir) moved.push_back(head);
    }
  });
  return now;
}

void Watcher::NoteHeads(std::span<const store::Head> heads, bool realigns,
                        const std::stop_token& stop) {
  WriteEach(shared_.state, heads, [&](const Books& books, const store::Head& head) {
    ThrowIfStopped(stop);
    const int64_t before = books.db.Int("SELECT version FROM tables WHERE store = ?1 AND name = ?2",
                                        {name_, head.name.label()});
    const int64_t table = NoteHead(books, name_, head);
    // What a job has recorded, it has also passed on.
    if (!head.stream.empty() || (!realigns && head.version <= before)) return;
    AlignTargets(books, table);
    CatchUp(books, table);
  });
}

void Watcher::NoteStore(const Known& known, const Known& now) {
  shared_.state.Write([&](const Books& books) {
    const auto shelf = books.config.shelves.find(name_);
    if (shelf == books.config.shelves.end()) return;
    books.db.Run(
        R"(
      INSERT INTO stores (name, id, signature, seen, floor, schemas, address)
      VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE
      SET id = ?2, signature = ?3, seen = ?4, floor = ?5, schemas = ?6, address = ?7)",
        {name_, now.id, now.signature, now.seen, now.floor, now.schemas, AddressOf(kept_->url)});
    if (now.seen == 0) return;
    for (const std::string& copy : shelf->second.copies) {
      Enqueue(books, {.kind = JobKind::kCopy,
                      .place = copy,
                      .store = name_,
                      .cause = "catch-up",
                      .since = books.now});
    }
    for (const std::string& target : books.config.TargetsOf(name_)) {
      if (now.schemas == known.schemas) break;
      Enqueue(books, {.kind = JobKind::kRestore,
                      .place = target,
                      .store = name_,
                      .errand = Errand::kFinish,
                      .cause = "catch-up"});
    }
    if (now.floor == known.floor) return;
    // Of the versions up to the floor, just each table's last can still be read.
    books.db.Run(R"(
      DELETE FROM versions AS v WHERE table_id IN (SELECT id FROM tables WHERE store = ?1)
        AND version < (SELECT max(version) FROM versions WHERE table_id = v.table_id AND version <= ?2))",
                 {name_, now.floor});
  });
  kept_->has_news = true;
}

bool Watcher::Index(const Known& known) {
  if (known.indexed >= known.seen) return true;
  const auto view = kept_->store.View({}, kept_->job);
  const store::Version floor = view->state().floor;
  std::map<std::string, std::pair<TableName, Link>> at_floor;
  if (known.indexed < floor) {
    for (const store::Entry& entry : view->log().floor()->entries)
      at_floor[entry.table] = {entry.name, LinkOf(entry)};
  }
  std::vector<std::pair<TableName, Link>> links;
  links.reserve(at_floor.size());
  for (auto& [id, link] : at_floor) links.push_back(std::move(link));

  std::vector<std::string> purged;
  store::Version version = std::max(known.indexed, floor);
  for (const store::Version last = std::min(known.seen, version + kCommitsAtOnce);
       version < last;) {
    const auto commit = view->log().Read(++version);
    for (const store::Entry& entry : commit->entries) links.emplace_back(entry.name, LinkOf(entry));
    purged.insert(purged.end(), commit->purged.begin(), commit->purged.end());
    if (links.size() > kRowsAtOnce * kCommitsAtOnce) break;
  }
  WriteEach<std::pair<TableName, Link>>(
      shared_.state, links, [&](const Books& books, const auto& link) {
        NoteLink(books, TableId(books, name_, link.first), link.second);
      });
  WriteEach<std::string>(
      shared_.state, purged, [&](const Books& books, const std::string& lineage) {
        const int64_t table = books.db.Int(
            "SELECT id FROM tables WHERE store = ?1 AND lineage = ?2", {name_, lineage});
        if (table != 0) ForgetTable(books, table);
      });
  shared_.state.Write([&](const Books& books) {
    books.db.Run("UPDATE stores SET indexed_to = ?2 WHERE name = ?1", {name_, version});
  });
  return version >= known.seen;
}

void Watcher::Register() {
  const Time start = Now();
  if (start < next_registration_ || !kept_->has_news.exchange(false)) return;
  try {
    RegisterTargets(shared_, name_, *kept_->store.View({}, kept_->job));
  } catch (const Error&) {
    kept_->has_news = true;
    throw;
  }
  next_registration_ = start + 30 * (Now() - start);  // Its cost grows with the tables.
}

}  // namespace caravan::service
