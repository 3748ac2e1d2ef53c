#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "service/engine/routine.h"
#include "service/engine/run.h"
#include "service/state/queues.h"

namespace caravan::service {

/// Starts a run wherever a queue has room, each on a thread of its own, and records the results.
class Dispatcher {
 public:
  explicit Dispatcher(Shared& shared);
  ~Dispatcher();

  /// Starts no more runs, and cancels those that there are, whose jobs go back to their queues.
  void Stop();

  /// There may be work.
  void Wake() { routine_.Wake(); }
  /// Call it in a transaction that has found the job running.
  void Cancel(int64_t job);
  /// Adds how far a running job has come.
  void AddProgress(JobView& job);
  /// Since its last run ended; 0 while it has any.
  [[nodiscard]] std::chrono::microseconds idle_time();
  [[nodiscard]] Sessions& sessions() { return sessions_; }

 private:
  struct Pick {
    std::string queue;
    int limit = 0;
    std::vector<Claim> claims;
  };

  struct Running {
    Running(Shared& shared, Sessions& sessions, Pick pick)
        : queue(std::move(pick.queue)), run(shared, sessions, std::move(pick.claims), pick.limit) {}

    std::string queue;
    Run run;
    Run::Meter meter;  // As it was when it last moved.
    Time moved = Now();
    std::atomic<bool> is_stalled = false;
    std::atomic<bool> is_probed = false;  // Just now.
    std::atomic<bool> is_blocked = false;
    std::atomic<bool> is_over = false;
    std::jthread prober;
    std::jthread thread;
  };

  /// How many runs there are, by queue and kind. A place's own queue counts all of the place's.
  using Load = std::map<std::pair<std::string, JobKind>, int>;

  std::chrono::microseconds Step(const std::stop_token& stop);
  /// Clears away the runs that are over, and cancels those that should be.
  Load Tend();
  std::vector<Pick> Choose(const Books& books, Load load) const;
  /// A run that waits for a lock while other jobs wait for its turn gives that up.
  void LookForLocks(const Books& books);
  void Conclude(Running& running, const std::stop_token& stop);
  void Report(const Run& run, std::span<const State> states);

  Shared& shared_;
  Sessions sessions_;
  std::mutex mutex_;
  std::list<Running> runs_;
  std::set<int64_t> cancelled_;
  Time busy_ = Now();
  Routine routine_;
};

}  // namespace caravan::service
