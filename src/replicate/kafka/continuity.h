#pragma once

#include <vector>

#include "kafka/cluster.h"
#include "replicate/kafka/options.h"
#include "replicate/kafka/progress.h"

namespace caravan::replicate {

/// Brings `progress` up to date with the topics that match `address` now. Throws Refusal if
/// messages were lost to it; or, if the user accepts that, records them and goes on past them.
void Reconcile(const kafka::Address& address, const std::vector<kafka::Topic>& topics,
               kafka::Cluster& cluster, const KafkaOptions& options, KafkaProgress& progress,
               const Job& job);

}  // namespace caravan::replicate
