#pragma once

#include "cli/commands.h"
#include "health/query/bounds.h"

namespace caravan::cli {

/// --timeout and --allow-function, for a command that runs users' queries.
void AddQueryBounds(CLI::App& command, health::query::Bounds& bounds);

}  // namespace caravan::cli
