#include "service/engine/timetable.h"

#include <arrow/memory_pool.h>
#include <fmt/format.h>
#include <malloc.h>

#include "core/units.h"
#include "service/state/lists.h"
#include "service/state/pruning.h"

namespace caravan::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kIdle = 30s;
constexpr auto kTrimEvery = 5s;

/// A time that passed while the service was down counts, once.
bool IsDue(const Books& books, const std::string& name, const Schedule& schedule) {
  const auto last = books.db.Find("SELECT last FROM schedules WHERE name = ?1", {name});
  const bool is_due =
      books.now >= (last ? schedule.After(last->When(0)) : schedule.First(books.now));
  if (is_due || !last)
    books.db.Run("INSERT OR REPLACE INTO schedules VALUES (?1, ?2)", {name, books.now});
  return is_due;
}

void QueueChecks(const Books& books) {
  for (const auto& [store, shelf] : books.config.shelves) {
    if (books.db.Int("SELECT seen FROM stores WHERE name = ?1", {store}) == 0) continue;
    for (const std::string& target : books.config.TargetsOf(store)) {
      Enqueue(books, {.kind = JobKind::kRestore,
                      .place = target,
                      .store = store,
                      .errand = Errand::kCheck,
                      .cause = "schedule"});
    }
  }
  for (const sqlite::Row& row : books.db.Query(R"(
         SELECT id FROM jobs INDEXED BY jobs_failed
         WHERE open AND state = 'failed' AND (kind IN ('copy', 'rebase') OR errand = 'finish'))")) {
    RetryJob(books, row.Int(0));
  }
}

void QueueRebases(const Books& books, const std::string& store, const Shelf& shelf) {
  constexpr int64_t kMostAtOnce = 200;
  if (shelf.quiet_hours && !shelf.quiet_hours->Contains(books.now)) return;
  for (const sqlite::Row& row :
       books.db.Query(R"(
         SELECT id FROM tables t INDEXED BY tables_by_links
         WHERE store = ?1 AND links > ?2 AND NOT dropped AND NOT EXISTS (
           SELECT 1 FROM jobs INDEXED BY jobs_open WHERE open AND table_id = t.id AND kind = 'rebase'
             AND (state <> 'cancelled' OR finished > ?4))
         ORDER BY links DESC LIMIT ?3)",
                      {store, shelf.max_chain, kMostAtOnce, books.now - 12h})) {
    Enqueue(books, {.kind = JobKind::kRebase,
                    .place = store,
                    .store = store,
                    .table = row.Int(0),
                    .cause = "schedule"});
  }
}

void QueueWhatIsDue(const Books& books) {
  for (const Mirror& mirror : books.config.mirrors) {
    if (mirror.backups && IsDue(books, "backup " + mirror.name, *mirror.backups)) {
      Enqueue(books, {.place = mirror.source,
                      .store = mirror.store,
                      .errand = Errand::kSweep,
                      .detail = mirror.name,
                      .cause = "schedule"});
    }
  }
  for (const auto& [name, shelf] : books.config.shelves) {
    if (shelf.keep && IsDue(books, "expire " + name, shelf.expiry))
      Enqueue(books, {.kind = JobKind::kExpire, .place = name, .store = name, .cause = "schedule"});
    if (shelf.use == Shelf::Use::kMirrors) QueueRebases(books, name, shelf);
  }
  if (IsDue(books, "check", Schedule(books.config.check_every))) QueueChecks(books);
}

}  // namespace

Timetable::Timetable(Shared& shared, Dispatcher& dispatcher, const Workers& workers)
    : shared_(shared),
      dispatcher_(dispatcher),
      workers_(workers),
      routine_(shared.log, "scheduling", std::bind_front(&Timetable::Step, this)),
      pruner_(shared.log, "pruning",
              [this](const std::stop_token& stop) {
                Prune(shared_.state, stop);
                return std::clamp<std::chrono::microseconds>(shared_.state.config()->history, 1s,
                                                             1h);
              }),
      trimmer_(shared.log, "trimming", std::bind_front(&Timetable::Trim, this)) {}

std::chrono::microseconds Timetable::Step(const std::stop_token& /*stop*/) {
  WatchLag();

  shared_.state.Write(QueueWhatIsDue);
  return 1s;
}

void Timetable::WatchLag() {
  for (const TargetView& target : ListAllTargets(shared_, workers_)) {
    const Log::Fields fields = {{"place", target.name}, {"lag_seconds", target.lag_seconds}};
    if (target.is_late && late_.insert(target.name).second) {
      shared_.alerts.Raise(
          "lag", fmt::format("{} is {} behind", target.name, Duration(target.lag_seconds)), fields);
    } else if (!target.is_late && late_.erase(target.name) > 0) {
      shared_.alerts.Raise("recovered", target.name + " is no longer late", fields);
    }
  }
}

std::chrono::microseconds Timetable::Trim(const std::stop_token& /*stop*/) {
  const bool is_idle = dispatcher_.idle_time() >= kIdle;
  dispatcher_.sessions().CloseIdle(kIdle);
  for (const auto& [name, kept] : shared_.stores.all()) kept->store.Trim(is_idle);
  if (is_idle) shared_.state.Trim();
  arrow::default_memory_pool()->ReleaseUnused();
  malloc_trim(0);
  return kTrimEvery;
}

std::vector<TargetView> ListAllTargets(Shared& shared, const Workers& workers) {
  std::vector<TargetView> targets;
  shared.state.Read([&](const Books& books) { targets = ListTargets(books); });
  for (TargetView& target : targets) target.error = shared.outages.ErrorOf(target.name);
  for (const WorkerView& worker : workers.List()) {
    for (const TargetView& followed : worker.targets) {
      const auto target = std::ranges::find(targets, followed.name, &TargetView::name);
      if (target == targets.end()) continue;
      target->lag_seconds = std::max(target->lag_seconds, followed.lag_seconds);
      target->is_late = target->is_late || followed.is_late;
      target->paused = target->paused || followed.paused;
      if (target->error.empty()) target->error = followed.error;
    }
  }
  return targets;
}

}  // namespace caravan::service
