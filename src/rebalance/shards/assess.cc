#include "rebalance/shards/assess.h"

#include <algorithm>

#include "rebalance/shards/problem.h"

namespace caravan::rebalance {

Assessment Assess(const Cluster& cluster) {
  const Problem problem(cluster, Balance::kGroups);
  Assessment result{.nodes = std::vector<NodeLoad>(problem.nodes)};
  for (int piece = 0; piece < std::ssize(problem.pieces); ++piece) {
    const int shard = problem.pieces[piece].shard;
    NodeLoad& load = result.nodes[problem.home[piece]];
    ++load.shards;
    load.bytes += cluster.shards[shard].bytes;
    load.cost += cluster.CostOf(cluster.shards[shard]);
    if (problem.Suits(piece, problem.home[piece])) continue;
    result.misplaced.push_back(shard);
    result.misplaced_bytes += cluster.shards[shard].bytes;
  }
  const std::vector<Load> loads = problem.Loads(problem.home);
  for (int row = 0; row < problem.rows; ++row) {
    for (int node = 0; node < problem.nodes; ++node) {
      const double share = problem.mean[row] * problem.capacity[node];
      if (share == 0) continue;
      const double level = static_cast<double>(loads[problem.Cell(row, node)]) / share;
      result.fullest_in_a_group = std::max(result.fullest_in_a_group, level);
      if (row != problem.totals()) continue;
      result.nodes[node].level = level;
      result.fullest = std::max(result.fullest, level);
      result.emptiest = std::min(result.emptiest, level);
    }
  }
  return result;
}

std::vector<Oversized> FindOversized(const Cluster& cluster) {
  std::vector<Oversized> found;
  if (cluster.nodes.empty()) return found;
  const Problem problem(cluster, cluster.settings.balance);
  const double largest = std::ranges::max(problem.capacity);
  // Where a group has fewer shards than there are nodes, it is not their size that is at fault.
  std::vector<int64_t> counts(problem.rows);
  for (const Piece& piece : problem.pieces) ++counts[piece.row];
  const auto takers = std::ranges::count_if(cluster.nodes, &Node::takes_shards);
  for (size_t first = 0; first < problem.pieces.size(); first += problem.pieces[first].copies) {
    const Piece& piece = problem.pieces[first];
    for (const int row : {problem.totals(), piece.row}) {
      if (problem.mean[row] == 0 || (row != problem.totals() && counts[row] < takers)) continue;
      const double level = static_cast<double>(piece.load) / largest / problem.mean[row];
      if (level <= 1 + problem.threshold + 1e-9) continue;
      found.push_back({piece.shard, level, row != problem.totals()});
      break;
    }
  }
  std::ranges::stable_sort(
      found, {}, [](const Oversized& each) { return std::pair(each.in_group, -each.level); });
  return found;
}

}  // namespace caravan::rebalance
