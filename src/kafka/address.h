#pragma once

#include <string>
#include <string_view>

namespace caravan::kafka {

bool IsKafkaUrl(std::string_view place);
bool IsTopicName(std::string_view name);

/// `kafka://host:port[,host:port]/topic[,topic]`. In a topic, `*` stands for any text.
struct Address {
  std::string brokers;
  std::string topics;

  /// Throws Error(kUsage), which repeats nothing that might be a password.
  static Address Parse(std::string_view url);

  [[nodiscard]] std::string label() const { return "kafka://" + brokers + "/" + topics; }
  /// Internal topics, whose names start with `_`, match only a pattern that does too.
  [[nodiscard]] bool Matches(const std::string& topic) const;
};

}  // namespace caravan::kafka
