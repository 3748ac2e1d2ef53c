#include "rebalance/notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "core/names.h"
#include "core/units.h"

namespace caravan::rebalance {
namespace {

std::string DescribeOversized(const Cluster& cluster, const Oversized& oversized) {
  const Shard& shard = cluster.shards[oversized.shard];
  std::string text = fmt::format(
      "shard {}{} is too large for any balance: alone it is {:.2f} times a node's share{}",
      shard.id, Clause(" of {}", shard.table), oversized.level,
      oversized.in_group ? " of its colocation group" : "");
  if (shard.tenant.empty()) return text + "\nsplit it, or isolate its largest tenant";
  text += fmt::format("\nisolate its largest tenant, {}", Excerpt(shard.tenant));
  if (shard.table.empty()) return text;
  return text + fmt::format(":\nSELECT isolate_tenant_to_new_shard({}, {}, 'CASCADE')",
                            QuoteLiteral(shard.table), QuoteLiteral(shard.tenant));
}

void NoteMisplaced(const ShardReport& report, Job& job) {
  const std::vector<int>& misplaced = report.after.misplaced;
  if (misplaced.empty()) return;
  const Shard& first = report.cluster.shards[misplaced.front()];
  const char* why = first.pinned               ? "is pinned"
                    : report.plan.bytes_wanted ? "does not fit in the budget, or on another node"
                                               : "has no other node with room that may hold it";
  job.Note(fmt::format("{} cannot leave a node that is draining or not allowed; shard {} {}",
                       Count(std::ssize(misplaced), "shard"), first.id, why));
}

}  // namespace

std::string DescribeObstacles(const std::vector<Obstacle>& obstacles) {
  constexpr size_t kMost = 20;
  std::string text = "these shards cannot move online:";
  for (const Obstacle& each : std::span(obstacles).first(std::min(obstacles.size(), kMost))) {
    text += fmt::format("\n  {} {}", each.name, each.reason);
  }
  if (obstacles.size() > kMost) text += fmt::format("\n  and {} more", obstacles.size() - kMost);
  return text;
}

void AddNotes(const ShardReport& report, Job& job) {
  const Cluster& cluster = report.cluster;
  const size_t named = std::min(report.oversized.size(), kOversizedToName);
  for (const Oversized& each : std::span(report.oversized).first(named))
    job.Note(DescribeOversized(cluster, each));
  if (const size_t more = report.oversized.size() - named; more > 0) {
    job.Note(
        fmt::format("{} more are too large; --json lists them", Count(static_cast<int64_t>(more))));
  }
  NoteMisplaced(report, job);

  const bool is_explained = named > 0 &&
                            report.oversized.front().level >= report.after.fullest - 0.01 &&
                            !report.oversized.front().in_group;
  if (report.plan.bytes_wanted) {
    job.Note(
        fmt::format("with no budget, the plan would move {}", Bytes(*report.plan.bytes_wanted)));
  } else if (report.plan.short_of_room) {
    job.Note("some moves have to wait for the disk space that these free; plan again afterwards");
  } else if (report.after.fullest > 1 + cluster.settings.threshold + 1e-9 && !is_explained) {
    job.Note(
        fmt::format("the fullest node stays {:.1f}% above the mean: no further move was found that "
                    "is allowed, fits and mends enough for its size",
                    100 * (report.after.fullest - 1)));
  }
  if (!report.obstacles.empty())
    job.Note(DescribeObstacles(report.obstacles) + '\n' + kWaysAroundObstacles);
}

}  // namespace caravan::rebalance
