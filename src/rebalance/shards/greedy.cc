#include "rebalance/shards/greedy.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace caravan::rebalance {
namespace {

class Greedy {
 public:
  Greedy(const Problem& problem, Placement at)
      : problem_(problem),
        loads_(problem.Loads(at)),
        room_(problem.RoomLeft(at)),
        run_{.at = std::move(at)},
        members_(problem.groups),
        on_node_(problem.nodes) {
    for (int piece = 0; piece < std::ssize(run_.at); ++piece) {
      if (!problem.pieces[piece].pinned) members_[problem.pieces[piece].row].push_back(piece);
    }
    for (int node = 0; node < problem.nodes; ++node) {
      if (problem.capacity[node] == 0) continue;
      if (!takers_.empty() && problem.capacity[node] != problem.capacity[takers_[0]])
        alike_ = false;
      takers_.push_back(node);
    }
  }

  void Evacuate() {
    for (row_ = 0; row_ < problem_.groups; ++row_) {
      std::vector<int> leaving = members_[row_];
      std::erase_if(leaving,
                    [&](int piece) { return !problem_.IsMisplaced(piece, run_.at[piece]); });
      std::ranges::sort(leaving, {}, ByWeight{problem_});
      for (const int piece : leaving) {
        int best = -1;
        for (const int node : takers_) {
          if ((best < 0 || Rank(node) < Rank(best)) && Fits(piece, node)) best = node;
        }
        if (best < 0) continue;
        Shift(piece, best);
        run_.evacuated = true;
      }
    }
  }

  /// Evacuate() for where room is short: the largest piece first, to where it only just fits.
  void Pack() {
    std::vector<int> leaving;
    for (int piece = 0; piece < std::ssize(run_.at); ++piece) {
      if (problem_.IsMisplaced(piece, run_.at[piece])) leaving.push_back(piece);
    }
    std::ranges::stable_sort(leaving, {}, [this](int piece) {
      const Piece& it = problem_.pieces[piece];
      return std::pair(it.allowed != nullptr ? std::ssize(*it.allowed) : problem_.nodes, -it.bytes);
    });
    for (const int piece : leaving) {
      int best = -1;
      for (const int node : takers_) {
        if ((best < 0 || room_[node] < room_[best]) && Fits(piece, node)) best = node;
      }
      if (best < 0) continue;
      row_ = problem_.pieces[piece].row;
      Shift(piece, best);
      run_.evacuated = true;
    }
  }

  [[nodiscard]] int64_t stranded() const { return problem_.Stranded(run_.at); }

  void Balance() {
    for (row_ = 0; row_ < problem_.groups; ++row_) {
      for (std::vector<int>& pieces : on_node_) pieces.clear();
      for (const int piece : members_[row_]) {
        if (problem_.pieces[piece].load > 0) on_node_[run_.at[piece]].push_back(piece);
      }
      for (std::vector<int>& pieces : on_node_) std::ranges::sort(pieces, {}, ByWeight{problem_});
      std::ranges::sort(takers_, {}, [this](int node) { return Rank(node); });
      while (MoveOne()) {
      }
    }
  }

  GreedyRun Finish() { return std::move(run_); }

 private:
  struct ByWeight {
    const Problem& problem;
    std::pair<Load, int> operator()(int piece) const {
      return {-problem.pieces[piece].load, piece};
    }
  };

  [[nodiscard]] double Level(int node, Load change = 0) const {
    return static_cast<double>(loads_[problem_.Cell(row_, node)] + change) /
           problem_.capacity[node];
  }

  /// The emptiest comes first.
  [[nodiscard]] std::tuple<double, double, int> Rank(int node) const {
    return {Level(node), -problem_.capacity[node], node};
  }

  [[nodiscard]] bool Fits(int piece, int node) const {
    return problem_.RoomFor(piece, node) <= room_[node] && problem_.MayMove(run_.at, piece, node);
  }

  /// If it is true of a piece, it is true of every lighter one.
  [[nodiscard]] bool Helps(int piece, int from, int to) const {
    const Load load = problem_.pieces[piece].load;
    const double source = Level(from);
    const double target = Level(to);
    const double new_source = Level(from, -load);
    const double new_target = Level(to, load);
    if (new_target <= new_source) return true;
    if (new_target > source || (new_target == source && new_source <= target)) return false;
    return std::max(source - new_target, new_source - target) >=
           problem_.improvement * std::min(new_target - target, source - new_source);
  }

  bool MoveOne() {
    const Band aim = problem_.AroundMean(row_);
    for (auto from = takers_.rbegin(); from != takers_.rend() && Level(*from) > aim.low; ++from) {
      const std::vector<int>& pieces = on_node_[*from];
      for (const int to : takers_) {
        if (Level(to) >= aim.high || (Level(to) >= aim.low && Level(*from) <= aim.high)) break;
        const auto helpful = std::ranges::partition_point(
            pieces, [&](int piece) { return !Helps(piece, *from, to); });
        if (helpful == pieces.end() && alike_) break;  // The other targets are fuller still.
        const auto chosen =
            std::find_if(helpful, pieces.end(), [&](int piece) { return Fits(piece, to); });
        if (chosen == pieces.end()) continue;
        Transfer(*chosen, *from, to);
        return true;
      }
    }
    return false;
  }

  /// Shift(), keeping pieces and nodes in order.
  void Transfer(int piece, int from, int to) {
    const ByWeight by_weight{problem_};
    const auto place_in = [&](int node) {
      return std::ranges::lower_bound(on_node_[node], by_weight(piece), {}, by_weight);
    };
    on_node_[from].erase(place_in(from));
    on_node_[to].insert(place_in(to), piece);
    Shift(piece, to);
    std::erase_if(takers_, [&](int node) { return node == from || node == to; });
    const auto rank = [this](int node) { return Rank(node); };
    for (const int node : {from, to}) {
      takers_.insert(std::ranges::lower_bound(takers_, Rank(node), {}, rank), node);
    }
  }

  void Shift(int piece, int to) {
    const int from = std::exchange(run_.at[piece], to);
    loads_[problem_.Cell(row_, from)] -= problem_.pieces[piece].load;
    loads_[problem_.Cell(row_, to)] += problem_.pieces[piece].load;
    room_[from] += problem_.RoomFor(piece, from);
    room_[to] -= problem_.RoomFor(piece, to);
    run_.moves.push_back({problem_.pieces[piece].shard, from, to});
  }

  const Problem& problem_;
  std::vector<Load> loads_;
  std::vector<int64_t> room_;
  GreedyRun run_;
  std::vector<std::vector<int>> members_;  // The pieces of each group that may move.
  std::vector<int> takers_;
  bool alike_ = true;  // In capacity.
  int row_ = 0;
  std::vector<std::vector<int>> on_node_;  // Those of `row_`, the heaviest first.
};

Greedy Evacuated(const Problem& problem, const Placement& at) {
  Greedy even(problem, at);
  even.Evacuate();
  if (even.stranded() == 0) return even;
  Greedy packed(problem, at);
  packed.Pack();
  return packed.stranded() < even.stranded() ? std::move(packed) : std::move(even);
}

}  // namespace

GreedyRun Evacuate(const Problem& problem, const Placement& at) {
  return Evacuated(problem, at).Finish();
}

GreedyRun BalanceGreedily(const Problem& problem, const Placement& at) {
  Greedy greedy = Evacuated(problem, at);
  greedy.Balance();
  return greedy.Finish();
}

}  // namespace caravan::rebalance
