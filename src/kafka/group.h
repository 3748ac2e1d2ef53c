#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>

#include "kafka/feed.h"

namespace caravan::kafka {

/// A seat in a consumer group, which says whose turn it is to read a partition. It fetches
/// nothing, and a thread of its own answers the group, so no wait of its owner's can cost the seat.
/// Safe from any thread.
class Membership {
 public:
  struct Share {
    /// Another for each change, and 0 until the group has given a share.
    int64_t edition = 0;
    std::set<int> partitions;
    /// The last edition at which partitions were taken without notice, and may be another's by now.
    int64_t lost_at = 0;
  };

  Membership(const Access& access, const std::string& topic, const std::string& group);
  /// Leaves the group.
  ~Membership();

  /// Throws if the group refuses this member for good.
  [[nodiscard]] Share share() const;
  /// Says that partitions outside that edition are no longer read. The group waits some seconds for
  /// this before it gives them to another.
  void Accept(int64_t edition);
  /// Tells the group these offsets, for tools that watch its lag. It neither waits nor fails.
  void Publish(const Bookmarks& offsets);

 private:
  class Seat;
  std::unique_ptr<Seat> seat_;
};

}  // namespace caravan::kafka
