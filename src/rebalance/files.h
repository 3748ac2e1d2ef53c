#pragma once

#include <string>
#include <vector>

#include "rebalance/cluster_json.h"
#include "rebalance/segments/steps.h"

namespace caravan::rebalance {

/// A path may be `-`, or remote.
AnyCluster ReadClusterFile(const std::string& path, Job& job);
/// Replaces a file only if that holds a cluster too.
void WriteClusterFile(const std::string& path, const AnyCluster& cluster, Job& job);

/// Each step with its commands.
std::string DescribeSteps(const std::vector<Step>& steps);
/// Makes a new folder with the steps' input files, and their description in `steps.txt`.
void WriteStepFolder(const std::string& path, const std::vector<Step>& steps, Job& job);

}  // namespace caravan::rebalance
