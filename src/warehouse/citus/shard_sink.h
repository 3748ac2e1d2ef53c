#pragma once

#include <memory>

#include "warehouse/citus/shards.h"
#include "warehouse/postgres/copy_sink.h"

namespace caravan::citus {

/// Copies each row straight into its shard. The relation must be hidden, since the workers commit
/// one by one.
std::unique_ptr<Sink> OpenShardSink(postgres::Load load, std::string key, const Workers& workers,
                                    Job& job);

}  // namespace caravan::citus
