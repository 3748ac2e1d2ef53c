#pragma once

// All that a Kafka stream needs to go on. It is committed with the changes, as their position.

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "kafka/consumer.h"
#include "replicate/kafka/position.h"

namespace caravan::replicate {

struct PartitionProgress {
  kafka::Bookmark bookmark;
  uint64_t deleted_key = 0;  // Its hash, after a delete. Its tombstone then says nothing new.
  int64_t overlap_end = 0;   // Earlier messages may be older than the rows of a base.
};

struct TopicProgress {
  std::string id;
  std::vector<PartitionProgress> partitions;
  int64_t grown = 0;  // When it was last seen to gain partitions, in microseconds since 1970.
};

/// The last change to one table in one partition.
struct Watermark {
  SourcePosition position;
  std::vector<uint64_t> digests;  // Of the changes at that position that must not be made twice.
  int64_t replayed = -1;          // During a replay, how many of those have come again.
};

struct TableProgress {
  enum class Phase : std::uint8_t { kEmpty, kSnapshot, kChanging };

  std::string source;  // Its name in messages. Empty until the first, as are the next two.
  std::string topic;
  std::vector<std::string> key;
  std::set<std::string> gone;  // Columns that its messages do not have.
  Phase phase = Phase::kEmpty;

  bool has_base = false;
  bool overlaps = false;  // Its rows may be older than the base's for now.
  int64_t base_time = 0;  // If not 0, changes up to then may be in the base.

  std::map<int, Watermark> marks;
  SourcePosition latest;  // Of all partitions.
  SourcePosition floor;   // Earlier changes are in the base, or were truncated.
  SourcePosition moved;   // The last change that touched two keys at once.

  /// The first half of a change of key, which waits for the second.
  std::vector<std::string> old_key;
  SourcePosition old_key_position;
  SourcePosition lone_new_key;  // The last second half that came before its first.
};

struct KafkaProgress {
  std::string cluster;
  std::map<std::string, TopicProgress> topics;
  std::map<std::string, TableProgress> tables;  // By their names in the store.
  std::set<std::string> ignored;                // Tables whose messages were passed over.
  std::set<std::string> losses;                 // What the user has let go, for people.

  /// An empty text gives a new one.
  static KafkaProgress Parse(const std::string& json);
  [[nodiscard]] std::string Write() const;
};

}  // namespace caravan::replicate
