#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "core/job.h"
#include "pg/connection.h"

namespace caravan::pg {

/// Connections to one server, made as threads need them and then reused. If the server will give
/// no more, threads share those that there are. Safe to use from any thread.
class Pool {
 public:
  /// Returns to the pool when the last copy dies, which must be before the pool does.
  using Lease = std::shared_ptr<Connection>;

  /// `prepare` runs on each connection after `first`.
  Pool(Connection first, std::function<void(Connection&)> prepare, Job& job);

  Lease Acquire();
  /// From now on only the first connection is handed out.
  void UseOnlyFirst();

  /// For when no other thread is about.
  [[nodiscard]] Connection& first() { return slots_.front().connection; }

 private:
  struct Slot {
    Connection connection;
    bool busy = false;
  };

  Lease Hand(Slot& slot);
  Slot* FindIdle();

  Address address_;
  std::function<void(Connection&)> prepare_;
  Job& job_;
  std::mutex mutex_;
  std::condition_variable_any returned_;
  std::deque<Slot> slots_;
  bool may_grow_ = true;
  bool only_first_ = false;
};

}  // namespace caravan::pg
