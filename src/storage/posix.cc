#include "storage/posix.h"

#include <arrow/buffer.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <span>
#include <tuple>
#include <vector>

#include "core/error.h"
#include "core/job.h"

namespace caravan::storage {
namespace {

class DiskOutput final : public Output {
 public:
  DiskOutput(Descriptor file, std::string label, std::function<void()> sync_later)
      : file_(std::move(file)), label_(std::move(label)), sync_later_(std::move(sync_later)) {}

  void Write(const arrow::BufferVector& buffers) override {
    WriteAll(file_, buffers, label_);
    for (const auto& buffer : buffers) size_ += buffer->size();
    // The disk works while rows are still coming, which leaves little for Close() to wait for.
    if (const int64_t whole = size_ - size_ % kWritebackBytes; whole > sent_) {
      sync_file_range(file_.number(), sent_, whole - sent_, SYNC_FILE_RANGE_WRITE);
      sent_ = whole;
    }
  }

  void Close() override {
    const bool is_put_off = sync_later_ && size_ < kWritebackBytes;
    // NFS reports a failed write when any descriptor is closed.
    if ((is_put_off ? close(dup(file_.number())) : fsync(file_.number())) != 0)
      Fail("write", label_);
    file_ = Descriptor();
    if (is_put_off) sync_later_();
  }

 private:
  static constexpr int64_t kWritebackBytes = 4 << 20;

  Descriptor file_;
  std::string label_;
  std::function<void()> sync_later_;
  int64_t size_ = 0;
  int64_t sent_ = 0;
};

}  // namespace

Descriptor::~Descriptor() {
  const int code = errno;
  if (number_ >= 0) close(number_);
  errno = code;
}

Descriptor Descriptor::Open(const fs::path& path, int flags) {
  return Descriptor(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, 0666));
}

fs::path Descriptor::path() const { return fmt::format("/proc/self/fd/{}", number_); }

void Fail(std::string_view verb, const fs::path& path, int code) {
  const bool full = code == ENOSPC || code == EDQUOT;
  throw Error(
      fmt::format("cannot {} {}: {}", verb, path.string(), std::generic_category().message(code)),
      full ? "make room on that disk, or write to another" : "");
}

void FailAsExisting(const std::string& path) {
  throw Error(fmt::format("{} already exists", path), "use --mode replace to overwrite it");
}

void FailAsOccupied(const std::string& folder) {
  throw Error(fmt::format("{} already exists and is not empty", folder),
              "use --mode replace to overwrite it, or --mode append to add to it");
}

void FailAsNoFolder(const std::string& path) {
  throw Error(fmt::format("{} is a file, but this copy makes a folder", path),
              "remove it, or choose another name");
}

void RequirePath(std::string_view place) {
  if (!place.starts_with("kafka://")) return;
  throw Error(ErrorKind::kUsage, "a kafka:// URL cannot stand for files or a store");
}

Descriptor TemporaryFile() {
  std::string path = fs::temp_directory_path() / "caravan-XXXXXX";
  Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (!file) Fail("create", TemporaryLabel());
  unlink(path.c_str());
  return file;
}

std::string TemporaryLabel() { return "a temporary file in " + fs::temp_directory_path().string(); }

std::optional<struct stat> Stat(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0) return status;
  if (errno != ENOENT) Fail("use", path);
  return std::nullopt;
}

fs::path Resolve(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(fs::absolute(path), error);
  if (error) Fail("use", path, error.value());
  if (!resolved.has_filename()) resolved = resolved.parent_path();
  if (!fs::is_symlink(resolved)) return resolved;
  return Resolve(resolved.parent_path() / fs::read_symlink(resolved));
}

fs::path NearestFolder(const fs::path& path) {
  fs::path folder = path.parent_path();
  while (!Stat(folder)) folder = folder.parent_path();
  if (eaccess(folder.c_str(), W_OK | X_OK) != 0) Fail("write in", folder);
  return folder;
}

void MakeFolders(const fs::path& folder) {
  if (Stat(folder)) return;
  MakeFolders(folder.parent_path());
  if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) Fail("create", folder);
  SyncFolder(folder.parent_path());
}

void SyncFolder(const fs::path& folder) {
  const auto handle = Descriptor::Open(folder, O_RDONLY | O_DIRECTORY);
  if (handle && fsync(handle.number()) == 0) return;
  // A drop box cannot be opened, and some file systems have nothing to sync for a folder.
  if (errno != EACCES && errno != EINVAL) Fail("sync", folder);
}

void AfterPublishing(const std::string& label, const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    throw Error(ErrorKind::kOutcomeUnknown,
                fmt::format("{} is in place, but: {}", label, error.what()),
                "check it before running this again");
  }
}

void CopyAccess(const fs::path& from, const fs::path& to) {
  const auto status = Stat(from);
  if (!status) return;
  if (chown(to.c_str(), status->st_uid, status->st_gid) != 0) {
    std::ignore = chown(to.c_str(), static_cast<uid_t>(-1), status->st_gid);
  }
  if (chmod(to.c_str(), status->st_mode & ALLPERMS) != 0) Fail("keep the permissions of", from);
}

void WriteAll(const Descriptor& file, const arrow::BufferVector& buffers, const std::string& label,
              const std::stop_token& stop) {
  std::vector<iovec> parts;
  for (const auto& buffer : buffers) {
    if (buffer->size() == 0) continue;
    parts.push_back({const_cast<uint8_t*>(buffer->data()), static_cast<size_t>(buffer->size())});
  }
  for (std::span<iovec> rest = parts; !rest.empty();) {
    ThrowIfStopped(stop);
    const auto count = static_cast<int>(std::min<size_t>(rest.size(), IOV_MAX));
    const ssize_t written = writev(file.number(), rest.data(), count);
    if (written < 0) {
      if (errno == EPIPE) throw Error(ErrorKind::kCancelled, label + " was closed by its reader");
      if (errno != EAGAIN && errno != EINTR) Fail("write", label);
      pollfd room{.fd = file.number(), .events = POLLOUT};
      poll(&room, 1, /*timeout=*/100);
    }
    for (size_t left = std::max<ssize_t>(written, 0); left > 0;) {
      iovec& part = rest.front();
      const size_t taken = std::min(left, part.iov_len);
      part = {static_cast<char*>(part.iov_base) + taken, part.iov_len - taken};
      left -= taken;
      if (part.iov_len == 0) rest = rest.subspan(1);
    }
  }
}

std::unique_ptr<Output> MakeDiskOutput(Descriptor file, std::string label,
                                       std::function<void()> sync_later) {
  return std::make_unique<DiskOutput>(std::move(file), std::move(label), std::move(sync_later));
}

}  // namespace caravan::storage
