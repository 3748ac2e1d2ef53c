#pragma once

// What a plan for shards leaves unmended, and what the user can do about it.

#include <string>
#include <vector>

#include "rebalance/rebalance.h"

namespace caravan::rebalance {

inline constexpr size_t kOversizedToName = 5;
inline constexpr const char* kWaysAroundObstacles =
    "--transfer blocking works for any table, and makes writes to each shard wait while it is "
    "copied";

std::string DescribeObstacles(const std::vector<Obstacle>& obstacles);

void AddNotes(const ShardReport& report, Job& job);

}  // namespace caravan::rebalance
