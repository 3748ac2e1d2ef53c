#include <unistd.h>

#include <cstdio>

#include "core/names.h"
#include "storage/posix.h"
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
    if (!file_) file_ = Descriptor::Open(ScratchPath(), O_WRONLY | O_CREAT | O_EXCL);
    if (!file_) Fail("create", label_);
    return MakeDiskOutput(Descriptor(fcntl(file_.number(), F_DUPFD_CLOEXEC, 0)), label_);
  }

  std::string ScratchPath() override { return workspace_.path() / RandomId(); }

  void Publish() override {
    MakeFolders(target_.parent_path());
    if (replace_) {
      const fs::path hidden = ScratchPath();
      LinkAs(hidden);
      CopyAccess(target_, hidden);
      if (std::rename(hidden.c_str(), target_.c_str()) != 0) Fail("replace", label_);
    } else {
      LinkAs(target_);
    }
    SyncFolder(target_.parent_path());
  }

 private:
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
};

}  // namespace

std::unique_ptr<Staging> StageFile(const std::string& path, IfExists if_exists) {
  return std::make_unique<StagedFile>(path, if_exists);
}

}  // namespace caravan::storage
