#pragma once

#include <vector>

#include "service/engine/tally.h"
#include "service/service.h"

namespace caravan::service {

std::vector<Metric> GatherMetrics(Service& service, Tally& tally);

}  // namespace caravan::service
