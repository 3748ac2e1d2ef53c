#include "pg/pool.h"

#include <fmt/format.h>

#include <optional>

namespace caravan::pg {

Pool::Pool(Connection first, std::function<void(Connection&)> prepare, Job& job)
    : address_(first.address()), prepare_(std::move(prepare)), job_(job) {
  slots_.push_back({std::move(first)});
}

Pool::Lease Pool::Acquire() {
  std::unique_lock lock(mutex_);
  if (FindIdle() == nullptr && may_grow_) {
    lock.unlock();
    std::optional<Connection> connection;
    try {
      connection.emplace(address_, job_.stop_token());
    } catch (const Error& error) {
      job_.ThrowIfCancelled();
      job_.Note(fmt::format("used fewer connections than --jobs: {}", error.what()));
    }
    if (connection) prepare_(*connection);
    lock.lock();
    if (connection) slots_.push_back({std::move(*connection)});
    may_grow_ = may_grow_ && connection;
  }
  returned_.wait(lock, job_.stop_token(), [this] { return FindIdle() != nullptr; });
  job_.ThrowIfCancelled();
  return Hand(*FindIdle());
}

void Pool::UseOnlyFirst() {
  const std::scoped_lock lock(mutex_);
  only_first_ = true;
  may_grow_ = false;
}

Pool::Lease Pool::Hand(Slot& slot) {
  slot.busy = true;
  return {&slot.connection, [this, &slot](Connection*) {
            // After a failure it may be in the middle of anything, and the job is about to stop.
            if (std::uncaught_exceptions() > 0) return;
            const std::scoped_lock lock(mutex_);
            slot.busy = false;
            returned_.notify_all();
          }};
}

Pool::Slot* Pool::FindIdle() {
  for (Slot& slot : slots_) {
    if (!slot.busy) return &slot;
    if (only_first_) break;
  }
  return nullptr;
}

}  // namespace caravan::pg
