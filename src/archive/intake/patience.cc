#include "archive/intake/patience.h"

#include <fmt/format.h>

#include <algorithm>

#include "delta/state.h"
#include "kafka/access.h"

namespace caravan::archive::intake {

using namespace std::chrono_literals;

template <typename Passing>
void Patience::Repeat(const std::function<void()>& step) const {
  const auto start = std::chrono::steady_clock::now();
  for (std::chrono::milliseconds pause = 250ms;; pause = std::min(pause * 2, 10'000ms)) {
    try {
      return step();
    } catch (const delta::Damage&) {
      throw;
    } catch (const Passing& error) {
      if (error.kind() == ErrorKind::kUsage || error.kind() == ErrorKind::kCancelled ||
          (limit_ && std::chrono::steady_clock::now() - start >= *limit_)) {
        throw;
      }
      job_.Log(fmt::format("{}; trying again", error.what()));
    }
    job_.Sleep(pause);
  }
}

void Patience::WithKafka(const std::function<void()>& step) const { Repeat<kafka::Outage>(step); }
void Patience::WithStorage(const std::function<void()>& step) const { Repeat<Error>(step); }

}  // namespace caravan::archive::intake
