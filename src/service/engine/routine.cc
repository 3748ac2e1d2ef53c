#include "service/engine/routine.h"

#include <utility>

#include "core/error.h"

namespace caravan::service {

Routine::Routine(const Log& log, std::string name, Step step)
    : log_(log),
      name_(std::move(name)),
      step_(std::move(step)),
      thread_([this](const std::stop_token& stop) { Repeat(stop); }) {}

void Routine::Wake() {
  const std::scoped_lock lock(mutex_);
  is_woken_ = true;
  woken_.notify_one();
}

void Routine::Repeat(const std::stop_token& stop) {
  for (std::string last_error; !stop.stop_requested();) {
    std::chrono::microseconds rest = std::chrono::seconds(1);
    try {
      rest = step_(stop);
      last_error.clear();
    } catch (const std::exception& error) {
      const auto* const own = dynamic_cast<const Error*>(&error);
      const bool is_cancelled = own != nullptr && own->kind() == ErrorKind::kCancelled;
      if (!is_cancelled && std::exchange(last_error, error.what()) != error.what())
        log_.Fail(name_ + " will be tried again", {{"error", last_error}});
    }
    std::unique_lock lock(mutex_);
    woken_.wait_for(lock, stop, rest, [this] { return std::exchange(is_woken_, false); });
  }
}

}  // namespace caravan::service
