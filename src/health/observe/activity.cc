#include "health/observe/activity.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/names.h"
#include "health/server.h"

namespace caravan::health {
namespace {

enum Column : std::uint8_t {
  kPid,
  kIsOwn,
  kIsSystem,
  kState,
  kBackendStart,
  kQueryStart,
  kStateChange,
  kTransactionStart,
  kNow,
  kRole,
  kDatabase,
  kApplication,
  kClient,
  kGroup,
  kQuery,
  kHorizonAge,
  kIsWaiting,
  kIsSending,
  kLeader,    // Of a parallel worker.
  kGlobalId,  // What the processes of one session share across a cluster.
  kIsHelper,  // Citus connected it, for a session elsewhere.
};

std::string Microseconds(std::string_view time) {
  return fmt::format("(extract(epoch FROM {}) * '1000000')::bigint", time);
}

NodeQuery SessionsQuery(const Server& server) {
  const auto since = [&](int version, const char* then, const char* before) {
    return server.version() >= version ? then : before;
  };
  const std::string is_system = fmt::format(
      "coalesce({}, true) OR pid IN (SELECT pid FROM pg_stat_replication) OR {} OR {}",
      since(100000, "backend_type <> 'client backend'", "client_port IS NULL"),
      since(90500, "pid IN (SELECT coalesce(active_pid, 0) FROM pg_replication_slots)", "false"),
      server.is_greenplum() ? "sess_id <= 0" : "false");  // Utility mode, as its tools use.
  // Any server may be a worker, for a database other than this one.
  const std::string is_helper = std::string(server.is_citus() ? "worker_query OR " : "") +
                                "application_name ~ '^citus_(internal|run_command|rebalancer)'";
  const char* const global_id = server.is_greenplum() ? "sess_id" : "global_pid";
  return {
      .columns = {"pid",
                  "pid = pg_backend_pid()",
                  is_system,
                  "state",
                  Microseconds("backend_start"),
                  Microseconds("query_start"),
                  Microseconds("state_change"),
                  Microseconds("xact_start"),
                  Microseconds("clock_timestamp()"),
                  "usename",
                  "datname",
                  "application_name",
                  "host(client_addr)",
                  server.is_greenplum() ? "nullif(rsgname, 'unknown')" : "''",
                  "query",
                  "greatest(age(backend_xid), age(backend_xmin))",
                  since(90600, "wait_event_type IN ('Lock', 'ResourceGroup', 'ResourceQueue')",
                        "waiting"),
                  since(100000, "wait_event = 'ClientWrite'", "false"),
                  since(130000, "leader_pid", "0"),
                  server.kind == Kind::kPostgres ? "0" : global_id,
                  is_helper},
      .from = server.is_citus()
                  ? "pg_stat_activity LEFT JOIN get_all_active_transactions() ON process_id = pid"
                  : "pg_stat_activity",
      .scope = server.is_greenplum() ? NodeQuery::Scope::kHere : NodeQuery::Scope::kEverywhere};
}

Session ToSession(const NodeRow& row) {
  const auto time = [&](Column column) { return Time(std::chrono::microseconds(row.Int(column))); };
  const auto age = [&](Column column) {
    const std::chrono::duration<double> seconds = time(kNow) - time(column);
    return row.Int(column) == 0 ? 0 : std::max(seconds.count(), 0.0);
  };
  Session session{.node = row.node,
                  .pid = static_cast<int>(row.Int(kPid)),
                  .is_system = row.Bool(kIsSystem) || row.Bool(kIsHelper),
                  .backend_start = time(kBackendStart),
                  .query_start = time(kQueryStart),
                  .state_change = time(kStateChange),
                  .query_seconds = age(kQueryStart),
                  .state_seconds = age(kStateChange),
                  .transaction_seconds = age(kTransactionStart),
                  .role = row.Text(kRole),
                  .database = row.Text(kDatabase),
                  .application = row.Text(kApplication),
                  .client = row.Text(kClient),
                  .group = row.Text(kGroup),
                  .query = row.Text(kQuery),
                  .holds_back_vacuum = !row.Text(kHorizonAge).empty(),
                  .horizon_age = row.Int(kHorizonAge),
                  .is_waiting = row.Bool(kIsWaiting),
                  .is_sending = row.Bool(kIsSending)};
  const std::string state = row.Text(kState);
  if (state == "active") session.state = Session::State::kActive;
  if (state.starts_with("idle in transaction")) session.state = Session::State::kIdleInTransaction;
  return session;
}

}  // namespace

std::string Session::label() const { return fmt::format("session {}{}", pid, On(node)); }

std::string Session::IfUnchangedSql(const std::string& call) const {
  // The call is in the select list, since the conditions of a WHERE may run in any order.
  return fmt::format(
      "SELECT {} FROM pg_stat_activity\nWHERE pid = {} AND backend_start = '{}'\n"
      "  AND query_start = '{}'\n  AND state_change = '{}'",
      call, pid, FormatTime(backend_start), FormatTime(query_start), FormatTime(state_change));
}

Activity::Activity(Server& server, Gaps& gaps) {
  NodeRows answer = AskNodes(server, SessionsQuery(server), gaps);
  std::erase_if(answer.rows, [](const NodeRow& row) { return row.Bool(kIsOwn); });
  const auto leader = [](const NodeRow& row) {
    return row.Int(kLeader) == row.Int(kPid) ? 0 : row.Int(kLeader);
  };
  // Each process comes after the one that it works for.
  std::ranges::sort(answer.rows, {}, [&](const NodeRow& row) {
    return std::tuple(leader(row) != 0, row.Bool(kIsHelper), row.Int(kBackendStart));
  });

  std::map<std::pair<std::string, int64_t>, size_t> by_global_id;
  for (const NodeRow& row : answer) {
    const std::pair global_id(row.Text(kDatabase), row.Int(kGlobalId));
    const bool goes_by_id = server.is_greenplum() && global_id.second > 0;
    size_t owner = sessions_.size();
    if (const auto found = owners_.find({row.node, leader(row)});
        !server.is_greenplum() && found != owners_.end()) {
      owner = found->second;
    } else if (const auto origin = by_global_id.find(global_id);
               (goes_by_id || row.Bool(kIsHelper)) && origin != by_global_id.end()) {
      owner = origin->second;
    } else {
      sessions_.push_back(ToSession(row));
      if (global_id.second > 0) by_global_id.emplace(global_id, owner);
    }
    if (goes_by_id) owners_[{"", global_id.second}] = owner;
    if (!server.is_greenplum()) owners_[{row.node, row.Int(kPid)}] = owner;
    if (row.Text(kState) == "disabled") {
      gaps.push_back({"some sessions have track_activities off", "Turn track_activities on."});
    }
  }
}

const Session* Activity::Owner(const Process& process) const {
  const auto found = owners_.find(process);
  return found == owners_.end() ? nullptr : &sessions_[found->second];
}

Gaps WhyNodesAreHidden(Server& server) {
  if (server.kind != Kind::kPostgres || server.version() < 90600 ||
      server.connection.Query("SELECT current_setting('citus.version', true)")[0].IsNull(0)) {
    return {};
  }
  return {{"the server has Citus but this database has not, so the other nodes are not seen",
           "Connect to a database that has the extension."}};
}

Gaps WhySessionsAreHidden(Server& server) {
  const bool has_monitors = server.version() >= 100000;
  const pg::Result role = server.connection.Query(
      fmt::format("SELECT current_user, current_setting('is_superuser') = 'on' OR {}",
                  has_monitors ? "pg_has_role('pg_read_all_stats', 'USAGE')" : "false"));
  if (role[0].Bool(1)) return {};
  return {{"this role cannot see the sessions of other roles",
           has_monitors ? fmt::format("GRANT pg_monitor TO {};", QuoteName(role[0].Text(0)))
                        : "Connect as a superuser."}};
}

}  // namespace caravan::health
