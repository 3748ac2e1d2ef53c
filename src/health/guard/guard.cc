#include "health/guard/guard.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "core/names.h"
#include "core/units.h"
#include "health/guard/judge.h"
#include "health/guard/readiness.h"
#include "health/observe/lookout.h"
#include "health/observe/resource_groups.h"
#include "health/observe/statement.h"

namespace caravan::health::guard {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Outcome = Event::Outcome;

constexpr auto kTimeout = 30s;
constexpr auto kTimeToEnd = 3s;  // For a query, once it is cancelled or terminated.
constexpr auto kTimeToRetry = 1min;

/// Ends the watch, since guard must not act off the record.
class Unrecorded : public Error {
 public:
  explicit Unrecorded(const std::string& path)
      : Error(fmt::format("cannot write {}: {}", path, std::generic_category().message(errno))) {}
};

/// The function that carries out the rule's action on `pid`.
std::string Call(const Server& server, const Breach& breach) {
  const Rule& rule = *breach.rule;
  if (rule.action == Action::kMove) {
    return fmt::format("gp_toolkit.pg_resgroup_move_query(pid, {})", QuoteLiteral(rule.move_to));
  }
  // Greenplum can tell the user why.
  const std::string why = fmt::format("caravan guard, {}: it {}", rule.name, breach.reason);
  return fmt::format("pg_catalog.pg_{}_backend(pid{})", Name(rule.action),
                     server.is_greenplum() ? ", " + QuoteLiteral(why) : "");
}

Event ToEvent(const Breach& breach, Outcome outcome = Outcome::kReported, std::string error = {}) {
  const Session& session = *breach.session;
  return {.time = Now(),
          .rule = breach.rule->name,
          .action = breach.rule->action,
          .move_to = breach.rule->move_to,
          .outcome = outcome,
          .reason = breach.reason,
          .error = std::move(error),
          .pid = session.pid,
          .node = session.node,
          .role = session.role,
          .database = session.database,
          .application = session.application,
          .client = session.client,
          .query = WithoutLiterals(session.query)};
}

class Guard {
 public:
  Guard(const Options& options, Job& job, const std::function<void(const Event&)>& report)
      : options_(options),
        job_(job),
        report_(report),
        lookout_(options.url, kTimeout, job),
        meter_(options.rules) {
    if (options.record.empty()) return;
    record_.open(options.record, std::ios::app);
    if (!record_) throw Unrecorded(options.record);
  }

  void Start() {
    lookout_.Run([this](Server& server, Job&) {
      known_gaps_ = RequireReadiness(server, options_, job_);
      if (options_.once) return;
      job_.Log(fmt::format("watching {} by {}{}", server.label,
                           Count(std::ssize(options_.rules), "rule"),
                           options_.apply ? "" : ", and only reporting"));
    });
  }

  void LookOnce() {
    Look();
    const auto doubt = meter_.doubt();
    const auto step = std::min<std::chrono::microseconds>(doubt, 1s);
    for (auto waited = 0us; waited < doubt && meter_.doubt() > 0us; waited += step) {
      job_.Sleep(step);
      Look();
    }
    for (const std::string& trouble : troubles_) job_.Note(trouble);
  }

  void KeepLooking() {
    for (;; job_.Sleep(options_.every)) {
      try {
        Look();
      } catch (const Unrecorded&) {
        throw;
      } catch (const Error& error) {
        job_.ThrowIfCancelled();
        Mention({{error.what()}});
      }
    }
  }

 private:
  /// What is left to do about one rule and query.
  struct Case {
    Clock::time_point due;  // max() if nothing is.
    bool was_signalled = false;
  };

  void Look() {
    lookout_.Run([this](Server& server, Job&) {
      Gaps gaps;
      const Activity activity(server, gaps);
      const std::vector<Suspect> suspects = meter_.Read(server, activity, gaps);
      Mention(gaps);

      std::set<std::string> episodes;
      for (const Suspect& suspect : suspects) episodes.insert(Episode(*suspect.session));
      std::erase_if(cases_, [&](const auto& each) { return !episodes.contains(each.first.first); });

      std::set<const Session*> ended;
      for (const Breach& breach : Judge(options_.rules, suspects)) {
        const Action action = breach.rule->action;
        Case& open = cases_[{Episode(*breach.session), breach.rule}];
        if (Clock::now() < open.due) continue;
        open.due = Clock::time_point::max();
        if (action != Action::kLog && ended.contains(breach.session)) continue;
        if (Handle(server, breach, open) != Outcome::kFailed && action >= Action::kCancel) {
          ended.insert(breach.session);
        }
      }
    });
  }

  /// Logs each trouble when it starts, and not at every look.
  void Mention(const Gaps& gaps) {
    std::set<std::string> now;
    for (const Gap& gap : gaps) {
      if (std::ranges::count(known_gaps_, gap) > 0) continue;
      if (now.insert(gap.reason).second && !troubles_.contains(gap.reason)) job_.Log(gap.reason);
    }
    if (now.empty() && !troubles_.empty()) job_.Log("every rule is in force again");
    troubles_ = std::move(now);
  }

  Outcome Handle(Server& server, const Breach& breach, Case& open) {
    job_.ThrowIfCancelled();
    const Session& session = *breach.session;
    const Action action = breach.rule->action;
    const auto fail = [&](const std::string& why) {
      return Record(ToEvent(breach, Outcome::kFailed, why));
    };
    if (action == Action::kLog) return Record(ToEvent(breach));
    if (action != Action::kTerminate && !session.is_active()) {
      return fail("it is idle, so only terminate has any effect");
    }
    if (!options_.apply) return Record(ToEvent(breach));
    if (open.was_signalled) return fail("it was signalled, but is still running");
    if (action == Action::kMove && IsGroupFull(server, breach.rule->move_to)) {
      open.due = Clock::now() + kTimeToRetry;
      return fail(fmt::format("the group {} is full", breach.rule->move_to));
    }

    bool is_done = false;
    try {
      is_done = AskNode(server, session.node, session.IfUnchangedSql(Call(server, breach))) == "t";
    } catch (const Error& error) {
      open.due = Clock::now() + kTimeToRetry;
      if (!server.connection.is_in_transaction()) return fail(error.what());
      // The statement never ended, so the session is lost.
      fail(fmt::format("{}; the server may have done it all the same", error.what()));
      throw;
    }
    if (is_done && action == Action::kCancel && session.is_sending) {
      return fail(
          "it waits for its client, and heeds the signal only once that reads; "
          "terminate would end it now");
    }
    if (is_done && action != Action::kMove) open = {Clock::now() + kTimeToEnd, true};
    return Record(ToEvent(breach, is_done ? Outcome::kDone : Outcome::kGone));
  }

  Outcome Record(const Event& event) {
    if (record_.is_open()) record_ << ToJson(event) + '\n' << std::flush;
    const int cause = errno;
    report_(event);
    errno = cause;
    if (!record_) throw Unrecorded(options_.record);
    return event.outcome;
  }

  const Options& options_;
  Job& job_;
  const std::function<void(const Event&)>& report_;
  Lookout lookout_;
  Meter meter_;
  std::ofstream record_;
  std::map<std::pair<std::string, const Rule*>, Case> cases_;
  Gaps known_gaps_;
  std::set<std::string> troubles_;
};

}  // namespace

void Watch(const Options& options, Job& job, const std::function<void(const Event&)>& report) {
  Guard guard(options, job, report);
  try {
    guard.Start();
    if (options.once) return guard.LookOnce();
    guard.KeepLooking();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCancelled) throw;
  }
}

}  // namespace caravan::health::guard
