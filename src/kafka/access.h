#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/error.h"
#include "kafka/address.h"

namespace caravan::kafka {

/// librdkafka's properties, by name.
using Properties = std::map<std::string, std::string>;

/// How to reach a cluster.
struct Access {
  Address address;
  Properties properties;  // The user's, which may hold secrets.

  /// `config` is a file of `name=value` lines, or empty. Throws Error(kUsage).
  static Access Read(const std::string& url, const std::string& config);
};

/// The cluster cannot answer just now. The same call may work later.
class Outage : public Error {
 public:
  using Error::Error;
};

/// A key or a value. nullopt is Kafka's null, which is not the same as no bytes.
using Bytes = std::optional<std::string_view>;

struct Partition {
  std::string topic;
  int number = 0;

  /// `topic orders, partition 3`
  [[nodiscard]] std::string label() const {
    return "topic " + topic + ", partition " + std::to_string(number);
  }
  auto operator<=>(const Partition&) const = default;
};

}  // namespace caravan::kafka
