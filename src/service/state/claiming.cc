#include <fmt/format.h>
#include <fmt/ranges.h>

#include "service/state/events.h"
#include "service/state/runs.h"
#include "service/state/tables.h"

namespace caravan::service {
namespace {

// What one run may gather.
constexpr int64_t kMostJobs = 100;
constexpr int64_t kMostWeight = 32 << 20;

/// An operator's order passes a job that waits, which may be waiting for just that.
std::vector<sqlite::Row> FindDue(const Books& books, const Opening& opening, int64_t most) {
  return books.db.Query(R"(
    SELECT id, place, store, table_id, errand, detail, rank, need, attempts, weight
    FROM jobs j INDEXED BY jobs_due
    WHERE state = 'queued' AND queue = ?1 AND kind = ?2 AND rank IN (0, 1, 2) AND due <= ?3
      AND (rank < 2 OR ?4) AND instr(?5, ' ' || store || ' ') = 0 AND NOT EXISTS (
        SELECT 1 FROM jobs o INDEXED BY jobs_open
        WHERE o.open AND (o.table_id, o.kind, o.place, o.store) = (j.table_id, j.kind, j.place, j.store)
          AND (o.state = 'running'
               OR o.state = 'queued' AND o.id < j.id AND j.table_id <> 0
                  AND (o.errand = '') = (j.errand = '')))
    ORDER BY rank, due LIMIT ?6)",
                        {opening.queue, NameOf(opening.kind), books.now, opening.is_idle,
                         fmt::format(" {} ", fmt::join(opening.barred, " ")), most});
}

Claim Take(const Books& books, JobKind kind, const sqlite::Row& row) {
  Claim claim{.id = row.Int(0),
              .kind = kind,
              .place = row.Text(1),
              .store = row.Text(2),
              .table_id = row.Int(3),
              .table = NameOfTable(books, row.Int(3)),
              .errand = Named<Errand>(kErrandNames, row.Text(4)),
              .detail = row.Text(5),
              .rank = static_cast<Rank>(row.Int(6)),
              .need = static_cast<Need>(row.Int(7)),
              .failures = row.Int(8)};
  books.db.Run("UPDATE jobs SET state = 'running', started = ?2 WHERE id = ?1",
               {claim.id, books.now});
  if (kind == JobKind::kBackup) {
    claim.events = EventsOf(books, claim.id, kMostEventsReplayed + 1);
    Propagate(books, claim.id);
  } else if (kind == JobKind::kRestore) {
    claim.is_missing =
        books.db.Int("SELECT applied FROM positions WHERE table_id = ?1 AND target = ?2",
                     {claim.table_id, claim.place}) == 0;
  }
  return claim;
}

}  // namespace

std::vector<Claim> ClaimJobs(const Books& books, const Opening& opening) {
  std::vector<sqlite::Row> due = FindDue(books, opening, 1);
  if (due.empty()) return {};
  const sqlite::Row first = due.front();
  const auto is_small = [](const sqlite::Row& row) {
    return row.MaybeInt(9).value_or(kMostWeight) < kMostWeight;
  };
  if (!is_small(first)) return {Take(books, opening.kind, first)};

  due = FindDue(books, opening, kMostJobs * opening.free);
  std::erase_if(due, [&](const sqlite::Row& row) {
    return !is_small(row) || row.Text(2) != first.Text(2) || row.Int(6) != first.Int(6);
  });
  const size_t share = (due.size() + opening.free - 1) / opening.free;
  std::vector<Claim> claims;
  for (int64_t weight = 0; const sqlite::Row& row : std::span(due).first(share)) {
    weight += row.Int(9);
    if (weight > kMostWeight) break;
    claims.push_back(Take(books, opening.kind, row));
  }
  return claims;
}

bool IsAnyDue(const Books& books, const std::string& place, JobKind kind) {
  const auto queues =
      books.db.Query("SELECT name FROM queues WHERE place = ?1 AND NOT paused", {place});
  return std::ranges::any_of(queues, [&](const sqlite::Row& queue) {
    return !FindDue(books, {queue.Text(0), kind}, 1).empty();
  });
}

}  // namespace caravan::service
