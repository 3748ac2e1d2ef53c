#pragma once

#include <string>

#include "follow/database.h"
#include "replicate/kafka/options.h"
#include "replicate/replicate.h"

namespace caravan::replicate {

/// The database or the topics at `place`, as a target of `source`. Throws Error(kUsage).
OpenTarget ChooseTarget(const std::string& place, const std::string& source,
                        const follow::DatabaseOptions& database, const KafkaOptions& kafka);

}  // namespace caravan::replicate
