#include "store/log.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <ranges>

#include "store/layout.h"

namespace caravan::store {
namespace {

/// Opening reads no more commits than this.
constexpr int64_t kCheckpointEvery = 32;
/// A commit costs as much to read as this many entries.
constexpr int64_t kEntriesForOneCommit = 100;
/// Of older checkpoints, the first in each span of so many versions stays.
constexpr Version kMilestoneSpan = 1024;
constexpr size_t kLargeCommitBytes = 4 << 20;
constexpr Version kReadsAtOnce = 16;

/// Entries are kept in the order of their tables' ids.
const Entry* FindIn(const std::vector<Entry>& entries, const std::string& table, Version version) {
  const auto key = [](const Entry& entry) { return std::tie(entry.table, entry.version); };
  const auto found = std::ranges::lower_bound(entries, std::tie(table, version), {}, key);
  return found != entries.end() && key(*found) == std::tie(table, version) ? &*found : nullptr;
}

void Stamp(Commit& commit, Version version, const std::string& id, Time time) {
  for (Entry& entry : commit.entries) {
    entry.version = version;
    entry.commit = id;
    entry.time = time;
  }
}

/// Whatever went wrong, the commit's files must stay.
[[noreturn]] void ThrowInDoubt(const storage::Folder& folder, const Commit& commit,
                               const Error& error) {
  throw Error(ErrorKind::kOutcomeUnknown,
              fmt::format("cannot tell whether {} has version {}: {}", folder.label(),
                          commit.version, error.what()),
              "run it again: nothing is doubled");
}

}  // namespace

Log::Log(storage::Folder& folder, std::string site) : folder_(folder), site_(std::move(site)) {
  Load();
}

Log::Log(storage::Folder& folder, std::shared_ptr<Log> whole)
    : folder_(folder), site_(whole->site_), kept_(whole->kept_), whole_(std::move(whole)) {}

void Log::Include(std::span<const TableName> names) {
  if (!whole_) return;
  included_.insert(names.begin(), names.end());
  Refresh();
}

void Log::Forget() const {
  ForgetCommits();
  kept_->large.Clear();
  kept_->floors.Clear();
}

void Log::Narrow() {
  const State& all = whole_->state_;
  state_ = {.version = all.version,
            .commit = all.commit,
            .site = all.site,
            .time = all.time,
            .floor = all.floor,
            .schemas = all.schemas,
            .streams = all.streams,
            .fenced = all.fenced};
  for (const TableName& name : included_) {
    if (const Head* const head = all.Find(name)) state_.tables[head->table] = *head;
    const auto [first, last] = whole_->Dropped().equal_range(name);
    for (const auto& [same, id] : std::ranges::subrange(first, last))
      state_.tables[id] = all.tables.at(id);
  }
  state_.IndexNames();
}

const std::multimap<TableName, std::string>& Log::Dropped() {
  if (dropped_) return *dropped_;
  dropped_.emplace();
  for (const auto& [id, head] : state_.tables) {
    if (head.dropped) dropped_->emplace(head.name, id);
  }
  return *dropped_;
}

void Log::Load() {
  // An expiry may delete what was just listed.
  for (int tries = 3;; --tries) {
    try {
      Forget();
      dropped_.reset();
      state_ = StartFor(INT64_MAX);
      work_to_open_ = 0;
      const std::vector<Version> listed = ListNumbered(folder_, kLogFolder, state_.version);
      if (state_.version > 0) static_cast<void>(Read(state_.version));
      if (!listed.empty()) ReadOn(state_.version, listed.back(), std::bind_front(&Log::Take, this));
      return;
    } catch (const Damage&) {
      if (tries == 0) throw;
    }
  }
}

State Log::StartFor(Version version) const {
  for (const char* const folder : {kCheckpointFolder, kFloorFolder}) {
    for (const Version number : ListNumbered(folder_, folder) | std::views::reverse) {
      if (number > version || (version <= state_.version && number < state_.floor)) continue;
      try {
        std::optional<Checkpoint> checkpoint = ReadCheckpoint(folder, number);
        // A jump to a floor takes effect with its commit.
        const bool is_pending = checkpoint && checkpoint->state.floor == number &&
                                !folder_.Size(Numbered(kLogFolder, number));
        if (checkpoint && !is_pending) return std::move(checkpoint->state);
      } catch (const Damage&) {  // NOLINT(bugprone-empty-catch): the log has the same facts.
      }
    }
  }
  return {};
}

bool Log::Refresh() {
  const Version known = state_.version;
  if (whole_) {
    const std::scoped_lock lock(whole_->turn_);
    whole_->Refresh();
    Narrow();
    return state_.version > known;
  }
  const std::string id = state_.commit;
  std::vector<std::shared_ptr<const Commit>> news;
  while (std::ssize(news) < kCheckpointEvery) {
    auto next = TryRead(known + std::ssize(news) + 1);
    if (!next) break;
    news.push_back(std::move(next));
  }
  const bool is_in_step =
      known > 0 && (news.empty() ? folder_.Size(Numbered(kLogFolder, known)).has_value()
                                 : IsStillThere(known, id));
  if (is_in_step && std::ssize(news) < kCheckpointEvery) {
    for (const auto& commit : news) Take(*commit);
    return !news.empty();
  }
  Load();
  if (state_.version < known || (known >= state_.floor && known > 0 && Read(known)->id != id)) {
    throw Error(fmt::format("version {} of {} is no longer what it was", known, folder_.label()),
                "look for whatever has removed or replaced the store");
  }
  return state_.version > known;
}

bool Log::IsStillThere(Version version, const std::string& id) const {
  if (version == 0) return ListNumbered(folder_, kFloorFolder).empty();
  const auto bytes = folder_.Read(Numbered(kLogFolder, version));
  return bytes && IsCommit(*bytes, id);
}

void Log::Take(const Commit& commit) {
  if (!commit.purged.empty() ||
      std::ranges::count(commit.entries, Entry::Kind::kDropped, &Entry::kind) > 0) {
    dropped_.reset();
  }
  state_.Apply(commit);
  work_to_open_ += kEntriesForOneCommit + std::ssize(commit.entries);
}

bool Log::TryAppend(Commit commit) {
  if (whole_) {
    const std::scoped_lock lock(whole_->turn_);
    const bool is_appended =
        whole_->state_.commit == state_.commit && whole_->TryAppend(std::move(commit));
    Narrow();
    return is_appended;
  }
  commit.version = state_.version + 1;
  commit.id = RandomId();
  commit.previous = state_.commit;
  commit.site = site_;
  commit.time = std::max(Now(), state_.time + std::chrono::microseconds(1));
  std::ranges::sort(commit.entries, {}, &Entry::table);
  return TryCopy(commit);
}

bool Log::TryCopy(const Commit& commit) {
  if (commit.floor > state_.floor) WriteFloor(commit.floor);
  if (!Create(commit)) {
    Refresh();
    return false;
  }
  try {
    if (!IsStillThere(state_.version, state_.commit)) {
      Load();
      if (commit.version >= state_.floor) return true;
      throw Error("an expiry overtook it");
    }
    Take(commit);
  } catch (const Error& error) {
    ThrowInDoubt(folder_, commit, error);
  }
  CheckpointIfDue();
  return true;
}

bool Log::Create(const Commit& commit) {
  const std::string name = Numbered(kLogFolder, commit.version);
  Commit bare = commit;
  Stamp(bare, 0, "", {});
  try {
    if (folder_.Create(name, Encode(bare))) return true;
    const auto bytes = folder_.Read(name);
    return bytes && IsCommit(*bytes, commit.id);
  } catch (const Error& error) {
    ThrowInDoubt(folder_, commit, error);
  }
}

void Log::WriteFloor(Version version) {
  Checkpoint floor{At(version)};
  floor.state.floor = version;
  for (const auto& [id, head] : floor.state.tables) {
    for (Entry& entry : Chain(head)) floor.entries.push_back(std::move(entry));
  }
  folder_.Create(Numbered(kFloorFolder, version), Encode(floor));
}

void Log::JumpTo(const Checkpoint& floor, const Commit& commit) {
  folder_.Create(Numbered(kFloorFolder, commit.version), Encode(floor));
  folder_.Overwrite(Numbered(kCheckpointFolder, commit.version), Encode(Checkpoint{floor.state}));
  Create(commit);
  Load();
}

void Log::WriteCheckpoint() {
  folder_.Overwrite(Numbered(kCheckpointFolder, state_.version), Encode(Checkpoint{state_}));
  work_to_open_ = 0;
  const Version span = state_.version / kMilestoneSpan;
  Version earlier = -kMilestoneSpan;
  for (const Version number :
       ListNumbered(folder_, kCheckpointFolder, (span - 1) * kMilestoneSpan)) {
    const bool is_milestone =
        number / kMilestoneSpan != std::exchange(earlier, number) / kMilestoneSpan;
    if (!is_milestone && number < state_.version)
      folder_.Remove(Numbered(kCheckpointFolder, number));
  }
}

void Log::CheckpointIfDue() {
  // With many tables, a checkpoint is itself slow to write and to read.
  if (work_to_open_ <
      std::max(kCheckpointEvery * kEntriesForOneCommit, std::ssize(state_.tables) / 2))
    return;
  try {
    WriteCheckpoint();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next commit will try again.
  }
}

std::shared_ptr<const Commit> Log::TryRead(Version version) const {
  if (auto commit = kept_->commits.Find(version)) return commit;
  if (auto commit = kept_->large.Find(version)) return commit;
  const std::string name = Numbered(kLogFolder, version);
  const auto bytes = folder_.Read(name);
  if (!bytes) return nullptr;
  auto commit = Decode<Commit>(*bytes, Locate(folder_, name));
  if (commit.version != version) throw Damage(Locate(folder_, name) + " holds another version");
  Stamp(commit, version, commit.id, commit.time);
  auto& cache = bytes->size() > kLargeCommitBytes ? kept_->large : kept_->commits;
  return cache.Put(version, std::move(commit), bytes->size());
}

std::shared_ptr<const Commit> Log::Read(Version version) const {
  if (auto commit = TryRead(version)) return commit;
  throw Damage(Locate(folder_, Numbered(kLogFolder, version)) + " is missing");
}

void Log::ReadOn(Version after, Version last,
                 const std::function<void(const Commit&)>& take) const {
  // Commits of many tables are read one at a time, since several would not fit in the cache.
  constexpr size_t kManyTables = 1000;
  Version at_once = state_.tables.size() < kManyTables ? kReadsAtOnce : 1;
  for (Version version = after + 1; version <= last;) {
    const Version end = std::min(version + at_once - 1, last);
    Prefetch(version, end);
    at_once = std::min<Version>(2 * at_once, kReadsAtOnce);
    for (; version <= end; ++version) {
      const auto commit = Read(version);
      if (commit->entries.size() >= kManyTables) at_once = 1;
      take(*commit);
    }
  }
}

void Log::Prefetch(Version first, Version last) const {
  if (!folder_.is_remote() || first >= last) return;
  // A failure is dropped here, and met again by whoever needs that commit.
  std::vector<std::future<void>> reads;
  for (Version version = first; version <= last; ++version) {
    reads.push_back(std::async(std::launch::async, [=, this] { std::ignore = TryRead(version); }));
  }
}

std::optional<Checkpoint> Log::ReadCheckpoint(std::string_view folder, Version version) const {
  const std::string name = Numbered(folder, version);
  const auto bytes = folder_.Read(name);
  if (!bytes) return std::nullopt;
  auto checkpoint = Decode<Checkpoint>(*bytes, Locate(folder_, name));
  checkpoint.state.IndexNames();
  return checkpoint;
}

std::shared_ptr<const Checkpoint> Log::floor() const {
  if (state_.floor == 0) return nullptr;
  if (auto floor = kept_->floors.Find(state_.floor)) return floor;
  auto floor = ReadCheckpoint(kFloorFolder, state_.floor);
  if (!floor) throw Damage(Locate(folder_, Numbered(kFloorFolder, state_.floor)) + " is missing");
  return kept_->floors.Put(state_.floor, std::move(*floor), 1);
}

State Log::At(Version version) const {
  if (version == state_.version) return state_;
  State state = StartFor(version);
  ReadOn(state.version, version, [&](const Commit& next) { state.Apply(next); });
  state.floor = state_.floor;
  // The files of a table that was given up later are gone too.
  std::erase_if(state.tables,
                [this](const auto& table) { return !state_.tables.contains(table.first); });
  state.IndexNames();
  return state;
}

std::optional<Entry> Log::Find(const std::string& table, Version version) const {
  if (version <= 0 || version > state_.version) return std::nullopt;
  const auto find = [&](const auto& holder) {
    const Entry* const entry = FindIn(holder->entries, table, version);
    return entry != nullptr ? std::optional(*entry) : std::nullopt;
  };
  if (version < state_.floor) return find(floor());
  // A stream's chain leads back through one small commit after another.
  const auto later = kept_->commits.Find(version + 1);
  const bool is_kept = kept_->commits.Find(version) || kept_->large.Find(version);
  const auto commit = Read(version);
  const auto is_small = [](const auto& each) {
    return each && std::ssize(each->entries) < kEntriesForOneCommit;
  };
  if (!is_kept && is_small(commit) && is_small(later)) {
    Prefetch(std::max({version - kReadsAtOnce, state_.floor, Version{1}}), version - 1);
  }
  return find(commit);
}

std::vector<Entry> Log::Chain(const Head& head) const {
  const auto require = [&](std::optional<Entry> entry, Version version) {
    if (entry) return std::move(*entry);
    throw Damage(
        fmt::format("{} lacks version {} of {}", folder_.label(), version, head.name.label()));
  };
  std::vector<Entry> chain;
  for (Version version = head.alive().version; version > head.base; version = chain.back().parent) {
    chain.push_back(require(Find(head.table, version), version));
    if (chain.back().parent >= version) require(std::nullopt, head.base);
  }
  std::optional<Entry> base;
  if (state_.floor > 0 && head.base_in <= state_.floor) {
    if (const Entry* kept = FindIn(floor()->entries, head.table, head.base)) base = *kept;
  } else if (head.base_in == head.base) {
    base = Find(head.table, head.base);
  } else {
    const auto commit = Read(head.base_in);
    for (const Rebase& rebase : commit->rebases) {
      if (rebase.base.table == head.table) base = rebase.base;
    }
  }
  chain.push_back(require(base, head.base));
  std::ranges::reverse(chain);
  return chain;
}

}  // namespace caravan::store
