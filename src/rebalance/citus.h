#pragma once

// A live Citus cluster as the planner's input.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/job.h"
#include "pg/connection.h"
#include "rebalance/shards/cluster.h"

namespace caravan::rebalance {

struct CitusChoices {
  std::string strategy;  // Empty: the cluster's default.
  /// A query for shard ids and costs, in place of the strategy's. Colocated shards' costs add up.
  std::string cost_sql;
};

struct CitusCluster {
  /// Nodes are named `host:port`, and a shard group by the lowest id of its shards.
  Cluster cluster;
  std::vector<std::string> node_ids;  // Those of pg_dist_node.
  std::map<std::string, int> groups;  // The place in Cluster::shards of every shard id.
  /// For each shard group: the shard that Citus's rebalancer takes for it, and the largest.
  std::vector<std::string> leaders;
  std::vector<std::string> largest;
  std::string strategy;
  double minimum_threshold = 0;
  /// The copies of reference tables that nodes lack, and which must come before any move.
  int64_t reference_copies = 0;
  int64_t reference_bytes = 0;
};

/// Throws unless the session is on the coordinator of a Citus cluster.
void RequireCitus(pg::Connection& session);

CitusCluster ReadCitus(pg::Connection& session, const CitusChoices& choices, Job& job);

/// Sets Shard::tenant from a sample of its largest table, if it has a distribution column.
void FindTenant(pg::Connection& session, CitusCluster& citus, int shard);

/// The plan of Citus's own rebalancer, which leaves pinned shards out. nullopt if it gives none
/// soon.
std::optional<std::vector<Move>> AskCitus(pg::Connection& session, const CitusCluster& citus);

}  // namespace caravan::rebalance
