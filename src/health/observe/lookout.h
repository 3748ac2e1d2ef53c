#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "core/job.h"
#include "health/server.h"

namespace caravan::health {

/// A read-only session for looking at a server that may be in trouble. It gives up on a lock at
/// once and on a silent server in time, and connects again after any error.
class Lookout {
 public:
  Lookout(std::string url, std::chrono::microseconds timeout, Job& job)
      : url_(std::move(url)), timeout_(timeout), job_(job) {}

  /// Does nothing if the session is there.
  void Connect();

  /// Throws what `work` throws, or Silence once it has taken longer than the timeout. Its Job is
  /// cancelled at that point, so sessions of its own end too.
  void Run(const std::function<void(Server&, Job&)>& work);

 private:
  void Within(std::chrono::microseconds time, const std::function<void()>& work);

  std::string url_;
  std::chrono::microseconds timeout_;
  Job& job_;
  std::optional<Job> part_;
  std::optional<Server> server_;
  bool has_groups_ = false;
};

class Silence : public Error {
 public:
  using Error::Error;
};

/// A condition that is always true, for a statement that locks tables on other nodes. It gives
/// the process that runs it there the same impatience.
inline constexpr const char* kGiveUpOnLocks = "set_config('lock_timeout', '100', true) IS NOT NULL";

}  // namespace caravan::health
