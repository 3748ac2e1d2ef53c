#pragma once

#include <string>
#include <vector>

#include "cli/console.h"
#include "rebalance/rebalance.h"

namespace caravan::cli {

void PrintRebalance(const rebalance::ShardReport& report, double seconds,
                    const std::vector<std::string>& notes, const Console& console);
void PrintRebalance(const rebalance::SegmentReport& report, double seconds,
                    const std::vector<std::string>& notes, const Console& console);

}  // namespace caravan::cli
