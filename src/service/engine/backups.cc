// From a source into its store.

#include <fmt/format.h>

#include <algorithm>

#include "service/engine/backup_plan.h"
#include "service/engine/run.h"
#include "service/state/tables.h"
#include "warehouse/listing.h"

namespace caravan::service {
namespace {

using Kind = backup::TableOutcome::Kind;
using Verdict = Result::Verdict;

void Address(const Run& run, backup::Request& request) {
  const Cluster& cluster = run.cluster();
  request.database = run.url();
  request.store = run.store_url();
  request.access = cluster.options.access;
  request.take_over = cluster.take_over;
  request.max_chain = INT64_MAX;  // Rebasing has jobs of its own.
}

std::string Describe(const backup::TableOutcome& table) {
  constexpr std::array<std::string_view, 4> kKinds = {"snapshot", "changes", "unchanged",
                                                      "dropped"};
  return fmt::format("{}{}", kKinds.at(static_cast<size_t>(table.kind)),
                     Clause(": {}", table.reason));
}

/// Returns whether the store now has all that the table had when the run began, or it has failed.
bool Record(const backup::Outcome& outcome, const store::Store& view, const TableName& name,
            Result& result) {
  const auto table = std::ranges::find(outcome.tables, name, &backup::TableOutcome::name);
  if (table == outcome.tables.end()) {
    result.verdict = Verdict::kFailed;
    result.error = name.label() + " has no rows that a backup keeps";
    return true;
  }
  if (table->kind == Kind::kFailed) {
    result.verdict = Verdict::kRetry;
    result.error = table->reason;
    return true;
  }
  const store::Head& head = result.head.emplace(LatestHead(view.state(), name).value());
  result.version = head.version;
  result.rows += table->rows;
  result.bytes += table->bytes;
  if (table->kind != Kind::kUnchanged || result.outcome.empty()) result.outcome = Describe(*table);
  if (table->taken > 0 && table->reused == 0) result.weight = table->source_bytes;
  if (const auto entry =
          outcome.committed ? view.FindEntry(head.table, outcome.version) : std::nullopt)
    result.links.push_back(LinkOf(*entry));
  return table->kind == Kind::kSnapshot;
}

/// Returns whether that leaves nothing for later steps to do.
bool TakeStep(Run& run, backup::Request request) {
  Address(run, request);
  for (const Claim& claim : run.claims) request.choice.tables.push_back(claim.table.sql());
  const auto view = run.View();
  Job step(run.job, run.job.limits());
  if (run.cluster().on_segments && request.has_diff()) {
    // A diff is read here, but the snapshot that it may lead to is for the segments.
    backup::Request trial = request;
    trial.dry_run = true;
    const backup::Outcome foreseen = backup::Backup(trial, *view, step);
    if (std::ranges::count(foreseen.tables, Kind::kSnapshot, &backup::TableOutcome::kind) > 0) {
      TakeStep(run, {});
      return true;
    }
  }
  request.on_segments = run.cluster().on_segments && !request.has_diff();
  request.segment_program = run.cluster().segment_program;
  const backup::Outcome outcome = backup::Backup(std::move(request), *view, step);
  bool is_over = true;
  for (size_t i = 0; i < run.claims.size(); ++i)
    is_over = Record(outcome, *view, run.claims[i].table, run.results[i]) && is_over;
  return is_over;
}

std::vector<TableName> ListTables(Run& run, const warehouse::TableChoice& choice) {
  return ListTables(*warehouse::Warehouse::Open(run.url(), {}, run.job), choice);
}

void TakeSteps(Run& run) {
  for (const backup::Request& step : PlanBackups(run.first())) {
    try {
      if (TakeStep(run, step)) return;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUsage || (!step.has_diff() && step.partitions.empty())) throw;
      run.shared.log.Warn("an event cannot be followed, so its table is read whole",
                          {{"job", run.first().id},
                           {"table", run.first().table.label()},
                           {"error", std::string(error.what())}});
      TakeStep(run, {});
      run.results.front().outcome += fmt::format("; read whole, since {}", error.what());
      return;
    }
  }
}

}  // namespace

void BackUp(Run& run) {
  // Only jobs that read their tables whole have company.
  if (run.claims.size() > 1) return static_cast<void>(TakeStep(run, {}));
  try {
    TakeSteps(run);
  } catch (const Error&) {
    // A sweep may have met a table that lived for a moment.
    const Claim& claim = run.first();
    if (claim.rank == Rank::kAwaited || !claim.events.empty() ||
        !ListTables(run, {{claim.table.sql()}}).empty()) {
      throw;
    }
    run.results.front() = {.outcome = "it is gone"};
  }
}

void Sweep(Run& run) {
  constexpr size_t kAtOnce = 200;
  const Claim& claim = run.first();
  const auto mirror = std::ranges::find(run.config->mirrors, claim.detail, &Mirror::name);
  if (mirror == run.config->mirrors.end()) return;
  backup::Request request{.choice = mirror->choice, .outline = true};
  Address(run, request);
  run.shared.stores.Get(claim.store)->store.View({}, run.job);  // Throws if it has gone.
  Job outlining(run.job, run.job.limits());
  const backup::Outcome outline = backup::Backup(std::move(request), outlining);

  const std::vector<TableName> names = ListTables(run, mirror->choice);
  for (size_t first = 0; first < names.size(); first += kAtOnce) {
    run.job.ThrowIfCancelled();
    run.shared.state.Write([&](const Books& books) {
      for (size_t i = first; i < std::min(first + kAtOnce, names.size()); ++i) {
        const int64_t table = TableId(books, claim.store, names[i]);
        Enqueue(books,
                {.place = claim.place,
                 .store = claim.store,
                 .table = table,
                 .cause = "schedule",
                 .need = Need::kReadAll,
                 .weight = books.db.Int("SELECT weight FROM tables WHERE id = ?1", {table})});
      }
    });
  }
  Result& result = run.results.front();
  result.outcome = fmt::format("queued {} tables", names.size());
  result.version = outline.version;
  if (outline.failed.empty()) return;
  result.verdict = Verdict::kFailed;
  result.error = fmt::format("{}: {}", outline.failed.front().name, outline.failed.front().what);
}

}  // namespace caravan::service
