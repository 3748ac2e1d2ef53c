#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kafka/consumer.h"

namespace caravan::kafka {

/// By partition number.
using Bookmarks = std::map<int, Bookmark>;

/// The committed messages of many partitions of one topic, in batches, with one budget for all
/// that is fetched ahead. It joins no group and commits nothing. For one thread at a time.
class Feed {
 public:
  struct Delivery {
    int partition = 0;
    Message message;
  };

  /// `group` is only for the brokers' access rules. `memory` is roughly what it may hold.
  Feed(const Access& access, const std::string& topic, const std::string& group, Bookmarks from,
       int64_t memory);
  ~Feed();

  /// About half a megabyte of messages, each partition's in order; fewer if no more come within
  /// `wait`. Waits out an outage. Throws OffsetGone rather than skip, and is then of no more use.
  std::vector<Delivery> Take(std::chrono::milliseconds wait);

  /// Every message below these has been handed over. Compaction and transactions leave holes, so
  /// one may be well past the last message.
  [[nodiscard]] const Bookmarks& reached() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// For each of the topic's partitions that has a message of that time or later, the first's offset.
std::map<int, int64_t> FindOffsetsAt(const Access& access, const std::string& topic, int partitions,
                                     int64_t milliseconds);

}  // namespace caravan::kafka
