#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "warehouse/warehouse.h"

namespace caravan::replicate {

enum class MessageFormat : std::uint8_t { kDebezium, kGoldenGate };

/// What cannot be known from the messages, and so stops the stream unless the user accepts it.
enum class Risk : std::uint8_t { kGap, kNewPartitions, kFlatIntervals, kNullArrays };

/// These throw Error(kUsage).
MessageFormat ParseFormat(const std::string& name);
Risk ParseRisk(const std::string& name);

struct KafkaOptions {
  std::string config;  // A file of librdkafka's properties.
  MessageFormat format = MessageFormat::kDebezium;
  std::string base;  // A database's URL, `empty`, or nothing.
  /// `start`, or the source position up to which the base has the changes; nothing if unknown.
  std::string base_position;
  warehouse::Access access;
  warehouse::TableChoice choice;
  std::vector<std::string> keys;      // `a,b` or `TABLE=a,b`
  std::vector<std::string> settings;  // The producer's, as `NAME=VALUE`.
  std::vector<std::string> skips;     // `TOPIC:PARTITION:OFFSET`
  std::set<Risk> accepted;

  [[nodiscard]] bool has_database() const { return !base.empty() && base != "empty"; }
};

}  // namespace caravan::replicate
