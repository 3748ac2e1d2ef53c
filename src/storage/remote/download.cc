#include "storage/remote/download.h"

#include <arrow/buffer.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <future>
#include <span>

#include "storage/input.h"
#include "storage/posix.h"

namespace caravan::storage {
namespace {

using arrow::io::ReadRange;

constexpr int64_t kFirstBlockBytes = 1 << 20;
constexpr int64_t kBlockBytes = 4 << 20;  // The most that one request fetches, and a retry repeats.
constexpr int64_t kGapBytes = 128 << 10;  // Cheaper to fetch than to skip.
constexpr size_t kBlocksAhead = 3;

/// Sorted, inside the file, and with near neighbours joined.
std::vector<ReadRange> Coalesce(std::vector<ReadRange> ranges, int64_t size) {
  std::ranges::sort(ranges, {}, &ReadRange::offset);
  std::vector<ReadRange> joined;
  for (const auto [offset, length] : ranges) {
    if (offset < 0 || offset >= size || length <= 0) continue;
    const int64_t end = offset + std::min(length, size - offset);
    if (joined.empty() || offset > joined.back().offset + joined.back().length + kGapBytes) {
      joined.push_back({offset, 0});
    }
    joined.back().length = std::max(joined.back().length, end - joined.back().offset);
  }
  return joined;
}

/// Gives the bytes of some ranges in order. A distant server takes longer to answer than to send a
/// block, so the next few may be under way meanwhile.
class Blocks {
 public:
  Blocks(const Download& file, std::span<const ReadRange> ranges)
      : end_on_stop_(file.remote.stop(), [this] { ended_.request_stop(); }),
        file_(file),
        unasked_(ranges.begin(), ranges.end()) {
    file_.remote = file.remote.With(ended_.get_token());
  }
  ~Blocks() { ended_.request_stop(); }

  /// Empty at the end.
  std::string Take(int64_t most_bytes = kBlockBytes, size_t ahead = kBlocksAhead) {
    while (!unasked_.empty() && asked_.size() <= ahead) Ask(most_bytes);
    if (asked_.empty()) return {};
    auto block = std::move(asked_.front());
    asked_.pop_front();
    return block.get();
  }

 private:
  void Ask(int64_t most_bytes) {
    ReadRange& rest = unasked_.front();
    const Range range{rest.offset, std::min(rest.length, most_bytes), file_.version};
    rest = {rest.offset + range.length, rest.length - range.length};
    if (rest.length == 0) unasked_.pop_front();
    asked_.push_back(std::async(asked_.empty() ? std::launch::deferred : std::launch::async,
                                [this, range] { return file_.remote.Read(file_.key, range); }));
  }

  std::stop_source ended_;
  std::stop_callback<std::function<void()>> end_on_stop_;
  Download file_;
  std::deque<ReadRange> unasked_;
  std::deque<std::future<std::string>> asked_;
};

void ForEachBlock(const Download& file, std::span<const ReadRange> ranges,
                  const std::function<void(const std::string&)>& take) {
  Blocks blocks(file, ranges);
  for (std::string block; !(block = blocks.Take()).empty();) take(block);
}

class RemoteFile final : public arrow::io::RandomAccessFile {
 public:
  RemoteFile(Download file, std::vector<ReadRange> ranges)
      : file_(std::move(file)), held_(Coalesce(std::move(ranges), file_.size)) {
    if (!held_.empty()) spool_ = TemporaryFile();
    int64_t spooled = 0;
    for (const ReadRange& range : held_) {
      starts_.push_back(std::exchange(spooled, spooled + range.length));
    }
    ForEachBlock(file_, held_, [&](const std::string& block) {
      WriteAll(spool_, {std::make_shared<arrow::Buffer>(block)}, TemporaryLabel());
    });
  }

  [[nodiscard]] const Download& file() const { return file_; }

  arrow::Status Close() override { return arrow::Status::OK(); }
  [[nodiscard]] bool closed() const override { return false; }
  arrow::Result<int64_t> GetSize() override { return file_.size; }
  [[nodiscard]] arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Status Seek(int64_t position) override {
    position_ = position;
    return arrow::Status::OK();
  }

  arrow::Result<int64_t> Read(int64_t size, void* out) override {
    return ReadAt(Advance(size), size, out);
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override {
    return ReadAt(Advance(size), size);
  }

  using RandomAccessFile::ReadAt;

  arrow::Result<int64_t> ReadAt(int64_t position, int64_t size, void* out) override {
    if (position < 0 || size < 0) return arrow::Status::Invalid("a read lies outside the file");
    const ReadRange wanted{position, Available(position, size)};
    char* next = static_cast<char*>(out);
    const auto after = std::ranges::upper_bound(held_, position, {}, &ReadRange::offset);
    if (const auto i = after - held_.begin() - 1; i >= 0 && held_[i].Contains(wanted)) {
      ReadSpool(starts_[i] + position - held_[i].offset, wanted.length, next);
    } else {
      ForEachBlock(file_, {&wanted, 1},
                   [&](const std::string& block) { next += block.copy(next, block.size()); });
    }
    return wanted.length;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(int64_t position, int64_t size) override {
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr buffer, arrow::AllocateBuffer(Available(position, size)));
    ARROW_RETURN_NOT_OK(ReadAt(position, buffer->size(), buffer->mutable_data()));
    return buffer;
  }

 private:
  [[nodiscard]] int64_t Available(int64_t position, int64_t size) const {
    return std::max<int64_t>(std::min(size, file_.size - position), 0);
  }

  int64_t Advance(int64_t size) {
    return std::exchange(position_, position_ + Available(position_, size));
  }

  void ReadSpool(int64_t start, int64_t size, char* out) const {
    for (int64_t done = 0; done < size;) {
      const ssize_t got = pread(spool_.number(), out + done, size - done, start + done);
      if (got <= 0) Fail("read", TemporaryLabel(), got < 0 ? errno : EIO);
      done += got;
    }
  }

  Download file_;
  std::vector<ReadRange> held_;
  std::vector<int64_t> starts_;  // Of each of those in the spool.
  Descriptor spool_;
  int64_t position_ = 0;
};

/// Blocks start small and on demand, since many readers want only a sample.
class BlockReader {
 public:
  explicit BlockReader(const Download& file) : blocks_(file, std::array{ReadRange{0, file.size}}) {}

  int64_t Read(char* out, int64_t size) {
    if (taken_ == block_.size()) {
      block_ = std::string();
      block_ = fetched_ < kBlockBytes ? blocks_.Take(std::max(fetched_, kFirstBlockBytes), 0)
                                      : blocks_.Take();
      fetched_ += std::ssize(block_);
      taken_ = 0;
    }
    const size_t copied = block_.copy(out, size, taken_);
    taken_ += copied;
    return static_cast<int64_t>(copied);
  }

 private:
  Blocks blocks_;
  int64_t fetched_ = 0;
  std::string block_;
  size_t taken_ = 0;
};

}  // namespace

std::shared_ptr<arrow::io::InputStream> Download::Stream() const {
  return StreamOf(std::bind_front(&BlockReader::Read, std::make_shared<BlockReader>(*this)));
}

std::shared_ptr<arrow::io::RandomAccessFile> Download::Open(std::vector<ReadRange> ranges) const {
  return std::make_shared<RemoteFile>(*this, std::move(ranges));
}

const Download* Download::Behind(const arrow::io::RandomAccessFile& file) {
  const auto* const remote = dynamic_cast<const RemoteFile*>(&file);
  return remote != nullptr ? &remote->file() : nullptr;
}

}  // namespace caravan::storage
