#include "store/mirror.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/pump.h"
#include "core/throttle.h"
#include "store/blobs.h"
#include "store/data_files.h"
#include "store/layout.h"
#include "store/log.h"

namespace caravan::store {
namespace {

/// The files of so many commits are copied side by side.
constexpr size_t kCommitsAtOnce = 64;

class Mirrorer {
 public:
  Mirrorer(const Store& from, Store* to, bool dry_run, Job& job)
      : from_(from), to_(to), dry_run_(dry_run), job_(job), throttle_(job) {}

  Mirrored Run() {
    const State& source = from_.state();
    Version version = to_ != nullptr ? to_->state().version : 0;
    if (to_ != nullptr) RequireAncestor();
    const auto lease =
        dry_run_ ? nullptr
                 : Lease::TryToRead(from_.folder(), std::max<Version>({version, source.floor, 1}));
    if (version < source.floor) {
      const auto floor = from_.log().floor();
      Gather({.entries = floor->entries, .schemas = floor->state.schemas});
      CopyGathered();
      version = source.floor;
      if (!dry_run_) to_->log().JumpTo(*floor, *from_.log().Read(version));
      ++done_.versions;
    }
    while (version < source.version) {
      std::vector<std::shared_ptr<const Commit>> commits;
      while (version < source.version && commits.size() < kCommitsAtOnce) {
        Gather(*commits.emplace_back(from_.log().Read(++version)));
      }
      CopyGathered();
      for (const auto& commit : commits) Append(*commit);
    }
    done_.version = version;
    return done_;
  }

 private:
  void RequireAncestor() const {
    const State& here = to_->state();
    if (to_->id() != from_.id()) {
      throw Error(fmt::format("{} is another store, not a site of {}", to_->label(), from_.label()),
                  "name a new or empty folder");
    }
    if (here.version == 0) return;
    // Where the common version has expired, only a site that never wrote can be trusted.
    const bool is_ancestor = here.version < from_.state().floor
                                 ? to_->is_second_site()
                                 : here.version <= from_.state().version &&
                                       from_.log().Read(here.version)->id == here.commit;
    if (is_ancestor) return;
    throw Error(
        fmt::format("{} has a version {} that {} does not have", to_->label(), here.version,
                    from_.label()),
        "if it has taken over, copy the other way; if both were written to, copy to a new folder");
  }

  void Gather(const Commit& commit) {
    for (const Entry* entry : commit.all_entries()) {
      if (!from_.state().tables.contains(entry->table)) continue;  // It was given up.
      // A snapshot may reuse the files of the one before.
      const auto parent = to_ != nullptr && !entry->parts.empty()
                              ? to_->FindEntry(entry->table, entry->parent)
                              : std::nullopt;
      std::set<std::string> reused;
      for (const File& file : parent ? parent->files() : std::vector<File>())
        reused.insert(file.path);
      for (const File& file : entry->files()) {
        if (!reused.contains(file.path)) files_.try_emplace(file.path, file);
      }
      Gather(entry->definition);
    }
    for (const auto& [name, blob] : commit.schemas) Gather(blob);
  }

  void Gather(const Blob& blob) {
    if (blob.path.empty()) return;
    from_.blobs().Read(blob);
    if (!copied_packs_.contains(blob.path)) packs_.insert(blob.path);
  }

  void CopyGathered() {
    std::vector<File> files;
    for (auto& [path, file] : std::exchange(files_, {})) {
      done_.bytes += file.bytes;
      done_.rows += file.rows;
      job_.progress().total += file.bytes;
      files.push_back(std::move(file));
    }
    done_.files += std::ssize(files);
    if (dry_run_) return;
    RunSideBySide(files.size(), job_, [&](size_t i) {
      if (to_->folder().Size(files[i].path) != files[i].bytes) Copy(files[i]);
      job_.progress().done += files[i].bytes;
      job_.progress().rows += files[i].rows;
    });
    for (const std::string& path : packs_) {
      const auto bytes = from_.folder().Read(path);
      if (!bytes) throw Damage(Locate(from_.folder(), path) + " is missing");
      if (to_->folder().Size(path) != std::ssize(*bytes)) to_->folder().Overwrite(path, *bytes);
    }
    copied_packs_.merge(std::exchange(packs_, {}));
    to_->folder().Flush();
  }

  void Copy(const File& file) {
    const auto input = FetchChecked(from_.folder(), file);
    const auto output = to_->folder().Write(file.path);
    for (int64_t at = 0; at < file.bytes; at += kBatchBytes) {
      const auto bytes =
          Unwrap(input->ReadAt(at, std::min(kBatchBytes, file.bytes - at)), file.path);
      throttle_.Admit(bytes->size());
      job_.ThrowIfCancelled();
      output->Write({bytes});
    }
    output->Close();
  }

  void Append(const Commit& commit) {
    ++done_.versions;
    if (dry_run_) return;
    if (to_->state().version < commit.version && to_->log().TryCopy(commit)) return;
    if (to_->log().Read(commit.version)->id == commit.id) return;  // Another copy was quicker.
    throw Error(fmt::format("{} has just been given a version {} of its own", to_->label(),
                            commit.version));
  }

  const Store& from_;
  Store* to_;  // Null in a dry run with no store there yet.
  bool dry_run_;
  Job& job_;
  Throttle throttle_;
  std::map<std::string, File> files_;
  std::set<std::string> packs_;
  std::set<std::string> copied_packs_;
  Mirrored done_;
};

}  // namespace

Mirrored Mirror(const std::string& from, const std::string& to, bool dry_run, Job& job) {
  const auto source = Store::Open(from, job);
  const auto site =
      dry_run && !Store::IsOne(to, job) ? nullptr : Store::OpenOrCreate(to, job, source->id());
  return Mirrorer(*source, site.get(), dry_run, job).Run();
}

Mirrored Mirror(Store& from, Store& to, Job& job) {
  to.Refresh();
  from.Refresh();
  return Mirrorer(from, &to, /*dry_run=*/false, job).Run();
}

}  // namespace caravan::store
