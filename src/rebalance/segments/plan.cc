#include "rebalance/segments/plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "core/error.h"
#include "core/names.h"
#include "core/units.h"

namespace caravan::rebalance {
namespace {

constexpr size_t kMostHosts = 2'000;

bool Has(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

/// Whether they may be one machine's: `sdw1`, `SDW1` and `sdw1.example.com`.
bool AreAlike(std::string_view one, std::string_view other) {
  if (one.size() > other.size()) std::swap(one, other);
  return ToLower(other) == ToLower(one) || ToLower(other).starts_with(ToLower(one) + '.');
}

/// Under a second name, one machine could get both segments of a pair.
void RefuseSecondName(const std::string& added, const std::string& name, const std::string& host) {
  if (added == host || !AreAlike(added, name)) return;
  throw Error(
      ErrorKind::kUsage,
      fmt::format("{} looks like another name of the host {}", Excerpt(added), Excerpt(host)),
      "if it is another machine, give it a name that differs before the first dot");
}

bool IsDead(const Configuration& configuration, const SegmentOptions& options,
            const std::string& host) {
  return Has(options.retired, host) &&
         std::ranges::none_of(configuration, [&](const Segment& segment) {
           return segment.content >= 0 && segment.hostname == host && segment.is_up;
         });
}

/// Those that stay come first, and the dead last.
std::vector<std::string> ListHosts(const Configuration& configuration,
                                   const std::vector<Content>& contents,
                                   const SegmentOptions& options) {
  std::vector<std::string> hosts;
  const auto add = [&](const std::string& host) {
    if (!Has(hosts, host)) hosts.push_back(host);
    if (hosts.size() > kMostHosts) throw Error(fmt::format("there are over {} hosts", kMostHosts));
  };
  for (const auto side : {&Content::primary, &Content::mirror}) {
    for (const Content& content : contents) {
      if (content.*side >= 0) add(configuration[content.*side].hostname);
    }
  }
  for (const std::string& host : options.retired) {
    if (Has(hosts, host) && !Has(options.added, host)) continue;
    throw Error(ErrorKind::kUsage,
                fmt::format(Has(options.added, host) ? fmt::runtime("{} is both added and retired")
                                                     : fmt::runtime("no segment is on {}"),
                            Excerpt(host)),
                fmt::format("the hosts are {}", fmt::join(hosts, ", ")));
  }
  for (const std::string& host : options.added) {
    for (const Segment& segment : configuration) {
      for (const std::string& name : {segment.hostname, segment.address})
        RefuseSecondName(host, name, segment.hostname);
    }
    for (const std::string& known : hosts) RefuseSecondName(host, known, known);
    add(host);
  }
  std::ranges::stable_sort(hosts, {}, [&](const std::string& host) {
    return std::pair(Has(options.retired, host), IsDead(configuration, options, host));
  });
  return hosts;
}

/// The kinds of mirroring that the pairs follow, however uneven they are; both if neither.
std::vector<Mirroring> LikelyMirroring(const std::vector<Pair>& pairs) {
  std::map<int, std::multiset<int>> mirrors_of;
  for (const Pair pair : pairs) mirrors_of[pair.primary].insert(pair.mirror);
  bool is_group = true;
  bool is_spread = true;
  for (const auto& [host, mirrors] : mirrors_of) {
    const size_t distinct = std::set(mirrors.begin(), mirrors.end()).size();
    is_group = is_group && distinct == 1;
    is_spread = is_spread && distinct >= std::min(mirrors.size(), mirrors_of.size() - 1);
  }
  if (is_group == is_spread) return {Mirroring::kGroup, Mirroring::kSpread};
  return {is_group ? Mirroring::kGroup : Mirroring::kSpread};
}

bool ArePrimariesEven(const std::vector<HostLoad>& loads, int staying) {
  const auto [fewest, most] =
      std::ranges::minmax(std::span(loads).first(staying), {}, &HostLoad::primaries);
  return staying == std::ssize(loads) && most.primaries - fewest.primaries <= 1;
}

/// What the operator must see to.
void AddCautions(const Configuration& configuration, const SegmentOptions& options,
                 SegmentPlan& plan) {
  const bool copies = std::ranges::any_of(plan.procedure.steps,
                                          [](const Step& step) { return !step.moves.empty(); });
  int64_t behind = 0;
  const Segment* with_address = nullptr;
  for (const Segment& segment : configuration) {
    if (segment.content >= 0) {
      behind += static_cast<int>(!segment.is_primary && segment.is_up && !segment.is_in_sync);
      if (segment.address != segment.hostname && copies) with_address = &segment;
    } else if (Has(options.retired, segment.hostname)) {
      plan.notes.push_back(fmt::format(
          "the {} stays on {}; gpinitstandby and gpactivatestandby move it",
          segment.is_primary ? "coordinator" : "standby coordinator", segment.hostname));
    }
  }
  if (behind > 0 && copies) {
    plan.notes.push_back(
        fmt::format("the cluster has {} out of sync; no primary can move until all are in sync",
                    Count(behind, "mirror")));
  }
  if (with_address != nullptr) {
    plan.notes.push_back(
        fmt::format("segments here have addresses of their own, such as {} on {}, but one that "
                    "moves is reached by its host's name: "
                    "Greenplum's utilities take one name for both",
                    with_address->address, with_address->hostname));
  }
}

}  // namespace

SegmentPlan PlanSegments(const Configuration& configuration, const SegmentOptions& options) {
  const std::vector<Content> contents = ContentsOf(configuration);
  SegmentPlan plan{.hosts = ListHosts(configuration, contents, options),
                   .procedure = {.after = configuration}};
  const auto stays = [&](const std::string& host) { return !Has(options.retired, host); };
  std::vector<std::string> alive = plan.hosts;
  std::erase_if(alive,
                [&](const std::string& host) { return IsDead(configuration, options, host); });
  const Hosts hosts{static_cast<int>(std::ranges::count_if(alive, stays)),
                    static_cast<int>(alive.size())};
  const auto leave_alone = [&](std::string why) {
    plan.notes.push_back(std::move(why));
    return plan;
  };
  if (hosts.staying < 2) {
    return leave_alone(
        "a mirror needs another host than its primary's, so nothing moves; name more with "
        "--add-host");
  }

  const auto host_of = [&](int place) {
    if (place < 0) return kNoHost;
    return static_cast<int>(std::ranges::find(plan.hosts, configuration[place].hostname) -
                            plan.hosts.begin());
  };
  std::vector<Pair> now;
  now.reserve(contents.size());
  for (const Content& content : contents)
    now.push_back({host_of(content.primary), host_of(content.mirror)});
  const bool has_mirrors = std::ranges::count(now, kNoHost, &Pair::mirror) < std::ssize(now);
  if (!has_mirrors && !options.mirroring &&
      ArePrimariesEven(HostLoads(configuration, plan.hosts), hosts.staying)) {
    return leave_alone("the cluster has no mirrors; --mirroring plans some");
  }

  const std::vector<Mirroring> kinds =
      options.mirroring ? std::vector{*options.mirroring} : LikelyMirroring(now);
  for (Pair& pair : now) {
    if (pair.primary >= hosts.all) pair.primary = kNoHost;
    if (pair.mirror >= hosts.all) pair.mirror = kNoHost;
  }
  std::vector<Pair> best;
  for (const Mirroring kind : kinds) {
    std::vector<Pair> pairs = Arrange(now, hosts, kind);
    if (plan.mirroring && CountCopies(now, pairs) >= CountCopies(now, best)) continue;
    plan.mirroring = kind;
    best = std::move(pairs);
  }
  std::vector<Destinations> goals;
  bool lacks_a_host = false;
  for (size_t index = 0; Pair pair : best) {
    if (hosts.all == 2 && NeedsDetour(now[index], pair)) {
      std::swap(pair.primary, pair.mirror);
      lacks_a_host = true;
    }
    goals.push_back({plan.hosts[pair.primary], plan.hosts[pair.mirror]});
    ++index;
  }
  plan.procedure = WriteSteps(configuration, goals, alive, options.retired);

  AddCautions(configuration, options, plan);
  if (lacks_a_host) {
    plan.notes.emplace_back(
        "the hosts stay uneven: a primary can trade places with its mirror only by way of a third "
        "host; name one with --add-host");
  }
  if (!has_mirrors && !options.mirroring)
    plan.notes.emplace_back("a primary moves by way of its mirror, so the plan adds mirrors");
  if (std::ssize(contents) % hosts.staying != 0) {
    plan.notes.push_back(
        fmt::format("{} primaries do not divide evenly among {} hosts, and a query runs at the "
                    "pace of the busiest",
                    contents.size(), hosts.staying));
  }
  return plan;
}

}  // namespace caravan::rebalance
