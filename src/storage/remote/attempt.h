#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <stop_token>
#include <string>

#include "core/error.h"

namespace caravan::storage {

/// A failure that may pass. Any Error is final.
class Transient : public std::runtime_error {
 public:
  Transient(const std::string& cause, bool answered)
      : std::runtime_error(cause), answered_(answered) {}

  /// Whether a server said so, which shows that the address is right.
  [[nodiscard]] bool answered() const { return answered_; }

 private:
  bool answered_;
};

/// This user may not do that.
class Denied : public Error {
 public:
  using Error::Error;
};

/// One try at an operation, which may take several requests.
class Attempt {
 public:
  Attempt(std::stop_token stop, bool is_retry) : stop_(std::move(stop)), is_retry_(is_retry) {}

  /// Readies a libcurl handle for one request. That ends when no byte has moved for a while, or
  /// soon after a stop; a retry gets a new connection.
  void Govern(void* curl);

  /// Throws what libcurl's `code` for that request means.
  [[noreturn]] void Fail(int code, const std::string& server) const;

 private:
  using Clock = std::chrono::steady_clock;

  bool ShouldEnd(int64_t moved);

  std::stop_token stop_;
  bool is_retry_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point moved_at_;
  int64_t moved_ = 0;
};

/// Calls `work` until it throws no Transient, with growing pauses, and throws an Error once the
/// timeout has passed. That comes sooner for a server that has never answered, unless `is_known`.
/// After a stop there is still one short try, so that a cancelled job can clear up.
void KeepTrying(const std::stop_token& stop, bool is_known,
                const std::function<void(Attempt&)>& work);

/// Throws Error(kCancelled) as soon as a stop is asked for.
void Pause(std::chrono::microseconds time, const std::stop_token& stop);

/// A token on which a stop has been asked for.
std::stop_token Stopped();

/// Empty if it is not set.
std::string EnvironmentVariable(const char* name);

}  // namespace caravan::storage
