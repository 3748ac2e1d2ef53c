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
  bool Narrow() {
    const Band aim = problem_.Aim(problem_.totals());
    const double peak = LowestPeak(problem_);
    return Approach(&Band::high, peak, peak == aim.high ? kFinishingDiscount : 1) ||
           (spread_.back().high == aim.high && Approach(&Band::low, aim.low, 1));
  }

  /// Whatever it costs.
  bool LowerPeakTo(double level) {
    Bands bands = spread_;
    bands.back().high = level;
    return Reach(bands, 0);
  }

  [[nodiscard]] const Placement& at() const { return layout_.at(); }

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
    if (layout_.excess() == 0 && moved > 0 &&
        (improvement == 0 || before - Distance(faults) >= improvement * moved) &&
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

/// `greedy` in just those groups that it narrows, as far as disk space lets them be taken apart.
Placement InNarrowedGroups(const Problem& problem, const Placement& at, const Placement& greedy,
                           const std::vector<bool>& narrowed) {
  Placement mixed = at;
  for (size_t piece = 0; piece < at.size(); ++piece) {
    if (narrowed[problem.pieces[piece].row]) mixed[piece] = greedy[piece];
  }
  return CanSchedule(problem, at, mixed) ? mixed : greedy;
}

std::optional<Placement> Step(const Problem& problem, const Placement& at) {
  GreedyRun greedy = BalanceGreedily(problem, at);
  if (greedy.evacuated) return std::move(greedy.at);
  Bands spread = problem.Spread(at);
  const Bands reached = problem.Spread(greedy.at);
  std::vector<bool> narrowed(problem.groups);
  for (int row = 0; row < problem.groups; ++row)
    narrowed[row] = Overreach({spread[row]}, {reached[row]}) > 0;
  if (std::ranges::count(narrowed, true) > 0)
    return InNarrowedGroups(problem, at, greedy.at, narrowed);
  if (spread.back() == problem.Aim(problem.totals())) return std::nullopt;

  // The greedy rules do not look at the totals, but may lower them by chance. That must be matched.
  const bool is_outdone = spread.back().high - reached.back().high >= 1;
  Narrower narrower(problem, at, std::move(spread));
  if (narrower.Narrow() || (is_outdone && narrower.LowerPeakTo(reached.back().high)))
    return narrower.at();
  return is_outdone ? std::optional(std::move(greedy.at)) : std::nullopt;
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
