#pragma once

#include "health/guard/guard.h"
#include "health/observe/nodes.h"
#include "health/server.h"

namespace caravan::health::guard {

/// Throws unless this server and role can enforce the rules. Logs what looks like a mistake.
/// Returns what the role will never see.
Gaps RequireReadiness(Server& server, const Options& options, const Job& job);

}  // namespace caravan::health::guard
