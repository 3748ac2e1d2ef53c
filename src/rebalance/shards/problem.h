#pragma once

// A Cluster as numbers. Loads form a table with a column for each node, a row for each colocation
// group, and a last row of totals; with one group, its row is that of the totals too.

#include <cstdint>
#include <limits>
#include <vector>

#include "rebalance/shards/cluster.h"

namespace caravan::rebalance {

/// Costs are scaled to whole numbers, so that no sum depends on its order.
using Load = int64_t;
inline constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max() / 4;

/// One copy of a shard group.
struct Piece {
  int shard = 0;
  int row = 0;
  Load load = 0;
  int64_t bytes = 0;
  int64_t price = 0;  // Of moving it.
  int first_copy = 0;
  int copies = 1;  // The pieces of one shard are neighbours.
  bool pinned = false;
  const std::vector<int>* allowed = nullptr;
};

/// The node of each piece.
using Placement = std::vector<int>;

/// Limits to a row's loads, for each unit of capacity.
struct Band {
  double low = 0;
  double high = 0;

  bool operator==(const Band&) const = default;
};
using Bands = std::vector<Band>;

/// Refers to the Cluster that it was made from.
struct Problem {
  Problem(const Cluster& cluster, Balance balance);

  int nodes = 0;
  int groups = 0;  // As in Citus, those with fewer pieces than there are nodes count as one.
  int rows = 0;
  std::vector<Piece> pieces;
  Placement home;
  std::vector<double> capacity;  // Scaled to under 2; 0 for a node that takes no shards.
  std::vector<int64_t> room;     // The bytes of shards that each node can hold.
  std::vector<double> mean;      // Of each row, for each unit of capacity.
  /// The same without the pieces that overfill a node alone, and the nodes that they fill.
  std::vector<double> mean_of_rest;
  double threshold = 0;
  double improvement = 0;
  /// If not, a piece keeps its room at home when it leaves, and moves fit in any order.
  bool reuses_room = true;

  [[nodiscard]] int totals() const { return rows - 1; }
  [[nodiscard]] int Cell(int row, int node) const { return row * nodes + node; }
  [[nodiscard]] Band AroundMean(int row) const {
    return {mean[row] * (1 - threshold), mean[row] * (1 + threshold)};
  }
  /// That, but no node is asked to fill up with load that an oversized piece holds.
  [[nodiscard]] Band Aim(int row) const {
    return {mean_of_rest[row] * (1 - threshold), AroundMean(row).high};
  }

  [[nodiscard]] Load LoadAt(double level, int node) const;

  [[nodiscard]] bool Suits(int piece, int node) const;
  /// Whether it has to leave that node.
  [[nodiscard]] bool IsMisplaced(int piece, int node) const {
    return !pieces[piece].pinned && !Suits(piece, node);
  }
  /// Whether the piece may go there, room apart.
  [[nodiscard]] bool MayMove(const Placement& at, int piece, int node) const;
  /// The room that the piece takes on that node, and gives back when it leaves.
  [[nodiscard]] int64_t RoomFor(int piece, int node) const {
    return reuses_room || node != home[piece] ? pieces[piece].bytes : 0;
  }

  /// By cell.
  [[nodiscard]] std::vector<Load> Loads(const Placement& at) const;
  /// By node.
  [[nodiscard]] std::vector<int64_t> RoomLeft(const Placement& at) const;
  /// The narrowest bands that hold both the loads and the Aim().
  [[nodiscard]] Bands Spread(const Placement& at) const;
  /// The price of the pieces that are misplaced.
  [[nodiscard]] int64_t Stranded(const Placement& at) const;
  /// The sum of a Piece's member over those that differ.
  [[nodiscard]] int64_t Moved(const Placement& from, const Placement& to,
                              int64_t Piece::* amount) const;

  /// Copies are alike, so these change nothing but which is which: the first puts them in order,
  /// and the second leaves as many as it can where they are in `from`.
  [[nodiscard]] Placement Sorted(Placement at) const;
  [[nodiscard]] Placement Aligned(Placement at, const Placement& from) const;
};

/// How far `spread` reaches outside `bands`, summed over the rows.
double Overreach(const Bands& spread, const Bands& bands);

}  // namespace caravan::rebalance
