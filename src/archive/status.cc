#include "archive/status.h"

#include <fmt/format.h>

#include <algorithm>

#include "archive/facts.h"
#include "archive/layout.h"
#include "archive/plans.h"
#include "archive/rewrite.h"
#include "delta/state.h"
#include "kafka/cluster.h"

namespace caravan::archive {
namespace {

constexpr auto kLongestSealing = std::chrono::hours(6);

/// `created` stands in for the progress of partitions that the archive does not have yet.
void AskKafka(const kafka::Access& access, Time created, Status& status, Job& job) {
  const Settings& settings = status.settings;
  kafka::Cluster cluster(access, job);
  const auto topics = cluster.Describe({settings.topic});
  if (topics.empty() || topics.front().id != settings.topic_id ||
      cluster.Id() != settings.cluster_id) {
    status.problems.push_back(
        fmt::format("{} no longer has the topic that this archive is of", access.address.label()));
    return;
  }
  const kafka::Offsets firsts = cluster.Find(kafka::Edge::kFirst, topics);
  for (const auto& [partition, end] : cluster.Find(kafka::Edge::kCommitted, topics)) {
    const int64_t first = firsts.at(partition);
    const Position unknown{.first = first, .next = first, .as_of = created};
    Position& position = status.partitions.try_emplace(partition.number, Status::Partition{unknown})
                             .first->second.position;
    position.end = end;
    if (first > position.next) {
      status.problems.push_back(
          fmt::format("partition {}: Kafka has deleted offsets {} to {}, which are not archived",
                      partition.number, position.next, first - 1));
    }
    if (end < position.next) {
      status.problems.push_back(
          fmt::format("partition {}: it ends at offset {} in Kafka, before the archive's {}",
                      partition.number, end, position.next));
    }
  }
  status.asked_kafka = true;
}

}  // namespace

Status ReadStatus(const Archive& archive, const std::string& source,
                  const std::string& kafka_config, Job& job) {
  Status status{.settings = archive.settings()};
  for (const auto& [partition, position] : archive.positions())
    status.partitions[partition] = {position};
  Time created;
  archive.Inspect([&](const delta::State& state) {
    status.version = state.version;
    created = delta::FromMillis(state.metadata.created);
    for (const auto& [path, file] : state.files) {
      const auto facts = Facts::Of(file);
      if (!facts) continue;
      Status::Files& files = path.starts_with(kClosedFolder) ? status.closed : status.fresh;
      files = {files.count + 1, files.rows + facts->tally.rows, files.bytes + file.size};
      const auto [first, last] = status.days.value_or(std::pair(facts->day, facts->day));
      status.days = {std::min(first, facts->day), std::max(last, facts->day)};
    }
    for (const Plan& plan : PendingPlans(state)) {
      if (Now() - plan.whole.planned < kLongestSealing) continue;
      status.problems.push_back(
          fmt::format("the sealing of {} began at {} and has not ended; see the archiver's log",
                      FormatDay(plan.whole.day), FormatTime(plan.whole.planned)));
    }
  });
  for (const std::string& line : DescribeUnsorted(archive)) job.Note(line);
  try {
    AskKafka(kafka::Access::Read(source.empty() ? status.settings.source : source, kafka_config),
             created, status, job);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kFailed) throw;
    job.Note(fmt::format("the lag is what an archiver last saw, since Kafka did not answer: {}",
                         error.what()));
  }
  for (auto& [number, partition] : status.partitions) {
    partition.lag = std::max<int64_t>(partition.position.end - partition.position.next, 0);
    if (partition.lag > 0 || !status.asked_kafka)
      partition.delay = std::max(Now() - partition.position.as_of, partition.delay);
  }
  return status;
}

}  // namespace caravan::archive
