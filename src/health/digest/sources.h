#pragma once

// Where a digest's statements come from.

#include "health/digest/digest.h"

namespace caravan::health::digest {

Report DigestLogs(const Options& options, Job& job);
Report DigestStatistics(const Options& options, Job& job);

}  // namespace caravan::health::digest
