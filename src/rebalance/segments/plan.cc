#include "rebalance/segments/plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "core/error.h"

namespace caravan::rebalance {
namespace {

constexpr size_t kMostHosts = 2'000;

bool Has(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

/// Those that stay come first.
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
    // Under a second name, one machine could get both segments of a pair.
    const auto known = std::ranges::find(configuration, host, &Segment::address);
    add(known == configuration.end() ? host : known->hostname);
  }
  std::ranges::stable_partition(
      hosts, [&](const std::string& host) { return !Has(options.retired, host); });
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

}  // namespace

SegmentPlan PlanSegments(const Configuration& configuration, const SegmentOptions& options) {
  const std::vector<Content> contents = ContentsOf(configuration);
  SegmentPlan plan{.hosts = ListHosts(configuration, contents, options),
                   .procedure = {.after = configuration}};
  const auto stays = [&](const std::string& host) { return !Has(options.retired, host); };
  const Hosts hosts{static_cast<int>(std::ranges::count_if(plan.hosts, stays)),
                    static_cast<int>(plan.hosts.size())};
  const auto leave_alone = [&](std::string why) {
    plan.mirroring.reset();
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

  std::vector<Pair> best;
  for (const Mirroring kind :
       options.mirroring ? std::vector{*options.mirroring} : LikelyMirroring(now)) {
    std::vector<Pair> pairs = Arrange(now, hosts, kind);
    if (plan.mirroring && CountCopies(now, pairs) >= CountCopies(now, best)) continue;
    plan.mirroring = kind;
    best = std::move(pairs);
  }
  std::vector<Destinations> goals;
  for (size_t index = 0; index < best.size(); ++index) {
    if (hosts.all == 2 && NeedsDetour(now[index], best[index])) {
      return leave_alone(
          "a primary would have to trade hosts with its mirror, which takes a third host, so "
          "nothing moves; name one with --add-host");
    }
    goals.push_back({plan.hosts[best[index].primary], plan.hosts[best[index].mirror]});
  }
  plan.procedure = WriteSteps(configuration, goals, plan.hosts, options.retired);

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
