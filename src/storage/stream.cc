#include <unistd.h>

#include <chrono>
#include <stdexcept>
#include <thread>

#include "core/job.h"
#include "storage/posix.h"
#include "storage/storage.h"

namespace caravan::storage {
namespace {

/// A write to a full pipe must not block, or Ctrl-C would wait for the reader.
constexpr int kStreamFlags = O_WRONLY | O_NONBLOCK;
constexpr int kPipeBytes = 1 << 20;

Descriptor OpenStandardOutput() {
  Descriptor shared(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  if (!shared) Fail("write", "standard output");
  if (fcntl(shared.number(), F_GETPIPE_SZ) < 0) return shared;
  // Opened anew, since O_NONBLOCK on the inherited pipe would reach the other processes on it.
  Descriptor own = Descriptor::Open(shared.path(), kStreamFlags);
  return own ? std::move(own) : std::move(shared);
}

Descriptor OpenWhenRead(const std::string& path, const std::stop_token& stop) {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    if (auto stream = Descriptor::Open(path, kStreamFlags)) return stream;
    if (const int code = errno; code != ENXIO || !fs::is_fifo(path)) Fail("open", path, code);
    ThrowIfStopped(stop);
  }
}

class StreamOutput final : public Output {
 public:
  StreamOutput(const std::string& path, const std::stop_token& stop)
      : label_(path == "-" ? "standard output" : path),
        stop_(stop),
        stream_(path == "-" ? OpenStandardOutput() : OpenWhenRead(path, stop)) {
    fcntl(stream_.number(), F_SETPIPE_SZ, kPipeBytes);  // Fewer wake-ups, if it is a pipe.
  }

  void Write(const arrow::BufferVector& buffers) override {
    WriteAll(stream_, buffers, label_, stop_);
  }
  void Close() override { stream_ = Descriptor(); }

 private:
  std::string label_;
  std::stop_token stop_;
  Descriptor stream_;
};

class Stream final : public Staging {
 public:
  Stream(std::string path, std::stop_token stop) : path_(std::move(path)), stop_(std::move(stop)) {}

  std::unique_ptr<Output> Create(const std::string& /*name*/) override {
    return std::make_unique<StreamOutput>(path_, stop_);
  }
  std::string ScratchPath() override { throw std::logic_error("a stream has no scratch space"); }
  void Publish() override {}

 private:
  std::string path_;
  std::stop_token stop_;
};

}  // namespace

std::unique_ptr<Staging> PassThrough(const std::string& path, std::stop_token stop) {
  return std::make_unique<Stream>(path, std::move(stop));
}

}  // namespace caravan::storage
