#include "warehouse/greenplum/endpoint/drain_session.h"

#include <fmt/format.h>

#include <utility>

namespace caravan::greenplum {
namespace {

size_t Oversize(size_t bytes) { return bytes > kBytesPerSegment ? bytes - kBytesPerSegment : 0; }

}  // namespace

DrainSession::Claim::~Claim() {
  const std::scoped_lock lock(session_.mutex_);
  session_.Resize(*this, 0);
  session_.GrantWaiters();
}

void DrainSession::Claim::Raise(size_t bytes, Wake wake) {
  const std::scoped_lock lock(session_.mutex_);
  session_.waiters_.push_back({this, bytes, std::move(wake)});
  session_.GrantWaiters();
}

void DrainSession::Claim::YieldTurn() {
  const std::scoped_lock lock(session_.mutex_);
  if (session_.turn_ == this) session_.turn_ = nullptr;
  session_.GrantWaiters();
}

std::optional<Block> DrainSession::Receive() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return failure_ || closed_ || !queue_.empty(); });
  ThrowIfFailed();
  if (queue_.empty()) return std::nullopt;
  Block block = std::move(queue_.front());
  queue_.pop_front();
  queued_ -= block.capacity();
  GrantWaiters();
  return block;
}

void DrainSession::CheckOpen() const {
  const std::scoped_lock lock(mutex_);
  RefuseIfEnded();
}

void DrainSession::AcceptPost(const Post& post, Block body, Claim& claim) {
  const std::scoped_lock lock(mutex_);
  RefuseIfEnded();
  RefuseOtherStatements(post.statement);
  Resize(claim, 0);
  const auto fail = [&](std::string_view fault) {
    FailAndRefuse(HttpStatus::kBadRequest, fmt::format("segment {} {}", post.segment, fault));
  };

  const bool is_new = !streams_.contains(post.segment);
  Stream& stream = is_new ? Open(post.segment) : streams_.at(post.segment);
  if (!is_new && stream.sequence == 0) fail("sent its rows twice");
  if (post.is_done) {
    // DONE repeats the number of the last POST.
    if (post.sequence != stream.sequence || body.size() > 0) fail("ended with rows missing");
    stream.has_ended = true;
    Flush(stream);
    return;
  }
  if (post.sequence == stream.sequence) return;
  if (post.sequence < stream.sequence) {
    // Most likely a first try that the segment has given up on; if not, this fails the statement.
    throw Refusal(HttpStatus::kConflict, "this POST is out of date");
  }
  if (stream.has_ended) fail("sent rows after its last");
  if (post.sequence != stream.sequence + 1) fail("skipped some of its rows");
  if (body.size() > 0 && !body.rows().ends_with('\n')) fail("sent part of a row");
  stream.sequence = post.sequence;
  Gather(stream, std::move(body));
}

void DrainSession::BeginUpload(int segment) {
  const std::scoped_lock lock(mutex_);
  RefuseIfEnded();
  if (streams_.contains(segment)) {
    FailAndRefuse(HttpStatus::kConflict, fmt::format("segment {} sent its rows twice", segment));
  }
  Open(segment);
}

void DrainSession::AcceptRows(Block rows, Claim& claim) {
  const std::scoped_lock lock(mutex_);
  RefuseIfEnded();
  Resize(claim, 0);
  Enqueue(std::move(rows));
}

void DrainSession::EndUpload(int segment) {
  const std::scoped_lock lock(mutex_);
  RefuseIfEnded();
  streams_.at(segment).has_ended = true;
}

std::optional<std::string> DrainSession::FindLoss() const {
  for (const auto& [segment, stream] : streams_) {
    if (!stream.has_ended) return fmt::format("segment {} did not finish sending rows", segment);
  }
  return std::nullopt;
}

void DrainSession::Abandon() {
  queue_.clear();
  streams_.clear();
  GrantWaiters();
}

DrainSession::Stream& DrainSession::Open(int segment) {
  NoteCaller(segment);
  return streams_[segment];
}

void DrainSession::Gather(Stream& stream, Block body) {
  constexpr size_t kSmall = kBlockBytes / 2;
  if (body.size() == 0) return;
  if (body.size() >= kSmall) {
    Flush(stream);
    Enqueue(std::move(body));
    return;
  }
  buffered_ += kBlockBytes - stream.gathered.capacity();
  NoteHeld(queued_ + buffered_);
  stream.gathered.Reserve(kBlockBytes);
  stream.gathered.Append(body.rows());
  if (stream.gathered.size() >= kSmall) Flush(stream);
}

void DrainSession::Flush(Stream& stream) {
  buffered_ -= stream.gathered.capacity();
  Enqueue(std::exchange(stream.gathered, {}));
}

void DrainSession::Enqueue(Block block) {
  if (block.size() == 0) return;
  stats_.bytes += block.size();
  queued_ += block.capacity();
  queue_.push_back(std::move(block));
  changed_.notify_one();
}

void DrainSession::Resize(Claim& claim, size_t bytes) {
  buffered_ = buffered_ - claim.bytes_ + bytes;
  oversize_ = oversize_ - Oversize(claim.bytes_) + Oversize(bytes);
  claim.bytes_ = bytes;
  if (bytes == 0 && turn_ == &claim) turn_ = nullptr;
  NoteHeld(queued_ + buffered_);
}

bool DrainSession::Grant(Claim& claim, size_t bytes) {
  if (Oversize(bytes) > 0 && oversize_ - Oversize(claim.bytes_) + Oversize(bytes) > budget_) {
    if (turn_ != nullptr && turn_ != &claim) return false;
    turn_ = &claim;
  }
  Resize(claim, bytes);
  return true;
}

void DrainSession::GrantWaiters() {
  // Only the queue can hold up ordinary rows, since only the queue is sure to empty.
  if (!failure_ && queued_ > 0 && queued_ >= budget_) return;
  std::erase_if(waiters_, [this](const Waiter& waiter) {
    if (!failure_ && !Grant(*waiter.claim, waiter.bytes)) return false;
    waiter.wake();
    return true;
  });
}

}  // namespace caravan::greenplum
