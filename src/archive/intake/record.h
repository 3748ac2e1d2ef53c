#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kafka/access.h"

namespace caravan::archive::intake {

/// A message that is to be kept. Records wait packed end to end, which costs nothing for a day
/// that has few, and become columns only when there are enough for a file.
struct Record {
  int partition = 0;
  int64_t offset = 0;
  int64_t timestamp = -1;  // As Kafka has it.
  kafka::Bytes key;
  kafka::Bytes value;
  kafka::Bytes headers;  // As JSON.

  [[nodiscard]] size_t packed_size() const;
  void PackOnto(std::string& packed) const;
};

/// The records point into `blocks`.
std::vector<Record> Unpack(const std::vector<std::string>& blocks);

}  // namespace caravan::archive::intake
