#include "service/engine/backup_plan.h"

#include <algorithm>
#include <set>

namespace caravan::service {
namespace {

/// A diff or a partition that has failed so often may be what is wrong.
constexpr int64_t kMostFailuresInPart = 2;

backup::Request RequestFor(const Event::Diff& diff) {
  return {.key = diff.key,
          .diff = {diff.table, diff.column, diff.value, diff.previous, diff.rows,
                   diff.delete_filter, !diff.valid}};
}

}  // namespace

std::vector<backup::Request> PlanBackups(const Claim& claim) {
  const std::vector<Event>& events = claim.events;
  std::vector<backup::Request> whole = {{.full = claim.need == Need::kNewChain}};
  if (claim.need != Need::kNothing || events.empty() || std::ssize(events) > kMostEventsReplayed ||
      claim.failures >= kMostFailuresInPart) {
    return whole;
  }
  std::vector<backup::Request> diffs;
  std::set<std::string> partitions;
  for (const Event& event : events) {
    if (event.diff && !event.diff->valid) {
      const Event::Diff& diff = *event.diff;
      if (diff.table.empty() || diff.column.empty() || diff.value.empty()) return whole;
      return {RequestFor(diff)};  // A snapshot, with the watermark for the diffs to come.
    }
    if (event.diff) {
      diffs.push_back(RequestFor(*event.diff));
    } else if (event.partitions.empty()) {
      return whole;
    } else {
      partitions.insert(event.partitions.begin(), event.partitions.end());
    }
  }
  if (partitions.empty()) return diffs;
  if (!diffs.empty()) return whole;
  return {{.partitions = {partitions.begin(), partitions.end()}}};
}

}  // namespace caravan::service
