#include "service/config/config.h"

#include <algorithm>

namespace caravan::service {

bool Mirror::Covers(const TableName& table) const {
  return (patterns.empty() || MatchesAny(patterns, table)) && !MatchesAny(excluded, table);
}

std::set<std::string> Config::TargetsOf(const std::string& store, const TableName& table) const {
  std::set<std::string> targets;
  for (const Mirror& mirror : mirrors) {
    if (mirror.store == store && mirror.Covers(table))
      targets.insert(mirror.targets.begin(), mirror.targets.end());
  }
  return targets;
}

std::set<std::string> Config::TargetsOf(const std::string& store) const {
  std::set<std::string> targets;
  for (const Mirror& mirror : mirrors) {
    if (mirror.store == store) targets.insert(mirror.targets.begin(), mirror.targets.end());
  }
  return targets;
}

const Queue* Config::FindQueue(const std::string& name) const {
  const auto found = std::ranges::find(queues, name, &Queue::name);
  return found == queues.end() ? nullptr : &*found;
}

const Queue* Config::QueueFor(const std::string& place, const TableName& table,
                              const std::string& asked) const {
  const Queue* best = nullptr;
  for (const Queue& queue : queues) {
    if (queue.place != place || queue.label.empty()) continue;
    if (queue.label == asked) return &queue;
    if (!table.name.empty() && MatchesAny(queue.patterns, table) &&
        (best == nullptr || queue.priority > best->priority)) {
      best = &queue;
    }
  }
  return best != nullptr ? best : FindQueue(place);
}

Config::Duration Config::BackOff(int64_t failures, Duration most) const {
  Duration delay = retry_after;
  for (; failures > 1 && delay < most; --failures) delay *= 2;
  return std::min(delay, std::max(most, retry_after));
}

}  // namespace caravan::service
