#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace caravan::rebalance {

struct Node {
  std::string name;
  double capacity = 1;  // Its share of the load, beside the others'.
  bool draining = false;
  /// What it may still take in; negative if it is past its reserve. Unknown is no limit.
  std::optional<int64_t> free_bytes;

  [[nodiscard]] bool takes_shards() const { return !draining && capacity > 0; }
};

/// A shard group: the shards that hold one hash range of colocated tables, and move together.
struct Shard {
  std::string id;
  bool id_is_number = true;  // In JSON.
  std::vector<int> nodes;    // Where it is. Several if it is replicated.
  std::string group;         // Its colocation group.
  int64_t bytes = 0;
  std::optional<double> cost;  // From a strategy or the user's SQL. All have one, or none.
  bool pinned = false;
  std::optional<std::vector<int>> allowed;  // The only nodes that may hold it, in order.
  std::string table;                        // The largest of its tables, if known.
  std::string tenant;                       // The one with most rows there, if known.
};

enum class Balance : std::uint8_t {
  kGroups,  // Each colocation group, and the nodes' totals.
  kTotal,
};

enum class Measure : std::uint8_t {
  kCost,  // Shard::cost, or else as kSize.
  kSize,
  kCount,
};

inline constexpr int64_t kMostBaseCost = int64_t{100} << 30;

struct Settings {
  Balance balance = Balance::kGroups;
  Measure measure = Measure::kCost;
  int64_t base_cost = int64_t{100} << 20;
  /// How far from the mean a node may be.
  double threshold = 0.1;
  /// The imbalance that a step must mend, as a share of the load that it moves.
  double improvement = 0.5;
  std::optional<int64_t> max_move;  // Bytes.
};

/// All that a plan depends on.
struct Cluster {
  std::vector<Node> nodes;
  std::vector<Shard> shards;
  Settings settings;

  /// kCost only if the shards have costs.
  [[nodiscard]] Measure measure() const;
  [[nodiscard]] double CostOf(const Shard& shard) const;
};

struct Move {
  int shard = 0;
  int from = 0;
  int to = 0;

  bool operator==(const Move&) const = default;
};

/// The cluster once the moves are made.
Cluster After(Cluster cluster, const std::vector<Move>& moves);
int64_t BytesOf(const Cluster& cluster, const std::vector<Move>& moves);

}  // namespace caravan::rebalance
