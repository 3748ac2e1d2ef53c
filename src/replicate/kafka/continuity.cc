#include "replicate/kafka/continuity.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/clock.h"
#include "replicate/capture.h"

namespace caravan::replicate {

void Reconcile(const kafka::Address& address, const std::vector<kafka::Topic>& topics,
               kafka::Cluster& cluster, const KafkaOptions& options, KafkaProgress& progress,
               const Job& job) {
  const auto lose = [&](const std::string& loss) {
    if (!options.accepted.contains(Risk::kGap)) {
      throw Refusal(loss,
                    "start a new store whose --base has the present rows; or go on without those "
                    "changes by --accept gap");
    }
    if (progress.losses.insert(loss).second) job.Log(loss + "; going on, as --accept gap allows");
  };

  std::erase_if(progress.topics, [&](const auto& known) {
    const auto& [name, had] = known;
    const auto topic = std::ranges::find(topics, name, &kafka::Topic::name);
    if (!address.Matches(name) || (topic != topics.end() && topic->id == had.id)) return false;
    lose(fmt::format("topic {} was deleted{}, perhaps with messages that had not been read", name,
                     topic != topics.end() ? " and made again" : ""));
    return true;
  });

  // A base stands in for what a topic has lost before it is first read, unless it was read earlier.
  const auto awaits_topic = [](const auto& table) { return table.second.topic.empty(); };
  const bool is_base_ahead =
      options.has_database() && std::ranges::none_of(progress.tables, awaits_topic);
  const kafka::Offsets firsts = cluster.Find(kafka::Edge::kFirst, topics);
  const kafka::Offsets ends = cluster.Find(kafka::Edge::kWritten, topics);
  for (const kafka::Topic& topic : topics) {
    TopicProgress& known = progress.topics[topic.name];
    const bool is_new = known.partitions.empty();
    known.id = topic.id;
    if (std::ssize(known.partitions) < topic.partitions) {
      known.partitions.resize(topic.partitions);
      if (!is_new) known.grown = Now().time_since_epoch().count();
    }
    for (int number = 0; number < topic.partitions; ++number) {
      const kafka::Partition partition{topic.name, number};
      kafka::Bookmark& bookmark = known.partitions[number].bookmark;
      const int64_t first = firsts.at(partition);
      const int64_t end = ends.at(partition);
      if (bookmark.next > end) {
        lose(fmt::format("{} now ends at offset {}, but was read up to {}", partition.label(), end,
                         bookmark.next));
        bookmark = {end};
      } else if (bookmark.next < first) {
        if (!is_new || !is_base_ahead) {
          lose(fmt::format("{}: offsets {} to {} were deleted before they were read",
                           partition.label(), bookmark.next, first - 1));
        }
        bookmark = {first};
      }
    }
  }
}

}  // namespace caravan::replicate
