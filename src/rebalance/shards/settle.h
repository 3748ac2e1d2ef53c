#pragma once

#include "rebalance/shards/problem.h"

namespace caravan::rebalance {

/// Takes steps toward balance until none is left that is worth taking. Each step depends on the
/// placement alone, and not on the way there, so a settled placement settles to itself. That is why
/// a second plan moves nothing.
///
/// A step is what the greedy rules would do, if that narrows a group or the totals; or else a set
/// of moves that narrows the totals, widens no group, and mends enough for what it moves.
Placement Settle(const Problem& problem, Placement at);

}  // namespace caravan::rebalance
