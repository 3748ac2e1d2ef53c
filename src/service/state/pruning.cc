#include "service/state/pruning.h"

#include <fmt/format.h>

#include "service/state/jobs.h"

namespace caravan::service {
namespace {

constexpr int64_t kAtOnce = 500;
constexpr int64_t kMostVersionsListed = 1000;

/// Calls `prune` with each range of `ids`, which selects those above ?1, before the time ?2.
void InRanges(StateFile& state, const std::stop_token& stop, std::string_view ids,
              const std::function<void(const Books&, int64_t, int64_t, Time)>& prune) {
  const std::string last_of_range = fmt::format("SELECT max(id) FROM ({} LIMIT {})", ids, kAtOnce);
  for (int64_t after = 0; !stop.stop_requested();) {
    int64_t last = 0;
    state.Read([&](const Books& books) {
      last = books.db.Int(last_of_range, {after, books.now - books.config.history});
    });
    if (last == 0) return;
    state.Write(
        [&](const Books& books) { prune(books, after, last, books.now - books.config.history); });
    after = last;
  }
}

void PruneEvents(const Books& books, int64_t after, int64_t last, Time before) {
  // What a failed one told of must still not be skipped.
  for (const sqlite::Row& row : books.db.Query(R"(
         DELETE FROM events NOT INDEXED WHERE number > ?1 AND number <= ?2 AND finished < ?3
         RETURNING job, state)",
                                               {after, last, before})) {
    if (row.Text(1) == "done") continue;
    books.db.Run("UPDATE jobs SET need = max(need, ?2) WHERE id = ?1 AND open",
                 {row.Int(0), static_cast<int64_t>(Need::kReadAll)});
  }
}

/// Those that never reached their store, such as a mistyped one.
void PruneTables(const Books& books, int64_t after, int64_t last, Time before) {
  for (const sqlite::Row& row : books.db.Query(R"(
         SELECT id FROM tables t WHERE id > ?1 AND id <= ?2 AND version = 0
           AND NOT EXISTS (SELECT 1 FROM events WHERE table_id = t.id)
           AND NOT EXISTS (SELECT 1 FROM versions WHERE table_id = t.id)
           AND (SELECT min(coalesce(finished < ?3, 0) AND kind = 'backup') FROM jobs WHERE table_id = t.id))",
                                               {after, last, before})) {
    books.db.Run("DELETE FROM jobs WHERE table_id = ?1", {row.Int(0)});
    books.db.Run("DELETE FROM positions WHERE table_id = ?1", {row.Int(0)});
    books.db.Run("DELETE FROM tables WHERE id = ?1", {row.Int(0)});
  }
}

/// A backup comes before its deliveries, so those go in the same pass.
void PruneJobs(const Books& books, int64_t after, int64_t last, Time before) {
  for (const sqlite::Row& row : books.db.Query(R"(
         SELECT id FROM jobs WHERE id > ?1 AND id <= ?2 AND NOT open AND finished < ?3 ORDER BY id)",
                                               {after, last, before})) {
    const int64_t deleted = books.db.Run(R"(
      DELETE FROM jobs WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM events WHERE job = ?1)
        AND NOT EXISTS (SELECT 1 FROM deliveries WHERE job = ?1))",
                                         {row.Int(0)});
    if (deleted > 0) books.db.Run("DELETE FROM deliveries WHERE backup = ?1", {row.Int(0)});
  }
}

void PruneVersions(const Books& books, int64_t after, int64_t last, Time /*before*/) {
  for (const sqlite::Row& row :
       books.db.Query("SELECT id FROM tables WHERE id > ?1 AND id <= ?2", {after, last})) {
    books.db.Run(R"(
      DELETE FROM versions WHERE table_id = ?1 AND version <= (
        SELECT version FROM versions WHERE table_id = ?1 ORDER BY version DESC LIMIT 1 OFFSET ?2))",
                 {row.Int(0), kMostVersionsListed});
  }
}

}  // namespace

void Prune(StateFile& state, const std::stop_token& stop) {
  InRanges(state, stop,
           "SELECT number AS id FROM events WHERE number > ?1 AND accepted < ?2 ORDER BY 1",
           PruneEvents);
  InRanges(state, stop, "SELECT id FROM jobs WHERE id > ?1 AND created < ?2 ORDER BY 1", PruneJobs);
  InRanges(state, stop, "SELECT id FROM tables WHERE id > ?1 ORDER BY 1", PruneVersions);
  InRanges(state, stop, "SELECT id FROM tables WHERE id > ?1 AND version = 0 ORDER BY 1",
           PruneTables);
  state.Write([](const Books& books) {
    books.db.Run("DELETE FROM guard_actions WHERE time < ?1", {books.now - books.config.history});
    books.db.Run("DELETE FROM minutes WHERE time < ?1", {books.now - std::chrono::days(31)});
  });
}

}  // namespace caravan::service
