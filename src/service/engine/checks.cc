// Finds the tables that a target has lost or altered since their last delivery.

#include <fmt/format.h>

#include "follow/link.h"
#include "service/engine/run.h"
#include "service/state/tables.h"

namespace caravan::service {
namespace {

using warehouse::Found;
using warehouse::Marker;
using Condition = follow::Standing::Condition;

constexpr int64_t kAtOnce = 500;

struct Expected {
  int64_t table;
  std::string lineage;
  int64_t version;
  int64_t applied;
  bool is_held;
};

/// Returns whether it has queued a job.
bool Compare(const Books& books, const Claim& claim, const std::string& store_id,
             const Expected& expected, const Found& found) {
  const auto job = books.db.Find(R"(
    SELECT id, state FROM jobs INDEXED BY jobs_open
    WHERE open AND table_id = ?1 AND kind = 'restore' AND place = ?2
      AND (errand = '' OR state IN ('queued', 'running')) ORDER BY id DESC LIMIT 1)",
                                 {expected.table, claim.place});
  const auto now =
      books.db.Find("SELECT applied FROM positions WHERE table_id = ?1 AND target = ?2",
                    {expected.table, claim.place});
  if (!now || now->Int(0) != expected.applied || (job && job->Text(1) != "failed")) return false;

  const Marker marker = found.marker.value_or(Marker());
  const bool is_ours = marker.store == store_id && marker.source == expected.lineage;
  if (marker.store == store_id && found.exists && marker.stop != Marker::Stop::kNone) {
    if (marker.stop == Marker::Stop::kFed) return false;
    NoteStanding(books, expected.table, claim.place,
                 {.condition = marker.stop == Marker::Stop::kPinned ? Condition::kPinned
                                                                    : Condition::kPaused,
                  .applied = marker.version});
    UpdateLag(books, expected.table);
    return false;
  }
  if (job) {
    // Nothing has changed about a held table, so another try would only say the same.
    if (expected.is_held && found.exists && found.has_rows && (!is_ours || marker.held))
      return false;
    RetryJob(books, job->Int(0));
    return true;
  }
  if (is_ours && marker.version >= expected.version && marker.version == expected.applied &&
      found.is_as_marked() && !found.is_reshaped() && !marker.held &&
      found.trust < Found::Trust::kSuspect) {
    books.db.Run(R"(
      UPDATE positions SET condition = 'following', error = ''
      WHERE table_id = ?1 AND target = ?2 AND condition <> 'following')",
                 {expected.table, claim.place});
    return false;
  }
  Enqueue(books, {.kind = JobKind::kRestore,
                  .place = claim.place,
                  .store = claim.store,
                  .table = expected.table,
                  .cause = "repair",
                  .since = books.now});
  UpdateLag(books, expected.table);
  return true;
}

}  // namespace

void CheckTarget(Run& run) {
  const Claim& claim = run.first();
  const std::string store_id = run.shared.stores.Get(claim.store)->store.View({}, run.job)->id();
  const follow::Link link(run.url(), run.job);
  if (link.replica->ReadControls(store_id).promoted)
    throw follow::Promoted(claim.place + " has been promoted, and follows no store any more");
  int64_t checked = 0;
  int64_t queued = 0;
  for (int64_t after = 0;;) {
    std::vector<Expected> expected;
    std::vector<TableName> names;
    run.shared.state.Read([&](const Books& books) {
      for (const sqlite::Row& row : books.db.Query(R"(
             SELECT id, lineage, version, applied, condition = 'held', name
             FROM tables NOT INDEXED JOIN positions ON table_id = id
             WHERE id > ?1 AND store = ?2 AND target = ?3 AND version > 0 AND NOT dropped
             ORDER BY id LIMIT ?4)",
                                                   {after, claim.store, claim.place, kAtOnce})) {
        expected.push_back({row.Int(0), row.Text(1), row.Int(2), row.Int(3), row.Bool(4)});
        names.push_back(TableName::Parse(row.Text(5)));
      }
    });
    if (expected.empty()) break;
    const std::vector<Found> found = link.replica->Inspect(names);
    run.shared.state.Write([&](const Books& books) {
      for (size_t i = 0; i < expected.size(); ++i)
        queued += Compare(books, claim, store_id, expected[i], found.at(i)) ? 1 : 0;
    });
    checked += std::ssize(expected);
    after = expected.back().table;
  }
  run.results.front().outcome = fmt::format("checked {} tables, and queued {}", checked, queued);
}

}  // namespace caravan::service
