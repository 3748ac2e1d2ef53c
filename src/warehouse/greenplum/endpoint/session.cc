#include "warehouse/greenplum/endpoint/session.h"

#include <algorithm>

namespace caravan::greenplum {

void Session::Fail(const Error& error) {
  const std::scoped_lock lock(mutex_);
  FailLocked(error);
}

void Session::Close() {
  const std::scoped_lock lock(mutex_);
  if (const auto loss = FindLoss()) FailLocked(Error(*loss));
  ThrowIfFailed();
  closed_ = true;
  changed_.notify_all();
  on_end_();
}

bool Session::has_ended() const {
  const std::scoped_lock lock(mutex_);
  return failure_ || closed_;
}

TransferStats Session::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void Session::ThrowIfFailed() const {
  if (failure_) throw Error(*failure_);
}

void Session::RefuseIfEnded() const {
  if (failure_) throw Refusal(HttpStatus::kFailed, failure_->what());
  if (closed_) throw Refusal(HttpStatus::kGone, "the statement that used this path has ended");
}

void Session::RefuseOtherStatements(const std::string& statement) {
  if (!statement_) statement_ = statement;
  if (statement != *statement_) {
    throw Refusal(HttpStatus::kConflict, "another statement or scan is using this path");
  }
}

void Session::FailAndRefuse(HttpStatus status, const std::string& reason) {
  FailLocked(Error(reason));
  throw Refusal(status, reason);
}

void Session::NoteCaller(int segment) {
  stats_.segments.insert(std::ranges::lower_bound(stats_.segments, segment), segment);
}

void Session::NoteHeld(size_t bytes) { stats_.peak_bytes = std::max(stats_.peak_bytes, bytes); }

void Session::FailLocked(const Error& error) {
  if (failure_) return;
  failure_ = error;
  Abandon();
  changed_.notify_all();
  on_end_();
}

}  // namespace caravan::greenplum
