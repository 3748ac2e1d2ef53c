#pragma once

#include <string>
#include <vector>

namespace caravan::rebalance {

/// A row of gp_segment_configuration.
struct Segment {
  int dbid = 0;
  int content = 0;  // -1 for the coordinator and its standby.
  bool is_primary = true;
  bool prefers_primary = true;
  bool is_in_sync = true;
  bool is_up = true;
  int port = 0;
  std::string hostname;
  std::string address;
  std::string datadir;
};

using Configuration = std::vector<Segment>;

/// The places in a Configuration of one content's segments, by their preferred roles.
struct Content {
  int primary = -1;
  int mirror = -1;  // -1 if it has none.
};

/// In the order of their ids. Throws unless each has one primary that is up, and all have one
/// mirror or none has.
std::vector<Content> ContentsOf(const Configuration& configuration);

struct HostLoad {
  std::string host;
  int primaries = 0;
  int mirrors = 0;
};

/// What follows the failure of the one host that does most harm.
struct Failure {
  std::string host;
  int lost = 0;  // Contents with no segment left.
  std::string busiest;
  int primaries = 0;  // That the busiest of the other hosts then runs.
};

/// These take each segment in its preferred role. `hosts` names all of theirs, and may name more.
std::vector<HostLoad> HostLoads(const Configuration& configuration,
                                const std::vector<std::string>& hosts);
Failure WorstFailure(const Configuration& configuration, const std::vector<std::string>& hosts);

}  // namespace caravan::rebalance
