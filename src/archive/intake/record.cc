#include "archive/intake/record.h"

#include <cstring>

namespace caravan::archive::intake {
namespace {

struct Head {
  int64_t offset;
  int64_t timestamp;
  int32_t partition;
  int32_t key;  // These are lengths, and -1 for null.
  int32_t value;
  int32_t headers;
};

int32_t LengthOf(kafka::Bytes bytes) { return bytes ? static_cast<int32_t>(bytes->size()) : -1; }

}  // namespace

size_t Record::packed_size() const {
  return sizeof(Head) + key.value_or("").size() + value.value_or("").size() +
         headers.value_or("").size();
}

void Record::PackOnto(std::string& packed) const {
  const Head head{offset, timestamp, partition, LengthOf(key), LengthOf(value), LengthOf(headers)};
  packed.append(reinterpret_cast<const char*>(&head), sizeof head);
  for (const kafka::Bytes& bytes : {key, value, headers}) {
    if (bytes) packed += *bytes;
  }
}

std::vector<Record> Unpack(const std::vector<std::string>& blocks) {
  std::vector<Record> records;
  for (const std::string& block : blocks) {
    const char* next = block.data();
    const auto take = [&next](int32_t length) -> kafka::Bytes {
      if (length < 0) return std::nullopt;
      next += length;
      return std::string_view(next - length, length);
    };
    while (next != block.data() + block.size()) {
      Head head{};
      std::memcpy(&head, next, sizeof head);
      next += sizeof head;
      records.push_back({head.partition, head.offset, head.timestamp, take(head.key),
                         take(head.value), take(head.headers)});
    }
  }
  return records;
}

}  // namespace caravan::archive::intake
