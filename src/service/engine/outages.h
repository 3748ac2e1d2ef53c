#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "service/engine/alerts.h"

namespace caravan::service {

/// The places that cannot be reached. Their jobs wait, with no attempt counted against them, while
/// one run at a time tries again. Safe from any thread.
class Outages {
 public:
  explicit Outages(Alerts& alerts) : alerts_(alerts) {}

  void NoteDown(const std::string& place, const std::string& error, const Config& config);
  void NoteUp(const std::string& place);
  /// Forgets those that are no longer configured, and has the others tried again at once.
  void Reset(const Config& config);

  /// Empty if it is up.
  [[nodiscard]] std::string ErrorOf(const std::string& place) const;
  /// `is_idle` says that it has no run.
  [[nodiscard]] bool Admits(const std::string& place, bool is_idle) const;

 private:
  struct Outage {
    std::string error;
    int64_t failures = 0;
    Time next_try;
  };

  Alerts& alerts_;
  mutable std::mutex mutex_;
  std::map<std::string, Outage> down_;
};

}  // namespace caravan::service
