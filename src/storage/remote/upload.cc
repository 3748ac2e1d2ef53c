#include "storage/remote/upload.h"

#include <arrow/buffer.h>

#include <algorithm>

#include "core/job.h"

namespace caravan::storage {
namespace {

/// Of one file. A larger part travels alone.
constexpr int64_t kBytesUnderWay = 64 << 20;

class UploadOutput final : public Output {
 public:
  UploadOutput(std::shared_ptr<Upload> upload, std::function<void(Upload&)> close)
      : upload_(std::move(upload)), close_(std::move(close)) {}

  void Write(const arrow::BufferVector& buffers) override { upload_->Write(buffers); }
  void Close() override { close_(*upload_); }

 private:
  std::shared_ptr<Upload> upload_;
  std::function<void(Upload&)> close_;
};

}  // namespace

Upload::Upload(const Remote& remote, std::string key, std::string scratch, Intent intent)
    : abandon_on_stop_(remote.stop(), [this] { abandoned_.request_stop(); }),
      remote_(remote.With(abandoned_.get_token())),
      key_(std::move(key)),
      scratch_(std::move(scratch)),
      intent_(intent) {
  StartProof(/*in_parts=*/false);
}

Upload::~Upload() {
  abandoned_.request_stop();
  while (!sending_.empty()) IfPossible([this] { AwaitPart(); });
  if (draft_) remote_.Abandon(*draft_);
}

int64_t Upload::PartBytes() const { return storage::PartBytes(remote_.part_bytes(), parts_); }

void Upload::Write(const arrow::BufferVector& buffers) {
  if (proof_.valid() && proof_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    AwaitProof();
  }
  arrow::BufferVector fitting;
  const auto spool = [&] { WriteAll(spool_, std::exchange(fitting, {}), TemporaryLabel()); };
  for (const auto& buffer : buffers) {
    for (int64_t done = 0; done < buffer->size();) {
      if (spooled_ == PartBytes()) {
        spool();
        SendPart(/*is_last=*/false);
        spool_ = TemporaryFile();
      }
      const int64_t size = std::min(buffer->size() - done, PartBytes() - spooled_);
      fitting.push_back(arrow::SliceBuffer(buffer, done, size));
      spooled_ += size;
      done += size;
    }
  }
  spool();
}

void Upload::SendPart(bool is_last) {
  ThrowIfStopped(remote_.stop());
  if (!draft_) {
    AwaitProof();
    StartProof(/*in_parts=*/true);
    draft_ = remote_.Begin(key_, scratch_, !is_last);
  }
  while (!sending_.empty() && (std::ssize(sending_) + 1) * PartBytes() > kBytesUnderWay)
    AwaitPart();
  draft_->size += spooled_;
  auto send = [this, id = draft_->id, number = ++parts_, size = std::exchange(spooled_, 0),
               spool = std::move(spool_)]() mutable {
    const Descriptor part = std::move(spool);  // Its room is free as soon as it is sent.
    return remote_.SendPart(key_, id, number, {size, part.path()});
  };
  sending_.push_back(std::async(std::launch::async, std::move(send)));
}

void Upload::AwaitPart() {
  auto part = std::move(sending_.front());
  sending_.pop_front();
  draft_->parts.push_back(part.get());  // NOLINT(bugprone-unchecked-optional-access): it has parts.
}

void Upload::StartProof(bool in_parts) {
  if (intent_ != Intent::kCreate) return;
  proof_ = std::async(std::launch::async, &Remote::RequireCreateOnly, remote_, scratch_, in_parts);
}

void Upload::AwaitProof() const {
  if (proof_.valid()) proof_.get();
}

const Draft& Upload::Finish() {
  const bool is_open = static_cast<bool>(spool_);
  if (is_open) SendPart(/*is_last=*/true);
  while (!sending_.empty()) AwaitPart();
  AwaitProof();
  if (!draft_) throw std::logic_error("the upload is over");
  if (is_open) remote_.Seal(*draft_);
  return *draft_;
}

bool Upload::Publish() {
  if (parts_ == 0) {
    ThrowIfStopped(remote_.stop());
    AwaitProof();
    const Descriptor whole = std::move(spool_);
    return remote_.Put(key_, {spooled_, whole.path()}, intent_, scratch_);
  }
  if (!remote_.Commit(Finish(), intent_)) return false;
  Release();
  return true;
}

std::unique_ptr<Output> MakeOutput(std::shared_ptr<Upload> upload,
                                   std::function<void(Upload&)> close) {
  return std::make_unique<UploadOutput>(std::move(upload), std::move(close));
}

std::unique_ptr<Output> WriteDirectly(const Remote& remote, const std::string& key,
                                      const std::string& scratch) {
  return MakeOutput(std::make_shared<Upload>(remote, key, scratch, Intent::kScratch),
                    [label = remote.Label(key)](Upload& upload) {
                      if (!upload.Publish()) Fail("write", label, EISDIR);
                    });
}

int64_t PartBytes(int64_t first_part_bytes, int parts) {
  constexpr int kPartsOfOneSize = 800;
  constexpr int kMostDoublings = 10;
  constexpr int64_t kLargest = int64_t{5} << 30;
  return std::min(first_part_bytes << std::min(parts / kPartsOfOneSize, kMostDoublings), kLargest);
}

}  // namespace caravan::storage
