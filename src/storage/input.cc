#include "storage/input.h"

#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <poll.h>
#include <unistd.h>

#include "core/batch.h"
#include "core/error.h"
#include "core/job.h"
#include "storage/posix.h"
#include "storage/remote/places.h"

namespace caravan::storage {
namespace {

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

int64_t ReadPipe(const Descriptor& pipe, char* out, int64_t size, const std::string& label,
                 const std::stop_token& stop) {
  constexpr int kPatienceMs = 50;
  while (true) {
    pollfd waiting{.fd = pipe.number(), .events = POLLIN};
    const int ready = poll(&waiting, 1, kPatienceMs);
    ThrowIfStopped(stop);
    if (ready == 0) continue;
    const int64_t got = ready < 0 ? -1 : read(pipe.number(), out, size);
    if (got >= 0) return got;
    if (errno != EINTR && errno != EAGAIN) Fail("read", label);
  }
}

}  // namespace

std::shared_ptr<arrow::io::InputStream> OpenStream(const Entry& file, std::stop_token stop) {
  if (IsRemote(file.path)) return remote::Locate(file, stop).Stream();
  if (file.shape != Shape::kStream) return OpenSeekable(file);
  // Without O_NONBLOCK, opening a named pipe would wait for its writer, deaf to cancellation.
  const auto pipe = std::make_shared<Descriptor>(
      file.path == "-" ? Descriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0))
                       : Descriptor::Open(file.path, O_RDONLY | O_NONBLOCK));
  if (!*pipe) Fail("read", file.label());
  return StreamOf([pipe, label = file.label(), stop = std::move(stop)](char* out, int64_t size) {
    return ReadPipe(*pipe, out, size, label, stop);
  });
}

std::shared_ptr<arrow::io::RandomAccessFile> OpenSeekable(const Entry& file, std::stop_token stop) {
  if (IsRemote(file.path)) return remote::Locate(file, stop).Open();
  if (file.shape == Shape::kStream) return Spool(*OpenStream(file, std::move(stop)));
  const int descriptor = open(file.path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) Fail("read", file.path);
  return Unwrap(arrow::io::ReadableFile::Open(descriptor), file.path);
}

std::shared_ptr<arrow::io::RandomAccessFile> Prefetch(
    std::shared_ptr<arrow::io::RandomAccessFile> file, const std::vector<Extent>& extents) {
  const Download* const download = Download::Behind(*file);
  if (download == nullptr) return file;
  std::vector<arrow::io::ReadRange> ranges;
  ranges.reserve(extents.size());
  for (const auto [offset, length] : extents) ranges.push_back({offset, length});
  return download->Open(std::move(ranges));
}

std::shared_ptr<arrow::io::RandomAccessFile> Spool(arrow::io::InputStream& stream) {
  const Descriptor file = TemporaryFile();
  const std::string context = "cannot keep the input in a temporary file";
  while (true) {
    const auto bytes = Unwrap(stream.Read(kBatchBytes), context);
    if (bytes->size() == 0)
      return Unwrap(arrow::io::ReadableFile::Open(dup(file.number())), context);
    WriteAll(file, {bytes}, TemporaryLabel());
  }
}

std::shared_ptr<arrow::io::InputStream> StreamOf(std::function<int64_t(char*, int64_t)> read) {
  return std::make_shared<FunctionStream>(std::move(read));
}

}  // namespace caravan::storage
