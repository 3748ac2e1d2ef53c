#include <unistd.h>

#include <cstdio>

#include "core/names.h"
#include "storage/posix.h"
#include "storage/remote/places.h"
#include "storage/storage.h"
#include "storage/workspace.h"

namespace caravan::storage {
namespace {

class StagedFile final : public Staging {
 public:
  StagedFile(const std::string& path, IfExists if_exists)
      : label_(path),
        target_(Resolve(path)),
        replace_(if_exists == IfExists::kReplace),
        workspace_(NearestFolder(target_)) {
    if (!replace_ && Stat(target_)) FailAsExisting(label_);
  }

  std::unique_ptr<Output> Create(const std::string& /*name*/) override {
    Workspace::Sweep(workspace_.parent());
    // A file without a name vanishes with its process, but not every file system has them.
    file_ = Descriptor::Open(workspace_.parent(), O_WRONLY | O_TMPFILE);
    if (!file_) file_ = Descriptor::Open(hidden_ = ScratchPath(), O_WRONLY | O_CREAT | O_EXCL);
    if (!file_) Fail("create", label_);
    return MakeDiskOutput(Descriptor(fcntl(file_.number(), F_DUPFD_CLOEXEC, 0)), label_);
  }

  std::string ScratchPath() override { return workspace_.path() / RandomId(); }

  void Publish() override {
    MakeFolders(target_.parent_path());
    replace_ ? Replace() : PublishAsNew();
    AfterPublishing(label_, [&] { SyncFolder(target_.parent_path()); });
  }

 private:
  void Replace() {
    if (hidden_.empty()) LinkAs(hidden_ = ScratchPath());
    CopyAccess(target_, hidden_);
    if (std::rename(hidden_.c_str(), target_.c_str()) != 0) Fail("replace", label_);
  }

  /// Some file systems have no hard links, and others no rename that refuses to overwrite.
  void PublishAsNew() const {
    if (hidden_.empty() ||
        renameat2(AT_FDCWD, hidden_.c_str(), AT_FDCWD, target_.c_str(), RENAME_NOREPLACE) != 0) {
      LinkAs(target_);
    }
  }

  void LinkAs(const fs::path& name) const {
    if (linkat(AT_FDCWD, file_.path().c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      if (errno == EEXIST) FailAsExisting(label_);
      Fail("create", label_);
    }
  }

  std::string label_;
  fs::path target_;
  bool replace_;
  Workspace workspace_;
  Descriptor file_;
  fs::path hidden_;  // The file's name in the workspace, if it has one.
};

}  // namespace

std::unique_ptr<Staging> StageFile(const std::string& path, IfExists if_exists,
                                   const std::stop_token& stop) {
  if (IsRemote(path)) return remote::StageFile(path, if_exists, stop);
  return std::make_unique<StagedFile>(path, if_exists);
}

}  // namespace caravan::storage
