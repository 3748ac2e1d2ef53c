#pragma once

#include <map>
#include <set>
#include <string>

#include "replicate/kafka/options.h"

namespace caravan::replicate {

/// How the producer was set up, as far as its messages do not say.
struct Dialect {
  MessageFormat format = MessageFormat::kDebezium;
  std::set<Risk> accepted;

  // Debezium's modes; empty where the user has not given one.
  std::string decimals;
  std::string times;
  std::string binaries;

  /// What Debezium sends for a value that it does not have, and the same in other guises.
  std::string placeholder = "__debezium_unavailable_value";
  std::string placeholder_base64;
  std::string placeholder_hex;
  std::string placeholder_hstore;
  std::string placeholder_uuid;

  /// GoldenGate's codes, by the name of their property.
  std::map<std::string, std::string> codes{
      {"insertOpKey", "I"}, {"updateOpKey", "U"}, {"deleteOpKey", "D"}, {"truncateOpKey", "T"}};

  /// Throws Error(kUsage).
  static Dialect From(const KafkaOptions& options);

  [[nodiscard]] bool is_debezium() const { return format == MessageFormat::kDebezium; }
};

}  // namespace caravan::replicate
