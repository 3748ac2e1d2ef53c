#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "health/observe/activity.h"
#include "health/server.h"

namespace caravan::health {
namespace {

/// PostgreSQL's table of conflicts: an X for each mode, in this order, that a mode excludes.
constexpr auto kModes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"AccessShareLock", ".......X"},
    {"RowShareLock", "......XX"},
    {"RowExclusiveLock", "....XXXX"},
    {"ShareUpdateExclusiveLock", "...XXXXX"},
    {"ShareLock", "..XX.XXX"},
    {"ShareRowExclusiveLock", "..XXXXXX"},
    {"ExclusiveLock", ".XXXXXXX"},
    {"AccessExclusiveLock", "XXXXXXXX"},
});

struct Claim {
  const Session* session = nullptr;
  size_t mode = 0;
  bool is_granted = false;
  std::string target;
  std::string microseconds;  // Of the wait, if the server says.
  bool is_by_design = false;

  [[nodiscard]] bool Excludes(const Claim& other) const {
    return session != other.session && kModes[mode].second[other.mode] == 'X';
  }
};

/// Every claim on a lock that somebody waits for. Greenplum's pg_locks has the segments' too.
NodeQuery ClaimsQuery(const Server& server) {
  const bool greenplum = server.is_greenplum();
  return {.columns = {"tag", greenplum ? "mppsessionid" : "pid", "mode", "granted",
                      R"(CASE WHEN locktype IN ('transactionid', 'tuple') THEN 'a row'
                              WHEN locktype <> 'relation' THEN 'a lock of type ' || locktype
                              WHEN database IN (SELECT oid FROM pg_database
                                                WHERE datname <> current_database()) THEN 'a table'
                              ELSE relation::regclass::text END)",
                      server.version() < 140000
                          ? "''"
                          : "(extract(epoch FROM clock_timestamp() - coalesce(waitstart, "
                            "clock_timestamp())) * '1000000')::bigint",
                      // Citus's own advisory locks, on shards, have higher numbers.
                      "locktype = 'virtualxid' OR (locktype = 'advisory' AND objsubid <= '2')"},
          .from = fmt::format(R"((
              SELECT *, bool_and(granted) OVER (PARTITION BY tag) AS is_calm
              FROM (SELECT *, pg_catalog.concat(ROW({} locktype, database, relation, page, tuple,
                              virtualxid, transactionid, classid, objid, objsubid)) AS tag
                    FROM pg_locks WHERE locktype <> 'resource queue') tagged) locks)",
                              greenplum ? "gp_segment_id," : ""),
          .where = "NOT is_calm",
          .scope = greenplum ? NodeQuery::Scope::kHere : NodeQuery::Scope::kEverywhere};
}

/// Those who hold the lock against `waiter`; or else those ahead of it in the queue.
std::vector<const Claim*> InTheWay(const Claim& waiter, const std::vector<Claim>& claims) {
  const auto is_held_against = [&](const Claim& claim) {
    return std::ranges::any_of(
        claims, [&](const Claim& other) { return other.is_granted && other.Excludes(claim); });
  };
  const bool is_held = is_held_against(waiter);
  std::vector<const Claim*> found;
  for (const Claim& claim : claims) {
    if (claim.Excludes(waiter) && (claim.is_granted || (!is_held && is_held_against(claim)))) {
      found.push_back(&claim);
    }
  }
  return found;
}

Wait ToWait(const Claim& waiter, const Session* holder) {
  Wait wait{waiter.session,
            holder,
            waiter.target,
            waiter.session->query_seconds,
            !waiter.microseconds.empty(),
            waiter.is_by_design};
  if (wait.is_timed) wait.seconds = std::stod(waiter.microseconds) / 1e6;
  if (holder != nullptr && holder->transaction_seconds > 0) {
    wait.seconds = std::min(wait.seconds, holder->transaction_seconds);
  }
  return wait;
}

}  // namespace

std::vector<Wait> Activity::ReadWaits(Server& server, Gaps& gaps) const {
  std::map<std::pair<std::string, std::string>, std::vector<Claim>> locks;
  for (const NodeRow& row : AskNodes(server, ClaimsQuery(server), gaps)) {
    const std::string mode = row.Text(2);
    const auto* const known =
        std::ranges::find_if(kModes, [&](const auto& each) { return each.first == mode; });
    if (known == kModes.end()) continue;
    locks[{row.node, row.Text(0)}].push_back(
        {Owner({row.node, row.Int(1)}), static_cast<size_t>(known - kModes.begin()), row.Bool(3),
         row.Text(4) + On(row.node), row.Text(5), row.Bool(6)});
  }

  std::vector<Wait> waits;
  std::set<std::pair<const Session*, const Session*>> seen;
  for (const auto& [tag, claims] : locks) {
    for (const Claim& claim : claims) {
      if (claim.is_granted || claim.session == nullptr) continue;
      for (const Claim* other : InTheWay(claim, claims)) {
        if (!seen.emplace(claim.session, other->session).second) continue;
        waits.push_back(ToWait(claim, other->session));
      }
    }
  }
  std::set<const Session*> harmful;
  for (const Wait& wait : waits) {
    if (!wait.is_harmless) harmful.insert(wait.holder);
  }
  for (Wait& wait : waits) wait.is_harmless &= !harmful.contains(wait.waiter);
  return waits;
}

}  // namespace caravan::health
