#include "service/state/jobs.h"

#include <fmt/format.h>

#include "service/service.h"
#include "service/state/tables.h"

namespace caravan::service {
namespace {

using Reason = Refusal::Reason;

Rank RankOf(const Order& order) {
  if (order.errand == Errand::kFinish) return Rank::kLast;
  return order.cause == "schedule" || order.cause == "catch-up" ? Rank::kBackground
                                                                : Rank::kAwaited;
}

/// Work on a whole store or target waits a little for more of its kind.
Time DueAt(const Books& books, const Order& order) {
  const bool gathers = order.kind == JobKind::kCopy || order.errand == Errand::kFinish;
  return books.now + (gathers ? std::chrono::seconds(1) : std::chrono::seconds(0));
}

void SettleEvents(const Books& books, int64_t backup) {
  const auto state = books.db.Find(R"(
    SELECT CASE WHEN b.state IN ('failed', 'cancelled') THEN 'failed'
                WHEN b.state <> 'done' THEN b.state
                WHEN max(r.state IN ('failed', 'cancelled')) THEN 'failed'
                WHEN max(r.state <> 'done') THEN 'running' ELSE 'done' END
    FROM jobs b LEFT JOIN deliveries d ON d.backup = b.id
    LEFT JOIN jobs r ON r.id = d.job AND r.kind = 'restore' WHERE b.id = ?1)",
                                   {backup});
  const std::string name = state.value().Text(0);
  const int64_t changed = books.db.Run(R"(
    UPDATE events INDEXED BY events_by_job
    SET state = ?2, finished = CASE WHEN ?2 IN ('done', 'failed') THEN ?3 END
    WHERE job = ?1 AND state <> ?2)",
                                       {backup, name, books.now});
  if (changed > 0 && name == "done") AddThroughput(books, {.events = changed});
}

/// The heir's backup then sees all the events, so no change is skipped for having failed.
void TakeOver(const Books& books, int64_t old, int64_t heir) {
  books.db.Run("UPDATE events SET job = ?2 WHERE job = ?1", {old, heir});
  books.db.Run("UPDATE OR REPLACE deliveries SET job = ?2 WHERE job = ?1", {old, heir});
  books.db.Run(R"(
    UPDATE jobs SET events = jobs.events + o.events, need = max(jobs.need, o.need), weight = NULL,
      since = coalesce(min(jobs.since, o.since), jobs.since, o.since)
    FROM jobs o WHERE jobs.id = ?2 AND o.id = ?1)",
               {old, heir});
  books.db.Run("UPDATE jobs SET open = 0, outcome = 'taken over by job ' || ?2 WHERE id = ?1",
               {old, heir});
}

struct Standing {
  State state;
  bool is_open;
  std::string outcome;
};

Standing Require(const Books& books, int64_t job) {
  const auto row = books.db.Find("SELECT state, open, outcome FROM jobs WHERE id = ?1", {job});
  if (!row) throw Refusal(Reason::kNotFound, fmt::format("there is no job {}", job));
  Standing standing{Named<State>(kStateNames, row->Text(0)), row->Bool(1), row->Text(2)};
  if (standing.is_open) return standing;
  throw Refusal(Reason::kConflict, standing.state == State::kDone
                                       ? fmt::format("job {} is done", job)
                                       : fmt::format("job {} was {}", job, standing.outcome));
}

}  // namespace

int64_t Enqueue(const Books& books, const Order& order) {
  sqlite::Connection& db = books.db;
  const Queue* queue =
      books.config.QueueFor(order.place, NameOfTable(books, order.table), order.asked);
  if (queue == nullptr) throw Error(order.place + " is no longer in the configuration");
  const auto alike = db.Query(R"(
    SELECT id, state, queue FROM jobs INDEXED BY jobs_open
    WHERE open AND table_id = ?1 AND kind = ?2 AND place = ?3 AND store = ?4 AND errand = ?5
      AND detail = ?6 ORDER BY id)",
                              {order.table, NameOf(order.kind), order.place, order.store,
                               NameOf(order.errand), order.detail});
  const auto rank = static_cast<int64_t>(RankOf(order));
  const auto need = static_cast<int64_t>(order.need);
  int64_t id = 0;
  // An operator's orders keep their sequence, so none merges into an earlier one.
  if (!alike.empty() && alike.back().Text(1) == "queued" && order.errand < Errand::kVersion) {
    id = alike.back().Int(0);
    const Queue* const earlier = books.config.FindQueue(alike.back().Text(2));
    if (earlier != nullptr && earlier->priority > queue->priority) queue = earlier;
    db.Run(R"(
      UPDATE jobs SET queue = ?2, asked = coalesce(nullif(?3, ''), asked), need = max(need, ?4),
        cause = CASE WHEN ?5 < rank THEN ?6 ELSE cause END, rank = min(rank, ?5),
        weight = CASE kind WHEN 'backup' THEN max(weight, ?7) ELSE weight + ?7 END,
        since = coalesce(min(since, ?8), since, ?8), events = events + ?9 WHERE id = ?1)",
           {id, queue->name, order.asked, need, rank, order.cause, order.weight, order.since,
            order.events});
  } else {
    id = db.Int(R"(
      INSERT INTO jobs (kind, place, store, table_id, errand, detail, queue, asked, cause, rank, need,
                        weight, since, events, created, due)
      VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16) RETURNING id)",
                {NameOf(order.kind), order.place, order.store, order.table, NameOf(order.errand),
                 order.detail, queue->name, order.asked, order.cause, rank, need, order.weight,
                 order.since, order.events, books.now, DueAt(books, order)});
  }
  for (const sqlite::Row& other : alike) {
    if (other.Text(1) == "failed" || other.Text(1) == "cancelled") Propagate(books, other.Int(0));
  }
  return id;
}

void Propagate(const Books& books, int64_t job) {
  sqlite::Connection& db = books.db;
  const int64_t heir = db.Int(R"(
    SELECT h.id FROM jobs j JOIN jobs h INDEXED BY jobs_open
      USING (table_id, kind, place, store, errand, detail)
    WHERE j.id = ?1 AND j.open AND j.state IN ('failed', 'cancelled')
      AND h.open AND h.state = 'queued' AND h.id > j.id ORDER BY h.id LIMIT 1)",
                              {job});
  if (heir != 0) {
    TakeOver(books, job, heir);
    job = heir;
  }

  const sqlite::Row row = db.Find("SELECT kind, table_id FROM jobs WHERE id = ?1", {job}).value();
  if (row.Text(0) == "backup") SettleEvents(books, job);
  if (row.Text(0) == "restore") {
    for (const auto& backup : db.Query("SELECT backup FROM deliveries WHERE job = ?1", {job}))
      SettleEvents(books, backup.Int(0));
  }
  UpdateLag(books, row.Int(1));
}

void RetryJob(const Books& books, int64_t job) {
  if (Require(books, job).state == State::kRunning)
    throw Refusal(Reason::kConflict, fmt::format("job {} is running", job));
  const std::string queue =
      books.db.Find("SELECT queue FROM jobs WHERE id = ?1", {job}).value().Text(0);
  if (books.config.FindQueue(queue) == nullptr)
    throw Refusal(Reason::kConflict, queue + " is no longer in the configuration");
  books.db.Run(R"(
    UPDATE jobs SET attempts = CASE state WHEN 'queued' THEN attempts ELSE 0 END, state = 'queued',
      due = ?2, finished = NULL, weight = NULL WHERE id = ?1)",
               {job, books.now});
  Propagate(books, job);
}

bool CancelJob(const Books& books, int64_t job) {
  const State state = Require(books, job).state;
  if (state == State::kRunning) return false;
  books.db.Run(
      "UPDATE jobs SET state = 'cancelled', finished = coalesce(finished, ?2) WHERE id = ?1",
      {job, books.now});
  Propagate(books, job);
  return true;
}

void AbandonJob(const Books& books, int64_t job) {
  books.db.Run(R"(
    UPDATE jobs SET state = 'cancelled', open = 0, finished = ?2,
      outcome = 'taken out of the configuration' WHERE id = ?1)",
               {job, books.now});
  for (const auto& row :
       books.db.Query("DELETE FROM deliveries WHERE job = ?1 RETURNING backup", {job}))
    SettleEvents(books, row.Int(0));
}

void RequeueRunning(const Books& books) {
  for (const sqlite::Row& row : books.db.Query(R"(
         UPDATE jobs INDEXED BY jobs_open SET state = 'queued' WHERE open AND state = 'running'
         RETURNING id)")) {
    Propagate(books, row.Int(0));
  }
}

void AddThroughput(const Books& books, const Throughput& more) {
  books.db.Run(
      R"(
    INSERT INTO minutes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET
      events = events + ?2, backup_rows = backup_rows + ?3, backup_bytes = backup_bytes + ?4,
      restore_rows = restore_rows + ?5, restore_bytes = restore_bytes + ?6,
      copy_bytes = copy_bytes + ?7, failures = failures + ?8)",
      {Time(std::chrono::floor<std::chrono::minutes>(books.now)), more.events, more.backup_rows,
       more.backup_bytes, more.restore_rows, more.restore_bytes, more.copy_bytes, more.failures});
}

}  // namespace caravan::service
