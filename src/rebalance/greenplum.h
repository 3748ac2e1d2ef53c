#pragma once

#include "pg/connection.h"
#include "rebalance/segments/configuration.h"

namespace caravan::rebalance {

bool IsGreenplum(pg::Connection& session);

Configuration ReadSegments(pg::Connection& session);

}  // namespace caravan::rebalance
