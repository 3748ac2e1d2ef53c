#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/job.h"
#include "rebalance/apply.h"
#include "rebalance/segments/plan.h"
#include "rebalance/shards/assess.h"
#include "rebalance/shards/plan.h"

namespace caravan::rebalance {

/// What is not set comes from the cluster's strategy, or from the file.
struct ShardOptions {
  Balance balance = Balance::kGroups;
  std::optional<Measure> measure;
  std::optional<int64_t> base_cost;
  std::optional<double> threshold;
  std::optional<double> improvement;
  std::optional<int64_t> max_move;
  std::vector<std::string> pinned;   // Shard ids.
  std::vector<std::string> drained;  // A node's name, or just its host if no other has that.
  std::vector<std::pair<std::string, double>> capacities;
  CitusChoices citus;
  Transfer transfer = Transfer::kOnline;
  bool apply = false;
};

struct Request {
  std::string place;  // A database or a cluster file.
  std::string export_to;
  ShardOptions shards;
  SegmentOptions segments;
  std::string steps_to;
  /// An option that was given and suits just that kind of cluster, for refusing the other.
  std::string citus_option;
  std::string greenplum_option;
};

struct ShardReport {
  Cluster cluster;  // As it was.
  std::string strategy;
  Plan plan;
  Assessment before;
  Assessment after;
  std::vector<Oversized> oversized;
  std::vector<Obstacle> obstacles;
  int64_t reference_bytes = 0;  // Copied besides.
  bool applied = false;

  std::vector<Move> citus_moves;
  Assessment after_citus;
  bool citus_was_asked = false;  // Otherwise its plan was worked out from its rules.
};

struct SegmentReport {
  Configuration before;
  SegmentPlan plan;
};

/// Changes the cluster only with ShardOptions::apply. What a plan cannot mend goes in the job's
/// notes.
std::variant<ShardReport, SegmentReport> Rebalance(const Request& request, Job& job);

}  // namespace caravan::rebalance
