#pragma once

#include <cstdint>
#include <vector>

#include "rebalance/shards/cluster.h"

namespace caravan::rebalance {

struct NodeLoad {
  int64_t shards = 0;
  int64_t bytes = 0;
  double cost = 0;
  double level = 0;  // Cost over its fair share: 1 is the mean. 0 if it takes no shards.
};

/// How even a cluster is. Levels are those of nodes that take shards.
struct Assessment {
  std::vector<NodeLoad> nodes;
  double fullest = 1;
  double emptiest = 1;
  double fullest_in_a_group = 1;  // The same within one colocation group, for the worst of them.
  std::vector<int> misplaced;     // Shards on a node that is draining or does not allow them.
  int64_t misplaced_bytes = 0;
};

Assessment Assess(const Cluster& cluster);

/// A shard that alone takes any node past the threshold.
struct Oversized {
  int shard = 0;
  double level = 0;
  bool in_group = false;  // That is its level in its colocation group; the totals could bear it.
};

/// The worst first.
std::vector<Oversized> FindOversized(const Cluster& cluster);

}  // namespace caravan::rebalance
