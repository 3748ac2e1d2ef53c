#include "spark/channel.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/util/io_util.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>

#include "core/error.h"

namespace caravan::spark {
namespace {

constexpr int kPollMilliseconds = 50;

void WriteAll(int descriptor, std::string_view bytes) {
  Check(arrow::internal::FileWrite(descriptor, reinterpret_cast<const uint8_t*>(bytes.data()),
                                   std::ssize(bytes)),
        "cannot hand the rows over");
}

}  // namespace

/// Never comes to an end, which Arrow would take for that of a whole stream.
class Channel::Input final : public arrow::io::InputStream {
 public:
  explicit Input(Job& job) : job_(job) {}

  std::string ReadLine() {
    for (size_t seen = 0;;) {
      if (const size_t end = ahead_.find('\n', seen); end != std::string::npos) {
        std::string line = ahead_.substr(0, end);
        ahead_.erase(0, end + 1);
        return line;
      }
      seen = ahead_.size();
      std::array<char, 16 << 10> more{};
      ahead_.append(more.data(), ReadSome(more.data(), more.size()));
    }
  }

  arrow::Result<int64_t> Read(int64_t size, void* out) override {
    char* const bytes = static_cast<char*>(out);
    size_t done = ahead_.copy(bytes, size);
    ahead_.erase(0, done);
    while (std::cmp_less(done, size)) done += ReadSome(bytes + done, size - done);
    position_ += size;
    return size;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override {
    std::shared_ptr<arrow::Buffer> buffer = Unwrap(arrow::AllocateBuffer(size));
    Unwrap(Read(size, buffer->mutable_data()));
    return buffer;
  }

  [[nodiscard]] arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  [[nodiscard]] bool closed() const override { return false; }

 private:
  size_t ReadSome(char* out, size_t most) {
    pollfd request{STDIN_FILENO, POLLIN, 0};
    while (poll(&request, 1, kPollMilliseconds) <= 0) job_.ThrowIfCancelled();
    const ssize_t size = read(STDIN_FILENO, out, most);
    if (size <= 0) throw Error(ErrorKind::kCancelled, "cancelled");
    return size;
  }

  Job& job_;
  std::string ahead_;
  int64_t position_ = 0;
};

StreamWriter::StreamWriter(int descriptor, const arrow::Schema& schema) : descriptor_(descriptor) {
  WriteAll(descriptor_, std::string_view(*Unwrap(arrow::ipc::SerializeSchema(schema))));
}

void StreamWriter::Write(const arrow::RecordBatch& batch) const {
  // In one piece, since each write wakes the reader.
  WriteAll(descriptor_, std::string_view(*Unwrap(arrow::ipc::SerializeRecordBatch(
                            batch, arrow::ipc::IpcWriteOptions()))));
}

void StreamWriter::End() const { WriteAll(descriptor_, {"\xff\xff\xff\xff\0\0\0\0", 8}); }

Channel::Channel(Job& job)
    : input_(std::make_shared<Input>(job)), watcher_([&job](const std::stop_token& done) {
        // With no events asked for, only a hang-up is reported.
        for (pollfd request{STDIN_FILENO, 0, 0}; !done.stop_requested();) {
          if (poll(&request, 1, kPollMilliseconds) > 0) return job.Cancel();
        }
      }) {
  constexpr int kPipeBytes = 1 << 20;  // A whole batch, so that neither end waits for the other.
  fcntl(STDIN_FILENO, F_SETPIPE_SZ, kPipeBytes);
  fcntl(STDOUT_FILENO, F_SETPIPE_SZ, kPipeBytes);
}

std::string Channel::ReadLine() { return input_->ReadLine(); }

std::shared_ptr<arrow::Schema> Channel::ReadStream(
    const std::function<void(const arrow::RecordBatch&)>& handle) {
  auto options = arrow::ipc::IpcReadOptions::Defaults();
  options.use_threads = false;
  const auto reader = Unwrap(arrow::ipc::RecordBatchStreamReader::Open(input_, options));
  while (const auto batch = Unwrap(reader->Next())) handle(*batch);
  return reader->schema();
}

void Channel::WriteLine(const std::string& line) {
  if (const auto stream = std::exchange(stream_, std::nullopt)) stream->End();
  WriteAll(STDOUT_FILENO, line + '\n');
}

const StreamWriter& Channel::BeginStream(const arrow::Schema& schema) {
  return stream_.emplace(STDOUT_FILENO, schema);
}

}  // namespace caravan::spark
