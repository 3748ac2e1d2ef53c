#include <fmt/format.h>

#include <mutex>
#include <set>

#include "core/names.h"
#include "storage/posix.h"
#include "storage/remote/places.h"
#include "storage/remote/publication.h"
#include "storage/remote/upload.h"
#include "storage/workspace.h"

namespace caravan::storage::remote {
namespace {

class RemoteStaging : public Staging {
 public:
  RemoteStaging(const std::string& url, IfExists if_exists, const std::stop_token& stop)
      : label_(url),
        key_(Url::Parse(url).key),
        if_exists_(if_exists),
        remote_(Url::Parse(url), stop) {}

  std::string ScratchPath() override {
    Workspace::Sweep(local_.parent());
    return local_.path() / RandomId();
  }

 protected:
  const std::string label_;
  const std::string key_;
  const IfExists if_exists_;
  const Remote remote_;

 private:
  Workspace local_{fs::temp_directory_path()};
};

class StagedFile final : public RemoteStaging {
 public:
  using RemoteStaging::RemoteStaging;

  std::unique_ptr<Output> Create(const std::string& /*name*/) override {
    const bool replace = if_exists_ == IfExists::kReplace;
    upload_ = std::make_shared<Upload>(remote_, key_, ParentKey(key_),
                                       replace ? Intent::kReplace : Intent::kCreate);
    return MakeOutput(upload_, &Upload::AwaitProof);
  }

  void Publish() override {
    if (remote_.has_folders() && if_exists_ == IfExists::kReplace) {
      remote_.CopyAccess(key_, upload_->Finish().parts.front());
    }
    if (!upload_->Publish()) FailAsExisting(label_);
  }

 private:
  std::shared_ptr<Upload> upload_;
};

/// Builds the whole folder beside its place, and renames it.
class RenamedFolder final : public RemoteStaging {
 public:
  using RemoteStaging::RemoteStaging;

  ~RenamedFolder() override {
    if (is_made_ && !holds_old_)
      IfPossible([&] { remote_.With(Stopped()).RemoveTree(workspace_); });
  }

  std::unique_ptr<Output> Create(const std::string& name) override {
    Make();
    return WriteDirectly(remote_, JoinKeys(new_, name), workspace_);
  }

  void Publish() override {
    Make();
    const Remote remote = remote_.With({});  // Stopping halfway would leave no folder at all.
    std::string old;
    if (remote.Move(new_, key_, Intent::kReplace)) return;
    if (if_exists_ == IfExists::kRefuse) FailAsOccupied(label_);
    holds_old_ = true;
    try {
      // Another run may slip its folder into the gap.
      for (int turn = 1; turn == 1 || !remote.Move(new_, key_, Intent::kCreate); ++turn) {
        old = JoinKeys(workspace_, fmt::format("old-{}", turn));
        remote.Move(key_, old, Intent::kCreate);
      }
      holds_old_ = false;
    } catch (const Error& error) {
      const auto restore = [&] {
        if (remote.HasFolder(old) && !remote.Move(old, key_, Intent::kCreate))
          FailAsExisting(label_);
      };
      // Only a plain refusal rules out that a rename is still to land.
      holds_old_ = !IfPossible(restore) || !old.ends_with("old-1") ||
                   error.kind() == ErrorKind::kOutcomeUnknown;
      if (!holds_old_) throw;
      throw Error(ErrorKind::kOutcomeUnknown, error.what(),
                  fmt::format("if {} is missing, its old and new files are in {}", label_,
                              remote.Label(workspace_)));
    }
  }

 private:
  void Make() {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(is_made_, true)) return;
    remote_.MakeFolder(new_);
    remote_.CopyAccess(key_, new_);
  }

  std::string workspace_ = HiddenKey(ParentKey(key_));
  std::string new_ = JoinKeys(workspace_, "new");
  std::mutex mutex_;
  bool is_made_ = false;
  bool holds_old_ = false;
};

/// Uploads each file as a draft, and completes them all at the end.
class CompletedFolder final : public RemoteStaging {
 public:
  using RemoteStaging::RemoteStaging;

  ~CompletedFolder() override {
    for (const Draft& draft : drafts_) {
      if (!remote_.Abandon(draft)) break;
    }
  }

  std::unique_ptr<Output> Create(const std::string& name) override {
    remote_.RequireCreateOnly(key_, /*in_parts=*/false);  // For the marker.
    const auto keep = [this](Upload& upload) {
      const Draft& draft = upload.Finish();
      const std::scoped_lock lock(mutex_);
      drafts_.push_back(draft);
      upload.Release();
    };
    return MakeOutput(
        std::make_shared<Upload>(remote_, JoinKeys(key_, name), key_, Intent::kScratch), keep);
  }

  void Publish() override {
    if (if_exists_ == IfExists::kAdd && drafts_.size() == 1 && !IsBeingPublished()) {
      if (!remote_.Commit(drafts_.front(), Intent::kReplace)) FailAsExisting(label_);
      drafts_.clear();
      return;
    }
    Publication publication(remote_, key_, if_exists_ == IfExists::kReplace);
    const std::vector<std::string> old = OldKeys();
    publication.Apply(std::exchange(drafts_, {}), old);
  }

 private:
  [[nodiscard]] bool IsBeingPublished() const {
    return remote_.Stat(JoinKeys(key_, kPublishingMarker)).has_value();
  }

  /// What has to go.
  [[nodiscard]] std::vector<std::string> OldKeys() const {
    if (if_exists_ == IfExists::kAdd) return {};
    std::set<std::string> keys;
    for (const Object& object : remote_.Descendants(key_)) {
      if (object.name == kPublishingMarker) continue;
      if (if_exists_ == IfExists::kRefuse) FailAsOccupied(label_);
      keys.insert(JoinKeys(key_, object.name) + (object.is_folder ? "/" : ""));
    }
    for (const Draft& draft : drafts_) keys.erase(draft.key);
    return {keys.begin(), keys.end()};
  }

  std::mutex mutex_;
  std::vector<Draft> drafts_;
};

}  // namespace

std::unique_ptr<Staging> StageFile(const std::string& url, IfExists if_exists,
                                   const std::stop_token& stop) {
  const Url place = Url::Parse(url);
  if (if_exists != IfExists::kReplace && Remote(place, stop).Stat(place.key)) FailAsExisting(url);
  return std::make_unique<StagedFile>(url, if_exists, stop);
}

std::unique_ptr<Staging> StageFolder(const std::string& url, IfExists if_exists,
                                     const std::stop_token& stop) {
  const Url place = Url::Parse(url);
  const Remote remote(place, stop);
  const Shape shape = remote::Inspect(url, stop).shape;
  if (shape == Shape::kFile) FailAsNoFolder(url);
  const bool renames = remote.has_folders() && if_exists != IfExists::kAdd;
  if (shape == Shape::kFolder && if_exists == IfExists::kRefuse &&
      !remote::List(url, stop).empty() &&
      // The same copy again is the way to finish one that was cut off.
      (renames || !remote.Stat(JoinKeys(place.key, kPublishingMarker)))) {
    FailAsOccupied(url);
  }
  if (!renames) return std::make_unique<CompletedFolder>(url, if_exists, stop);
  if (place.key.empty()) {
    throw Error(fmt::format("{} is the root, so it cannot be swapped for the finished folder", url),
                "name a folder inside it");
  }
  return std::make_unique<RenamedFolder>(url, if_exists, stop);
}

}  // namespace caravan::storage::remote
