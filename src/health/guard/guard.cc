#include "health/guard/guard.h"

#include <fmt/format.h>

#include <fstream>
#include <set>

#include "core/names.h"
#include "core/units.h"
#include "health/guard/judge.h"
#include "health/guard/readiness.h"
#include "health/observe/lookout.h"
#include "health/observe/statement.h"

namespace caravan::health::guard {
namespace {

constexpr auto kTimeout = std::chrono::seconds(30);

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

class Guard {
 public:
  Guard(const Options& options, Job& job, const std::function<void(const Event&)>& report)
      : options_(options), job_(job), report_(report), meter_(options.rules) {
    if (options.record.empty()) return;
    record_.open(options.record, std::ios::app);
    if (!record_) throw Unrecorded(options.record);
  }

  void Look(Server& server) {
    Gaps gaps;
    const Activity activity(server, gaps);
    const std::vector<Breach> breaches = Judge(options_.rules, meter_.Read(server, activity, gaps));
    Mention(gaps);

    std::set<std::string> episodes;
    for (const Session& session : activity.sessions()) episodes.insert(Episode(session));
    std::erase_if(handled_, [&](const auto& each) { return !episodes.contains(each.first); });

    std::set<const Session*> ended;
    for (const Breach& breach : breaches) {
      if (!handled_.emplace(Episode(*breach.session), breach.rule).second) continue;
      const Action action = breach.rule->action;
      if (action != Action::kLog && ended.contains(breach.session)) continue;
      if (Handle(server, breach) != Event::Outcome::kFailed && action >= Action::kCancel) {
        ended.insert(breach.session);
      }
    }
  }

  /// Logs each trouble when it starts, and not at every look.
  void Mention(const Gaps& gaps) {
    std::set<std::string> now;
    for (const Gap& gap : gaps) {
      if (now.insert(gap.reason).second && !troubles_.contains(gap.reason)) job_.Log(gap.reason);
    }
    if (now.empty() && !troubles_.empty()) job_.Log("every rule is in force again");
    troubles_ = std::move(now);
  }

 private:
  Event::Outcome Handle(Server& server, const Breach& breach) {
    job_.ThrowIfCancelled();
    const Session& session = *breach.session;
    const Rule& rule = *breach.rule;
    Event event{.time = Now(),
                .rule = rule.name,
                .action = rule.action,
                .move_to = rule.move_to,
                .reason = breach.reason,
                .pid = session.pid,
                .node = session.node,
                .role = session.role,
                .database = session.database,
                .application = session.application,
                .client = session.client,
                .query = WithoutLiterals(session.query)};
    if (rule.action != Action::kLog && rule.action != Action::kTerminate && !session.is_active()) {
      event.outcome = Event::Outcome::kFailed;
      event.error = "it is idle, so only terminate has any effect";
    } else if (rule.action != Action::kLog && options_.apply) {
      try {
        const std::string sql = session.IfUnchangedSql(Call(server, breach));
        const bool done = AskNode(server, session.node, sql) == "t";
        event.outcome = done ? Event::Outcome::kDone : Event::Outcome::kGone;
      } catch (const Error& error) {
        event.outcome = Event::Outcome::kFailed;
        event.error = error.what();
        if (!server.connection.is_in_transaction()) return Record(event);
        // The statement never ended, so the session is lost. The next look may try again.
        event.error += "; the server may have done it all the same";
        handled_.erase({Episode(session), &rule});
        Record(event);
        throw;
      }
    }
    return Record(event);
  }

  Event::Outcome Record(const Event& event) {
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
  Meter meter_;
  std::ofstream record_;
  std::set<std::pair<std::string, const Rule*>> handled_;
  std::set<std::string> troubles_;
};

}  // namespace

void Watch(const Options& options, Job& job, const std::function<void(const Event&)>& report) {
  Guard guard(options, job, report);
  Lookout lookout(options.url, kTimeout, job);
  const auto look = [&] { lookout.Run([&](Server& server, Job&) { guard.Look(server); }); };
  try {
    lookout.Run([&](Server& server, Job&) {
      RequireReadiness(server, options, job);
      if (options.once) return;
      job.Log(fmt::format("watching {} by {}{}", server.label,
                          Count(std::ssize(options.rules), "rule"),
                          options.apply ? "" : ", and only reporting"));
    });
    if (options.once) return look();
    for (;; job.Sleep(options.every)) {
      try {
        look();
      } catch (const Unrecorded&) {
        throw;
      } catch (const Error& error) {
        job.ThrowIfCancelled();
        guard.Mention({{error.what()}});
      }
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCancelled) throw;
  }
}

}  // namespace caravan::health::guard
