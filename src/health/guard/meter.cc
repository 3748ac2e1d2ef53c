#include "health/guard/meter.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "health/observe/statement.h"
#include "health/server.h"

namespace caravan::health::guard {
namespace {

int64_t Microseconds(double seconds) { return static_cast<int64_t>(seconds * 1e6); }

/// For each role, itself and those that it is a member of, and on Greenplum its queue or group.
std::map<std::string, std::vector<std::string>> ReadGroups(Server& server) {
  // Not by pg_has_role(), which puts a superuser in every role.
  std::string sql = R"(
    WITH RECURSIVE belongs(member, roleid) AS (
      SELECT oid, oid FROM pg_roles
      UNION SELECT b.member, m.roleid FROM belongs b JOIN pg_auth_members m ON m.member = b.roleid)
    SELECT pg_get_userbyid(member), pg_get_userbyid(roleid) FROM belongs)";
  if (server.is_greenplum()) {
    sql += R"( UNION ALL
      SELECT rolname, rsqname FROM pg_roles JOIN pg_resqueue q ON q.oid = rolresqueue
      WHERE current_setting('gp_resource_manager') = 'queue' AND NOT rolsuper)";
  }
  std::map<std::string, std::vector<std::string>> groups;
  for (const pg::Row row : server.connection.Query(sql)) groups[row.Text(0)].push_back(row.Text(1));
  return groups;
}

/// A segment that is down must not stop the rules that need only the coordinator.
void Try(std::string_view what, Gaps& gaps, const std::function<void()>& read) {
  try {
    read();
  } catch (const pg::ServerError& error) {
    gaps.push_back({fmt::format("cannot read {}: {}", what, error.what())});
  }
}

}  // namespace

std::string Episode(const Session& session) { return session.node + session.IfUnchangedSql(""); }

bool AnyLimits(const std::vector<Rule>& rules, int64_t Readings::* reading) {
  return std::ranges::any_of(rules, [&](const Rule& rule) {
    return std::ranges::any_of(
        rule.limits, [&](const Rule::Limit& limit) { return limit.condition->reading == reading; });
  });
}

std::vector<Suspect> Meter::Read(Server& server, const Activity& activity, Gaps& gaps) {
  std::map<std::string, std::vector<std::string>> groups;
  if (std::ranges::any_of(rules_, [](const Rule& rule) {
        return !rule.only.groups.empty() || !rule.exempt.groups.empty();
      })) {
    groups = ReadGroups(server);
  }

  Suspects suspects;
  for (const Session& session : activity.sessions()) {
    if (session.is_system) continue;
    Suspect& suspect = suspects[&session] = {&session, groups[session.role]};
    if (!session.group.empty()) suspect.groups.push_back(session.group);
    if (session.is_active()) {
      suspect.readings.run_time = Microseconds(session.query_seconds);
      suspect.readings.export_time = ReadExportTime(session, server.is_greenplum());
    } else if (session.is_idle_in_transaction()) {
      suspect.readings.idle_in_transaction = Microseconds(session.state_seconds);
    }
  }
  if (AnyLimits(rules_, &Readings::blocking)) {
    Try("the locks", gaps, [&] { ReadBlocking(activity.ReadWaits(server, gaps), suspects); });
  }
  if (AnyLimits(rules_, &Readings::spill_bytes) || AnyLimits(rules_, &Readings::spill_files)) {
    Try("the spill files", gaps, [&] {
      for (const Spill& spill : activity.ReadSpills(server, gaps)) {
        if (!suspects.contains(spill.session)) continue;
        Readings& readings = suspects[spill.session].readings;
        readings.spill_bytes = std::max<int64_t>(readings.spill_bytes, 0) + spill.bytes;
        readings.spill_files = std::max<int64_t>(readings.spill_files, 0) + spill.files;
      }
    });
  }
  seen_before_ = std::exchange(seen_now_, {});
  is_first_look_ = false;

  std::vector<Suspect> oldest_first;
  oldest_first.reserve(suspects.size());
  for (auto& [session, suspect] : suspects) oldest_first.push_back(std::move(suspect));
  std::ranges::sort(oldest_first, {},
                    [](const Suspect& each) { return each.session->query_start; });
  return oldest_first;
}

void Meter::ReadBlocking(const std::vector<Wait>& waits, Suspects& suspects) {
  std::set<const Session*> waiting;
  for (const Wait& wait : waits) waiting.insert(wait.waiter);
  for (const Wait& wait : waits) {
    // One that waits itself is not the cause.
    if (!suspects.contains(wait.holder) || waiting.contains(wait.holder)) continue;
    // Nor has one blocked anyone for longer than it has been at the head of the chain.
    const std::string pair = Episode(*wait.waiter) + wait.holder->label();
    const double seconds = std::min(wait.seconds, Lasted(pair, is_first_look_ ? wait.seconds : 0));
    int64_t& longest = suspects[wait.holder].readings.blocking;
    longest = std::max(longest, Microseconds(seconds));
  }
}

int64_t Meter::ReadExportTime(const Session& session, bool on_greenplum) {
  if (!AnyLimits(rules_, &Readings::export_time)) return Readings::kNone;
  if (AsExport(session.query, on_greenplum)) return Microseconds(session.query_seconds);
  // Any other query may have worked for hours before its first row.
  const std::string episode = Episode(session);
  if (!session.is_sending && !seen_before_.contains(episode)) return Readings::kNone;
  const double seconds = Lasted(episode, 0);
  return session.is_sending ? Microseconds(seconds) : Readings::kNone;
}

double Meter::Lasted(const std::string& what, double already) {
  const Clock::time_point now = Clock::now();
  const auto before = seen_before_.find(what);
  const Clock::time_point since = before != seen_before_.end()
                                      ? before->second
                                      : now - std::chrono::microseconds(Microseconds(already));
  seen_now_[what] = since;
  return std::chrono::duration<double>(now - since).count();
}

}  // namespace caravan::health::guard
