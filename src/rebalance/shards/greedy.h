#pragma once

#include <vector>

#include "rebalance/shards/problem.h"

namespace caravan::rebalance {

struct GreedyRun {
  Placement at;
  std::vector<Move> moves;  // In order. A shard may come more than once.
  bool evacuated = false;   // Some piece left a node that does not suit it.
};

/// Moves each piece off a node that does not suit it, the heaviest first, to the emptiest node of
/// its group that can take it. If that strands some for lack of room, it tries packing them
/// tightly.
GreedyRun Evacuate(const Problem& problem, const Placement& at);

/// That, and then evens each group alone as Citus's rebalancer is known to: from the fullest node
/// to the emptiest goes the heaviest piece that helps enough, whatever it costs. The balance that
/// this reaches is the least that a plan must reach. Unlike Citus, it keeps to the free disk space.
GreedyRun BalanceGreedily(const Problem& problem, const Placement& at);

}  // namespace caravan::rebalance
