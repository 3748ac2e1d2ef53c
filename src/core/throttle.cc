#include "core/throttle.h"

#include <algorithm>

namespace caravan {

void Throttle::Admit(int64_t bytes) {
  const auto rate = static_cast<double>(job_.limits().max_rate);
  if (rate == 0) return;
  const std::chrono::duration<double> cost(static_cast<double>(bytes) / rate);
  std::unique_lock lock(mutex_);
  // A pause earns at most a moment's credit, so that no burst follows it.
  due_ = std::max(due_, Clock::now() - std::chrono::milliseconds(100)) +
         std::chrono::duration_cast<Clock::duration>(cost);
  const auto rest = due_ - Clock::now();
  lock.unlock();
  job_.Sleep(rest);
}

}  // namespace caravan
