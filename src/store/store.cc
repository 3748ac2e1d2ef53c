#include "store/store.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "store/blobs.h"
#include "store/definitions.h"
#include "store/layout.h"
#include "store/log.h"

namespace caravan::store {
namespace {

std::optional<Identity> ReadIdentity(storage::Folder& folder) {
  const auto bytes = folder.Read(kIdentityFile);
  if (bytes) return Decode<Identity>(*bytes, Locate(folder, kIdentityFile));
  if (ListNumbered(folder, kLogFolder).empty() || folder.Size(kIdentityFile)) return std::nullopt;
  throw Damage(Locate(folder, kIdentityFile) + " is missing");
}

}  // namespace

bool Store::IsOne(const std::string& place, Job& job) {
  const auto folder = storage::Folder::Open(place, job.stop_token());
  return folder->Size(kIdentityFile) || folder->Size(Numbered(kLogFolder, 1));
}

std::unique_ptr<Store> Store::Open(const std::string& place, Job& job) {
  auto folder = storage::Folder::Open(place, job.stop_token());
  const auto identity = ReadIdentity(*folder);
  if (!identity) {
    throw Error(fmt::format("there is no store at {}", folder->label()),
                "`caravan backup` and `caravan replicate` make one");
  }
  return std::unique_ptr<Store>(new Store(std::move(folder), *identity));
}

std::unique_ptr<Store> Store::OpenOrCreate(const std::string& place, Job& job,
                                           const std::string& id) {
  auto folder = storage::Folder::Open(place, job.stop_token());
  if (const auto identity = ReadIdentity(*folder)) {
    return std::unique_ptr<Store>(new Store(std::move(folder), *identity));
  }
  const auto listed = folder->List("", "");
  const auto other = std::ranges::find_if(listed, [](const auto& file) {
    return !file.name.starts_with('.') && !file.name.starts_with('_');
  });
  if (other == listed.end()) {
    folder->Create(kIdentityFile, Encode(Identity{id.empty() ? RandomId() : id, RandomId()}));
  } else if (!folder->Size(kIdentityFile)) {  // Another process may just have made it.
    throw Error(fmt::format("{} is not a store, and holds other files, such as {}", folder->label(),
                            Excerpt(other->name)),
                "name a new or empty folder");
  }
  return Open(place, job);
}

Store::Store(std::unique_ptr<storage::Folder> folder, const Identity& identity)
    : folder_(std::move(folder)),
      id_(identity.id),
      log_(std::make_unique<Log>(*folder_, identity.site)),
      blobs_(std::make_unique<Blobs>(*folder_)) {}

Store::Store(std::unique_ptr<storage::Folder> folder, const std::shared_ptr<Store>& whole)
    : folder_(std::move(folder)),
      id_(whole->id_),
      log_(std::make_unique<Log>(*folder_, std::shared_ptr<Log>(whole, whole->log_.get()))),
      blobs_(std::make_unique<Blobs>(*folder_)) {}

Store::~Store() = default;

bool Store::is_second_site() const { return state().version > 0 && state().site != log_->site(); }

const State& Store::state() const { return log_->state(); }

bool Store::Refresh() { return log_->Refresh(); }

State Store::StateAt(Version version) const {
  const State& latest = state();
  if (version >= latest.floor && version <= latest.version) return log_->At(version);
  throw Error(
      fmt::format("version {} of {} {}", version, label(),
                  version > latest.version || version < 1 ? "does not exist" : "has expired"),
      fmt::format("it has versions {} to {}", std::max<Version>(latest.floor, 1), latest.version));
}

Version Store::VersionAt(Time time) const {
  const Version first = std::max<Version>(state().floor, 1);
  if (state().version == 0) throw Error(label() + " has no versions yet");
  const auto versions = std::views::iota(first, state().version + 1);
  const auto later = std::ranges::partition_point(
      versions, [&](Version version) { return log_->Read(version)->time <= time; });
  if (later != versions.begin()) return *std::ranges::prev(later);
  throw Error(
      fmt::format("{} has no version as old as {}", label(), FormatTime(time)),
      fmt::format("its oldest is version {}, of {}", first, FormatTime(log_->Read(first)->time)));
}

State Store::Published(State state) const {
  for (const auto& [name, stream] : state.streams) {
    if (stream.whole) continue;
    std::erase_if(state.tables, [&](const auto& table) { return table.second.stream == name; });
    for (const auto& [id, head] :
         stream.published > 0 ? StateAt(stream.published).tables : State().tables) {
      if (head.stream == name) state.tables.try_emplace(id, head);
    }
    state.IndexNames();
  }
  return state;
}

Entry Store::EntryOf(const Head& head) const {
  if (auto entry = FindEntry(head.table, head.version)) return std::move(*entry);
  if (!head.dropped)
    throw Damage(
        fmt::format("{} lacks version {} of {}", label(), head.version, head.name.label()));
  // A floor keeps only what has rows.
  Entry entry = EntryOf(head.alive());
  entry.kind = Entry::Kind::kDropped;
  entry.parent = std::exchange(entry.version, head.version);
  entry.parts.clear();
  entry.changes.clear();
  return entry;
}

std::vector<Entry> Store::Chain(const Head& head) const { return log_->Chain(head); }

std::optional<std::vector<Entry>> Store::ChangesSince(const Head& head, Version applied) const {
  std::vector<Entry> entries;
  Version version = head.version;
  for (; version > applied; version = entries.back().parent) {
    auto entry = FindEntry(head.table, version);
    if (!entry || entry->kind == Entry::Kind::kSnapshot) return std::nullopt;
    entries.push_back(std::move(*entry));
  }
  if (version != applied) return std::nullopt;
  std::ranges::reverse(entries);
  return entries;
}

std::optional<Entry> Store::FindEntry(const std::string& table, Version version) const {
  return log_->Find(table, version);
}

Table Store::TableOf(const Entry& entry) const {
  Table table = blobs_->ReadTable(entry.definition);
  table.name = entry.name;
  return table;
}

Schema Store::SchemaOf(const Blob& blob) const { return UnpackSchema(blobs_->Read(blob)); }

}  // namespace caravan::store
