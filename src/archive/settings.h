#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace caravan::archive {

/// What an archive remembers of the command that fills it.
struct Settings {
  // These never change: another value would mix unlike rows, or reuse offsets.
  std::string cluster_id;
  std::string topic;
  std::string topic_id;
  std::string format;               // As --format spells it.
  std::vector<std::string> filter;  // For people too: `--match a=1`. Sorted.
  std::string time_field;           // Empty for Kafka's timestamp.

  // A later run may change these, and keeps them if it leaves them empty.
  std::string source;                     // `kafka://HOST/TOPIC`, where `status` asks for the lag.
  std::vector<std::string> sort_by;       // Columns. One that is not there yet is passed over.
  std::chrono::microseconds min_keep{0};  // It can only grow.

  bool operator==(const Settings&) const = default;
};

}  // namespace caravan::archive
