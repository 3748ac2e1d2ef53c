#include "service/state/adapting.h"
#include "service/state/runs.h"
#include "service/state/tables.h"

namespace caravan::service {
namespace {

using namespace std::chrono_literals;
using Verdict = Result::Verdict;

constexpr auto kLongestBackOff = 5min;
constexpr int kParkedFor = 10;  // Times the first back-off.

/// Queues a backup's result for its targets and second stores.
void PassOn(const Books& books, const Claim& claim, const Result& result) {
  const auto shelf = books.config.shelves.find(claim.store);
  if (shelf == books.config.shelves.end()) return;
  const sqlite::Row backup =
      books.db.Find("SELECT cause, asked, since, events FROM jobs WHERE id = ?1", {claim.id})
          .value();
  Order order{.store = claim.store,
              .cause = backup.Text(0),
              .asked = backup.Text(1),
              .since = backup.MaybeTime(2).value_or(books.now),
              .events = backup.Int(3)};
  const auto send = [&](const std::string& place) {
    order.place = place;
    const int64_t job = Enqueue(books, order);
    if (order.events > 0) books.db.Run("INSERT INTO deliveries VALUES (?1, ?2)", {claim.id, job});
    return job;
  };
  order.kind = JobKind::kCopy;
  for (const std::string& copy : shelf->second.copies) {
    if (order.events > 0 || !result.links.empty()) send(copy);
  }

  order.kind = JobKind::kRestore;
  order.table = claim.table_id;
  order.weight = result.bytes;
  AlignTargets(books, claim.table_id);
  // For an event, each target is looked at even if nothing has changed: it may have lost the table.
  for (const sqlite::Row& row : books.db.Query(
           "SELECT target FROM positions WHERE table_id = ?1 AND (?2 > 0 OR applied < ?3)",
           {claim.table_id, order.events, result.version})) {
    const int64_t job = send(row.Text(0));
    if (claim.need == Need::kNewChain)
      books.db.Run("UPDATE jobs SET due = ?2 WHERE id = ?1", {job, books.now});
  }
}

/// Returns whether the job must wait for a new chain that was asked for before.
bool AskForNewChain(const Books& books, const Claim& claim, const store::Head& head) {
  const auto shelf = books.config.shelves.find(claim.store);
  if (shelf == books.config.shelves.end()) return false;
  const bool is_asked =
      books.db.Int(R"(
    SELECT base > ?2 OR EXISTS (
      SELECT 1 FROM jobs INDEXED BY jobs_open WHERE open AND table_id = ?1 AND kind = 'backup'
        AND need = ?3 AND state IN ('queued', 'running'))
    FROM tables WHERE id = ?1)",
                   {claim.table_id, head.base, static_cast<int64_t>(Need::kNewChain)}) != 0;
  if (!is_asked) {
    Enqueue(books, {.place = shelf->second.source,
                    .store = claim.store,
                    .table = claim.table_id,
                    .cause = "repair",
                    .need = Need::kNewChain});
  }
  return is_asked;
}

void AfterRestore(const Books& books, const Claim& claim, const Result& result) {
  if (!books.config.TargetsOf(claim.store).contains(claim.place)) return;
  if (result.has_links)
    books.db.Run("UPDATE stores SET has_links = 1 WHERE name = ?1", {claim.store});
  const bool is_linked =
      result.has_links ||
      books.db.Int("SELECT has_links OR schemas <> '' FROM stores WHERE name = ?1",
                   {claim.store}) != 0;
  if (result.is_unfinished || (result.outcome == "create" && is_linked)) {
    Enqueue(books, {.kind = JobKind::kRestore,
                    .place = claim.place,
                    .store = claim.store,
                    .errand = Errand::kFinish,
                    .cause = "catch-up"});
  }
  if (claim.errand < Errand::kVersion) return;
  // What waited for a pin or had failed for local writes may now go on.
  for (const sqlite::Row& row : books.db.Query(R"(
         SELECT id FROM jobs INDEXED BY jobs_open WHERE open AND table_id = ?1 AND kind = 'restore'
           AND place = ?2 AND errand = '' AND state <> 'running')",
                                               {claim.table_id, claim.place})) {
    if (books.db.Int("SELECT open FROM jobs WHERE id = ?1", {row.Int(0)}) != 0)
      RetryJob(books, row.Int(0));
  }
}

Throughput ThroughputOf(const Claim& claim, const Result& result) {
  switch (claim.kind) {
    case JobKind::kBackup:
      return {.backup_rows = result.rows, .backup_bytes = result.bytes};
    case JobKind::kRestore:
      return {.restore_rows = result.rows, .restore_bytes = result.bytes};
    case JobKind::kCopy:
      return {.copy_bytes = result.bytes};
    default:
      return {};
  }
}

State StateAfter(Verdict verdict) {
  switch (verdict) {
    case Verdict::kDone:
      return State::kDone;
    case Verdict::kFailed:
      return State::kFailed;
    case Verdict::kCancelled:
      return State::kCancelled;
    default:
      return State::kQueued;
  }
}

}  // namespace

State Settle(const Books& books, const Claim& claim, Result result) {
  const Config& config = books.config;
  const sqlite::Row job =
      books.db.Find("SELECT open, queue FROM jobs WHERE id = ?1", {claim.id}).value();
  if (!job.Bool(0)) return State::kCancelled;  // A reload has abandoned it.
  if (result.is_damaged && result.head && AskForNewChain(books, claim, *result.head) &&
      result.verdict == Verdict::kRetry) {
    result.verdict = Verdict::kParked;
  }
  if (result.verdict == Verdict::kRetry && claim.failures + 1 >= config.attempts)
    result.verdict = Verdict::kFailed;
  if (StateAfter(result.verdict) == State::kQueued && config.FindQueue(job.Text(1)) == nullptr)
    result = {Verdict::kFailed, kNotMirrored};
  if (result.verdict == Verdict::kDone && !claim.events.empty() &&
      !IsMirrored(config, claim.store, claim.table)) {
    result.verdict = Verdict::kFailed;
    result.error = kNotMirrored;
  }

  const Verdict verdict = result.verdict;
  const State state = StateAfter(verdict);
  const bool has_failed = verdict == Verdict::kRetry || verdict == Verdict::kFailed;
  std::optional<Time> due;
  if (verdict == Verdict::kRetry)
    due = books.now + config.BackOff(claim.failures + 1, kLongestBackOff);
  if (verdict == Verdict::kParked) due = books.now + kParkedFor * config.retry_after;
  books.db.Run(R"(
    UPDATE jobs SET state = ?2, open = ?2 <> 'done', attempts = attempts + ?3, due = coalesce(?4, due),
      finished = CASE WHEN ?2 <> 'queued' THEN ?5 END, weight = CASE WHEN NOT ?6 THEN weight END,
      outcome = ?7, version = ?8, rows = rows + ?9, bytes = bytes + ?10, error = ?11, hint = ?12
    WHERE id = ?1)",
               {claim.id, NameOf(state), has_failed || state == State::kDone, due, books.now,
                has_failed || result.goes_alone, result.outcome, result.version, result.rows,
                result.bytes, result.error, result.hint});
  Throughput throughput = ThroughputOf(claim, result);
  throughput.failures = state == State::kFailed ? 1 : 0;
  AddThroughput(books, throughput);

  if (result.head && claim.kind == JobKind::kBackup) NoteHead(books, claim.store, *result.head);
  for (const Link& link : result.links) NoteLink(books, claim.table_id, link);
  if (state == State::kDone && claim.kind == JobKind::kRebase && result.head) {
    books.db.Run("UPDATE tables SET links = max(links - ?3, 0) WHERE id = ?1 AND base = ?2",
                 {claim.table_id, result.head->base, result.head->links});
  }
  if (result.weight)
    books.db.Run("UPDATE tables SET weight = ?2 WHERE id = ?1", {claim.table_id, result.weight});
  if (result.standing) NoteStanding(books, claim.table_id, claim.place, *result.standing);
  if (state == State::kDone && claim.table_id != 0) {
    if (claim.kind == JobKind::kBackup) PassOn(books, claim, result);
    if (claim.kind == JobKind::kRestore) AfterRestore(books, claim, result);
  }
  // Its events, of which a pinned table may have thousands, are running either way.
  const bool only_waits = claim.kind == JobKind::kRestore && state == State::kQueued;
  only_waits ? UpdateLag(books, claim.table_id) : Propagate(books, claim.id);
  if (claim.kind == JobKind::kBackup && state >= State::kFailed && claim.table_id != 0) {
    AlignTargets(books, claim.table_id);
    CatchUp(books, claim.table_id);  // It may have committed some of its diffs.
  }
  return state;
}

}  // namespace caravan::service
