#include "service/state/queues.h"

#include <fmt/format.h>

#include <algorithm>

#include "service/service.h"

namespace caravan::service {
namespace {

using Reason = Refusal::Reason;

constexpr std::array kLanes = {JobKind::kBackup, JobKind::kRestore, JobKind::kCopy};

}  // namespace

std::vector<LiveQueue> ReadQueues(const Books& books) {
  std::vector<LiveQueue> queues;
  for (const sqlite::Row& row : books.db.Query(
           "SELECT name, paused, priority, backup, restore, copy FROM queues ORDER BY name")) {
    const Queue* const configured = books.config.FindQueue(row.Text(0));
    if (configured == nullptr) continue;
    LiveQueue queue{*configured, row.Bool(1)};
    queue.priority = static_cast<int>(row.MaybeInt(2).value_or(queue.priority));
    // A place's own queue sorts before its others.
    const auto own = std::ranges::find(queues, queue.place, &Queue::name);
    for (auto& [kind, limit] : queue.limits) {
      limit = static_cast<int>(row.MaybeInt(3 + static_cast<size_t>(kind)).value_or(limit));
      if (limit == 0 && own != queues.end()) limit = own->limits.at(kind);
    }
    queues.push_back(std::move(queue));
  }
  std::ranges::stable_sort(queues, std::greater(), &Queue::priority);
  return queues;
}

std::vector<QueueView> ListQueues(const Books& books) {
  std::vector<QueueView> views;
  for (const LiveQueue& queue : ReadQueues(books)) {
    QueueView& view = views.emplace_back(queue.name, queue.place, queue.priority, queue.paused);
    for (const auto& [kind, limit] : queue.limits) {
      const auto count = [&](State state) {
        return books.db.Int(R"(
          SELECT count(*) FROM jobs INDEXED BY jobs_by_queue
          WHERE queue = ?1 AND kind = ?2 AND state = ?3)",
                            {queue.name, NameOf(kind), NameOf(state)});
      };
      view.lanes.push_back({kind, limit, count(State::kRunning), count(State::kQueued)});
    }
  }
  std::ranges::sort(views, {}, &QueueView::name);
  return views;
}

void ChangeQueue(const Books& books, const std::string& name, const QueueChange& change) {
  const Queue* const queue = books.config.FindQueue(name);
  if (queue == nullptr) throw Refusal(Reason::kNotFound, "there is no queue " + Excerpt(name));
  const std::array limits = {change.backup, change.restore, change.copy};
  for (const JobKind kind : kLanes) {
    const std::optional<int> limit = limits.at(static_cast<size_t>(kind));
    if (!limit) continue;
    if (!queue->limits.contains(kind))
      throw Refusal(Reason::kInvalid,
                    fmt::format("{} has no {} jobs to limit", name, NameOf(kind)));
    if (*limit < 1 || *limit > kMaxLimit) {
      throw Refusal(Reason::kInvalid, fmt::format("a limit is from 1 to {}", kMaxLimit),
                    "to stop a queue, pause it");
    }
  }
  books.db.Run(R"(
    UPDATE queues SET paused = coalesce(?2, paused), priority = coalesce(?3, priority),
      backup = coalesce(?4, backup), restore = coalesce(?5, restore), copy = coalesce(?6, copy)
    WHERE name = ?1)",
               {name, change.paused, change.priority, change.backup, change.restore, change.copy});
}

}  // namespace caravan::service
