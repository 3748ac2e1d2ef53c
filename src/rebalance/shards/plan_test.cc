#include "rebalance/shards/plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "rebalance/dice.h"
#include "rebalance/shards/assess.h"

namespace caravan::rebalance {
namespace {

constexpr double kRounding = 1e-9;

/// One group, with the sizes of each node's shards.
Cluster WithSizes(const std::vector<std::vector<int64_t>>& sizes) {
  Cluster cluster{.settings = {.base_cost = 0}};
  for (const auto& on_node : sizes) {
    const int node = static_cast<int>(cluster.nodes.size());
    cluster.nodes.emplace_back();
    for (const int64_t bytes : on_node) cluster.shards.push_back({.nodes = {node}, .bytes = bytes});
  }
  return cluster;
}

Cluster Random(Dice& dice, int nodes, int groups, int most_in_a_group) {
  Cluster cluster{.nodes = std::vector<Node>(nodes), .settings = {.base_cost = 0}};
  const int filled = nodes - dice.Below(2);
  const double skew = 5 * dice.Share();
  for (int group = 0; group < groups; ++group) {
    for (int count = most_in_a_group - dice.Below(most_in_a_group / 2 + 1); count > 0; --count) {
      cluster.shards.push_back({.nodes = {dice.Below(filled)},
                                .group = std::to_string(group),
                                .bytes = std::llround(1e6 * std::exp(skew * dice.Share()))});
    }
  }
  return cluster;
}

Cluster Plain(Dice& dice) {
  const int nodes = 2 + dice.Below(5);
  const int groups = 1 + dice.Below(3);
  return Random(dice, nodes, groups, 2 + dice.Below(16));
}

/// With some of everything that constrains a plan, but for a budget.
Cluster Constrained(Dice& dice) {
  Cluster cluster = Plain(dice);
  const auto sometimes = [&] { return dice.Below(3) == 0; };
  const size_t nodes = cluster.nodes.size();
  if (sometimes()) cluster.settings.balance = Balance::kTotal;
  if (sometimes()) cluster.settings.base_cost = 1'000'000;
  if (sometimes()) cluster.settings.threshold = 0.2 * dice.Share();
  if (sometimes()) cluster.settings.improvement = dice.Share();
  if (sometimes() && dice.Below(3) == 0) cluster.settings.measure = Measure::kCount;
  if (sometimes()) cluster.nodes[dice.Below(nodes)].draining = true;
  const bool has_capacities = sometimes();
  const bool has_disks = sometimes();
  for (Node& node : cluster.nodes) {
    if (has_capacities) node.capacity = 0.5 * (1 + dice.Below(4));
    if (has_disks) node.free_bytes = dice.Below(40'000'000) - 5'000'000;
  }
  const bool has_rules = sometimes();
  const bool has_replicas = sometimes();
  for (Shard& shard : cluster.shards) {
    const int other = dice.Below(nodes);
    if (has_replicas && other != shard.nodes[0]) shard.nodes.push_back(other);
    shard.pinned = has_rules && dice.Below(6) == 0;
    if (!has_rules || !sometimes()) continue;
    shard.allowed.emplace();
    for (int node = 0; node < std::ssize(cluster.nodes); ++node) {
      if (!sometimes()) shard.allowed->push_back(node);
    }
  }
  return cluster;
}

bool Holds(const Shard& shard, int node) { return std::ranges::count(shard.nodes, node) > 0; }

bool Suits(const Cluster& cluster, const Shard& shard, int node) {
  return cluster.nodes[node].takes_shards() &&
         (!shard.allowed || std::ranges::count(*shard.allowed, node) > 0);
}

bool CanTake(const Cluster& cluster, const Shard& shard, int node) {
  return !shard.pinned && Suits(cluster, shard, node) && !Holds(shard, node) &&
         cluster.nodes[node].free_bytes.value_or(shard.bytes) >= shard.bytes;
}

/// Makes the moves one by one, and checks each.
Cluster Replay(Cluster cluster, const std::vector<Move>& moves) {
  std::set<std::pair<int, int>> arrived;
  for (const Move& move : moves) {
    EXPECT_TRUE(Holds(cluster.shards[move.shard], move.from));
    EXPECT_TRUE(CanTake(cluster, cluster.shards[move.shard], move.to));
    EXPECT_FALSE(arrived.contains({move.shard, move.from})) << "it moves twice";
    arrived.emplace(move.shard, move.to);
    cluster = After(std::move(cluster), {move});
  }
  return cluster;
}

void ForSeeds(int count, const std::function<void(Dice&)>& check) {
  for (int seed = 0; seed < count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(0x9E3779B97F4A7C15U * (seed + 1));
    check(dice);
  }
}

TEST(MakePlan, IsLegalAtEveryStepAndLeavesNothingForASecondPlan) {
  ForSeeds(400, [](Dice& dice) {
    const Cluster cluster = Constrained(dice);
    const Plan plan = MakePlan(cluster);
    const Cluster after = Replay(cluster, plan.moves);
    if (plan.short_of_room) return;
    EXPECT_EQ(MakePlan(after).moves.size(), 0);
    for (const Shard& shard : after.shards) {
      if (std::ranges::all_of(shard.nodes, [&](int node) { return Suits(after, shard, node); }))
        continue;
      for (int node = 0; node < std::ssize(after.nodes); ++node) {
        EXPECT_FALSE(CanTake(after, shard, node)) << "it could have left";
      }
    }
  });
}

TEST(MakePlan, KeepsToABudget) {
  ForSeeds(120, [](Dice& dice) {
    Cluster cluster = Constrained(dice);
    const Assessment before = Assess(cluster);
    cluster.settings.max_move = dice.Below(30'000'000);
    const Plan plan = MakePlan(cluster);
    const Assessment after = Assess(Replay(cluster, plan.moves));
    EXPECT_LE(BytesOf(cluster, plan.moves), *cluster.settings.max_move);
    if (plan.bytes_wanted && before.misplaced.empty()) {
      EXPECT_LE(after.fullest,
                std::max(before.fullest, 1 + cluster.settings.threshold) + kRounding);
    }
  });
}

/// The fullest and emptiest node of each group that Citus balances alone, over the mean.
std::map<std::string, std::pair<double, double>> GroupExtremes(const Cluster& cluster) {
  std::map<std::string, Cluster> groups;
  for (const Shard& shard : cluster.shards) {
    groups.try_emplace(shard.group, Cluster{cluster.nodes, {}, cluster.settings})
        .first->second.shards.push_back(shard);
  }
  std::map<std::string, std::pair<double, double>> extremes;
  for (const auto& [name, group] : groups) {
    const Assessment assessment = Assess(group);
    if (group.shards.size() >= group.nodes.size())
      extremes[name] = {assessment.fullest, assessment.emptiest};
  }
  return extremes;
}

TEST(MakePlan, LeavesEveryGroupAndTheTotalsAsEvenAsCitusWould) {
  ForSeeds(300, [](Dice& dice) {
    const Cluster cluster = Plain(dice);
    const Cluster ours = After(cluster, MakePlan(cluster).moves);
    const Cluster theirs = After(cluster, ForeseeCitus(cluster));
    EXPECT_LE(Assess(ours).fullest, std::max(Assess(theirs).fullest, 1.1) + kRounding);
    const auto limits = GroupExtremes(theirs);
    const bool has_oversized = !FindOversized(cluster).empty();
    for (const auto& [group, extremes] : GroupExtremes(ours)) {
      EXPECT_LE(extremes.first, std::max(limits.at(group).first, 1.1) + kRounding);
      if (has_oversized) continue;
      EXPECT_GE(extremes.second, std::min(limits.at(group).second, 0.9) - kRounding);
    }
  });
}

TEST(MakePlan, GivesTheSamePlanEachTime) {
  ForSeeds(10, [](Dice& dice) {
    const Cluster cluster = Constrained(dice);
    EXPECT_EQ(MakePlan(cluster).moves, MakePlan(cluster).moves);
  });
}

struct Outcome {
  int64_t fullest = 0;
  int64_t emptiest = 0;
  int64_t moved = 0;
};

Outcome OutcomeOf(const Cluster& cluster, const std::vector<int>& at) {
  std::vector<int64_t> loads(cluster.nodes.size());
  int64_t moved = 0;
  for (size_t shard = 0; shard < at.size(); ++shard) {
    loads[at[shard]] += cluster.shards[shard].bytes;
    if (at[shard] != cluster.shards[shard].nodes[0]) moved += cluster.shards[shard].bytes;
  }
  return {std::ranges::max(loads), std::ranges::min(loads), moved};
}

Outcome Planned(const Cluster& cluster) {
  std::vector<int> at;
  for (const Shard& shard : After(cluster, MakePlan(cluster).moves).shards)
    at.push_back(shard.nodes[0]);
  return OutcomeOf(cluster, at);
}

/// The least `aim` of all placements that are `eligible`.
int64_t Optimum(const Cluster& cluster, int64_t Outcome::* aim,
                const std::function<bool(const Outcome&)>& eligible) {
  int64_t best = INT64_MAX;
  std::vector<int> at(cluster.shards.size());
  for (size_t digit = 0; digit < at.size();) {
    if (const Outcome outcome = OutcomeOf(cluster, at); eligible(outcome))
      best = std::min(best, outcome.*aim);
    for (digit = 0; digit < at.size() && ++at[digit] == std::ssize(cluster.nodes); ++digit)
      at[digit] = 0;
  }
  return best;
}

/// Sums a figure of ours and the optimum's over small clusters.
struct Tally {
  double ours = 0;
  double best = 0;

  void Add(int64_t planned, int64_t optimum) {
    EXPECT_GE(planned, optimum);
    ours += static_cast<double>(planned);
    best += static_cast<double>(optimum);
  }
  [[nodiscard]] double ratio() const {
    testing::Test::RecordProperty("ratio", std::to_string(ours / best));
    return ours / best;
  }
};

TEST(MakePlan, MovesNearlyTheFewestBytesForItsBalance) {
  Tally bytes;
  ForSeeds(60, [&](Dice& dice) {
    const Cluster cluster = Random(dice, 3, 1, 8);
    const Outcome ours = Planned(cluster);
    int64_t total = 0;
    for (const Shard& shard : cluster.shards) total += shard.bytes;
    bytes.Add(ours.moved, Optimum(cluster, &Outcome::moved, [&](const Outcome& other) {
                return other.fullest <= std::max(ours.fullest, total * 11 / 30) &&
                       other.emptiest >= std::min(ours.emptiest, total * 9 / 30);
              }));
  });
  EXPECT_LT(bytes.ratio(), 1.01);
}

TEST(MakePlan, ComesNearTheBestBalanceWithNoThresholds) {
  Tally fullest;
  ForSeeds(60, [&](Dice& dice) {
    Cluster cluster = Random(dice, 3, 1, 8);
    cluster.settings.threshold = cluster.settings.improvement = 0;
    fullest.Add(Planned(cluster).fullest,
                Optimum(cluster, &Outcome::fullest, [](const Outcome&) { return true; }));
  });
  EXPECT_LT(fullest.ratio(), 1.005);
}

TEST(MakePlan, ComesNearTheBestBalanceWithinABudget) {
  Tally fullest;
  ForSeeds(60, [&](Dice& dice) {
    Cluster cluster = Random(dice, 3, 1, 8);
    cluster.settings.threshold = cluster.settings.improvement = 0;
    const int64_t budget = dice.Below(Planned(cluster).moved);
    cluster.settings.max_move = budget;
    fullest.Add(Planned(cluster).fullest,
                Optimum(cluster, &Outcome::fullest,
                        [&](const Outcome& other) { return other.moved <= budget; }));
  });
  EXPECT_LT(fullest.ratio(), 1.005);
}

TEST(MakePlan, SwapsWhereNoSingleMoveHelps) {
  const Cluster cluster = WithSizes({{600, 600}, {400, 400}});
  EXPECT_TRUE(ForeseeCitus(cluster).empty());
  EXPECT_EQ(Planned(cluster).fullest, 1000);
}

TEST(MakePlan, DoesNotShiftMuchToMendLittle) {
  Cluster cluster = WithSizes({{1000, 1000}, {990, 990}});
  cluster.settings.threshold = 0.001;
  EXPECT_EQ(Planned(cluster).moved, 0);
  cluster.settings.improvement = 0;
  EXPECT_EQ(Planned(cluster).moved, 1990);
}

TEST(MakePlan, SharesOutByCapacity) {
  Cluster cluster = WithSizes({std::vector<int64_t>(12, 10), {}});
  for (const double unit : {1e-6, 1.0, 1e15}) {
    cluster.nodes[0].capacity = unit;
    cluster.nodes[1].capacity = 3 * unit;
    EXPECT_EQ(MakePlan(cluster).moves.size(), 9);
  }
}

TEST(MakePlan, MovesTheSmallestShardsToEvenTheirCount) {
  Cluster cluster = WithSizes({{500, 1, 900, 2}, {}});
  cluster.settings.measure = Measure::kCount;
  EXPECT_EQ(Planned(cluster).moved, 3);
}

TEST(MakePlan, FreesSpaceBeforeItIsNeeded) {
  Cluster cluster = WithSizes({{100}, {100}, {}});
  cluster.nodes[0].draining = true;
  cluster.nodes[1].free_bytes = 0;
  cluster.shards[0].allowed = {{1}};
  cluster.shards[1].allowed = {{2}};
  EXPECT_EQ(MakePlan(cluster).moves, (std::vector<Move>{{1, 1, 2}, {0, 0, 1}}));
}

TEST(MakePlan, StopsHalfWayWhereNodesWouldWaitForEachOthersSpace) {
  Cluster cluster = WithSizes({{100, 200}, {100}, {50}});
  cluster.nodes[0].free_bytes = cluster.nodes[1].free_bytes = 0;
  cluster.shards[1].pinned = cluster.shards[3].pinned = true;
  cluster.shards[2].group = "other";
  cluster.shards[2].allowed = {{0}};
  const Plan plan = MakePlan(cluster);
  EXPECT_TRUE(plan.short_of_room);
  EXPECT_EQ(plan.moves, (std::vector<Move>{{0, 0, 2}}));
  EXPECT_EQ(MakePlan(Replay(cluster, plan.moves)).moves, (std::vector<Move>{{2, 1, 0}, {0, 2, 1}}));
}

TEST(MakePlan, PacksADrainThatFitsOnlyOneWay) {
  Cluster cluster = WithSizes({{60, 50, 50}, {}, {}});
  cluster.nodes[0].draining = true;
  cluster.nodes[1].free_bytes = 105;
  cluster.nodes[2].free_bytes = 65;
  EXPECT_EQ(Planned(cluster).moved, 160);
}

TEST(MakePlan, TradesAGroupsShareOfTwoNodesToEvenTheTotals) {
  // Each group has a large shard on the first node, and must stay even on the others.
  Cluster cluster = WithSizes({{}, {}, {}, {}});
  for (const char* group : {"a", "b", "c", "d"}) {
    cluster.shards.push_back({.nodes = {0}, .group = group, .bytes = 400});
    for (int each = 0; each < 12; ++each)
      cluster.shards.push_back({.nodes = {1 + each % 3}, .group = group, .bytes = 25});
  }
  EXPECT_EQ(Planned(cluster).fullest, 700);
}

TEST(MakePlan, LeavesOpposedGroupsAloneForTheTotals) {
  Cluster cluster = WithSizes({{10, 10}, {10, 10}});
  cluster.shards[2].group = cluster.shards[3].group = "other";
  EXPECT_EQ(Planned(cluster).moved, 20);
  cluster.settings.balance = Balance::kTotal;
  EXPECT_EQ(Planned(cluster).moved, 0);
}

TEST(FindOversized, NamesOnlyAShardThatNoNodeCanBear) {
  Cluster cluster = WithSizes({{10, 60}, {10}, {10}});
  ASSERT_EQ(FindOversized(cluster).size(), 1);
  EXPECT_EQ(FindOversized(cluster)[0].shard, 1);
  EXPECT_DOUBLE_EQ(FindOversized(cluster)[0].level, 2);
  EXPECT_EQ(FindOversized(WithSizes({{1000, 1}, {}, {}, {}})).size(), 1);
  cluster.nodes[2].capacity = 4;
  EXPECT_TRUE(FindOversized(cluster).empty());
}

}  // namespace
}  // namespace caravan::rebalance
