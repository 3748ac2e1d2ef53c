#pragma once

#include <set>
#include <string>

#include "service/engine/dispatcher.h"
#include "service/engine/routine.h"
#include "service/engine/workers.h"

namespace caravan::service {

/// All that goes by the clock: scheduled jobs, rebasing, alerts on lag, and letting go of old
/// records and of idle memory.
class Timetable {
 public:
  Timetable(Shared& shared, Dispatcher& dispatcher, const Workers& workers);

 private:
  std::chrono::microseconds Step(const std::stop_token& stop);
  void WatchLag();
  std::chrono::microseconds Trim(const std::stop_token& stop);

  Shared& shared_;
  Dispatcher& dispatcher_;
  const Workers& workers_;
  std::set<std::string> late_;

  Routine routine_;
  Routine pruner_;
  Routine trimmer_;  // Closing a session may wait for its server.
};

/// How each target and second store stands.
std::vector<TargetView> ListAllTargets(Shared& shared, const Workers& workers);

}  // namespace caravan::service
