#include "store/expiry.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <unordered_set>

#include "core/pump.h"
#include "store/author.h"
#include "store/layout.h"
#include "store/log.h"

namespace caravan::store {
namespace {

using Paths = std::unordered_set<std::string>;

class Expirer {
 public:
  Expirer(Store& store, const ExpiryOptions& options, Job& job)
      : store_(store), folder_(store.folder()), options_(options), job_(job) {}

  Expiry Run() {
    // In this order: the author of a listed file then either has a lease, or has made its commits.
    files_ = folder_.List(kDataFolder, "");
    leases_ = Lease::List(folder_);
    store_.Refresh();
    if (store_.state().version == 0) return {};
    const std::vector<Registration> targets = ForgetTargets();

    Commit commit{.command = "expire", .floor = store_.state().floor};
    if (store_.is_second_site()) {
      job_.Note("this is a second site, so it gives up just what the first one has");
    } else {
      Plan(targets, commit);
    }
    std::vector<storage::Folder::Listed> doomed = FindUnneeded(commit);
    const bool has_work = commit.floor > store_.state().floor || !commit.fenced.empty() ||
                          !commit.purged.empty() || !doomed.empty();
    if (options_.apply && has_work && !store_.is_second_site()) {
      const Version seen = store_.state().version;
      const Version made = Author(store_).Commit(commit);
      const Paths late = PathsOf(seen + 1, made);  // A writer that was taken for dead came first.
      std::erase_if(doomed, [&](const auto& file) { return late.contains(file.name); });
    }

    const std::vector<Version> commits = ListBelow(kLogFolder, commit.floor);
    expiry_.floor = std::max<Version>(commit.floor, 1);
    expiry_.versions = std::ssize(commits);
    expiry_.files = std::ssize(doomed);
    for (const auto& file : doomed) expiry_.bytes += file.bytes;
    if (options_.apply) Delete(doomed, commits, commit);
    return expiry_;
  }

 private:
  std::vector<Registration> ForgetTargets() {
    std::vector<Registration> targets = ListTargets(store_);
    for (const std::string& target : options_.forget) {
      if (std::erase_if(targets, [&](const auto& each) { return each.target == target; }) > 0)
        continue;
      throw Error(fmt::format("{} is not a registered target", target),
                  "`caravan status STORE` lists them");
    }
    for (const std::string& target : options_.forget) {
      if (options_.apply) Forget(store_, target);
    }
    return targets;
  }

  void Plan(const std::vector<Registration>& targets, Commit& commit) {
    const State& state = store_.state();
    const Version oldest = std::max<Version>(state.floor, 1);
    const Version wanted = store_.log().Read(oldest)->time > options_.keep_since
                               ? oldest
                               : store_.VersionAt(options_.keep_since);
    Version floor = wanted;
    const auto hold = [&](Version needed, const std::string& what) {
      if (needed < wanted && wanted > oldest)
        expiry_.held_by.push_back(fmt::format("{}, at version {}", what, needed));
      floor = std::min(floor, needed);
    };
    for (const Registration& target : targets) hold(target.needs, target.target);
    for (const auto& [name, stream] : state.streams) {
      if (!stream.whole && stream.published > 0) hold(stream.published, "a recopy in " + name);
    }
    for (const Lease::Held& lease : leases_) {
      if (lease.has_lapsed()) {
        commit.fenced.push_back(lease.id);
      } else if (lease.reads > 0) {
        hold(lease.reads, "a reader");
      }
    }
    if (floor > oldest) commit.floor = floor;
    for (const auto& [id, head] : state.tables) {
      if (!options_.dropped_tables || !head.dropped || head.version > commit.floor) continue;
      commit.purged.push_back(id);
      expiry_.purged.push_back(head.name);
    }
  }

  std::vector<storage::Folder::Listed> FindUnneeded(const Commit& plan) {
    Paths needed = PathsOf(plan.floor + 1, store_.state().version);
    State floor = store_.StateAt(plan.floor);
    for (const std::string& table : plan.purged) floor.tables.erase(table);
    Commit kept{.schemas = floor.schemas};
    for (const auto& [id, head] : floor.tables) {
      job_.ThrowIfCancelled();
      for (Entry& entry : store_.Chain(head)) kept.entries.push_back(std::move(entry));
    }
    for (std::string& path : kept.paths()) needed.insert(std::move(path));

    // Of an author at work, just what it once committed can be judged.
    Paths at_work;
    for (const Lease::Held& lease : leases_) {
      if (std::ranges::count(plan.fenced, lease.id) == 0) at_work.insert(lease.id);
    }
    const bool all_at_work = store_.is_second_site();
    const Paths expired = at_work.empty() && !all_at_work ? Paths() : ExpiredPaths(plan.floor);
    std::vector<storage::Folder::Listed> unneeded;
    std::ranges::copy_if(files_, std::back_inserter(unneeded), [&](const auto& file) {
      const std::string author(AuthorOf(file.name));
      return !author.empty() && !needed.contains(file.name) &&
             (expired.contains(file.name) || !(all_at_work || at_work.contains(author)));
    });
    return unneeded;
  }

  Paths PathsOf(Version first, Version last) {
    Paths paths;
    std::mutex mutex;
    RunSideBySide(std::max<Version>(last - first + 1, 0), job_, [&](size_t i) {
      const auto found = store_.log().Read(first + static_cast<Version>(i))->paths();
      const std::scoped_lock lock(mutex);
      paths.insert(found.begin(), found.end());
    });
    return paths;
  }

  /// Also what an earlier expiry was stopped from deleting.
  Paths ExpiredPaths(Version floor) {
    Paths paths;
    const std::vector<Version> commits = ListBelow(kLogFolder, floor + 1);
    for (auto first = commits.begin(); first != commits.end();) {
      auto last =
          std::adjacent_find(first, commits.end(), [](Version a, Version b) { return b > a + 1; });
      if (last == commits.end()) --last;
      paths.merge(PathsOf(*first, *last));
      first = last + 1;
    }
    for (const Version number : ListBelow(kFloorFolder, floor + 1)) {
      if (const auto old = store_.log().ReadCheckpoint(kFloorFolder, number)) {
        for (std::string& path :
             Commit{.entries = old->entries, .schemas = old->state.schemas}.paths())
          paths.insert(std::move(path));
      }
    }
    return paths;
  }

  std::vector<Version> ListBelow(std::string_view folder, Version limit) {
    std::vector<Version> numbers = ListNumbered(folder_, folder);
    std::erase_if(numbers, [limit](Version number) { return number >= limit; });
    return numbers;
  }

  void Delete(const std::vector<storage::Folder::Listed>& files,
              const std::vector<Version>& commits, const Commit& plan) {
    if (!commits.empty()) store_.log().WriteCheckpoint();
    RunSideBySide(files.size(), job_, [&](size_t i) { folder_.Remove(files[i].name); });
    for (const char* const folder : {kCheckpointFolder, kFloorFolder}) {
      for (const Version number : ListBelow(folder, plan.floor))
        folder_.Remove(Numbered(folder, number));
    }
    for (const Version version : commits) {  // In order: see Log.
      job_.ThrowIfCancelled();
      folder_.Remove(Numbered(kLogFolder, version));
    }
    for (const std::string& id : plan.fenced) Lease::Break(folder_, id);
  }

  Store& store_;
  storage::Folder& folder_;
  const ExpiryOptions& options_;
  Job& job_;
  std::vector<storage::Folder::Listed> files_;
  std::vector<Lease::Held> leases_;
  Expiry expiry_;
};

}  // namespace

Expiry Expire(Store& store, const ExpiryOptions& options, Job& job) {
  return Expirer(store, options, job).Run();
}

}  // namespace caravan::store
