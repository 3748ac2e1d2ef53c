#pragma once

// The ways to stop applying for a while.

#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "store/store.h"

namespace caravan::follow {

/// The same hours of each day, by the clock of some place.
class Window {
 public:
  /// Reads `01:00-06:00` or `22:00-02:00 Europe/Berlin`. With no zone it is UTC.
  /// Throws Error(kUsage).
  explicit Window(const std::string& text);

  [[nodiscard]] bool Contains(Time time) const;
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::chrono::minutes start_;
  std::chrono::minutes end_;
  const std::chrono::time_zone* zone_ = nullptr;
};

/// What `caravan pause` has left in a store for one target.
struct StoredPause {
  bool all = false;
  std::set<std::string> tables;  // Their ids.
};
StoredPause ReadPause(const store::Store& store, const std::string& target);

/// Stops or resumes applying. A database keeps that itself, so it holds however its URL is spelled;
/// for any other `target`, or all if that is empty, the store does. Resuming also unpins, and has a
/// held table looked at again. No `tables` means all. Returns the names of those that were picked.
std::vector<std::string> SetPaused(const store::Store& store, const std::string& target,
                                   const std::vector<std::string>& tables, bool paused, Job& job);

}  // namespace caravan::follow
