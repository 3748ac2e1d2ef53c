#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rebalance/segments/arrange.h"
#include "rebalance/segments/steps.h"

namespace caravan::rebalance {

struct SegmentOptions {
  /// By default the kind that the cluster has, or if that is unclear, the one that is cheaper.
  std::optional<Mirroring> mirroring;
  std::vector<std::string> added;
  std::vector<std::string> retired;
};

struct SegmentPlan {
  std::vector<std::string> hosts;      // Those that stay, then those that are retired.
  std::optional<Mirroring> mirroring;  // Unless the segments are left as they are.
  Procedure procedure;
  std::vector<std::string> notes;
};

/// Evens primaries and mirrors over the hosts: see Arrange(). A pure function.
SegmentPlan PlanSegments(const Configuration& configuration, const SegmentOptions& options);

}  // namespace caravan::rebalance
