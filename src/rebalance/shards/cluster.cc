#include "rebalance/shards/cluster.h"

#include <algorithm>

namespace caravan::rebalance {

Measure Cluster::measure() const {
  const bool has_costs = !shards.empty() && shards.front().cost;
  return settings.measure == Measure::kCost && !has_costs ? Measure::kSize : settings.measure;
}

double Cluster::CostOf(const Shard& shard) const {
  if (measure() == Measure::kCost) return *shard.cost;
  if (measure() == Measure::kCount) return 1;
  return static_cast<double>(std::max<int64_t>(shard.bytes + settings.base_cost, 1));
}

Cluster After(Cluster cluster, const std::vector<Move>& moves) {
  for (const Move& move : moves) {
    Shard& shard = cluster.shards[move.shard];
    std::ranges::replace(shard.nodes, move.from, move.to);
    if (auto& free = cluster.nodes[move.from].free_bytes) *free += shard.bytes;
    if (auto& free = cluster.nodes[move.to].free_bytes) *free -= shard.bytes;
  }
  return cluster;
}

int64_t BytesOf(const Cluster& cluster, const std::vector<Move>& moves) {
  int64_t bytes = 0;
  for (const Move& move : moves) bytes += cluster.shards[move.shard].bytes;
  return bytes;
}

}  // namespace caravan::rebalance
