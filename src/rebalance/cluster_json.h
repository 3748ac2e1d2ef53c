#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "core/job.h"
#include "rebalance/segments/configuration.h"
#include "rebalance/shards/cluster.h"

namespace caravan::rebalance {

using AnyCluster = std::variant<Cluster, Configuration>;

/// Errors name the entry and the key. An unknown key gets a note.
AnyCluster ParseCluster(std::string_view json, Job& job);

/// One node, shard or segment a line, for people to edit.
std::string FormatCluster(const AnyCluster& cluster);

}  // namespace caravan::rebalance
