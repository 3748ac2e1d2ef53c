#include "files/read/storage.h"

#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <system_error>

#include "core/batch.h"
#include "core/error.h"
#include "core/job.h"

namespace caravan::files {
namespace {

[[noreturn]] void Fail(std::string_view path, int code = errno) {
  throw Error(fmt::format("cannot read {}: {}", path, std::generic_category().message(code)));
}

class FunctionStream final : public arrow::io::InputStream {
 public:
  explicit FunctionStream(std::function<int64_t(char*, int64_t)> read) : read_(std::move(read)) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  [[nodiscard]] bool closed() const override { return false; }
  [[nodiscard]] arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Result<int64_t> Read(int64_t size, void* out) override {
    int64_t filled = 0;
    while (filled < size && !ended_) {
      const int64_t got = read_(static_cast<char*>(out) + filled, size - filled);
      ended_ = got == 0;
      filled += got;
    }
    position_ += filled;
    return filled;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override {
    ARROW_ASSIGN_OR_RAISE(auto buffer, arrow::AllocateResizableBuffer(size));
    ARROW_ASSIGN_OR_RAISE(const int64_t filled, Read(size, buffer->mutable_data()));
    ARROW_RETURN_NOT_OK(buffer->Resize(filled));
    return buffer;
  }

 private:
  std::function<int64_t(char*, int64_t)> read_;
  int64_t position_ = 0;
  bool ended_ = false;
};

class Pipe {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for its writer, deaf to cancellation.
  explicit Pipe(const Entry& file)
      : label_(file.label()),
        descriptor_(file.path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                     : open(file.path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
    if (descriptor_ < 0) Fail(label_);
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() { close(descriptor_); }

  int64_t Read(char* out, int64_t size, const std::stop_token& stop) const {
    constexpr int kPatienceMs = 50;
    while (true) {
      pollfd waiting{.fd = descriptor_, .events = POLLIN};
      const int ready = poll(&waiting, 1, kPatienceMs);
      ThrowIfStopped(stop);
      if (ready == 0) continue;
      const int64_t got = ready < 0 ? -1 : read(descriptor_, out, size);
      if (got >= 0) return got;
      if (errno != EINTR && errno != EAGAIN) Fail(label_);
    }
  }

 private:
  std::string label_;
  int descriptor_;
};

}  // namespace

std::optional<Entry> Stat(const std::string& path) {
  if (path == "-") return Entry{path, Entry::Type::kPipe};
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
    Fail(path);
  }
  if (S_ISDIR(status.st_mode)) return Entry{path, Entry::Type::kFolder};
  if (S_ISREG(status.st_mode)) return Entry{path, Entry::Type::kFile, status.st_size};
  return Entry{path, Entry::Type::kPipe};
}

std::vector<Entry> List(const std::string& folder) {
  std::error_code error;
  const std::filesystem::directory_iterator children(folder.empty() ? "." : folder, error);
  if (error) Fail(folder, error.value());
  std::vector<Entry> entries;
  for (const auto& child : children) {
    const std::string name = child.path().filename();
    if (name.starts_with('.')) continue;
    const std::string path = folder.empty() && name != "-" ? name : child.path().string();
    auto entry = Stat(path);
    if (!entry) Fail(path, ENOENT);
    entries.push_back(std::move(*entry));
  }
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return strverscmp(a.path.c_str(), b.path.c_str()) < 0;
  });
  return entries;
}

std::shared_ptr<arrow::io::InputStream> OpenStream(const Entry& file, std::stop_token stop) {
  if (file.type != Entry::Type::kPipe) return OpenSeekable(file, std::move(stop));
  return StreamOf([pipe = std::make_shared<Pipe>(file), stop = std::move(stop)](
                      char* out, int64_t size) { return pipe->Read(out, size, stop); });
}

std::shared_ptr<arrow::io::RandomAccessFile> OpenSeekable(const Entry& file, std::stop_token stop) {
  if (file.type == Entry::Type::kPipe) return Spool(*OpenStream(file, std::move(stop)));
  const int descriptor = open(file.path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) Fail(file.path);
  return Unwrap(arrow::io::ReadableFile::Open(descriptor), file.path);
}

std::shared_ptr<arrow::io::RandomAccessFile> Spool(arrow::io::InputStream& stream) {
  std::string path = std::filesystem::temp_directory_path() / "caravan-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) Fail(path);
  unlink(path.c_str());
  const std::string context = "cannot keep the input in a temporary file";
  const auto writer = Unwrap(arrow::io::FileOutputStream::Open(descriptor), context);
  while (true) {
    const auto bytes = Unwrap(stream.Read(kBatchBytes), context);
    if (bytes->size() == 0) return Unwrap(arrow::io::ReadableFile::Open(dup(descriptor)), context);
    Check(writer->Write(bytes), context);
  }
}

std::shared_ptr<arrow::io::InputStream> StreamOf(std::function<int64_t(char*, int64_t)> read) {
  return std::make_shared<FunctionStream>(std::move(read));
}

}  // namespace caravan::files
