#include "archive/intake/origin.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "kafka/feed.h"

namespace caravan::archive::intake {

Origin::Origin(const kafka::Access& access, Job& job) : access_(access), cluster_(access, job) {
  const std::string& name = access.address.topics;
  if (!kafka::IsTopicName(name)) {
    throw Error(ErrorKind::kUsage, "an archive holds one topic, not " + Excerpt(name),
                "give each topic an archive of its own");
  }
  cluster_id_ = cluster_.Id();
  const auto found = cluster_.Describe({name});
  if (found.empty())
    throw Error(fmt::format("there is no topic {} at {}", name, access.address.brokers));
  topic_ = found.front();
}

std::string Origin::Label(int partition) const {
  return kafka::Partition{topic_.name, partition}.label();
}

std::string Origin::DescribeHold(int partition, int64_t offset) const {
  return fmt::format("an open transaction holds back {} from offset {} on", Label(partition),
                     offset);
}

Offsets Origin::Find(kafka::Edge edge, const kafka::Topic& topic) {
  Offsets offsets;
  for (const auto& [partition, offset] : cluster_.Find(edge, {topic}))
    offsets[partition.number] = offset;
  return offsets;
}

Edges Origin::Look() {
  Edges edges{.time = Now()};
  const auto found = cluster_.Describe({topic_.name});
  if (found.empty() || found.front().id != topic_.id) {
    throw Error(
        fmt::format("topic {} was deleted{}", topic_.name, found.empty() ? "" : " and made again"),
        kStartAnew);
  }
  edges.first = Find(kafka::Edge::kFirst, found.front());
  // In this order, new messages cannot pass for an open transaction.
  edges.written = Find(kafka::Edge::kWritten, found.front());
  edges.readable = Find(kafka::Edge::kCommitted, found.front());
  return edges;
}

Offsets Origin::Starts(const Edges& edges, std::optional<Time> from) {
  if (!from) return edges.first;
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(from->time_since_epoch());
  Offsets starts = kafka::FindOffsetsAt(access_, topic_.name, static_cast<int>(edges.first.size()),
                                        milliseconds.count());
  starts.insert(edges.readable.begin(), edges.readable.end());
  return starts;
}

std::vector<Advance> Origin::Reconcile(const std::set<int>& partitions, const Positions& positions,
                                       const Edges& edges, bool accept_gaps) const {
  std::vector<Advance> advances;
  std::vector<std::string> losses;
  for (const int partition : partitions) {
    if (!edges.first.contains(partition)) {
      throw kafka::Outage("the brokers do not all know of " + Label(partition) + " yet");
    }
    const auto position = positions.find(partition);
    const bool is_new = position == positions.end();
    const int64_t next = is_new ? 0 : position->second.next;
    const int64_t first = edges.first.at(partition);
    if (next > edges.written.at(partition)) {
      throw Error(fmt::format("{} was truncated: it ends at offset {}, and the archive at {}",
                              Label(partition), edges.written.at(partition), next),
                  kStartAnew);
    }
    if (!is_new && next >= first) continue;
    Advance& advance =
        advances.emplace_back(Advance{.partition = partition,
                                      .from = next,
                                      .to = first,
                                      .end = edges.readable.at(partition),
                                      .as_of = is_new ? Time() : position->second.as_of});
    if (next == first) continue;
    advance.lost_until = first;
    losses.push_back(fmt::format("{}, offsets {} to {}", Label(partition), next, first - 1));
  }
  if (!losses.empty() && !accept_gaps) {
    throw Error(fmt::format("Kafka deleted messages before they were archived:\n{}",
                            fmt::join(losses, "\n")),
                "go on with --accept-gaps, which records the loss in the archive");
  }
  return advances;
}

}  // namespace caravan::archive::intake
