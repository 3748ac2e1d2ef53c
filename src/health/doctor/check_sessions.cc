#include <algorithm>
#include <set>

#include "health/doctor/checks.h"
#include "health/doctor/exam.h"
#include "health/doctor/sessions.h"

namespace caravan::health::doctor {
namespace {

using WaitsByHolder = std::multimap<const Session*, const Wait*>;

/// Everyone who waits for one holder, at first hand or further down.
struct Chain {
  std::set<const Session*> waiters;
  const Wait* longest = nullptr;
  int depth = 0;

  Chain(const Session* head, const WaitsByHolder& waits) {
    for (std::vector level = {head}; !level.empty(); depth += static_cast<int>(!level.empty())) {
      for (const Session* holder : std::exchange(level, {})) {
        for (auto [at, end] = waits.equal_range(holder); at != end; ++at) {
          const Wait* const wait = at->second;
          if (longest == nullptr || std::pair(!wait->is_harmless, wait->seconds) >
                                        std::pair(!longest->is_harmless, longest->seconds))
            longest = wait;
          if (waiters.insert(wait->waiter).second) level.push_back(wait->waiter);
        }
      }
    }
  }
};

Finding DescribeChain(const Exam& exam, const Session* head, const Chain& chain) {
  const Wait& longest = *chain.longest;
  Finding finding{.object = head != nullptr ? head->label() : "an unseen holder",
                  .severity = WarningIf(!longest.is_harmless &&
                                        longest.seconds >= Seconds(exam.options.blocked_for)),
                  .weight = static_cast<double>(chain.waiters.size())};
  if (finding.severity == Severity::kWarning && chain.waiters.size() >= 10) {
    finding.severity = Severity::kCritical;
  }
  finding.evidence =
      fmt::format("It blocks {}, {} deep{}. The longest wait, {}{}, is that of {} for {}: {}\n",
                  Count(std::ssize(chain.waiters), "session"), chain.depth,
                  chain.waiters.contains(head) ? ", and waits in that circle itself" : "",
                  longest.is_timed ? "" : "up to ", Duration(longest.seconds),
                  longest.waiter->label(), longest.target, QueryOf(*longest.waiter));
  if (head == nullptr) {
    finding.evidence += "The holder is a prepared transaction, or a session that has just begun.";
    finding.fix = "Look in pg_prepared_xacts, and commit it or roll it back.";
  } else {
    finding.evidence += Describe(*head);
    finding.fix = longest.is_harmless ? "None is needed if the wait is meant, as for an advisory "
                                        "lock or CREATE INDEX CONCURRENTLY."
                                      : HowToEnd(*head);
  }
  return finding;
}

}  // namespace

void CheckIdleTransactions(Exam& exam) {
  std::vector<Measure::Bar> bars;
  for (const Session& session : exam.activity().sessions()) {
    if (session.is_system || !session.is_idle_in_transaction()) continue;
    const bool is_long = session.state_seconds >= Seconds(exam.options.idle_for);
    if (!is_long && session.state_seconds < 1) continue;
    Finding finding{
        .object = session.label(),
        .severity = WarningIf(is_long && !session.is_caravan()),
        .evidence = fmt::format(
            "It has been idle for {} in a transaction that keeps its locks{}.\n{}",
            Duration(session.state_seconds),
            session.holds_back_vacuum ? " and holds back vacuum" : "", Describe(session)),
        .fix = HowToEnd(session),
        .weight = session.state_seconds};
    exam.Find(finding);
    bars.push_back({fmt::format("{} ({})", session.label(), session.role), session.state_seconds});
  }
  exam.DrawLargest("Time idle", Measure::Unit::kSeconds, bars);
}

void CheckLongTransactions(Exam& exam) {
  for (const Session& session : exam.activity().sessions()) {
    // Greenplum's segments have a snapshot even where the coordinator shows none.
    const bool holds = session.holds_back_vacuum || exam.server.is_greenplum();
    const bool is_reported = session.is_idle_in_transaction() && !session.is_caravan() &&
                             session.state_seconds >= Seconds(exam.options.idle_for);
    if (session.is_system || !holds || is_reported || session.transaction_seconds == 0 ||
        session.transaction_seconds < Seconds(exam.options.open_for) ||
        ToLower(QueryOf(session)).starts_with("vacuum")) {
      continue;
    }
    exam.Find(
        {.object = session.label(),
         .severity = WarningIf(!session.is_caravan() &&
                               (session.horizon_age > 0 || exam.server.is_greenplum())),
         .evidence = fmt::format(
             "Its transaction has been open for {}, and vacuum cannot remove any row that has died "
             "since{}.\n{}",
             Duration(session.transaction_seconds),
             session.horizon_age > 0 ? ", in " + Count(session.horizon_age, "transaction") : "",
             Describe(session)),
         .fix = HowToEnd(session),
         .weight = session.transaction_seconds});
  }
}

void CheckLockChains(Exam& exam) {
  const std::vector<Wait> waits = exam.activity().ReadWaits(exam.server, exam.gaps);
  WaitsByHolder by_holder;
  std::set<const Session*> waiting;
  for (const Wait& wait : waits) {
    by_holder.emplace(wait.holder, &wait);
    waiting.insert(wait.waiter);
  }
  std::set<const Session*> explained;
  std::vector<Measure::Bar> bars;
  // First the heads of chains. What is left after them is a circle that the server has not broken.
  for (const bool takes_circles : {false, true}) {
    for (const Wait& wait : waits) {
      const Session* const head = wait.holder;
      if (explained.contains(head) || waiting.contains(head) != takes_circles) continue;
      const Chain chain(head, by_holder);
      if (takes_circles && !chain.waiters.contains(head)) continue;
      explained.insert(head);
      explained.insert(chain.waiters.begin(), chain.waiters.end());
      const Finding finding = DescribeChain(exam, head, chain);
      exam.Find(finding);
      bars.push_back({finding.object, finding.weight});
    }
  }
  exam.DrawLargest("Sessions blocked", Measure::Unit::kCount, bars);
}

}  // namespace caravan::health::doctor
