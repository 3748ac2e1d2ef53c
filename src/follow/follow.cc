#include "follow/follow.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/units.h"
#include "follow/pauses.h"
#include "follow/report.h"
#include "store/targets.h"

namespace caravan::follow {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Condition = Standing::Condition;

class Follower {
 public:
  Follower(const std::string& store, Target& target, const FollowOptions& options, Job& job)
      : windows_(options.pauses.begin(), options.pauses.end()),
        store_(store::Store::Open(store, job)),
        target_(target),
        options_(options),
        job_(job),
        registration_{.target = target.label(), .needs = store_->state().version} {
    for (const store::Registration& earlier : store::ListTargets(*store_)) {
      if (earlier.target != registration_.target) continue;
      registration_.needs = earlier.needs;
      report_.tables = Report::Decode(earlier.report).tables;
    }
  }

  std::vector<Standing> Run() {
    Register();
    try {
      while (!Step()) Rest();
    } catch (const Promoted&) {
      store::Forget(*store_, registration_.target);
      throw;
    } catch (const Error& error) {
      Register();
      if (error.kind() != ErrorKind::kCancelled) throw;
    }
    Register();
    for (Standing& standing : standings_) standing.rows = rows_[standing.table];
    return standings_;
  }

 private:
  /// Is cut short when the last version becomes known.
  void Rest() {
    if (!options_.last_version || last_tries_ > 0) return job_.Sleep(rest_);
    for (const auto end = Clock::now() + rest_; Clock::now() < end && !options_.last_version();) {
      job_.Sleep(5ms);
    }
  }

  /// Returns whether that was the last.
  bool Step() {
    constexpr int kMostLastTries = 4;
    const auto last = options_.last_version ? options_.last_version() : std::nullopt;
    const bool gives_up = last && ++last_tries_ >= kMostLastTries;
    try {
      const bool is_fresh = store_->Refresh();
      rest_ = store_->folder().is_remote() ? 500ms : 50ms;
      if (is_fresh || last || Clock::now() >= next_look_) Look();
      backoff_ = {};
    } catch (const Promoted&) {
      throw;
    } catch (const Error& error) {
      job_.ThrowIfCancelled();
      if (std::exchange(report_.error, error.what()) != error.what()) Log(error.what());
      if (gives_up || error.kind() == ErrorKind::kUsage) throw;
      rest_ = backoff_ = std::clamp<Clock::duration>(2 * backoff_, 200ms, last ? 1s : 5s);
      next_look_ = {};
      Register();
      return false;
    }
    if (Clock::now() >= next_report_) Register();
    if (!last) return false;
    const auto stuck = std::ranges::find_if(standings_, &Standing::is_stuck);
    if (stuck == standings_.end() || !report_.paused.empty()) return true;
    if (gives_up) {
      throw Error(fmt::format("{}: {}: {}", target_.label(), stuck->table, stuck->problem),
                  stuck->hint);
    }
    rest_ = 600ms;  // It may have been the connection, or a version that was not in sight yet.
    return false;
  }

  /// Also without a new version, since someone may have resumed, promoted or dropped something.
  void Look() {
    const auto start = Clock::now();
    const std::string paused = WhyPaused();
    if (std::exchange(report_.paused, paused) != paused)
      Log(paused.empty() ? "goes on" : "is paused " + paused);
    if (paused.empty()) {
      const store::State state = store_->Published(store_->state());
      Take(state, target_.CatchUp(*store_, state));
    } else {
      for (Standing& standing : standings_) {
        if (standing.condition == Condition::kFollowing) standing.condition = Condition::kPaused;
      }
    }
    // Nobody waits for the summary of a follower that runs without end.
    for (const auto notes = job_.notes(); !options_.last_version && notes_ < notes.size();
         ++notes_) {
      job_.Log("note: " + notes[notes_]);
    }
    if (!std::exchange(report_.error, {}).empty()) Log("answers again");
    next_look_ = Clock::now() + std::clamp<Clock::duration>(Clock::now() - start, 500ms, 10s);
  }

  std::string WhyPaused() {
    for (const Window& window : windows_) {
      if (window.Contains(Now())) return "for the window " + window.text();
    }
    const StoredPause pause = ReadPause(*store_, registration_.target);
    return pause.all || !target_.LeaveAlone(pause.tables) ? "until `caravan resume`" : "";
  }

  void Take(const store::State& state, std::vector<Standing> standings) {
    std::map<std::string_view, const Standing*> before;
    for (const Standing& standing : standings_) before[standing.table] = &standing;
    Report report;
    store::Version needs = state.version;
    int64_t rows = 0;
    int64_t tables = 0;
    for (const Standing& standing : standings) {
      const auto old = before.find(standing.table);
      const bool is_new = old == before.end();
      if (standing.condition != (is_new ? Condition::kFollowing : old->second->condition) ||
          (standing.is_stuck() && standing.problem != old->second->problem)) {
        Log(fmt::format("{} is {}{}", standing.table, NameOf(standing.condition),
                        Clause(": {}", standing.problem)));
      }
      rows += standing.rows;
      rows_[standing.table] += standing.rows;
      if (standing.rows > 0 || !standing.action.empty()) ++tables;
      const store::Head* head =
          standing.source.empty() ? nullptr : state.Find(TableName::Parse(standing.source));
      if (head != nullptr && standing.applied > 0 && standing.applied < head->version) {
        needs = std::min(needs, standing.applied);
      }
      if (head != nullptr || standing.is_stuck())
        report.tables.push_back({head != nullptr ? head->table : "", standing});
    }
    if (tables > 0)
      Log(fmt::format("version {}: {} of {}", state.version, Count(rows, "row"),
                      Count(tables, "table")));
    registration_.needs = needs;
    report_.tables = std::move(report.tables);
    standings_ = std::move(standings);
  }

  void Register() {
    const auto start = Clock::now();
    std::string report = report_.Encode();
    const bool is_same = report == registration_.report && registration_.needs == registered_needs_;
    if (!is_same || Now() - registration_.seen > 30s) {
      registration_.report = std::move(report);
      registration_.seen = Now();
      try {
        store::Register(*store_, registration_);
        registered_needs_ = registration_.needs;
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::kCancelled) return;
        if (!std::exchange(is_unregistered_, true))
          Log(fmt::format("is not registered, so expiry does not wait for it: {}", error.what()));
      }
    }
    next_report_ = start + std::max<Clock::duration>(20 * (Clock::now() - start), 200ms);
  }

  void Log(const std::string& line) const {
    job_.Log(fmt::format("{}: {}", registration_.target, line));
  }

  std::vector<Window> windows_;
  std::unique_ptr<store::Store> store_;
  Target& target_;
  const FollowOptions& options_;
  Job& job_;
  store::Registration registration_;
  store::Version registered_needs_ = -1;
  bool is_unregistered_ = false;
  Report report_;
  std::vector<Standing> standings_;
  std::map<std::string, int64_t> rows_;  // Since the start.
  size_t notes_ = 0;                     // That were logged.
  int last_tries_ = 0;
  Clock::duration rest_{};
  Clock::duration backoff_{};
  Clock::time_point next_look_;
  Clock::time_point next_report_;
};

}  // namespace

std::vector<Standing> Follow(const std::string& store, Target& target, const FollowOptions& options,
                             Job& job) {
  return Follower(store, target, options, job).Run();
}

}  // namespace caravan::follow
