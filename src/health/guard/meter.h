#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "health/guard/conditions.h"
#include "health/guard/guard.h"
#include "health/observe/activity.h"

namespace caravan::health::guard {

/// A client's session, as a rule sees it.
struct Suspect {
  const Session* session = nullptr;
  std::vector<std::string> groups;
  Readings readings;
};

/// Tells one query, or one pause in a transaction, from every other.
std::string Episode(const Session& session);

bool LimitsSpills(const std::vector<Rule>& rules);

/// Takes the readings that some rules need, and no others.
class Meter {
 public:
  explicit Meter(const std::vector<Rule>& rules) : rules_(rules) {}

  /// Every session that guard may touch, the oldest query first. A reading that cannot be taken
  /// is Readings::kNone, and adds to `gaps`.
  std::vector<Suspect> Read(Server& server, const Activity& activity, Gaps& gaps);

  /// If the last look saw a wait for a lock that the server does not time, and that may be over a
  /// rule's limit already: that limit. It takes as long again to be sure.
  [[nodiscard]] std::chrono::microseconds doubt() const { return doubt_; }

 private:
  using Clock = std::chrono::steady_clock;
  using Suspects = std::map<const Session*, Suspect>;

  void ReadBlocking(const std::vector<Wait>& waits, Suspects& suspects);
  void ReadSpills(const std::vector<Spill>& spills, Suspects& suspects);
  int64_t ReadExportTime(Server& server, const Session& session);
  /// For what the server does not time: the seconds since a look first showed it, and `already`.
  double Lasted(const std::string& what, double already);

  const std::vector<Rule>& rules_;
  std::map<std::string, Clock::time_point> seen_before_;
  std::map<std::string, Clock::time_point> seen_now_;
  /// For each of Greenplum's commands with spill files, the Episode in which they were first seen.
  std::map<std::pair<int, int64_t>, std::string> spillers_;
  std::chrono::microseconds doubt_{};
  bool is_first_look_ = true;
};

}  // namespace caravan::health::guard
