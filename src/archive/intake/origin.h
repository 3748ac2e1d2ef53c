#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "archive/offsets.h"
#include "core/job.h"
#include "kafka/cluster.h"

namespace caravan::archive::intake {

/// By partition.
using Offsets = std::map<int, int64_t>;

/// A topic's offsets at one moment.
struct Edges {
  Time time;
  Offsets first;
  Offsets readable;  // Up to here: an open transaction holds back what follows.
  Offsets written;
};

/// The topic that is archived. Every call may throw kafka::Outage. For one thread at a time.
class Origin {
 public:
  /// Throws unless the address names one topic that exists.
  Origin(const kafka::Access& access, Job& job);

  [[nodiscard]] const std::string& cluster_id() const { return cluster_id_; }
  [[nodiscard]] const kafka::Topic& topic() const { return topic_; }
  [[nodiscard]] std::string Label(int partition) const;
  /// Says that an open transaction holds the partition back.
  [[nodiscard]] std::string DescribeHold(int partition, int64_t offset) const;

  /// Throws if the topic is no longer the same one, since its offsets would mean other messages.
  Edges Look();
  /// Where a new archive begins: at the first message of that time or later, else at the oldest.
  Offsets Starts(const Edges& edges, std::optional<Time> from);

  /// The steps that must be committed before these partitions are read: one for each that is new,
  /// or has lost messages to retention. Throws for a loss, unless `accept_gaps`, and for a log that
  /// ends before the archive does. `positions` must be older than `edges`.
  [[nodiscard]] std::vector<Advance> Reconcile(const std::set<int>& partitions,
                                               const Positions& positions, const Edges& edges,
                                               bool accept_gaps) const;

 private:
  Offsets Find(kafka::Edge edge, const kafka::Topic& topic);

  const kafka::Access& access_;
  kafka::Cluster cluster_;
  std::string cluster_id_;
  kafka::Topic topic_;
};

/// What to do about a topic whose offsets no longer follow on from the archive's.
inline constexpr const char* kStartAnew =
    "its offsets now stand for other messages; keep this archive, and start a new one";

}  // namespace caravan::archive::intake
