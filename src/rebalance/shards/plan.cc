#include "rebalance/shards/plan.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "rebalance/shards/greedy.h"
#include "rebalance/shards/schedule.h"
#include "rebalance/shards/search.h"
#include "rebalance/shards/settle.h"

namespace caravan::rebalance {
namespace {

constexpr int kRounds = 3;
constexpr int kRoundsToKeepThePromise = 12;
constexpr int kBudgetHalvings = 10;
constexpr int64_t kEffortForAPiece = 4'000;
constexpr int64_t kLeastEffort = 200'000;
constexpr int64_t kMostEffort = 3'000'000;

/// Among very many pieces the first mending already fits well, and refining finds next to nothing.
bool IsLarge(const Problem& problem) { return problem.pieces.size() > 20'000; }

int64_t EffortFor(const Problem& problem) {
  if (IsLarge(problem)) return kLeastEffort;
  return std::clamp(kEffortForAPiece * std::ssize(problem.pieces), kLeastEffort, kMostEffort);
}

/// A cheap placement inside the bands, or else the nearest to them that was found. `known` is one
/// that is inside or nearly so, at whatever price.
Placement Cheapest(const Problem& problem, const Bands& bands, const Placement& known,
                   int64_t effort, uint64_t seed) {
  Layout layout(problem, problem.home);
  layout.SetBands(bands);
  Search search(problem, layout, seed);
  const auto standing = [&] {
    return std::tuple(!CanSchedule(problem, problem.home, layout.at()), layout.excess(),
                      layout.price());
  };

  // Afresh, with only the moves that have to be made.
  for (int piece = 0; piece < std::ssize(known); ++piece) {
    if (problem.IsMisplaced(piece, problem.home[piece])) layout.Move(piece, known[piece]);
  }
  search.Mend();
  search.Refine(effort / 2);
  // Groups that this has not mended are taken as they are known.
  std::vector<bool> unmended(problem.rows);
  for (const int cell : layout.faults()) unmended[cell / problem.nodes] = true;
  for (int piece = 0; piece < std::ssize(known); ++piece) {
    if (unmended[problem.pieces[piece].row]) layout.Move(piece, known[piece]);
  }
  search.Mend();
  search.Refine(effort / 2);
  auto best = std::pair(standing(), layout.at());

  layout.MoveAll(known);
  best = std::min(best, std::pair(standing(), known));
  search.Mend();
  search.Refine(effort);
  best = std::min(best, std::pair(standing(), layout.at()));
  return problem.Aligned(std::move(best.second), problem.home);
}

/// Each group as it is in the placement that moves less of it.
Placement CheaperByGroup(const Problem& problem, Placement one, const Placement& other) {
  std::vector<int64_t> saving(problem.groups);
  for (size_t piece = 0; piece < one.size(); ++piece) {
    const Piece& it = problem.pieces[piece];
    if (one[piece] != problem.home[piece]) saving[it.row] += it.price;
    if (other[piece] != problem.home[piece]) saving[it.row] -= it.price;
  }
  for (size_t piece = 0; piece < one.size(); ++piece) {
    if (saving[problem.pieces[piece].row] > 0) one[piece] = other[piece];
  }
  return one;
}

/// A settled placement. The cheapest way to a balance may leave a further step worth taking, and
/// that step may open a cheaper way to the better balance, so the two take turns.
Placement Balanced(const Problem& problem) {
  const Placement greedy = problem.Aligned(BalanceGreedily(problem, problem.home).at, problem.home);
  Bands promise = problem.Spread(greedy);
  if (problem.rows > 1) promise.back().low = 0;

  std::optional<std::tuple<bool, int64_t, double, int64_t, Placement>> best;
  const auto settle = [&](const Placement& from) {
    Placement at = Settle(problem, from);
    std::tuple candidate(!CanSchedule(problem, problem.home, at), problem.Stranded(at),
                         Overreach(problem.Spread(at), promise),
                         problem.Moved(problem.home, at, &Piece::price), at);
    if (!best || candidate < *best) best = std::move(candidate);
    return at;
  };
  Bands bands = promise;
  Placement known = greedy;
  for (int round = 0; round < kRoundsToKeepThePromise; ++round) {
    const Placement cheap = Cheapest(problem, bands, known, EffortFor(problem), round);
    known = settle(cheap);
    const bool was_settled = known == cheap;
    const Placement mixed = CheaperByGroup(problem, known, greedy);
    if (mixed != known && CanSchedule(problem, problem.home, mixed)) settle(mixed);

    const auto& [blocked, stranded, overreach, price, at] = *best;
    const bool is_enough = was_settled || IsLarge(problem) || round + 1 >= kRounds;
    if (!blocked && overreach == 0 && is_enough) break;
    const Bands spread = problem.Spread(known);
    for (int row = 0; row < problem.rows; ++row) {
      bands[row] = {std::max(spread[row].low, promise[row].low),
                    std::min(spread[row].high, promise[row].high)};
    }
  }
  return std::get<Placement>(std::move(*best));
}

/// Draining comes first. What does not fit in the budget stays; the largest pieces go first.
void PinBeyondBudget(Problem& problem, int64_t budget) {
  std::vector<int> leaving;
  for (int piece = 0; piece < std::ssize(problem.home); ++piece) {
    if (problem.IsMisplaced(piece, problem.home[piece])) leaving.push_back(piece);
  }
  const Placement placed = Evacuate(problem, problem.home).at;
  std::ranges::stable_sort(leaving, {}, [&](int piece) { return -problem.pieces[piece].bytes; });
  for (const int piece : leaving) {
    Piece& it = problem.pieces[piece];
    it.pinned = it.bytes > budget || placed[piece] == problem.home[piece];
    if (!it.pinned) budget -= it.bytes;
  }
}

/// Brings the fullest nodes as far toward `wanted` as the budget goes, and spends the rest on
/// whatever mends most.
Placement WithinBudget(const Problem& problem, const Placement& wanted, int64_t budget) {
  const auto is_affordable = [&](const Placement& at) {
    return problem.Moved(problem.home, at, &Piece::bytes) <= budget &&
           CanSchedule(problem, problem.home, at);
  };
  Placement best = Evacuate(problem, problem.home).at;
  const Bands start = problem.Spread(best);
  const Bands goal = problem.Spread(wanted);
  Placement known = wanted;
  for (int piece = 0; piece < std::ssize(known); ++piece) {
    if (problem.pieces[piece].pinned || problem.pieces[piece].copies > 1)
      known[piece] = best[piece];
  }

  double reached = 0;
  double missed = 1;
  const int halvings = IsLarge(problem) ? kBudgetHalvings / 2 : kBudgetHalvings;
  for (int trial = 0; trial <= halvings && reached < 1; ++trial) {
    const double share = trial == 0 ? 1 : (reached + missed) / 2;
    Bands bands = start;
    for (int row = 0; row < problem.rows; ++row) {
      bands[row].high += share * (goal[row].high - start[row].high);
    }
    Placement found = Cheapest(problem, bands, known, EffortFor(problem) / 4, trial);
    const bool fits = Overreach(problem.Spread(found), bands) == 0 && is_affordable(found);
    (fits ? reached : missed) = share;
    if (fits) best = std::move(found);
  }

  Layout layout(problem, problem.home);
  layout.MoveAll(best);
  layout.SetBands(goal);
  Search(problem, layout, 0).Mend(budget);
  Placement further = problem.Aligned(layout.at(), problem.home);
  const bool is_no_worse = Overreach(problem.Spread(further), problem.Spread(best)) == 0;
  return is_no_worse && is_affordable(further) ? further : best;
}

}  // namespace

Plan MakePlan(const Cluster& cluster) {
  Plan plan;
  if (cluster.shards.empty() || std::ranges::none_of(cluster.nodes, &Node::takes_shards))
    return plan;
  Problem problem(cluster, cluster.settings.balance);
  Placement at = Balanced(problem);
  if (!CanSchedule(problem, problem.home, at)) {
    plan.short_of_room = true;
    problem.reuses_room = false;
    at = Balanced(problem);
  }
  const std::optional<int64_t> budget = cluster.settings.max_move;
  const int64_t bytes = problem.Moved(problem.home, at, &Piece::bytes);
  if (budget && bytes > *budget && at != problem.home) {
    plan.bytes_wanted = bytes;
    PinBeyondBudget(problem, *budget);
    at = WithinBudget(problem, at, *budget);
  }
  plan.moves = Schedule(problem, problem.home, at).value_or(std::vector<Move>());
  return plan;
}

std::vector<Move> ForeseeCitus(const Cluster& cluster) {
  Problem problem(cluster, Balance::kGroups);
  std::ranges::fill(problem.room, kUnlimited);
  return BalanceGreedily(problem, problem.home).moves;
}

}  // namespace caravan::rebalance
