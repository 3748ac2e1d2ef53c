#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "archive/archive.h"
#include "core/job.h"

namespace caravan::archive {

struct Status {
  struct Partition {
    Position position;
    int64_t lag = 0;  // In offsets.
    /// How long the oldest message that is not archived may have waited.
    std::chrono::microseconds delay{0};
  };
  struct Files {
    int64_t count = 0;
    int64_t rows = 0;
    int64_t bytes = 0;
  };

  Settings settings;
  delta::Version version = 0;
  std::map<int, Partition> partitions;
  bool asked_kafka = false;  // Otherwise the ends are those that an archiver last saw.
  Files fresh;
  Files closed;
  std::optional<std::pair<Day, Day>> days;
  std::vector<std::string> problems;
};

/// Asks the brokers at `source`, or if that is empty those that the archive remembers, where the
/// partitions end. If they do not answer, it says so in a note. `kafka_config` may be empty.
Status ReadStatus(const Archive& archive, const std::string& source,
                  const std::string& kafka_config, Job& job);

}  // namespace caravan::archive
