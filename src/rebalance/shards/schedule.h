#pragma once

#include <optional>
#include <vector>

#include "rebalance/shards/problem.h"

namespace caravan::rebalance {

/// The moves from one placement to another, in an order in which each finds room. The node that is
/// shortest of room gives first, or else the fullest, so that a run that is cut short has done the
/// most urgent part. nullopt if nodes would wait for each other's room.
std::optional<std::vector<Move>> Schedule(const Problem& problem, const Placement& from,
                                          const Placement& to);

/// Whether there is such an order.
bool CanSchedule(const Problem& problem, const Placement& from, const Placement& to);

}  // namespace caravan::rebalance
