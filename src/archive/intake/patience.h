#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "core/job.h"

namespace caravan::archive::intake {

/// Waits out outages, and logs them. It gives up once `job` is cancelled, or
/// one outage has lasted for `limit`.
class Patience {
 public:
  Patience(Job& job, std::optional<std::chrono::seconds> limit) : job_(job), limit_(limit) {}

  /// Repeats `step` while it throws kafka::Outage.
  void WithKafka(const std::function<void()>& step) const;
  /// Repeats `step` after any Error but those of usage and damage. Even a refusal can pass: a
  /// quota is raised, or a ticket renewed.
  void WithStorage(const std::function<void()>& step) const;

 private:
  template <typename Passing>
  void Repeat(const std::function<void()>& step) const;

  Job& job_;
  std::optional<std::chrono::seconds> limit_;
};

}  // namespace caravan::archive::intake
