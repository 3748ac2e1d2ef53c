#include "service/engine/dispatcher.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/sleep.h"
#include "service/engine/locks.h"
#include "service/state/adapting.h"

namespace caravan::service {
namespace {

using namespace std::chrono_literals;
using Verdict = Result::Verdict;

/// A run of several jobs that stands still so long, as behind one table's lock, is broken up.
std::chrono::seconds PatienceFor(Rank rank) { return rank == Rank::kAwaited ? 5s : 60s; }

std::map<JobKind, int> LanesOf(const Books& books, const LiveQueue& queue) {
  const auto shelf = books.config.shelves.find(queue.place);
  if (shelf == books.config.shelves.end()) return queue.limits;
  std::map<JobKind, int> lanes = {{JobKind::kExpire, 1}};
  const auto& hours = shelf->second.quiet_hours;
  if (!hours || hours->Contains(books.now)) lanes[JobKind::kRebase] = 1;
  return lanes;
}

/// Whether a reload has pointed its store's or its place's name elsewhere.
bool HasMoved(const Run& run, const Config& config) {
  const auto has_moved = [&](const std::string& name) {
    return run.config->places.contains(name) && config.places.contains(name) &&
           AddressOf(run.config->places.at(name)) != AddressOf(config.places.at(name));
  };
  return run.config.get() != &config &&
         (has_moved(run.first().store) || has_moved(run.first().place));
}

Log::Fields FieldsOf(const Claim& claim, const Result& result) {
  return {{"job", claim.id},       {"job_kind", std::string(NameOf(claim.kind))},
          {"place", claim.place},  {"table", claim.table_id != 0 ? claim.table.label() : ""},
          {"error", result.error}, {"hint", result.hint}};
}

}  // namespace

Dispatcher::Dispatcher(Shared& shared)
    : shared_(shared),
      routine_(shared.log, "starting jobs", std::bind_front(&Dispatcher::Step, this)) {}

Dispatcher::~Dispatcher() {
  Stop();
  runs_.clear();
}

void Dispatcher::Stop() {
  routine_.Stop();
  for (Running& running : runs_) running.run.job.Cancel();
}

void Dispatcher::Cancel(int64_t job) {
  const std::scoped_lock lock(mutex_);
  cancelled_.insert(job);
}

void Dispatcher::AddProgress(JobView& job) {
  const std::scoped_lock lock(mutex_);
  for (Running& running : runs_) {
    if (running.is_over || std::ranges::count(running.run.claims, job.id, &Claim::id) == 0)
      continue;
    const Run::Meter meter = running.run.meter();
    if (running.run.claims.size() == 1) job.rows += meter.rows;
    if (meter.total > 0)
      job.progress =
          std::clamp(static_cast<double>(meter.done) / static_cast<double>(meter.total), 0.0, 1.0);
  }
}

std::chrono::microseconds Dispatcher::idle_time() {
  const std::scoped_lock lock(mutex_);
  return runs_.empty() ? Now() - busy_ : 0us;
}

std::chrono::microseconds Dispatcher::Step(const std::stop_token& /*stop*/) {
  const Load load = Tend();
  std::vector<Pick> picks;
  shared_.state.Write([&](const Books& books) {
    picks = Choose(books, load);
    LookForLocks(books);
  });
  const std::scoped_lock lock(mutex_);
  for (Pick& pick : picks) {
    Running& running = runs_.emplace_back(shared_, sessions_, std::move(pick));
    running.thread = std::jthread([this, &running](const std::stop_token& stop) {
      running.run.Perform();
      Conclude(running, stop);
      running.is_over = true;
      Wake();
    });
  }
  return 200ms;
}

Dispatcher::Load Dispatcher::Tend() {
  const std::scoped_lock lock(mutex_);
  if (!runs_.empty()) busy_ = Now();
  runs_.remove_if([](const Running& running) { return running.is_over.load(); });
  const auto config = shared_.state.config();
  Load load;
  for (Running& running : runs_) {
    Run& run = running.run;
    const Claim& first = run.first();
    ++load[{first.place, first.kind}];
    if (running.queue != first.place) ++load[{running.queue, first.kind}];

    if (const Run::Meter meter = run.meter(); std::exchange(running.meter, meter) != meter)
      running.moved = Now();
    if (run.claims.size() > 1 && Now() - running.moved > PatienceFor(first.rank))
      running.is_stalled = true;
    const auto is_cancelled = [this](const Claim& claim) { return cancelled_.contains(claim.id); };
    if (running.is_stalled || HasMoved(run, *config) ||
        std::ranges::any_of(run.claims, is_cancelled))
      run.job.Cancel();
  }
  return load;
}

std::vector<Dispatcher::Pick> Dispatcher::Choose(const Books& books, Load load) const {
  std::set<std::string> barred;
  for (const auto& [name, shelf] : books.config.shelves) {
    if (!shared_.outages.ErrorOf(name).empty()) barred.insert(name);
  }
  std::vector<Pick> picks;
  const std::vector<LiveQueue> queues = ReadQueues(books);
  for (const LiveQueue& queue : queues) {
    const auto own = std::ranges::find(queues, queue.place, &Queue::name);
    if (queue.paused || own == queues.end() || own->paused) continue;
    for (const auto& [kind, limit] : LanesOf(books, queue)) {
      const int in_all = queue.label.empty() ? limit : own->limits.at(kind);
      int& of_place = load[{queue.place, kind}];
      int& of_queue = load[{queue.name, kind}];
      while (shared_.outages.Admits(queue.place, of_place == 0)) {
        const int free = std::min(in_all - of_place, limit - of_queue);
        if (free <= 0) break;
        std::vector<Claim> claims =
            ClaimJobs(books, {queue.name, kind, free, of_place == 0, barred});
        if (claims.empty()) break;
        picks.push_back({queue.name, limit, std::move(claims)});
        ++of_place;
        if (!queue.label.empty()) ++of_queue;
      }
    }
  }
  return picks;
}

void Dispatcher::LookForLocks(const Books& books) {
  constexpr int64_t kMostRowsWasted = 1'000'000;
  const std::scoped_lock lock(mutex_);
  for (Running& running : runs_) {
    Run& run = running.run;
    const Claim& claim = run.first();
    if (run.claims.size() > 1 || claim.table_id == 0 || claim.kind > JobKind::kRestore ||
        running.is_probed || running.meter.rows > kMostRowsWasted ||
        books.now - running.moved < PatienceFor(Rank::kAwaited) ||
        !IsAnyDue(books, claim.place, claim.kind)) {
      continue;
    }
    running.is_probed = true;
    running.prober = std::jthread([&running, &run](const std::stop_token& stop) {
      if (WaitsForLock(run.url(), run.first().table, stop)) {
        running.is_blocked = true;
        run.job.Cancel();
      }
      SleepUnlessStopped(PatienceFor(Rank::kAwaited), stop);
      running.is_probed = false;
    });
  }
}

void Dispatcher::Conclude(Running& running, const std::stop_token& stop) {
  Run& run = running.run;
  std::vector<State> states;
  const auto settle = [&](const Books& books) {
    states.clear();
    for (size_t i = 0; Result& result : run.results) {
      const Claim& claim = run.claims[i++];
      if (running.is_blocked && result.verdict == Verdict::kPutBack) {
        result.verdict = Verdict::kParked;
        result.error = claim.table.label() + " waits for a lock, and has let other tables pass";
      }
      if (HasMoved(run, books.config)) {
        result = claim.errand >= Errand::kVersion
                     ? Result{Verdict::kFailed, claim.place + " is now another database"}
                     : Result{Verdict::kPutBack};
      }
      result.goes_alone = result.goes_alone || running.is_stalled;
      if (const std::scoped_lock lock(mutex_);
          cancelled_.erase(claim.id) > 0 && result.verdict != Verdict::kDone)
        result.verdict = Verdict::kCancelled;
      states.push_back(Settle(books, claim, result));
    }
  };
  // If it never can, the next start finds the jobs running, and does them again.
  for (bool has_failed = false;; std::this_thread::sleep_for(200ms)) {
    try {
      shared_.state.Write(settle);
      return Report(run, states);
    } catch (const std::exception& error) {
      if (!std::exchange(has_failed, true))
        shared_.log.Fail("a job's result cannot be recorded yet",
                         {{"job", run.first().id}, {"error", std::string(error.what())}});
      if (stop.stop_requested()) return;
    }
  }
}

void Dispatcher::Report(const Run& run, std::span<const State> states) {
  const Tally::Labels labels = {{"kind", std::string(NameOf(run.first().kind))},
                                {"place", run.first().place}};
  for (size_t i = 0; i < states.size(); ++i) {
    const Claim& claim = run.claims[i];
    const Result& result = run.results[i];
    shared_.tally.Add("rows", labels, result.rows);
    shared_.tally.Add("bytes", labels, result.bytes);
    shared_.tally.Add("done", labels, states[i] == State::kDone ? 1 : 0);
    shared_.tally.Add("failures", labels, states[i] == State::kFailed ? 1 : 0);
    Log::Fields fields = FieldsOf(claim, result);
    if (states[i] == State::kFailed) {
      shared_.alerts.Raise(
          "failure",
          fmt::format("the {} job {}{} on {} has failed", NameOf(claim.kind), claim.id,
                      Clause(" for {}", claim.table.name.empty() ? "" : claim.table.label()),
                      claim.place),
          fields);
    } else if (states[i] == State::kDone) {
      fields.insert(fields.end(), {{"outcome", result.outcome},
                                   {"version", result.version},
                                   {"rows", result.rows},
                                   {"bytes", result.bytes}});
      shared_.log.Info("job done", fields);
    } else if (result.verdict == Verdict::kRetry) {
      shared_.tally.Add("retries", labels, 1);
      shared_.log.Warn("job will be tried again", fields);
    }
  }
  const auto stores = shared_.stores.all();
  if (const auto kept = stores.find(run.first().store); kept != stores.end())
    kept->second->has_news = true;
}

}  // namespace caravan::service
