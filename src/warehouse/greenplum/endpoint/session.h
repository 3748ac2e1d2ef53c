#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "core/error.h"
#include "http/refusal.h"
#include "warehouse/greenplum/endpoint/transfer.h"

namespace caravan::greenplum {

/// A segment shows the user just the status line, and answers a 408 by trying again.
using http::Refusal;
using HttpStatus = http::Status;

/// Resumes something on the endpoint's thread. It is called with a session's lock held, so it only
/// posts.
using Wake = std::function<void()>;

/// The state that a Transfer's owner shares with the endpoint's thread; it does no I/O. The owner's
/// calls may block, and throw Error. The endpoint's never block, and throw Refusal.
class Session {
 public:
  virtual ~Session() = default;

  /// `notify` is called on the first failure, and on a successful Close().
  void OnEnd(Wake notify) { on_end_ = std::move(notify); }

  void Fail(const Error& error);
  void Close();
  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] TransferStats stats() const;

 protected:
  /// Why the statement cannot have moved all rows, if so.
  [[nodiscard]] virtual std::optional<std::string> FindLoss() const = 0;
  /// After a failure: frees the rows, and wakes every connection that waits.
  virtual void Abandon() = 0;

  // All of these, and the two above, need the lock.
  void ThrowIfFailed() const;
  void RefuseIfEnded() const;
  /// Refuses all statements but the first to call.
  void RefuseOtherStatements(const std::string& statement);
  [[noreturn]] void FailAndRefuse(HttpStatus status, const std::string& reason);
  void NoteCaller(int segment);
  void NoteHeld(size_t bytes);

  mutable std::mutex mutex_;
  std::condition_variable changed_;  // What the owner's threads wait on.
  std::optional<Error> failure_;
  bool closed_ = false;
  TransferStats stats_;

 private:
  void FailLocked(const Error& error);

  Wake on_end_;
  std::optional<std::string> statement_;
};

}  // namespace caravan::greenplum
