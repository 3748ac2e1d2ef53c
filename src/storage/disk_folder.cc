#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "core/error.h"
#include "core/names.h"
#include "storage/folder.h"
#include "storage/posix.h"

namespace caravan::storage {
namespace {

/// Files in the making. What a killed process left here can be listed and removed like any file.
constexpr const char* kUnfinished = "_unfinished";

class DiskFolder final : public Folder {
 public:
  explicit DiskFolder(std::string path) : label_(std::move(path)), root_(Resolve(label_)) {}

  [[nodiscard]] std::string label() const override { return label_; }
  [[nodiscard]] bool is_remote() const override { return false; }

  std::optional<int64_t> Size(const std::string& name) override {
    const auto status = Stat(root_ / name);
    return status ? std::optional(status->st_size) : std::nullopt;
  }

  std::optional<std::string> Read(const std::string& name) override {
    const auto file = Fetch(name);
    if (!file) return std::nullopt;
    const std::string context = "cannot read " + (root_ / name).string();
    std::string bytes(Unwrap(file->GetSize(), context), '\0');
    bytes.resize(Unwrap(file->Read(std::ssize(bytes), bytes.data()), context));
    return bytes;
  }

  std::shared_ptr<arrow::io::RandomAccessFile> Fetch(const std::string& name) override {
    const fs::path path = root_ / name;
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 && errno == ENOENT) return nullptr;
    if (descriptor < 0) Fail("read", path);
    return Unwrap(arrow::io::ReadableFile::Open(descriptor), path.string());
  }

  std::vector<Listed> List(const std::string& prefix, const std::string& after) override {
    std::vector<Listed> listed;
    Walk(prefix, after, listed);
    std::ranges::sort(listed, {}, &Listed::name);
    return listed;
  }

  bool Create(const std::string& name, std::string_view bytes) override {
    const fs::path path = root_ / name;
    const fs::path draft = Draft(path, bytes);
    const int code = link(draft.c_str(), path.c_str()) == 0 ? 0 : errno;
    unlink(draft.c_str());
    if (code != 0 && code != EEXIST) Fail("create", path, code);
    // Also for another's file, which the caller may now build on.
    AfterPublishing(path, [&] { SyncFolder(path.parent_path()); });
    return code == 0;
  }

  void Overwrite(const std::string& name, std::string_view bytes) override {
    const fs::path path = root_ / name;
    if (rename(Draft(path, bytes).c_str(), path.c_str()) != 0) Fail("write", path);
    SyncFolder(path.parent_path());
  }

  std::unique_ptr<Output> Write(const std::string& name) override {
    const fs::path path = root_ / name;
    auto output = Start(path);
    const std::scoped_lock lock(mutex_);
    unsynced_.insert(path.parent_path());
    return output;
  }

  void Flush() override {
    const std::scoped_lock lock(mutex_);
    for (; !unsynced_.empty(); unsynced_.erase(unsynced_.begin())) {
      if (Stat(*unsynced_.begin())) SyncFolder(*unsynced_.begin());
    }
  }

  void Remove(const std::string& name) override {
    const fs::path path = root_ / name;
    if (unlink(path.c_str()) != 0 && errno != ENOENT) Fail("remove", path);
    // The top ones stay, since other processes are about to write in them.
    if (std::ranges::count(name, '/') > 1) rmdir(path.parent_path().c_str());
  }

 private:
  static std::unique_ptr<Output> Start(const fs::path& path) {
    // Another thread's Remove() may take the folder away for being empty.
    for (int tries = 3;; --tries) {
      MakeFolders(path.parent_path());
      Descriptor file = Descriptor::Open(path, O_WRONLY | O_CREAT | O_TRUNC);
      if (file) return MakeDiskOutput(std::move(file), path);
      if (errno != ENOENT || tries == 0) Fail("create", path);
    }
  }

  /// A durable file with `bytes`, to be moved to `path`.
  [[nodiscard]] fs::path Draft(const fs::path& path, std::string_view bytes) const {
    MakeFolders(path.parent_path());
    fs::path draft = root_ / kUnfinished / RandomId();
    try {
      const auto output = Start(draft);
      output->Write({std::make_shared<arrow::Buffer>(bytes)});
      output->Close();
    } catch (const Error&) {
      unlink(draft.c_str());
      throw;
    }
    return draft;
  }

  void Walk(const std::string& prefix, const std::string& after, std::vector<Listed>& listed) {
    std::error_code error;
    fs::directory_iterator entry(root_ / prefix, error);
    for (; !error && entry != fs::directory_iterator(); entry.increment(error)) {
      const std::string name = prefix + entry->path().filename().string();
      if (std::error_code gone; entry->is_directory(gone)) {
        // It is the file system's own, and closed to all but root.
        if (name != "lost+found") Walk(name + '/', after, listed);
      } else if (const auto size = name > after ? Size(name) : std::nullopt) {
        listed.push_back({name, *size});
      }
    }
    if (error && error.value() != ENOENT) Fail("list", root_ / prefix, error.value());
  }

  std::string label_;
  fs::path root_;
  std::mutex mutex_;
  std::set<fs::path> unsynced_;
};

}  // namespace

std::unique_ptr<Folder> OpenDiskFolder(const std::string& path) {
  return std::make_unique<DiskFolder>(path);
}

}  // namespace caravan::storage
