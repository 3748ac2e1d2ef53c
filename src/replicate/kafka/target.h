#pragma once

#include <memory>
#include <string>

#include "follow/target.h"
#include "warehouse/warehouse.h"

namespace caravan::replicate {

struct KafkaTargetOptions {
  std::string config;  // A file of librdkafka's properties.
  warehouse::TableChoice choice;
  std::string stream;  // If not empty, just the tables of this one.
  bool dry_run = false;
};

/// Topics that get a store's tables as Debezium's messages. A `*` in the URL's topic stands for
/// `schema.table`. Does not connect yet. Throws Error(kUsage).
std::unique_ptr<follow::Target> OpenKafkaTarget(const std::string& url, KafkaTargetOptions options,
                                                Job& job);

}  // namespace caravan::replicate
