#include "delta/log.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "core/names.h"
#include "delta/action_json.h"
#include "delta/checkpoint.h"

namespace caravan::delta {
namespace {

constexpr const char* kHint = "_delta_log/_last_checkpoint";
/// Further behind than this, a checkpoint is the quicker way.
constexpr int kMostSteps = 200;

std::string Stem(Version version) { return fmt::format("{}{:020}", kLogFolder, version); }
std::string CommitName(Version version) { return Stem(version) + ".json"; }
std::string CheckpointName(Version version) { return Stem(version) + ".checkpoint.parquet"; }

size_t Hash(const std::string& bytes) { return std::hash<std::string>()(bytes); }

}  // namespace

std::string Locate(const storage::Folder& table, const std::string& name) {
  const std::string root = table.label();
  return root.ends_with('/') ? root + name : root + '/' + name;
}

bool HasLog(storage::Folder& folder) { return folder.Size(CommitName(0)) || folder.Size(kHint); }

Log::Log(storage::Folder& folder) : folder_(folder) { Load(); }

Log::Listing Log::List(Version first) const {
  Listing listing;
  for (const auto& [name, bytes] : folder_.List(kLogFolder, first > 0 ? Stem(first) : "")) {
    Version number = 0;
    std::from_chars(name.data() + std::string_view(kLogFolder).size(), name.data() + name.size(),
                    number);
    if (name == CommitName(number)) listing.commits.push_back(number);
    if (name == CheckpointName(number)) listing.checkpoints.push_back(number);
  }
  return listing;
}

std::optional<Commit> Log::Read(Version version) const {
  const auto bytes = folder_.Read(CommitName(version));
  if (!bytes) return std::nullopt;
  return DecodeCommit(*bytes, Locate(folder_, CommitName(version)));
}

std::optional<State> Log::ReadCheckpoint(Version version) const {
  auto bytes = folder_.Read(CheckpointName(version));
  if (!bytes) return std::nullopt;
  State state = DecodeCheckpoint(std::move(*bytes), Locate(folder_, CheckpointName(version)));
  state.version = version;
  return state;
}

Version Log::ReadHint() const {
  const auto hint =
      nlohmann::json::parse(folder_.Read(kHint).value_or(""), nullptr, /*allow_exceptions=*/false);
  return hint.contains("version") && hint["version"].is_number_integer()
             ? hint["version"].get<Version>()
             : 0;
}

void Log::Load() {
  is_sure_ = false;
  // The hint may be wrong, and a clean-up may delete what was just listed.
  for (int tries = 0; !is_sure_; ++tries) {
    try {
      LoadFrom(tries == 0 ? ReadHint() : 0);
      RequireReadable();
      is_sure_ = true;
    } catch (const Damage&) {
      RequireReadable();  // A newer protocol may have files that we do not know.
      if (tries == 2) throw;
    }
  }
}

void Log::LoadFrom(Version first) {
  const Listing listing = List(first);
  if (first > 0 && listing.checkpoints.empty()) throw Damage("the hint leads nowhere");
  if (listing.commits.empty() && listing.checkpoints.empty() && state_.version < 0) return;
  State start;
  for (const Version version : listing.checkpoints | std::views::reverse) {
    try {
      start = ReadCheckpoint(version).value_or(State());
      if (start.version >= 0) break;
    } catch (const Damage&) {  // NOLINT(bugprone-empty-catch): the commits have the same facts.
    }
  }
  const auto missing = [&](Version version) {
    return Damage(Locate(folder_, CommitName(version)) + " is missing");
  };
  const Version last = std::max(
      {listing.commits.empty() ? 0 : listing.commits.back(), start.version, state_.version});
  const Version first_kept = std::max<Version>(start.version, 0);
  const auto bytes = folder_.Read(CommitName(first_kept));
  if (!bytes) throw missing(first_kept);
  // Until all has been read, callers go on seeing the old state.
  size_t hash = Hash(*bytes);
  while (start.version < last) {
    const std::string name = CommitName(++start.version);
    const auto next = folder_.Read(name);
    if (!next) throw missing(start.version);
    start.Apply(DecodeCommit(*next, Locate(folder_, name)));
    hash = Hash(*next);
  }
  if (!IsStillThere(first_kept, Hash(*bytes))) throw missing(first_kept);
  if (state_.version >= 0 && start.metadata.id != state_.metadata.id) {
    throw Error(fmt::format("{} has been replaced by another table", folder_.label()));
  }
  state_ = std::move(start);
  hash_ = hash;
  checkpoint_ = first_kept;
}

bool Log::IsStillThere(Version version, size_t hash) const {
  if (version < 0) return List().checkpoints.empty();
  const auto bytes = folder_.Read(CommitName(version));
  return bytes && Hash(*bytes) == hash;
}

void Log::Refresh() {
  if (!is_sure_ || state_.version < 0) return Load();
  std::vector<std::string> news;
  while (std::ssize(news) < kMostSteps) {
    auto bytes = folder_.Read(CommitName(state_.version + std::ssize(news) + 1));
    if (!bytes) break;
    news.push_back(std::move(*bytes));
  }
  if (std::ssize(news) == kMostSteps || !IsStillThere(state_.version, hash_)) return Load();
  for (const std::string& bytes : news) {
    state_.Apply(DecodeCommit(bytes, Locate(folder_, CommitName(state_.version + 1))));
    ++state_.version;
    hash_ = Hash(bytes);
  }
  if (!news.empty()) ForgetOldRemovals();
  RequireReadable();
}

void Log::RequireReadable() const {
  if (state_.protocol.reader <= Protocol().reader) return;
  throw Error(
      fmt::format("{} needs Delta reader version {}, and Caravan is version {}", folder_.label(),
                  state_.protocol.reader, Protocol().reader),
      "another program has turned on a table feature; read it with that one, or a newer Caravan");
}

void Log::RequireWritable(const Commit& commit) const {
  const auto refuse_if = [&](bool wrong, const std::string& why) {
    if (wrong)
      throw Error(fmt::format("cannot write to {}: {}", folder_.label(), why),
                  "another program has changed the table's settings");
  };
  refuse_if(state_.protocol.writer > Protocol().writer,
            fmt::format("it needs Delta writer version {}, and Caravan is version {}",
                        state_.protocol.writer, Protocol().writer));
  refuse_if(state_.metadata.schema.find("\"delta.invariants\":") != std::string::npos,
            "a column has an invariant");
  refuse_if(ToLower(state_.property("delta.appendOnly")) == "true" &&
                std::ranges::any_of(commit.removes, &Remove::data_change),
            "delta.appendOnly forbids deleting rows");
}

bool Log::TryAppend(Commit commit) {
  RequireWritable(commit);
  commit.time = ToMillis(Now());
  const std::string name = CommitName(state_.version + 1);
  const std::string bytes = EncodeCommit(commit);
  if (!folder_.Create(name, bytes) && folder_.Read(name) != bytes) {
    Refresh();
    return false;
  }
  if (!IsStillThere(state_.version, hash_)) {
    Load();
    return false;
  }
  state_.Apply(std::move(commit));
  ++state_.version;
  hash_ = Hash(bytes);
  try {
    CheckpointIfDue();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next commit tries again.
  }
  return true;
}

void Log::ForgetOldRemovals() {
  const int64_t oldest = ToMillis(Now() - state_.file_retention());
  std::erase_if(state_.removed, [&](const auto& entry) { return entry.second.deleted < oldest; });
}

void Log::CheckpointIfDue() {
  const auto is_due = [&] { return state_.version - checkpoint_ >= state_.checkpoint_interval(); };
  if (is_due()) checkpoint_ = std::max(checkpoint_, ReadHint());
  if (!is_due()) return;
  ForgetOldRemovals();
  folder_.Create(CheckpointName(state_.version), EncodeCheckpoint(state_));
  folder_.Overwrite(
      kHint, nlohmann::json{{"version", state_.version}, {"size", CountActions(state_)}}.dump());
  checkpoint_ = state_.version;
  CleanUp();
}

void Log::CleanUp() {
  const Listing listing = List();
  const int64_t oldest = ToMillis(Now() - state_.log_retention());
  Version floor = 0;
  // The latest checkpoint is never the only way in, since it could be damaged.
  for (const Version version : listing.checkpoints) {
    if (version >= checkpoint_) break;
    const auto commit = Read(version);
    if (commit && commit->time > oldest) break;
    if (commit) floor = version;
  }
  for (const Version version : listing.checkpoints) {
    if (version < floor) folder_.Remove(CheckpointName(version));
  }
  for (const Version version : listing.commits) {
    if (version < floor) folder_.Remove(CommitName(version));
  }
}

}  // namespace caravan::delta
