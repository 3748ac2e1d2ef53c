#include "replicate/replicate.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <thread>

#include "core/sleep.h"
#include "follow/follow.h"
#include "follow/pauses.h"
#include "pg/result.h"
#include "replicate/journal.h"
#include "replicate/rebaser.h"
#include "store/author.h"

namespace caravan::replicate {
namespace {

using namespace std::chrono_literals;

/// Limits with a share of the memory that is not the program's own.
Limits Share(Limits limits, double share) {
  const int64_t spare = limits.worker_bytes() * limits.jobs;
  limits.memory -= static_cast<int64_t>(static_cast<double>(spare) * (1 - share));
  return limits;
}

/// Whether the source or its rows are at fault, and not the way there or the moment.
bool WouldRecur(const Error& error) {
  if (dynamic_cast<const changes::Contradiction*>(&error) != nullptr) return true;
  const auto* const refused = dynamic_cast<const pg::ServerError*>(&error);
  return refused != nullptr && (refused->is_about_data() || refused->state().starts_with("42") ||
                                refused->state().starts_with("0A"));
}

/// Decides whether, and when, to capture again after a failure.
class Retries {
 public:
  explicit Retries(bool is_endless) : is_endless_(is_endless) {}

  /// Nothing if the command should end with `error`.
  std::optional<std::chrono::milliseconds> After(const Error& error, bool has_progressed) {
    constexpr int kMostRepeats = 3;  // DDL under way gives the same errors as a lasting fault.
    constexpr int kMostWhenFinite = 8;
    if (error.kind() == ErrorKind::kUsage || dynamic_cast<const Refusal*>(&error) != nullptr ||
        dynamic_cast<const store::Conflict*>(&error) != nullptr) {
      return std::nullopt;
    }
    const auto now = std::chrono::steady_clock::now();
    if (has_progressed || now - std::exchange(failed_, now) > 5min) failures_ = 0;
    ++failures_;
    repeats_ = std::exchange(message_, error.what()) == error.what() ? repeats_ + 1 : 1;
    if (WouldRecur(error) && repeats_ >= kMostRepeats) return std::nullopt;
    if (!is_endless_ && failures_ > kMostWhenFinite) return std::nullopt;
    return std::min<std::chrono::milliseconds>(100ms * (1 << std::min(failures_, 8)), 5s);
  }

 private:
  bool is_endless_;
  int failures_ = 0;
  int repeats_ = 0;
  std::string message_;
  std::chrono::steady_clock::time_point failed_;
};

class Replication {
 public:
  Replication(Capture& capture, const ReplicateRequest& request, ReplicateReport& report, Job& job)
      : capture_(capture), request_(request), report_(report), job_(job, job.limits()) {}

  void Run() {
    const bool exists = store::Store::IsOne(report_.store, job_);
    const auto store = exists ? store::Store::Open(report_.store, job_) : nullptr;
    const std::string id = exists ? store->id() : RandomId();
    report_.plan = capture_.Prepare(store.get(), id, job_);
    for (const OpenTarget& open : request_.targets) {
      Follower& follower = followers_.emplace_back(
          job_, Share(job_.limits(), kTargetsShare / static_cast<double>(request_.targets.size())));
      follower.target = open(report_.plan.stream, follower.job);
      report_.targets.push_back({follower.target->label()});
    }
    if (request_.dry_run) return;
    if (!exists) store::Store::OpenOrCreate(report_.store, job_, id);
    report_.has_begun = true;
    job_.Log(fmt::format("capturing {} into {}", capture_.label(), report_.store));

    std::vector<std::jthread> threads;
    for (size_t i = 0; Follower& follower : followers_) {
      threads.emplace_back([this, &follower, at = i++] { Follow(follower, report_.targets[at]); });
    }
    threads.emplace_back([this](const std::stop_token& ending) { KeepRebasing(ending); });
    try {
      KeepCapturing();
      threads.back().request_stop();  // Its last look need not wait for the followers.
    } catch (...) {
      job_.Cancel();
      throw;
    }
  }

 private:
  static constexpr double kTargetsShare = 0.35;
  static constexpr double kRebaseShare = 0.2;

  struct Follower {
    Follower(Job& whole, Limits limits) : job(whole, limits) {}
    Job job;
    std::unique_ptr<follow::Target> target;
  };

  void KeepCapturing() {
    const double share = 1 - kRebaseShare - (followers_.empty() ? 0 : kTargetsShare);
    for (Retries retries(!request_.until_caught_up);;) {
      Job attempt(job_, Share(job_.limits(), share));
      std::optional<Journal> journal;
      try {
        journal.emplace(report_.store, report_.plan.stream, request_.batching, attempt);
        capture_.Run(*journal, request_.until_caught_up, attempt);
        last_version_ = report_.version = journal->Flush();
        report_.totals += journal->totals();
        return;
      } catch (const Error& error) {
        const Totals totals = journal ? journal->totals() : Totals();
        report_.totals += totals;
        journal.reset();
        job_.ThrowIfCancelled();
        const auto pause = retries.After(error, totals.changes + totals.copied > 0);
        if (!pause) throw;
        job_.Log(fmt::format("capture will be tried again: {}", error.what()));
        job_.Sleep(*pause);
      }
    }
  }

  void Follow(Follower& follower, ReplicateReport::Target& report) {
    follow::FollowOptions options{.pauses = request_.pauses};
    if (request_.until_caught_up) {
      options.last_version = [this]() -> std::optional<store::Version> {
        return last_version_ < 0 ? std::nullopt : std::optional(last_version_.load());
      };
    }
    try {
      report.tables = follow::Follow(report_.store, *follower.target, options, follower.job);
    } catch (const std::exception& error) {
      if (job_.stop_token().stop_requested()) return;
      report.error = error.what();
      job_.Log(fmt::format("{} no longer follows: {}", report.label, report.error));
    }
  }

  /// Looks once more at the end, or short runs would never rebase.
  void KeepRebasing(const std::stop_token& ending) try {
    Job job(job_, Share(job_.limits(), kRebaseShare));
    Rebaser rebaser(report_.store, report_.plan.stream, request_.batching.max_chain, job);
    for (bool is_last = false; !is_last; rebaser.Look()) {
      is_last = !SleepUnlessStopped(5s, ending);
      job.ThrowIfCancelled();
    }
  } catch (const std::exception& error) {
    if (!job_.stop_token().stop_requested())
      job_.Log(fmt::format("cannot rebase: {}", error.what()));
  }

  Capture& capture_;
  const ReplicateRequest& request_;
  ReplicateReport& report_;
  Job job_;
  std::list<Follower> followers_;
  std::atomic<store::Version> last_version_ = -1;
};

}  // namespace

void Replicate(Capture& capture, const ReplicateRequest& request, ReplicateReport& report,
               Job& job) {
  const std::vector<follow::Window> checked(request.pauses.begin(), request.pauses.end());
  report.store = request.store.empty() ? capture.default_store() : request.store;
  try {
    Replication(capture, request, report, job).Run();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCancelled || !report.has_begun) throw;
  }
  if (request.until_caught_up) job.ThrowIfCancelled();
}

}  // namespace caravan::replicate
