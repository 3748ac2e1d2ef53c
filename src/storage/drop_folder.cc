#include "storage/drop_folder.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <fmt/format.h>
#include <unistd.h>

#include "core/error.h"
#include "storage/input.h"
#include "storage/posix.h"

namespace caravan::storage {
namespace {

constexpr const char* kInstructions = "instructions";

class Dropping final : public Staging {
 public:
  explicit Dropping(fs::path folder) : folder_(std::move(folder)) {}

  std::unique_ptr<Output> Create(const std::string& name) override {
    const fs::path path = folder_ / name;
    auto file = Descriptor::Open(path, O_WRONLY | O_CREAT | O_EXCL);
    if (!file || fchmod(file.number(), 0644) != 0) Fail("create", path);
    return MakeDiskOutput(std::move(file), path);
  }

  std::string ScratchPath() override { throw Error("a drop folder has no room for scratch files"); }
  void Publish() override {}

 private:
  fs::path folder_;
};

void SetMode(const fs::path& path, mode_t mode) {
  if (chmod(path.c_str(), mode) != 0) Fail("set the permissions of", path);
}

}  // namespace

DropFolder::DropFolder(Staging& staging, std::string_view instructions)
    : path_(staging.ScratchPath()) {
  if (mkdir(path_.c_str(), 0700) != 0) Fail("create", path_);
  const auto file = Dropping(path_).Create(kInstructions);
  file->Write({std::make_shared<arrow::Buffer>(instructions)});
  file->Close();
  SetMode(path_, 0733);
  SetMode(fs::path(path_).parent_path(), 0711);
}

std::vector<std::string> DropFolder::Close() {
  SetMode(path_, 0700);
  const fs::path folder = path_;
  // A file of this user's own shows what the umask and the folder make of one.
  const fs::path model = folder / kInstructions;
  fs::remove(model);
  struct stat ordinary{};
  const auto made = Descriptor::Open(model, O_WRONLY | O_CREAT | O_EXCL);
  if (!made || fstat(made.number(), &ordinary) != 0) Fail("create", model);

  std::vector<std::string> paths;
  for (const std::string& name : List(path_)) {
    if (name == kInstructions) continue;
    const fs::path path = folder / name;
    if (!fs::is_regular_file(fs::symlink_status(path)) || fs::hard_link_count(path) != 1) {
      throw Error(fmt::format("{} is not a plain file", path.string()));
    }
    if (lchown(path.c_str(), ordinary.st_uid, ordinary.st_gid) == 0) {
      SetMode(path, ordinary.st_mode & ALLPERMS);
    }
    paths.push_back(path);
  }
  return paths;
}

std::string ReadInstructions(const std::string& drop_folder) {
  const auto file = OpenSeekable({fs::path(drop_folder) / kInstructions});
  return Unwrap(file->ReadAt(0, Unwrap(file->GetSize())), drop_folder)->ToString();
}

std::unique_ptr<Staging> DropInto(const std::string& drop_folder) {
  return std::make_unique<Dropping>(drop_folder);
}

}  // namespace caravan::storage
