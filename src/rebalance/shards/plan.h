#pragma once

#include <vector>

#include "rebalance/shards/cluster.h"

namespace caravan::rebalance {

struct Plan {
  std::vector<Move> moves;  // In the order to make them.
  /// The bytes of the plan with no budget, if that one is over it.
  std::optional<int64_t> bytes_wanted;
  /// Nodes had to wait for each other's disk space, so a later plan may get further.
  bool short_of_room = false;
};

/// The cheapest plan found that leaves each colocation group, and the nodes' totals, within the
/// threshold or else at least as even as Citus's rebalancer would. A pure function.
///
/// No shard moves twice, against its pin, to a node that does not suit it or holds a copy, or to
/// one without room at that point. Unless a budget or disk space held the plan back, planning again
/// after it moves nothing.
Plan MakePlan(const Cluster& cluster);

/// What Citus's rebalancer would do by its rules, for when it cannot be asked.
std::vector<Move> ForeseeCitus(const Cluster& cluster);

}  // namespace caravan::rebalance
