#include "archive/sealer.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "archive/layout.h"
#include "archive/plans.h"
#include "archive/rewrite.h"
#include "archive/sweep.h"
#include "core/pump.h"
#include "delta/schema.h"

namespace caravan::archive {
namespace {

using delta::Commit;
using delta::State;

/// How long a plan is left to the process that made it. Two that race only waste work.
constexpr std::chrono::microseconds kPatience = std::chrono::minutes(10);
constexpr std::chrono::seconds kSweepEvery = std::chrono::minutes(10);
/// Bounds the size of a commit.
constexpr size_t kFilesPerCommit = 1000;

/// The first plans, with no more than so many files between them, but at least one.
std::span<const Plan> FirstFew(std::span<const Plan> plans) {
  size_t count = 0;
  for (size_t files = 0; count < plans.size() && files < kFilesPerCommit; ++count)
    files += plans[count].inputs.size() + 1;
  return plans.first(count);
}

int CountColumns(const State& state) {
  return static_cast<int>(delta::DecodeSchema(state.metadata.schema).size()) - 1;
}

/// Puts each output that is there in place of its inputs. One that it lacks gets a plan of its own,
/// and those are returned.
std::vector<Plan> Replace(Archive& archive, std::span<const Plan> plans,
                          const std::vector<std::optional<Rewritten>>& outputs, Sealed& sealed) {
  std::vector<std::string> expired;
  std::vector<Plan> set_aside;
  Sealed added;
  archive.Update([&](const State& state) -> std::optional<Commit> {
    Commit commit{.operation = "OPTIMIZE"};
    expired.clear();
    set_aside.clear();
    added = sealed;
    for (size_t i = 0; i < plans.size(); ++i) {
      const Plan& plan = plans[i];
      const std::optional<Rewritten>& output = outputs[i];
      const bool is_closed = ParseClosedPath(plan.output).has_value();
      if (!output) continue;
      if (!plan.IsPending(state)) {
        // It was so slow that it has brought back a file whose day has expired since.
        if (is_closed && !state.files.contains(plan.output)) expired.push_back(plan.output);
        continue;
      }
      for (const delta::Add& input : plan.inputs) {
        if (output->left_out.contains(input.path)) {
          set_aside.push_back({ClosedPath(plan.whole.day, CountColumns(state))});
          set_aside.back().Add(input, Facts::Of(input).value());
        } else {
          commit.removes.push_back(delta::Removal(input, /*data_change=*/false));
        }
      }
      commit.adds.emplace_back(output->entry).data_change = false;
      if (is_closed)
        added = {added.files + 1, added.rows + Facts::Of(output->entry).value().tally.rows,
                 added.bytes + output->entry.size};
    }
    std::ranges::move(Announce(set_aside).adds, std::back_inserter(commit.adds));
    return commit.adds.empty() ? std::nullopt : std::optional(std::move(commit));
  });
  sealed = added;
  for (const std::string& path : expired) archive.folder().Remove(path);
  return set_aside;
}

}  // namespace

Sealed Sealer::Tend(Job& job) {
  Sealed sealed;
  const auto plans = MakePlans(Now() - options_.every, Now() - std::min(options_.every, kPatience));
  SweepIfDue(job);
  Finish(plans, sealed, job);
  if (sealed.files > 0) {
    for (const std::string& line : DescribeUnsorted(archive_)) job.Log(line);
  }
  return sealed;
}

Sealed Sealer::SealAll(Job& job) {
  // By the log's times rather than this clock, which may be behind the writers'.
  const auto waiting = [&] {
    std::vector<Time> times;
    archive_.Inspect([&](const State& state) {
      ForEachFresh(state, [&](const delta::Add&, const Facts& facts) {
        times.push_back(facts.waiting_since);
      });
    });
    std::ranges::sort(times);
    return times;
  };
  archive_.Refresh();
  Sealed sealed;
  std::vector<Time> times = waiting();
  const Time deadline = times.empty() ? Time() : times.back();
  for (; !times.empty() && times.front() <= deadline; times = waiting()) {
    const auto plans = MakePlans(deadline, Time::max());
    if (plans.empty()) break;
    Finish(plans, sealed, job);
  }
  if (sealed.files > 0) {
    for (const std::string& line : DescribeUnsorted(archive_)) job.Note(line);
  }
  SweepIfDue(job);
  return sealed;
}

std::vector<Plan> Sealer::MakePlans(Time deadline, Time stale) {
  const auto announce = [&](const State& state) -> std::optional<Commit> {
    auto plans = DuePlans(state, options_.bytes, deadline, CountColumns(state));
    if (plans.empty()) return std::nullopt;
    plans.resize(FirstFew(plans).size());
    for (const Plan& plan : plans) own_.insert(plan.output);
    return Announce(plans);
  };
  // Not for ever, since with a short --seal-every more may be due each time.
  constexpr int kMostCommits = 10;
  for (int commits = 0; commits < kMostCommits && archive_.Update(announce);) ++commits;

  std::vector<Plan> plans;
  archive_.Inspect([&](const State& state) { plans = PendingPlans(state); });
  std::erase_if(plans, [&](const Plan& plan) {
    return !own_.contains(plan.output) && plan.whole.planned > stale;
  });
  own_.clear();
  for (const Plan& plan : plans) own_.insert(plan.output);
  return plans;
}

void Sealer::Finish(const std::vector<Plan>& plans, Sealed& sealed, Job& job) {
  const Shares shares = Shares::Of(job.limits());
  // A plan that fails must not hold up the others.
  std::mutex mutex;
  std::exception_ptr failure;
  const auto carry_out = [&](const Plan& plan, int jobs) -> std::optional<Rewritten> {
    const auto is_pending = [&] {
      bool pending = false;
      archive_.Inspect([&](const State& state) { pending = plan.IsPending(state); });
      return pending;
    };
    try {
      Job part(job, {.jobs = jobs, .memory = job.limits().memory});
      if (is_pending()) return Rewrite(archive_, plan, shares, part);
    } catch (const Error&) {
      job.ThrowIfCancelled();
      // Its inputs may just be gone, because another process has finished it. In an outage of the
      // storage this throws.
      archive_.Refresh();
      const std::scoped_lock lock(mutex);
      if (is_pending()) failure = std::current_exception();
    }
    return std::nullopt;
  };
  const int columns = archive_.schema()->num_fields();
  const auto is_small = [&](const Plan& plan) { return shares.Holds(plan, columns); };

  std::vector<Plan> set_aside;
  for (std::span<const Plan> left = plans; !left.empty();) {
    // Small plans take a thread each, and a large one takes all.
    std::span<const Plan> some = FirstFew(left);
    some = some.first(std::max<size_t>(std::ranges::find_if_not(some, is_small) - some.begin(), 1));
    std::vector<std::optional<Rewritten>> outputs(some.size());
    Job round(job, {.jobs = shares.jobs, .memory = job.limits().memory});
    RunSideBySide(some.size(), round, [&](size_t i) {
      outputs[i] = carry_out(some[i], some.size() == 1 ? shares.jobs : 1);
    });
    std::ranges::move(Replace(archive_, some, outputs, sealed), std::back_inserter(set_aside));
    left = left.subspan(some.size());
  }
  for (const Plan& plan : set_aside) own_.insert(plan.output);
  if (!set_aside.empty()) Finish(set_aside, sealed, job);  // It names the damage, if that lasts.
  if (failure) std::rethrow_exception(failure);
}

void Sealer::SweepIfDue(Job& job) {
  std::chrono::seconds every = kSweepEvery;
  archive_.Inspect([&](const State& state) { every = std::min(every, state.file_retention()); });
  if (Now() - last_sweep_ < every) return;
  last_sweep_ = Now();
  Sweep(archive_, job);
}

}  // namespace caravan::archive
