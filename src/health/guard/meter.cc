#include "health/guard/meter.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/names.h"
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
      WHERE current_setting('gp_resource_manager') = 'queue' AND NOT rolsuper
      UNION ALL SELECT rolname, rsgname FROM pg_roles JOIN pg_resgroup g ON g.oid = rolresgroup)";
  }
  std::map<std::string, std::vector<std::string>> groups;
  for (const pg::Row row : server.connection.Query(sql)) groups[row.Text(0)].push_back(row.Text(1));
  return groups;
}

std::vector<int64_t> LimitsOn(const std::vector<Rule>& rules, int64_t Readings::* reading) {
  std::vector<int64_t> amounts;
  for (const Rule& rule : rules) {
    for (const Rule::Limit& limit : rule.limits) {
      if (limit.condition->reading == reading) amounts.push_back(limit.amount);
    }
  }
  return amounts;
}

/// Whether the name can only mean a table, whatever the session's search path.
bool IsTable(Server& server, const Session& session, const std::string& spelling) {
  if (spelling.ends_with('.') || std::ranges::count(spelling, '.') > 1) return false;
  const TableName name = TableName::Parse(spelling);
  return server.connection
      .Query(R"(SELECT bool_and(relkind IN ('r', 'p', 'm')) AND current_database()::text = $1
                FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                WHERE relname = $2 AND $3 IN ('', nspname::text))",
             {session.database, name.name, name.schema})[0]
      .Bool(0);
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

bool LimitsSpills(const std::vector<Rule>& rules) {
  return !LimitsOn(rules, &Readings::spill_bytes).empty() ||
         !LimitsOn(rules, &Readings::spill_files).empty();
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
      suspect.readings.export_time = ReadExportTime(server, session);
    } else if (session.is_idle_in_transaction()) {
      suspect.readings.idle_in_transaction = Microseconds(session.state_seconds);
    }
  }
  doubt_ = {};
  if (!LimitsOn(rules_, &Readings::blocking).empty()) {
    Try("the locks", gaps, [&] { ReadBlocking(activity.ReadWaits(server, gaps), suspects); });
  }
  if (LimitsSpills(rules_)) {
    Try("the spill files", gaps, [&] { ReadSpills(activity.ReadSpills(server, gaps), suspects); });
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
  const std::vector<int64_t> limits = LimitsOn(rules_, &Readings::blocking);
  std::set<const Session*> waiting;
  for (const Wait& wait : waits) waiting.insert(wait.waiter);
  for (const Wait& wait : waits) {
    // One that waits itself is not the cause.
    if (wait.is_harmless || !suspects.contains(wait.holder) || waiting.contains(wait.holder))
      continue;
    // Nor has one blocked anyone for longer than it has been at the head of the chain.
    const double at_head = Lasted(Episode(*wait.waiter) + wait.holder->label(),
                                  is_first_look_ && wait.is_timed ? wait.seconds : 0);
    const int64_t time = std::max<int64_t>(Microseconds(std::min(wait.seconds, at_head)), 1);
    int64_t& longest = suspects[wait.holder].readings.blocking;
    longest = std::max(longest, time);
    for (const int64_t limit : limits) {
      if (wait.is_timed || time > limit || Microseconds(wait.seconds) <= limit) continue;
      doubt_ = std::max(doubt_, std::chrono::microseconds(limit));
    }
  }
}

void Meter::ReadSpills(const std::vector<Spill>& spills, Suspects& suspects) {
  const auto spillers = std::exchange(spillers_, {});
  for (const Spill& spill : spills) {
    if (spill.may_be_older || !suspects.contains(spill.session)) continue;
    if (spill.command != 0) {
      const std::pair command(spill.session->pid, spill.command);
      const std::string episode = Episode(*spill.session);
      const std::string& first = spillers.contains(command) ? spillers.at(command) : episode;
      spillers_[command] = first;
      if (first != episode) continue;
    }
    Readings& readings = suspects[spill.session].readings;
    readings.spill_bytes = std::max<int64_t>(readings.spill_bytes, 0) + spill.bytes;
    readings.spill_files = std::max<int64_t>(readings.spill_files, 0) + spill.files;
  }
}

int64_t Meter::ReadExportTime(Server& server, const Session& session) {
  if (LimitsOn(rules_, &Readings::export_time).empty()) return Readings::kNone;
  const std::string episode = Episode(session);
  const std::optional<Export> what = AsExport(session.query, server.is_greenplum());
  if (what && (what->is_copy || IsTable(server, session, what->table))) {
    if (!session.is_waiting) return Microseconds(Lasted(episode, session.query_seconds));
    seen_now_[episode] = Clock::now();  // It has not begun.
    return Readings::kNone;
  }
  // Any other query may have worked for hours before its first row.
  const bool is_sending = session.is_sending && OnlyReads(session.query);
  if (!is_sending && !seen_before_.contains(episode)) return Readings::kNone;
  const double seconds = Lasted(episode, 0);
  return is_sending ? Microseconds(seconds) : Readings::kNone;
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
