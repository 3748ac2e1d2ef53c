#include "service/state/queues.h"

#include <fmt/format.h>

#include "service/service.h"
#include "service/state/jobs.h"
#include "service/state/tables.h"

namespace caravan::service {
namespace {

using Reason = Refusal::Reason;

constexpr std::array kLanes = {JobKind::kBackup, JobKind::kRestore, JobKind::kCopy};

void NoteQueue(const Books& books, const Queue& queue) {
  std::string configured = std::to_string(queue.priority);
  for (const auto& [kind, limit] : queue.limits)
    configured += fmt::format(" {} {}", NameOf(kind), limit);
  books.db.Run(R"(
    INSERT INTO queues (name, place, configured) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE
    SET configured = ?3, priority = NULL, backup = NULL, restore = NULL, copy = NULL
    WHERE configured <> ?3)",
               {queue.name, queue.place, configured});
}

bool IsStillWanted(const Config& config, JobKind kind, const std::string& place,
                   const std::string& store) {
  const auto shelf = config.shelves.find(store);
  if (shelf == config.shelves.end()) return false;
  switch (kind) {
    case JobKind::kBackup:
      return shelf->second.use == Shelf::Use::kMirrors && shelf->second.source == place;
    case JobKind::kRestore:
      return config.TargetsOf(store).contains(place);
    case JobKind::kCopy:
      return std::ranges::count(shelf->second.copies, place) > 0;
    case JobKind::kRebase:
      return shelf->second.use == Shelf::Use::kMirrors;
    case JobKind::kExpire:
      return shelf->second.keep.has_value();
  }
  return false;
}

/// An event's backup stays open: it fails for all to see, and can be retried if the mirror returns.
void GiveUp(const Books& books, JobKind kind, const std::string& place, const std::string& store) {
  for (const sqlite::Row& row : books.db.Query(R"(
         SELECT id, kind = 'backup' AND events > 0, state FROM jobs INDEXED BY jobs_open
         WHERE open AND kind = ?1 AND place = ?2 AND store = ?3)",
                                               {NameOf(kind), place, store})) {
    if (!row.Bool(1)) {
      AbandonJob(books, row.Int(0));
    } else if (row.Text(2) == "queued") {
      books.db.Run(R"(
        UPDATE jobs SET state = 'failed', finished = ?2,
          error = 'its mirror is no longer in the configuration' WHERE id = ?1)",
                   {row.Int(0), books.now});
      Propagate(books, row.Int(0));
    }
  }
}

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

void AdaptToConfig(const Books& books) {
  const Config& config = books.config;
  for (const Queue& queue : config.queues) NoteQueue(books, queue);
  for (const sqlite::Row& row : books.db.Query(
           "SELECT DISTINCT kind, place, store, queue FROM jobs INDEXED BY jobs_open WHERE open")) {
    const auto kind = Named<JobKind>(kJobKindNames, row.Text(0));
    if (!IsStillWanted(config, kind, row.Text(1), row.Text(2))) {
      GiveUp(books, kind, row.Text(1), row.Text(2));
    } else if (config.FindQueue(row.Text(3)) == nullptr) {
      books.db.Run("UPDATE jobs INDEXED BY jobs_open SET queue = place WHERE open AND queue = ?1",
                   {row.Text(3)});
    }
  }
  for (const sqlite::Row& row : books.db.Query("SELECT name FROM stores")) {
    if (!config.shelves.contains(row.Text(0))) ForgetStore(books, row.Text(0));
  }
}

}  // namespace caravan::service
