#pragma once

#include <string>
#include <vector>

#include "rebalance/segments/configuration.h"

namespace caravan::rebalance {

/// A full copy of a segment, made from its peer.
struct SegmentMove {
  Segment from;  // With no hostname, for a mirror that is added.
  Segment to;
};

/// What an operator runs on the coordinator. Each ends with every segment up and in sync.
struct Step {
  std::string title;
  std::vector<std::string> commands;  // For a POSIX shell. Each runs only if the last succeeded.
  std::string file;                   // The name of the input file that they read, if any,
  std::string input;                  // and what it holds.
  std::vector<SegmentMove> moves;
};

/// The hosts that one content's segments are to end on. An empty `mirror` is none.
struct Destinations {
  std::string primary;
  std::string mirror;
};

struct Procedure {
  std::vector<Step> steps;
  Configuration after;
};

/// Takes each of ContentsOf() to its destinations with Greenplum's own utilities, and never puts a
/// segment on its peer's host. `hosts` are those that are alive: a segment may wait on one, and
/// on one that is `retiring` if no other will do.
Procedure WriteSteps(const Configuration& configuration, const std::vector<Destinations>& goals,
                     const std::vector<std::string>& hosts,
                     const std::vector<std::string>& retiring);

}  // namespace caravan::rebalance
