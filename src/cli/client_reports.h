#pragma once

// These take documents of the service's API, which are also what --json prints.

#include <string>
#include <vector>

#include "cli/console.h"

namespace caravan::cli {

/// What keeps an event waiting: `standby: dds.orders is pinned`.
std::vector<std::string> ListObstacles(const Json& event);

/// One that has failed fails the command.
void PrintEvent(const Json& event, Console& console);

void PrintJobs(const Json& jobs, const std::vector<std::string>& notes, const Console& console);

}  // namespace caravan::cli
