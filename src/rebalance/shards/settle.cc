#include "rebalance/shards/settle.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "rebalance/shards/greedy.h"
#include "rebalance/shards/schedule.h"
#include "rebalance/shards/search.h"

namespace caravan::rebalance {
namespace {

constexpr int kMostSteps = 200;
constexpr int64_t kEffortOfATrial = 60'000;
/// Of the mean: a step must narrow the totals by more than this, unless it reaches their aim.
constexpr double kLeastProgress = 0.002;
/// What is asked of a step that brings the fullest node within the threshold, as a share of what
/// is asked of any other.
constexpr double kFinishingDiscount = 0.1;

/// No placement has a fullest node under this level.
double LowestPeak(const Problem& problem) {
  const double largest = std::ranges::max(problem.capacity);
  std::vector<Load> pinned(problem.nodes);
  double peak = problem.Aim(problem.totals()).high;
  for (size_t piece = 0; piece < problem.pieces.size(); ++piece) {
    const Piece& it = problem.pieces[piece];
    const int home = problem.home[piece];
    if (!it.pinned) {
      peak = std::max(peak, static_cast<double>(it.load) / largest);
    } else if (problem.capacity[home] > 0) {
      pinned[home] += it.load;
      peak = std::max(peak, static_cast<double>(pinned[home]) / problem.capacity[home]);
    }
  }
  return peak;
}

/// Tries narrower bands for the totals.
class Narrower {
 public:
  Narrower(const Problem& problem, const Placement& at, Bands spread)
      : problem_(problem), spread_(std::move(spread)), layout_(problem, at) {}

  /// While the fullest node sets the pace, filling the emptiest gains nothing.
  std::optional<Placement> Narrow() {
    const Band aim = problem_.Aim(problem_.totals());
    const double peak = LowestPeak(problem_);
    const bool narrowed = Approach(&Band::high, peak, peak == aim.high ? kFinishingDiscount : 1) ||
                          (spread_.back().high == aim.high && Approach(&Band::low, aim.low, 1));
    return narrowed ? std::optional(layout_.at()) : std::nullopt;
  }

 private:
  /// Moves one edge all the way to `goal`, or else a part of the way.
  bool Approach(double Band::* edge, double goal, double discount) {
    const double now = spread_.back().*edge;
    const double least = kLeastProgress * problem_.mean.back();
    double way = goal - now;
    if (std::abs(way) < 1) return false;
    Bands bands = spread_;
    do {
      bands.back().*edge = now + way;
      if (Reach(bands, problem_.improvement * discount)) return true;
      discount = 1;
      way /= 3;
    } while (std::abs(way) > least);
    return false;
  }

  bool Reach(const Bands& bands, double improvement) {
    layout_.SetBands(bands);
    const std::vector<int> faults = layout_.faults();
    const double before = Distance(faults);
    Search search(problem_, layout_, 0);
    search.Mend();
    search.Refine(kEffortOfATrial);
    const Placement& origin = layout_.origin();
    const auto moved = static_cast<double>(problem_.Moved(origin, layout_.at(), &Piece::load));
    if (layout_.excess() == 0 && moved > 0 && before - Distance(faults) >= improvement * moved &&
        CanSchedule(problem_, origin, layout_.at())) {
      return true;
    }
    layout_.MoveAll(origin);
    return false;
  }

  /// Of these totals from their fair share.
  [[nodiscard]] double Distance(const std::vector<int>& cells) const {
    double sum = 0;
    for (const int cell : cells) {
      const double share = problem_.mean.back() * problem_.capacity[cell % problem_.nodes];
      sum += std::abs(static_cast<double>(layout_.LoadOf(cell)) - share);
    }
    return sum;
  }

  const Problem& problem_;
  Bands spread_;
  Layout layout_;
};

std::optional<Placement> Step(const Problem& problem, const Placement& at) {
  Bands spread = problem.Spread(at);
  GreedyRun greedy = BalanceGreedily(problem, at);
  Bands reached = problem.Spread(greedy.at);
  // The greedy rules do not look at the totals, and a fuller emptiest node is not worth their risk.
  if (problem.rows > 1) reached.back().low = spread.back().low;
  if (greedy.evacuated || Overreach(spread, reached) > 0) return std::move(greedy.at);
  if (spread.back() == problem.Aim(problem.totals())) return std::nullopt;
  return Narrower(problem, at, std::move(spread)).Narrow();
}

}  // namespace

Placement Settle(const Problem& problem, Placement at) {
  for (int steps = 0; steps < kMostSteps; ++steps) {
    std::optional<Placement> next = Step(problem, problem.Sorted(at));
    if (!next) break;
    at = std::move(*next);
  }
  return problem.Aligned(std::move(at), problem.home);
}

}  // namespace caravan::rebalance
