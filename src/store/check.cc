#include "store/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "changes/passes.h"
#include "core/pump.h"
#include "store/blobs.h"
#include "store/layout.h"
#include "store/log.h"
#include "store/rows.h"

namespace caravan::store {
namespace {

class Checker {
 public:
  explicit Checker(Job& job) : job_(job) {}

  Checked Run(const std::string& place, const std::vector<std::string>& tables,
              const std::vector<std::string>& excluded) && {
    if (Passes("", [&] { store_ = Store::Open(place, job_); })) {
      const auto lease =
          Lease::TryToRead(store_->folder(), std::max<Version>(store_->state().floor, 1));
      const std::vector<Head> heads = Choose(store_->state(), tables, excluded);
      everything_ = tables.empty() && excluded.empty();
      for (const Head& head : heads) chosen_.insert(head.table);
      checked_.tables = std::ssize(heads);
      CheckLog();
      CheckFiles();
      if (problems_.empty()) CheckChains(heads);
    }
    checked_.problems.assign(problems_.begin(), problems_.end());
    return std::move(checked_);
  }

 private:
  bool Passes(const std::string& context, const std::function<void()>& check) {
    const auto record = [&](const Error& error) {
      const std::scoped_lock lock(mutex_);
      problems_.insert(error.what() + Clause(" ({})", context));
      return false;
    };
    try {
      check();
      return true;
    } catch (const Damage& damage) {
      return record(damage);
    } catch (const changes::Contradiction& contradiction) {
      return record(contradiction);
    }
  }

  void CheckLog() {
    const Log& log = store_->log();
    const State& latest = store_->state();
    State state;
    bool follows = Passes("", [&] {
      if (const auto floor = log.floor()) {
        state = floor->state;
        Gather({.entries = floor->entries, .schemas = state.schemas});
      }
    });
    const std::vector<Version> checkpoints = ListNumbered(store_->folder(), kCheckpointFolder);
    for (Version version = std::max<Version>(latest.floor, 1); version <= latest.version;
         ++version) {
      job_.ThrowIfCancelled();
      ++checked_.versions;
      follows &= Passes("", [&] {
        const auto commit = log.Read(version);
        if (version == latest.floor) return;
        Gather(*commit);
        if (follows) state.Apply(*commit);
      });
      if (!std::ranges::binary_search(checkpoints, version)) continue;
      Passes("it can be deleted", [&] {
        const auto checkpoint = log.ReadCheckpoint(kCheckpointFolder, version);
        const auto agrees = [&](const auto& table) {
          const auto kept = checkpoint->state.tables.find(table.first);
          return !latest.tables.contains(table.first) ||
                 (kept != checkpoint->state.tables.end() && kept->second == table.second);
        };
        if (!checkpoint || !follows || std::ranges::all_of(state.tables, agrees)) return;
        throw Damage(Locate(store_->folder(), Numbered(kCheckpointFolder, version)) +
                     " does not agree with the log");
      });
    }
  }

  void Gather(const Commit& commit) {
    for (const Entry* entry : commit.all_entries()) {
      const bool is_wanted = everything_ ? store_->state().tables.contains(entry->table)
                                         : chosen_.contains(entry->table);
      if (!is_wanted) continue;
      const Blob& blob = entry->definition;
      if (!blob.path.empty() && blobs_.emplace(blob.path, blob.offset).second)
        Passes("", [&] { store_->blobs().Read(blob); });
      for (File& file : entry->files()) {
        const std::string path = file.path;
        files_.try_emplace(path, std::move(file),
                           fmt::format("{}, version {}", entry->name.label(), entry->version));
      }
    }
    for (const auto& [name, blob] : commit.schemas) {
      if (everything_ && !blob.path.empty()) Passes("", [&] { store_->blobs().Read(blob); });
    }
  }

  void CheckFiles() {
    std::vector<const std::pair<File, std::string>*> files;
    for (const auto& [path, use] : files_) {
      files.push_back(&use);
      checked_.bytes += use.first.bytes;
      checked_.rows += use.first.rows;
    }
    checked_.files = std::ssize(files);
    job_.progress().total += checked_.bytes;
    RunSideBySide(files.size(), job_, [&](size_t i) {
      const auto& [file, use] = *files[i];
      // With no columns, this checks the checksum and the footer's count, and decodes nothing.
      Passes(use, [&] {
        ReadFiles(*store_, {}, {file}, job_)->NextSlice().value().read([](const Batch&) {});
      });
      job_.progress().done += file.bytes;
      job_.progress().rows += file.rows;
    });
  }

  void CheckChains(const std::vector<Head>& heads) {
    for (const Head& head : heads) {
      Job replay(job_, job_.limits());
      Passes(head.name.label(), [&] {
        const std::vector<Entry> chain = store_->Chain(head);
        if (chain.size() > 1)
          changes::ReadSideBySide(*ReadTable(*store_, chain, replay), replay, [](const Batch&) {});
      });
    }
  }

  Job& job_;
  std::unique_ptr<Store> store_;
  bool everything_ = true;
  std::set<std::string> chosen_;
  std::set<std::pair<std::string, int64_t>> blobs_;
  std::map<std::string, std::pair<File, std::string>> files_;  // By path, each with its first use.
  std::mutex mutex_;
  std::set<std::string> problems_;
  Checked checked_;
};

}  // namespace

Checked CheckStore(const std::string& place, const std::vector<std::string>& tables,
                   const std::vector<std::string>& excluded, Job& job) {
  return Checker(job).Run(place, tables, excluded);
}

}  // namespace caravan::store
