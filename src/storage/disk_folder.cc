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
#include "storage/unfinished.h"

namespace caravan::storage {
namespace {

/// A file that has a name of no meaning until it is placed, and is removed if it never is.
class DraftOutput final : public Output {
 public:
  DraftOutput(fs::path draft, const fs::path& label, std::function<void(const fs::path&)> place)
      : draft_(std::move(draft)), place_(std::move(place)) {
    MakeFolders(draft_.parent_path());
    Descriptor file = Descriptor::Open(draft_, O_WRONLY | O_CREAT | O_EXCL);
    if (!file) Fail("create", label);
    output_ = MakeDiskOutput(std::move(file), label);
  }
  ~DraftOutput() override { unlink(draft_.c_str()); }

  void Write(const arrow::BufferVector& buffers) override { output_->Write(buffers); }

  void Close() override {
    output_->Close();
    place_(draft_);
  }

 private:
  fs::path draft_;
  std::function<void(const fs::path&)> place_;
  std::unique_ptr<Output> output_;
};

/// Calls `make`, which says whether it made `path`, once that has a folder. Returns errno or 0.
int Place(const fs::path& path, const std::function<bool()>& make) {
  // Another thread's Remove() may take the folder away for being empty.
  for (int tries = 3;; --tries) {
    MakeFolders(path.parent_path());
    if (make()) return 0;
    if (errno != ENOENT || tries == 0) return errno;
  }
}

/// Those that are still there.
void SyncFiles(const std::vector<fs::path>& paths) {
  // The disk gets them all before the first wait.
  for (const bool waits : {false, true}) {
    for (const fs::path& path : paths) {
      const auto file = Descriptor::Open(path, O_RDONLY);
      if (!file && errno == ENOENT) continue;
      if (!file || (waits && fsync(file.number()) != 0)) Fail("write", path);
      if (!waits) sync_file_range(file.number(), 0, 0, SYNC_FILE_RANGE_WRITE);
    }
  }
}

void WriteText(Output& output, std::string_view bytes) {
  output.Write({std::make_shared<arrow::Buffer>(bytes)});
}

class DiskFolder final : public Folder {
 public:
  explicit DiskFolder(std::string path) : label_(std::move(path)), root_(Resolve(label_)) {}

  [[nodiscard]] std::string label() const override { return label_; }
  [[nodiscard]] bool is_remote() const override { return false; }

  std::optional<int64_t> Size(const std::string& name) override {
    const fs::path path = root_ / name;
    if (struct stat status{}; stat(path.c_str(), &status) == 0) return status.st_size;
    if (errno != ENOENT && errno != ENOTDIR) Fail("use", path);
    return std::nullopt;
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
    if (descriptor < 0 && (errno == ENOENT || errno == ENOTDIR)) return nullptr;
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
    return CreateLarge(name, [&](Output& output) { WriteText(output, bytes); });
  }

  bool CreateLarge(const std::string& name, const std::function<void(Output&)>& write) override {
    const fs::path path = root_ / name;
    int code = 0;
    const auto output = Start(path, [&](const fs::path& draft) {
      code = Place(path, [&] { return link(draft.c_str(), path.c_str()) == 0; });
    });
    write(*output);
    output->Close();
    if (code != 0 && code != EEXIST) Fail("create", path, code);
    // Also for another's file, which the caller may now build on.
    AfterPublishing(path, [&] { SyncFolder(path.parent_path()); });
    return code == 0;
  }

  void Overwrite(const std::string& name, std::string_view bytes) override {
    const auto output = Write(name);
    WriteText(*output, bytes);
    output->Close();
    SyncFolder((root_ / name).parent_path());
  }

  std::unique_ptr<Output> Write(const std::string& name) override {
    const fs::path path = root_ / name;
    return Start(path, [this, path](const fs::path& draft) {
      const int code = Place(path, [&] { return rename(draft.c_str(), path.c_str()) == 0; });
      if (code != 0) Fail("write", path, code);
      const std::scoped_lock lock(mutex_);
      unsynced_.insert(path.parent_path());
    });
  }

  std::unique_ptr<Output> WriteOwn(const std::string& name) override {
    const fs::path path = root_ / name;
    Descriptor file;
    const int code = Place(path, [&] {
      file = Descriptor::Open(path, O_WRONLY | O_CREAT | O_EXCL);
      return static_cast<bool>(file);
    });
    if (code != 0) Fail("create", path, code);
    const std::scoped_lock lock(mutex_);
    unsynced_.insert(path.parent_path());
    return MakeDiskOutput(std::move(file), path, [this, path] {
      const std::scoped_lock later(mutex_);
      unsynced_files_.push_back(path);
    });
  }

  void Flush() override {
    const std::scoped_lock lock(mutex_);
    // A second fsync() would succeed, although the bytes are lost.
    if (sync_failure_) std::rethrow_exception(sync_failure_);
    try {
      SyncFiles(std::exchange(unsynced_files_, {}));
    } catch (const Error&) {
      sync_failure_ = std::current_exception();
      throw;
    }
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
  std::unique_ptr<Output> Start(const fs::path& path, std::function<void(const fs::path&)> place) {
    if (sweeps_.IsDue()) Sweep();
    return std::make_unique<DraftOutput>(root_ / kUnfinished / RandomId(), path, std::move(place));
  }

  void Sweep() const {
    std::error_code ignored;  // The next sweep tries again.
    for (const auto& draft : fs::directory_iterator(root_ / kUnfinished, ignored)) {
      struct stat status{};
      if (lstat(draft.path().c_str(), &status) != 0) continue;
      if (IsAbandoned(Time(std::chrono::seconds(status.st_mtime)))) unlink(draft.path().c_str());
    }
  }

  void Walk(const std::string& prefix, const std::string& after, std::vector<Listed>& listed) {
    std::error_code error;
    fs::directory_iterator entry(root_ / prefix, error);
    for (; !error && entry != fs::directory_iterator(); entry.increment(error)) {
      const std::string name = prefix + entry->path().filename().string();
      if (std::error_code gone; entry->is_directory(gone)) {
        // The first is the file system's own, and closed to all but root.
        if (name != "lost+found" && name != kUnfinished) Walk(name + '/', after, listed);
      } else if (const auto size = name > after ? Size(name) : std::nullopt) {
        listed.push_back({name, *size});
      }
    }
    if (error && error.value() != ENOENT) Fail("list", root_ / prefix, error.value());
  }

  std::string label_;
  fs::path root_;
  std::mutex mutex_;
  std::set<fs::path> unsynced_;  // Folders.
  std::vector<fs::path> unsynced_files_;
  std::exception_ptr sync_failure_;
  SweepTimer sweeps_;
};

}  // namespace

std::unique_ptr<Folder> OpenDiskFolder(const std::string& path) {
  return std::make_unique<DiskFolder>(path);
}

}  // namespace caravan::storage
