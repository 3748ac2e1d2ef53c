#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "rebalance/shards/problem.h"

namespace caravan::rebalance {

/// Lists of numbers, each number in at most one. Adding and removing take constant time.
class Lists {
 public:
  Lists(size_t lists, size_t numbers) : lists_(lists), places_(numbers) {}

  const std::vector<int>& operator[](int list) const { return lists_[list]; }
  void Add(int list, int number) {
    places_[number] = static_cast<int>(lists_[list].size());
    lists_[list].push_back(number);
  }
  void Remove(int list, int number) {
    const int last = lists_[list].back();
    lists_[list][places_[number]] = last;
    places_[last] = places_[number];
    lists_[list].pop_back();
  }

 private:
  std::vector<std::vector<int>> lists_;
  std::vector<int> places_;
};

/// A placement under change, which knows at all times how far it is outside some bands, and what
/// it costs to reach from an origin.
class Layout {
 public:
  /// Starts at `origin`. SetBands() comes next.
  Layout(const Problem& problem, const Placement& origin);

  void SetBands(const Bands& bands);

  [[nodiscard]] const Placement& at() const { return at_; }
  [[nodiscard]] const Placement& origin() const { return origin_; }
  /// The load outside the bands, summed over the cells.
  [[nodiscard]] Load excess() const { return excess_; }
  [[nodiscard]] int64_t price() const { return price_; }
  [[nodiscard]] int64_t bytes() const { return bytes_; }
  /// The pieces that are not at their origin.
  [[nodiscard]] const std::vector<int>& moved() const { return moved_[0]; }
  /// The cells that are outside their band.
  [[nodiscard]] const std::vector<int>& faults() const { return faults_[0]; }

  /// Those that are not pinned.
  [[nodiscard]] const std::vector<int>& PiecesIn(int row, int node) const {
    return row == problem_.totals() ? on_node_[node] : in_cell_[problem_.Cell(row, node)];
  }
  [[nodiscard]] Load LoadOf(int cell) const { return cells_[cell].load; }
  [[nodiscard]] bool IsOver(int cell) const { return cells_[cell].load > cells_[cell].high; }
  [[nodiscard]] bool IsFault(int cell) const { return cells_[cell].Excess(0) > 0; }

  [[nodiscard]] bool CanMove(int piece, int to) const;
  /// By how much excess() would fall if that load of a group went from one node to another.
  [[nodiscard]] Load Gain(int row, Load load, int from, int to) const {
    return GainInRow(row, load, from, to) +
           (problem_.rows > 1 ? GainInRow(problem_.totals(), load, from, to) : 0);
  }
  [[nodiscard]] Load GainInRow(int row, Load load, int from, int to) const {
    return cells_[problem_.Cell(row, from)].Gain(-load) + cells_[problem_.Cell(row, to)].Gain(load);
  }
  /// 1 if the move would take the piece from its origin, -1 if back to it, and otherwise 0.
  [[nodiscard]] int Departure(int piece, int to) const {
    return static_cast<int>(to != origin_[piece]) - static_cast<int>(at_[piece] != origin_[piece]);
  }

  /// These check nothing.
  void Move(int piece, int to);
  void MoveAll(const Placement& to);

  /// Undo() takes back every move since the last Keep().
  void Keep() { journal_.clear(); }
  void Undo();

 private:
  struct Cell {
    Load load = 0;
    Load low = 0;
    Load high = kUnlimited;

    [[nodiscard]] Load Excess(Load change) const {
      return std::max({load + change - high, low - load - change, Load{0}});
    }
    [[nodiscard]] Load Gain(Load change) const { return Excess(0) - Excess(change); }
  };

  void Place(int piece, int to);
  void Replace(int index, const Cell& cell);
  void AddLoad(int index, Load load);

  const Problem& problem_;
  Placement origin_;
  Placement at_;
  std::vector<Cell> cells_;
  std::vector<int64_t> room_;
  std::vector<int64_t> room_at_origin_;
  Lists in_cell_;
  Lists on_node_;
  Lists moved_;
  Lists faults_;
  Load excess_ = 0;
  int64_t price_ = 0;
  int64_t bytes_ = 0;
  std::vector<std::pair<int, int>> journal_;  // A piece, and where it was.
};

}  // namespace caravan::rebalance
