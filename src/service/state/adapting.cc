#include "service/state/adapting.h"

#include <fmt/format.h>

#include "pg/url.h"
#include "service/state/jobs.h"
#include "service/state/tables.h"
#include "store/checksum.h"

namespace caravan::service {
namespace {

/// Nothing is known of the database that the name now stands for.
void ForgetTarget(const Books& books, const std::string& target) {
  books.db.Run(R"(
    UPDATE positions SET applied = 0, condition = 'following', error = '',
      since = CASE WHEN applied > 0 THEN coalesce(since, ?2) ELSE since END
    WHERE target = ?1 AND NOT (SELECT dropped FROM tables WHERE id = table_id))",
               {target, books.now});
  for (const sqlite::Row& row : books.db.Query(R"(
         SELECT id, errand IN ('version', 'resume') FROM jobs INDEXED BY jobs_open
         WHERE open AND kind = 'restore' AND place = ?1 AND state <> 'running')",
                                               {target})) {
    if (books.db.Int("SELECT open FROM jobs WHERE id = ?1", {row.Int(0)}) == 0) continue;
    if (row.Bool(1)) {
      AbandonJob(books, row.Int(0));  // The order was for the other one.
    } else {
      books.db.Run(R"(
        UPDATE jobs SET state = 'queued', attempts = 0, due = ?2, finished = NULL WHERE id = ?1)",
                   {row.Int(0), books.now});
      Propagate(books, row.Int(0));
    }
  }
}

void NoteQueue(const Books& books, const Queue& queue) {
  std::string configured = std::to_string(queue.priority);
  for (const auto& [kind, limit] : queue.limits)
    configured += fmt::format(" {} {}", NameOf(kind), limit);
  books.db.Run(R"(
    INSERT INTO queues (name, place, configured) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE
    SET configured = ?3, priority = NULL, backup = NULL, restore = NULL, copy = NULL
    WHERE configured <> ?3)",
               {queue.name, queue.place, configured});
  if (!queue.label.empty() || !queue.limits.contains(JobKind::kRestore)) return;
  if (books.db.Run("UPDATE queues SET address = ?2 WHERE name = ?1 AND address <> ?2",
                   {queue.name, AddressOf(books.config.places.at(queue.place))}) > 0) {
    ForgetTarget(books, queue.place);
  }
}

/// An event's backup stays open: it fails for all to see, and can be retried if the mirror returns.
void FailBackup(const Books& books, int64_t job) {
  books.db.Run("DELETE FROM deliveries WHERE backup = ?1", {job});
  books.db.Run(
      "UPDATE jobs SET state = 'failed', open = 1, finished = ?2, error = ?3 WHERE id = ?1",
      {job, books.now, std::string_view(kNotMirrored)});
  Propagate(books, job);
}

/// For the events that are backed up, and not yet on all their targets.
void Redirect(const Books& books) {
  for (const sqlite::Row& row : books.db.Query(R"(
         SELECT id, store, table_id, asked, since, events FROM jobs
         WHERE state = 'done' AND id IN (SELECT job FROM events WHERE state IN ('running', 'failed'))
         ORDER BY id)")) {
    const int64_t backup = row.Int(0);
    const TableName name = NameOfTable(books, row.Int(2));
    if (!IsMirrored(books.config, row.Text(1), name)) {
      FailBackup(books, backup);
      continue;
    }
    for (const std::string& target : books.config.TargetsOf(row.Text(1), name)) {
      if (books.db.Find(
              "SELECT 1 FROM deliveries JOIN jobs ON id = job WHERE backup = ?1 AND place = ?2",
              {backup, target}))
        continue;
      const int64_t job = Enqueue(books, {.kind = JobKind::kRestore,
                                          .place = target,
                                          .store = row.Text(1),
                                          .table = row.Int(2),
                                          .cause = "event",
                                          .asked = row.Text(3),
                                          .since = row.MaybeTime(4),
                                          .events = row.Int(5)});
      books.db.Run("INSERT INTO deliveries VALUES (?1, ?2)", {backup, job});
    }
    AlignTargets(books, row.Int(2));
    UpdateLag(books, row.Int(2));
  }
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

void GiveUp(const Books& books, JobKind kind, const std::string& place, const std::string& store) {
  for (const sqlite::Row& row : books.db.Query(R"(
         SELECT id, kind = 'backup' AND events > 0, state FROM jobs INDEXED BY jobs_open
         WHERE open AND kind = ?1 AND place = ?2 AND store = ?3)",
                                               {NameOf(kind), place, store})) {
    if (!row.Bool(1)) {
      AbandonJob(books, row.Int(0));
    } else if (row.Text(2) == "queued") {
      FailBackup(books, row.Int(0));
    }
  }
}

}  // namespace

std::string AddressOf(const std::string& url) {
  return store::Checksum::Of(pg::IsDatabaseUrl(url) ? pg::DescribeUrl(url) : url);
}

bool IsMirrored(const Config& config, const std::string& store, const TableName& table) {
  return std::ranges::any_of(config.mirrors, [&](const Mirror& mirror) {
    return mirror.store == store && mirror.Covers(table);
  });
}

void AdaptToConfig(const Books& books) {
  const Config& config = books.config;
  for (const Queue& queue : config.queues) NoteQueue(books, queue);
  Redirect(books);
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
