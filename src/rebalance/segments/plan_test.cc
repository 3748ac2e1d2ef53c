#include "rebalance/segments/plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "rebalance/dice.h"

namespace caravan::rebalance {
namespace {

std::string Host(int number) { return "sdw" + std::to_string(number); }

Configuration Configure(const std::vector<Pair>& pairs) {
  Configuration configuration;
  for (int content = 0; const Pair pair : pairs) {
    for (const bool primary : {true, false}) {
      const int host = primary ? pair.primary : pair.mirror;
      if (host == kNoHost) continue;
      const int dbid = 2 + static_cast<int>(configuration.size());
      configuration.push_back({dbid, content, primary, primary, true, true, 6000 + dbid, Host(host),
                               Host(host), "/data/" + std::to_string(content)});
    }
    ++content;
  }
  return configuration;
}

std::vector<Pair> Standard(int hosts, int each, Mirroring mirroring) {
  std::vector<Pair> pairs;
  for (int content = 0; content < hosts * each; ++content) {
    const int ahead = mirroring == Mirroring::kGroup ? 0 : content % each;
    pairs.push_back({content / each, (content / each + 1 + ahead) % hosts});
  }
  return pairs;
}

std::vector<Pair> RandomPairs(Dice& dice, int contents, int hosts) {
  std::vector<Pair> pairs(contents);
  for (Pair& pair : pairs) {
    pair.primary = dice.Below(hosts);
    pair.mirror = (pair.primary + 1 + dice.Below(hosts - 1)) % hosts;
  }
  return pairs;
}

bool IsArranged(const std::vector<Pair>& pairs, int hosts, Mirroring mirroring) {
  std::vector<int> primaries(hosts);
  std::vector<int> mirrors(hosts);
  for (const Pair pair : pairs) {
    if (pair.primary == pair.mirror || std::max(pair.primary, pair.mirror) >= hosts) return false;
    ++primaries[pair.primary];
    ++mirrors[pair.mirror];
  }
  const int most = std::ranges::max(primaries);
  if (most - std::ranges::min(primaries) > 1 ||
      std::ranges::max(mirrors) - std::ranges::min(mirrors) > 1)
    return false;
  return std::ranges::all_of(pairs, [&](Pair pair) {
    const auto alike = std::ranges::count(pairs, pair);
    return mirroring == Mirroring::kSpread
               ? (alike - 1) * (hosts - 1) < most
               : alike == primaries[pair.primary] && alike == mirrors[pair.mirror];
  });
}

/// Tries every arrangement that could take fewer copies than `best`.
void Exhaust(const std::vector<Pair>& now, std::vector<Pair>& chosen, int hosts,
             Mirroring mirroring, int& best) {
  if (CountCopies(now, chosen) >= best) return;
  if (chosen.size() == now.size()) {
    if (IsArranged(chosen, hosts, mirroring)) best = CountCopies(now, chosen);
    return;
  }
  for (int pair = 0; pair < hosts * hosts; ++pair) {
    if (pair / hosts == pair % hosts) continue;
    chosen.push_back({pair / hosts, pair % hosts});
    Exhaust(now, chosen, hosts, mirroring, best);
    chosen.pop_back();
  }
}

TEST(Arrange, TakesTheFewestCopiesOnSmallClusters) {
  Dice dice(1);
  for (int round = 0; round < 80; ++round) {
    const Hosts hosts{.staying = 2 + dice.Below(3), .all = 3 + round % 2 + round % 3 / 2};
    if (hosts.staying > hosts.all) continue;
    const Mirroring mirroring = dice.Below(2) == 0 ? Mirroring::kGroup : Mirroring::kSpread;
    const int contents = 3 + dice.Below(4);
    const std::vector<Pair> now = RandomPairs(dice, contents, hosts.all - dice.Below(2));
    const std::vector<Pair> ours = Arrange(now, hosts, mirroring);
    ASSERT_TRUE(IsArranged(ours, hosts.staying, mirroring)) << round;
    int best = CountCopies(now, ours);
    std::vector<Pair> chosen;
    Exhaust(now, chosen, hosts.staying, mirroring, best);
    EXPECT_EQ(CountCopies(now, ours), best) << round;
  }
}

TEST(Arrange, TakesTheFewestCopiesToAddHosts) {
  struct Case {
    int hosts, each, added;
    Mirroring mirroring;
    int copies;
  };
  // A new host needs its primaries and its mirrors. Alone, it must also break into a ring of
  // groups.
  const Case cases[] = {
      {8, 6, 0, Mirroring::kSpread, 0},     {8, 6, 4, Mirroring::kSpread, 32},
      {8, 6, 4, Mirroring::kGroup, 32},     {20, 6, 4, Mirroring::kSpread, 40},
      {20, 6, 4, Mirroring::kGroup, 40},    {48, 8, 16, Mirroring::kGroup, 192},
      {48, 8, 16, Mirroring::kSpread, 192}, {4, 5, 1, Mirroring::kGroup, 11},
  };
  for (const auto& [hosts, each, added, mirroring, copies] : cases) {
    const std::vector<Pair> now = Standard(hosts, each, mirroring);
    const std::vector<Pair> ours = Arrange(now, {hosts + added, hosts + added}, mirroring);
    EXPECT_TRUE(IsArranged(ours, hosts + added, mirroring));
    EXPECT_EQ(CountCopies(now, ours), copies) << hosts << " hosts and " << added;
  }
}

/// Makes the moves of each step, and checks that they could be made in any order.
Configuration Replay(Configuration now, const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    std::set<int> contents;
    for (const SegmentMove& move : step.moves) {
      EXPECT_TRUE(contents.insert(move.to.content).second) << "both of a pair move at once";
      for (const Segment& other : now) {
        if (other.hostname != move.to.hostname) continue;
        EXPECT_NE(other.content, move.to.content) << "a pair shares a host";
        EXPECT_NE(other.port, move.to.port);
        EXPECT_NE(other.datadir, move.to.datadir);
      }
      const auto old = std::ranges::find(now, move.to.dbid, &Segment::dbid);
      (old == now.end() ? now.emplace_back() : *old) = move.to;
    }
  }
  return now;
}

TEST(PlanSegments, NeverPutsAPairOnOneHostAndLeavesNothingForASecondPlan) {
  Dice dice(2);
  for (int round = 0; round < 120 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const int hosts = 3 + dice.Below(4);
    std::vector<Pair> pairs = RandomPairs(dice, hosts + dice.Below(10), hosts);
    for (int host = 0; host < hosts; ++host)
      pairs[host] = {host, (host + 1 + dice.Below(hosts - 1)) % hosts};
    for (Pair& pair : pairs) pair.mirror = round % 5 == 0 ? kNoHost : pair.mirror;
    Configuration configuration = Configure(pairs);
    if (round % 5 == 1) {
      configuration[0].is_primary = configuration[0].is_up = false;
      configuration[1].is_primary = true;
    }
    SegmentOptions options{.mirroring = round % 2 == 0 ? Mirroring::kGroup : Mirroring::kSpread};
    if (dice.Below(2) == 0) options.added = {"new"};
    if (dice.Below(2) == 0) options.retired = {Host(0)};

    const SegmentPlan plan = PlanSegments(configuration, options);
    const Configuration after = Replay(configuration, plan.procedure.steps);
    std::vector<Pair> reached(pairs.size());
    for (const Segment& segment : after) {
      reached[segment.content].*(segment.prefers_primary ? &Pair::primary : &Pair::mirror) =
          static_cast<int>(std::ranges::find(plan.hosts, segment.hostname) - plan.hosts.begin());
    }
    EXPECT_TRUE(IsArranged(reached, static_cast<int>(plan.hosts.size() - options.retired.size()),
                           *options.mirroring));
    options.retired.clear();
    EXPECT_TRUE(PlanSegments(plan.procedure.after, options).procedure.steps.empty());
  }
}

TEST(PlanSegments, KeepsTheKindOfMirroring) {
  for (const Mirroring kind : {Mirroring::kGroup, Mirroring::kSpread}) {
    EXPECT_EQ(PlanSegments(Configure(Standard(4, 3, kind)), {.added = {"new"}}).mirroring, kind);
  }
}

TEST(WorstFailure, DoublesAHostsLoadOnlyWithGroupMirroring) {
  const std::vector<std::string> hosts{Host(0), Host(1), Host(2), Host(3)};
  EXPECT_EQ(WorstFailure(Configure(Standard(4, 3, Mirroring::kGroup)), hosts).primaries, 6);
  EXPECT_EQ(WorstFailure(Configure(Standard(4, 3, Mirroring::kSpread)), hosts).primaries, 4);
  EXPECT_EQ(WorstFailure(Configure({{0, 1}, {1, 1}}), hosts).lost, 1);
}

}  // namespace
}  // namespace caravan::rebalance
