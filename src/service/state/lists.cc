#include "service/state/lists.h"

#include <fmt/format.h>

#include "service/service.h"
#include "service/state/jobs.h"
#include "service/state/paging.h"

namespace caravan::service {
namespace {

using namespace std::chrono_literals;
using Reason = Refusal::Reason;

constexpr std::string_view kJobs = R"(
  SELECT j.id, kind, state, queue, place, j.store, t.name, cause, outcome, events, j.version, rows,
         bytes, attempts, created, started, finished, due, error, hint, open
  FROM jobs j LEFT JOIN tables t ON t.id = table_id WHERE j.id IN ({}) ORDER BY j.id DESC)";

constexpr std::string_view kAllKinds = "'backup', 'restore', 'copy', 'rebase', 'expire'";

/// Cancelling a failed job dismisses its events.
constexpr std::string_view kFailedEvents = R"(
  SELECT count(*) FROM events e JOIN jobs b ON b.id = job WHERE e.state = 'failed'
    AND (b.state = 'failed' OR EXISTS (
      SELECT 1 FROM deliveries d JOIN jobs r ON r.id = d.job
      WHERE backup = b.id AND r.kind = 'restore' AND r.state = 'failed')))";

double Seconds(std::chrono::microseconds time) {
  return std::max(std::chrono::duration<double>(time).count(), 0.0);
}

JobView JobOf(const Books& books, const sqlite::Row& row) {
  JobView job{.id = row.Int(0),
              .kind = Named<JobKind>(kJobKindNames, row.Text(1)),
              .state = Named<State>(kStateNames, row.Text(2)),
              .queue = row.Text(3),
              .place = row.Text(4),
              .store = row.Text(5),
              .table = row.Text(6),
              .cause = row.Text(7),
              .outcome = row.Text(8),
              .events = row.Int(9),
              .version = row.Int(10),
              .rows = row.Int(11),
              .bytes = row.Int(12),
              .attempts = static_cast<int>(row.Int(13)),
              .created = row.When(14),
              .started = row.MaybeTime(15),
              .finished = row.MaybeTime(16),
              .error = row.Text(18),
              .hint = row.Text(19),
              .is_open = row.Bool(20)};
  if (job.state == State::kQueued && job.started && row.When(17) > books.now)
    job.retry_at = row.When(17);
  return job;
}

/// Oldest first.
std::vector<Link> LinksOf(const Books& books, int64_t table, int64_t before, int64_t most) {
  std::vector<Link> links;
  for (const sqlite::Row& row : books.db.Query(R"(
         SELECT v.version, time, kind, v.version = base, rows, bytes, diff_value
         FROM versions v JOIN tables ON id = table_id WHERE table_id = ?1 AND v.version < ?2
         ORDER BY v.version DESC LIMIT ?3)",
                                               {table, before, most})) {
    links.push_back(
        {row.Int(0), row.When(1), row.Text(2), row.Bool(3), row.Int(4), row.Int(5), row.Text(6)});
  }
  std::ranges::reverse(links);
  return links;
}

TableView TableOf(const Books& books, int64_t id) {
  constexpr int64_t kRecent = 20;
  const sqlite::Row row =
      books.db.Find("SELECT store, name, version, links, dropped FROM tables WHERE id = ?1", {id})
          .value();
  TableView table{row.Text(0), row.Text(1), row.Int(2), row.Int(3), row.Bool(4)};
  for (const sqlite::Row& target : books.db.Query(R"(
         SELECT target, CASE WHEN condition <> 'following' THEN condition WHEN applied = 0 THEN 'missing'
                             WHEN since IS NULL THEN condition ELSE 'behind' END, applied, since, error
         FROM positions WHERE table_id = ?1 ORDER BY target)",
                                                  {id})) {
    table.targets.push_back({target.Text(0), target.Text(1), target.Int(2),
                             Seconds(books.now - target.MaybeTime(3).value_or(books.now)),
                             target.Text(4)});
  }
  table.recent = LinksOf(books, id, INT64_MAX, kRecent);
  return table;
}

int64_t CountJobs(const Books& books, State state) {
  return books.db.Int(fmt::format(R"(
    SELECT count(*) FROM jobs INDEXED BY jobs_by_queue
    WHERE queue IN (SELECT name FROM queues) AND kind IN ({}) AND state = ?1)",
                                  kAllKinds),
                      {NameOf(state)});
}

}  // namespace

JobView GetJob(const Books& books, int64_t id) {
  if (const auto row = books.db.Find(fmt::format(kJobs, "?1"), {id})) return JobOf(books, *row);
  throw Refusal(Reason::kNotFound, fmt::format("there is no job {}", id));
}

Page<JobView> ListJobs(const Books& books, const JobFilter& filter, const Paging& paging) {
  if (filter.only_open && filter.state == State::kDone) return {};
  const std::string states = fmt::format("'queued', 'running', 'failed', 'cancelled'{}",
                                         filter.only_open ? "" : ", 'done'");
  // With all its values listed, each column of the index is sought, and only a page of each read.
  const std::string ids = fmt::format(
      R"(SELECT id FROM jobs INDEXED BY {}
         AND queue IN (SELECT name FROM queues WHERE ?3 IN ('', name) AND ?4 IN ('', place))
         AND kind IN ({}) AND state IN ({}) {} AND id < ?1 ORDER BY id DESC LIMIT ?2)",
      filter.table.empty() ? "jobs_by_queue WHERE true"
                           : fmt::format("jobs_by_table WHERE table_id IN ({})", TablesNamedSql(7)),
      filter.kind ? "?5" : kAllKinds, filter.state ? "?6" : states,
      filter.only_open ? "AND open" : "");
  const auto rows =
      books.db.Query(fmt::format(kJobs, ids),
                     {CursorOf(paging), LimitOf(paging) + 1, filter.queue, filter.place,
                      NameOf(filter.kind.value_or(JobKind::kBackup)),
                      NameOf(filter.state.value_or(State::kDone)), LabelOf(filter.table)});
  return PageOf<JobView>(rows, paging, [&](const sqlite::Row& row) { return JobOf(books, row); });
}

TablePage ListTables(const Books& books, const TableFilter& filter, const Paging& paging) {
  const std::string matching = fmt::format(
      "FROM tables WHERE version > 0 AND instr(lower(name), lower(?1)) > 0 {}",
      filter.behind
          ? "AND EXISTS (SELECT 1 FROM positions WHERE table_id = id AND since IS NOT NULL)"
          : "");
  const auto rows = books.db.Query(
      fmt::format("SELECT id {} {} ORDER BY store, name LIMIT ?2", matching,
                  paging.after.empty()
                      ? ""
                      : "AND (store, name) > (SELECT store, name FROM tables WHERE id = ?3)"),
      {filter.search, LimitOf(paging) + 1, CursorOf(paging)});
  return {PageOf<TableView>(rows, paging,
                            [&](const sqlite::Row& row) { return TableOf(books, row.Int(0)); }),
          books.db.Int("SELECT count(*) " + matching, {filter.search})};
}

int64_t RequireTable(const Books& books, const std::string& store, const std::string& table) {
  const int64_t id =
      books.db.Int("SELECT id FROM tables WHERE store = ?1 AND name = ?2 AND version > 0",
                   {store, LabelOf(table)});
  if (id != 0) return id;
  if (!books.config.shelves.contains(store))
    throw Refusal(Reason::kNotFound, "there is no such store");
  throw Refusal(Reason::kNotFound, fmt::format("{} has no table {}", store, LabelOf(table)));
}

ChainView GetChain(const Books& books, const std::string& store, const std::string& table,
                   int64_t before, int limit) {
  const int64_t id = RequireTable(books, store, table);
  const int64_t most = LimitOf({.limit = limit});
  ChainView chain{TableOf(books, id),
                  LinksOf(books, id, before > 0 ? before : INT64_MAX, most + 1)};
  chain.has_earlier = std::ssize(chain.links) > most;
  if (chain.has_earlier) chain.links.erase(chain.links.begin());
  return chain;
}

std::vector<TargetView> ListTargets(const Books& books) {
  std::vector<TargetView> targets;
  for (const auto& [name, max_lag] : books.config.max_lags) {
    const Queue* const queue = books.config.FindQueue(name);
    const bool is_store = queue != nullptr && queue->limits.contains(JobKind::kCopy);
    const sqlite::Row row = books.db
                                .Find(is_store ? R"(
      SELECT min(since), count(*), sum(state = 'failed') FROM jobs INDEXED BY jobs_open
      WHERE open AND table_id = 0 AND kind = 'copy' AND place = ?1)"
                                               : R"(
      SELECT min(since), count(*), sum(condition IN ('held', 'failed'))
      FROM positions INDEXED BY positions_behind WHERE target = ?1 AND since IS NOT NULL)",
                                      {name})
                                .value();
    const auto lag = books.now - row.MaybeTime(0).value_or(books.now);
    targets.push_back({name, is_store, Seconds(lag), lag > max_lag, row.Int(1), row.Int(2),
                       books.db.Int("SELECT paused FROM queues WHERE name = ?1", {name}) != 0});
  }
  return targets;
}

Overview GetOverview(const Books& books, std::chrono::seconds period) {
  constexpr int64_t kMostSteps = 150;
  sqlite::Connection& db = books.db;
  Overview overview{
      .tables = db.Int("SELECT count(*) FROM tables WHERE version > 0 AND NOT dropped"),
      .open_events = db.Int("SELECT count(*) FROM events WHERE state IN ('queued', 'running')"),
      .failed_events = db.Int(kFailedEvents),
      .queued_jobs = CountJobs(books, State::kQueued),
      .running_jobs = CountJobs(books, State::kRunning),
      .failed_jobs = db.Int(
          "SELECT count(*) FROM jobs INDEXED BY jobs_failed WHERE open AND state = 'failed'")};

  const int64_t minutes = std::clamp<int64_t>(period / 1min, 1, std::chrono::days(30) / 1min);
  const std::chrono::microseconds step = 1min * ((minutes + kMostSteps - 1) / kMostSteps);
  const int64_t steps = (minutes * 1min + step - 1us) / step;
  const Time first = Time(step * (books.now.time_since_epoch() / step - steps + 1));
  overview.step_seconds = step / 1s;
  for (int64_t i = 0; i < steps; ++i) overview.throughput.push_back({first + i * step});
  for (const sqlite::Row& row : db.Query(R"(
         SELECT (time - ?1) / ?2, sum(events), sum(backup_rows), sum(backup_bytes), sum(restore_rows),
                sum(restore_bytes), sum(copy_bytes), sum(failures)
         FROM minutes WHERE time BETWEEN ?1 AND ?3 GROUP BY 1)",
                                         {first, step.count(), books.now})) {
    Throughput& point = overview.throughput.at(row.Int(0));
    point = {point.time, row.Int(1), row.Int(2), row.Int(3),
             row.Int(4), row.Int(5), row.Int(6), row.Int(7)};
  }
  return overview;
}

std::vector<FindingView> ListFindings(const Books& books) {
  std::vector<FindingView> findings;
  for (const sqlite::Row& row : books.db.Query(R"(
         SELECT place, name, object, severity, evidence, fix, since FROM findings
         ORDER BY severity = 'critical' DESC, severity = 'warning' DESC, place, rowid)")) {
    findings.push_back({row.Text(0), row.Text(1), row.Text(2), row.Text(3), row.Text(4),
                        row.Text(5), row.When(6)});
  }
  return findings;
}

Page<GuardActionView> ListGuardActions(const Books& books, const Paging& paging) {
  const auto rows = books.db.Query(R"(
    SELECT id, time, place, rule, action, applied, pid, role, reason FROM guard_actions
    WHERE id < ?1 ORDER BY id DESC LIMIT ?2)",
                                   {CursorOf(paging), LimitOf(paging) + 1});
  return PageOf<GuardActionView>(rows, paging, [](const sqlite::Row& row) {
    return GuardActionView{row.When(1), row.Text(2), row.Text(3), row.Text(4),
                           row.Bool(5), row.Int(6),  row.Text(7), row.Text(8)};
  });
}

}  // namespace caravan::service
