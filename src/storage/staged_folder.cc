#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <thread>

#include "core/error.h"
#include "core/job.h"
#include "core/names.h"
#include "storage/posix.h"
#include "storage/remote/places.h"
#include "storage/storage.h"
#include "storage/workspace.h"

namespace caravan::storage {
namespace {

bool IsMountPoint(const fs::path& folder) {
  constexpr uint64_t kMountRoot = 0x2000;  // STATX_ATTR_MOUNT_ROOT, which older headers lack.
  struct statx status{};
  return statx(AT_FDCWD, folder.c_str(), 0, 0, &status) == 0 &&
         (status.stx_attributes & kMountRoot) != 0;
}

/// Hard-links the files of `from` that `to` lacks, in folders like theirs.
void LinkTree(const fs::path& from, const fs::path& to) {
  for (const std::string& name : List(from)) {
    const fs::path old = from / name;
    const fs::path twin = to / name;
    if (name.ends_with('/')) {
      if (mkdir(twin.c_str(), 0777) != 0 && errno != EEXIST) Fail("keep", old);
      CopyAccess(old, twin);
    } else if (link(old.c_str(), twin.c_str()) != 0 && errno != EEXIST) {
      Fail("keep", old);
    }
  }
}

void SyncTree(const fs::path& root) {
  for (const std::string& name : List(root)) {
    if (name.ends_with('/')) SyncFolder(root / name);
  }
  SyncFolder(root);
}

/// Builds the whole folder beside its place, and moves it there in one step.
class StagedFolder final : public Staging {
 public:
  StagedFolder(const std::string& path, IfExists if_exists, std::stop_token stop)
      : label_(path),
        target_(Resolve(path)),
        if_exists_(if_exists),
        stop_(std::move(stop)),
        workspace_(NearestFolder(target_)) {
    const Shape shape = Inspect(target_).shape;
    if (shape == Shape::kNothing) return;
    if (shape != Shape::kFolder) FailAsNoFolder(label_);
    if (if_exists_ == IfExists::kRefuse && !List(target_).empty()) FailAsOccupied(label_);
    if (const bool current = target_ == fs::current_path(); current || IsMountPoint(target_)) {
      throw Error(fmt::format("{} is {}, so it cannot be swapped for the finished folder", label_,
                              current ? "the current folder" : "a mount point"),
                  fmt::format("name a folder inside it, such as {}/",
                              (fs::path(label_) / "export").string()));
    }
  }

  std::unique_ptr<Output> Create(const std::string& name) override {
    const fs::path label = fs::path(label_) / name;
    auto file = Descriptor::Open(MakeRoomFor(name), O_WRONLY | O_CREAT | O_EXCL);
    if (!file) Fail("create", label);
    return MakeDiskOutput(std::move(file), label);
  }

  void Adopt(const std::string& path, const std::string& name) override {
    if (std::rename(path.c_str(), MakeRoomFor(name).c_str()) != 0) {
      Fail("create", fs::path(label_) / name);
    }
  }

  std::string ScratchPath() override { return Root().parent_path() / RandomId(); }

  void Publish() override {
    const fs::path root = Root();
    SyncTree(root);
    MakeFolders(target_.parent_path());
    // This succeeds only where there is nothing, or an empty folder.
    if (std::rename(root.c_str(), target_.c_str()) != 0) {
      if (errno != ENOTEMPTY && errno != EEXIST) Fail("create", label_);
      if (if_exists_ == IfExists::kRefuse) FailAsOccupied(label_);
      const Descriptor lock = LockTarget();
      if_exists_ == IfExists::kAdd ? Add(root) : Exchange(root);
    }
    AfterPublishing(label_, [&] { SyncFolder(target_.parent_path()); });
  }

 private:
  fs::path Root() {
    const std::scoped_lock lock(mutex_);
    if (root_.empty()) {
      Workspace::Sweep(workspace_.parent());
      Workspace::Sweep(target_);
      const fs::path root = workspace_.path() / "new";
      if (mkdir(root.c_str(), 0777) != 0) Fail("create", label_);
      CopyAccess(target_, root);
      root_ = root;
    }
    return root_;
  }

  fs::path MakeRoomFor(const std::string& name) {
    fs::path path = Root() / name;
    std::error_code error;
    fs::create_directories(path.parent_path(), error);
    if (error) Fail("create", fs::path(label_) / name, error.value());
    return path;
  }

  /// Makes runs that publish to one folder take turns, so that none drops another's files.
  [[nodiscard]] Descriptor LockTarget() const {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      if (Descriptor lock = TryLockFolder(target_)) return lock;
      if (errno != EWOULDBLOCK) Fail("lock", label_);
      ThrowIfStopped(stop_);
    }
  }

  void Add(const fs::path& root) const {
    if (const auto names = List(root); names.size() == 1) {  // One file needs no swap.
      LinkTree(root, target_);
      AfterPublishing(label_, [&] { SyncFolder(target_); });
      return;
    }
    LinkTree(target_, root);
    SyncTree(root);
    const Descriptor lock = TryLockFolder(root);  // It is about to be the target.
    Exchange(root);
    // Whatever another program added in the meantime.
    AfterPublishing(label_, [&] { LinkTree(root, target_); });
  }

  /// Leaves the old folder in the workspace, and so to be removed.
  void Exchange(const fs::path& root) const {
    if (renameat2(AT_FDCWD, root.c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) == 0) return;
    if (errno != EINVAL) Fail("replace", label_);
    throw Error(fmt::format("the file system of {} cannot swap two folders in one step", label_),
                "write to a new folder");
  }

  std::string label_;
  fs::path target_;
  IfExists if_exists_;
  std::stop_token stop_;
  Workspace workspace_;
  std::mutex mutex_;
  fs::path root_;
};

}  // namespace

std::unique_ptr<Staging> StageFolder(const std::string& path, IfExists if_exists,
                                     std::stop_token stop) {
  if (IsRemote(path)) return remote::StageFolder(path, if_exists, stop);
  return std::make_unique<StagedFolder>(path, if_exists, std::move(stop));
}

}  // namespace caravan::storage
