#include "rebalance/segments/configuration.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "core/error.h"

namespace caravan::rebalance {

std::vector<Content> ContentsOf(const Configuration& configuration) {
  std::map<int, Content> by_id;
  std::set<int> dbids;
  for (int place = 0; place < std::ssize(configuration); ++place) {
    const Segment& segment = configuration[place];
    if (!dbids.insert(segment.dbid).second) {
      throw Error(fmt::format("two segments have the dbid {}", segment.dbid));
    }
    if (segment.content < 0) continue;
    int& slot =
        by_id[segment.content].*(segment.prefers_primary ? &Content::primary : &Content::mirror);
    if (slot >= 0) {
      throw Error(
          fmt::format("content {} has two segments with the same preferred role", segment.content));
    }
    slot = place;
  }
  if (by_id.empty()) throw Error("the cluster has no segments");

  std::vector<Content> contents;
  for (const auto& [id, content] : by_id) {
    int acting = 0;
    bool is_served = false;
    for (const int place : {content.primary, content.mirror}) {
      if (place < 0 || !configuration[place].is_primary) continue;
      ++acting;
      is_served = configuration[place].is_up;
    }
    if (content.primary < 0 || acting != 1) {
      throw Error(fmt::format("content {} does not have exactly one primary", id));
    }
    if (!is_served) {
      throw Error(
          fmt::format("the primary of content {} is down, and no mirror has taken over", id),
          "bring it back first");
    }
    if (!contents.empty() && (content.mirror < 0) != (contents.front().mirror < 0)) {
      throw Error(
          fmt::format("only one of contents {} and {} has a mirror", by_id.begin()->first, id),
          "Greenplum's utilities need mirrors for all segments, or for none");
    }
    contents.push_back(content);
  }
  return contents;
}

std::vector<HostLoad> HostLoads(const Configuration& configuration,
                                const std::vector<std::string>& hosts) {
  std::vector<HostLoad> loads;
  for (const std::string& host : hosts) {
    HostLoad& load = loads.emplace_back(HostLoad{.host = host});
    for (const Segment& segment : configuration) {
      if (segment.content < 0 || segment.hostname != host) continue;
      ++(segment.prefers_primary ? load.primaries : load.mirrors);
    }
  }
  return loads;
}

Failure WorstFailure(const Configuration& configuration, const std::vector<std::string>& hosts) {
  const std::vector<Content> contents = ContentsOf(configuration);
  Failure worst;
  for (const std::string& host : hosts) {
    Failure failure{.host = host};
    std::map<std::string_view, int> running;
    for (const Content content : contents) {
      const int survivor =
          configuration[content.primary].hostname != host ? content.primary : content.mirror;
      if (survivor < 0 || configuration[survivor].hostname == host) {
        ++failure.lost;
      } else if (const std::string& on = configuration[survivor].hostname;
                 ++running[on] > failure.primaries) {
        failure.primaries = running[on];
        failure.busiest = on;
      }
    }
    if (std::tie(failure.lost, failure.primaries) > std::tie(worst.lost, worst.primaries))
      worst = failure;
  }
  return worst;
}

}  // namespace caravan::rebalance
