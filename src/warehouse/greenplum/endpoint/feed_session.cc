#include "warehouse/greenplum/endpoint/feed_session.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

namespace caravan::greenplum {

void FeedSession::Send(std::optional<int> segment, std::string rows) {
  // An empty frame would be read as the end.
  if (rows.empty()) return;
  if (!rows.ends_with('\n')) Fail(Error("a block of rows must end with a newline"));
  if (std::cmp_greater(rows.size(), std::numeric_limits<int32_t>::max())) {
    Fail(Error("a block of rows must be smaller than 2 GiB"));
  }

  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return failure_ || !IsFull(); });
  ThrowIfFailed();
  if (finished_) {
    lock.unlock();
    const Error too_late("rows were sent after the end of the load");
    Fail(too_late);
    throw Error(too_late);
  }
  held_ += rows.size();
  NoteHeld(held_);
  const int target = segment.value_or(kAnySegment);
  queues_[target].push_back(std::move(rows));
  if (std::erase(idle_, target) > 0) Serve(target);
  ServeIdleReaders();
}

void FeedSession::Finish() {
  const std::scoped_lock lock(mutex_);
  ThrowIfFailed();
  finished_ = true;
  ServeIdleReaders();
}

void FeedSession::JoinScan(const std::string& statement, int segment) {
  const std::scoped_lock lock(mutex_);
  Join(statement, segment);
  server_redistributes_ = true;
}

void FeedSession::JoinDownload(int segment) {
  const std::scoped_lock lock(mutex_);
  Join("download", segment);
}

void FeedSession::Join(const std::string& statement, int segment) {
  RefuseIfEnded();
  RefuseOtherStatements(statement);
  if (!readers_.try_emplace(segment).second) {
    FailAndRefuse(HttpStatus::kConflict,
                  fmt::format("segment {} asked for rows that can be read only once", segment));
  }
  NoteCaller(segment);
}

void FeedSession::Take(int segment, Frame& frame, Wake wake) {
  const std::scoped_lock lock(mutex_);
  Reader& reader = readers_.at(segment);
  held_ -= std::exchange(reader.writing, 0);
  reader.frame = &frame;
  reader.wake = std::move(wake);
  if (!Serve(segment)) idle_.push_back(segment);
  if (!IsFull()) changed_.notify_all();
}

void FeedSession::Leave(int segment) {
  {
    const std::scoped_lock lock(mutex_);
    if (readers_.at(segment).has_ended) return;
  }
  Fail(Error(fmt::format("segment {} hung up before the end of its rows", segment)));
}

std::optional<std::string> FeedSession::FindLoss() const {
  const auto has_ended = [](const auto& entry) { return entry.second.has_ended; };
  if (finished_ && queues_.empty() && std::ranges::all_of(readers_, has_ended)) return std::nullopt;
  return "the statement ended before the segments had read all rows";
}

void FeedSession::Abandon() {
  queues_.clear();
  ServeIdleReaders();
}

bool FeedSession::IsFull() const {
  return held_ > 0 && held_ >= budget_ + readers_.size() * kBytesPerSegment;
}

FeedSession::Queues::iterator FeedSession::FindQueueFor(int segment) {
  for (const int target : {segment, kAnySegment}) {
    if (const auto queue = queues_.find(target); queue != queues_.end()) return queue;
  }
  // Stolen rows cross the interconnect, so others' blocks are left alone until they hold up work.
  if (!server_redistributes_ || (!IsFull() && !finished_)) return queues_.end();
  return std::ranges::max_element(queues_, {}, [this](const auto& queue) {
    return std::pair(!readers_.contains(queue.first), queue.second.size());
  });
}

bool FeedSession::Serve(int segment) {
  Reader& reader = readers_.at(segment);
  if (failure_) {
    *reader.frame = {Frame::kError, failure_->what()};
  } else if (const auto queue = FindQueueFor(segment); queue != queues_.end()) {
    auto& [target, blocks] = *queue;
    reader.writing = blocks.front().size();
    stats_.bytes += reader.writing;
    if (target != segment && target != kAnySegment) stats_.stolen_bytes += reader.writing;
    *reader.frame = {Frame::kData, std::move(blocks.front())};
    blocks.pop_front();
    if (blocks.empty()) queues_.erase(queue);
  } else if (finished_) {
    reader.has_ended = true;
    *reader.frame = {Frame::kData, {}};
  } else {
    return false;
  }
  std::exchange(reader.wake, nullptr)();
  return true;
}

void FeedSession::ServeIdleReaders() {
  // None of them has blocks of its own, so if the first gets nothing, none does.
  while (!idle_.empty() && Serve(idle_.front())) idle_.pop_front();
}

}  // namespace caravan::greenplum
