#include "rebalance/shards/schedule.h"

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>

namespace caravan::rebalance {
namespace {

/// For each node, the room that would be left if all its arrivals came before any departure.
std::vector<int64_t> Slack(const Problem& problem, const Placement& from, const Placement& to) {
  std::vector<int64_t> slack = problem.RoomLeft(from);
  for (int piece = 0; piece < std::ssize(to); ++piece) {
    if (from[piece] != to[piece]) slack[to[piece]] -= problem.RoomFor(piece, to[piece]);
  }
  return slack;
}

}  // namespace

std::optional<std::vector<Move>> Schedule(const Problem& problem, const Placement& from,
                                          const Placement& to) {
  const Placement goal = problem.Aligned(to, from);
  std::vector<std::vector<int>> leaving(problem.nodes);
  for (int piece = 0; piece < std::ssize(goal); ++piece) {
    if (from[piece] != goal[piece]) leaving[from[piece]].push_back(piece);
  }
  std::vector<int64_t> room = problem.RoomLeft(from);
  std::vector<int64_t> slack = Slack(problem, from, goal);
  std::vector<Load> loads = problem.Loads(from);
  const auto load_of = [&](int node) -> Load& {
    return loads[problem.Cell(problem.totals(), node)];
  };
  const auto urgency = [&](int node) {
    const double level = problem.capacity[node] > 0
                             ? static_cast<double>(load_of(node)) / problem.capacity[node]
                             : std::numeric_limits<double>::infinity();
    return std::tuple(std::min<int64_t>(slack[node], 0), -level, node);
  };
  std::set<std::tuple<int64_t, double, int>> givers;
  for (int node = 0; node < problem.nodes; ++node) {
    std::ranges::stable_sort(leaving[node], {},
                             [&](int each) { return problem.pieces[each].bytes; });
    if (!leaving[node].empty()) givers.insert(urgency(node));
  }

  std::vector<Move> moves;
  for (auto giver = givers.begin(); giver != givers.end();) {
    const int source = std::get<2>(*giver);
    std::vector<int>& pieces = leaving[source];
    const auto largest = std::find_if(pieces.rbegin(), pieces.rend(), [&](int each) {
      return problem.RoomFor(each, goal[each]) <= room[goal[each]];
    });
    if (largest == pieces.rend()) {
      ++giver;
      continue;
    }
    const int piece = *largest;
    const int target = goal[piece];
    pieces.erase(std::next(largest).base());
    moves.push_back({problem.pieces[piece].shard, source, target});

    for (const int node : {source, target}) givers.erase(urgency(node));
    room[source] += problem.RoomFor(piece, source);
    slack[source] += problem.RoomFor(piece, source);
    room[target] -= problem.RoomFor(piece, target);
    load_of(source) -= problem.pieces[piece].load;
    load_of(target) += problem.pieces[piece].load;
    for (const int node : {source, target}) {
      if (!leaving[node].empty()) givers.insert(urgency(node));
    }
    giver = givers.begin();
  }
  if (!givers.empty()) return std::nullopt;
  return moves;
}

bool CanSchedule(const Problem& problem, const Placement& from, const Placement& to) {
  return std::ranges::min(Slack(problem, from, to)) >= 0 || Schedule(problem, from, to);
}

}  // namespace caravan::rebalance
