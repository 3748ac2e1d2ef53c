#pragma once

#include <cstdint>
#include <vector>

#include "rebalance/dice.h"
#include "rebalance/shards/layout.h"

namespace caravan::rebalance {

/// Brings a Layout inside its bands at a low price. Its effort is counted in moves weighed, never
/// in time, so that the outcome depends on nothing but the input and the seed.
class Search {
 public:
  Search(const Problem& problem, Layout& layout, uint64_t seed);

  /// Makes the moves and swaps that mend most for their price, until none mends anything. The
  /// layout's bytes stay within `budget`.
  void Mend(int64_t budget = kUnlimited);

  /// Over and over: disturbs the layout, mends it, and keeps the outcome unless it is worse.
  /// Gives up early once that has long been in vain.
  void Refine(int64_t effort);

 private:
  struct Step {
    double score = 0;
    int piece = -1;
    int to = 0;
    int other = -1;            // Goes the opposite way.
    bool whole_cells = false;  // Instead, the two nodes trade all that they hold of its group.
  };

  bool MendCell(int cell, int64_t budget);
  void ChoosePartners(int row, int node, bool emptiest);
  void WeighMoves(int row, int from, int to, int64_t budget, Step& best);
  void WeighSwaps(int row, int from, int to, int64_t budget, Step& best);
  /// That leaves the group as even as it was, so it can mend totals where no part of it could.
  void WeighTrades(int row, int from, int to, int64_t budget, Step& best);
  /// Layout::Gain(), but nothing if the totals would gain at a group's expense.
  [[nodiscard]] Load Gain(int row, int group, Load load, int from, int to) const;
  /// Calls `visit(piece, to)` for each move of the step.
  template <typename Visit>
  void ForEachMove(const Step& step, const Visit& visit) const;
  void Weigh(Step step, Load gain, int64_t budget, Step& best);
  template <typename Visit>
  void Sample(const std::vector<int>& list, size_t most, const Visit& visit);

  void Disturb();
  void Force(int piece, int to);
  /// Sends back the pieces that need not have moved.
  void Prune(size_t most);

  const Problem& problem_;
  Layout& layout_;
  Dice dice_;
  std::vector<int> takers_;
  double overhead_ = 1;  // Added to each price, so that of two equal bargains the larger wins.
  double noise_ = 0;
  int held_ = -1;  // A piece that mending must leave alone.
  int64_t work_ = 0;
  std::vector<int> partners_;
  std::vector<std::pair<double, int>> ranked_;
  std::vector<int> pending_;
  std::vector<std::pair<int, int>> moves_;
};

}  // namespace caravan::rebalance
