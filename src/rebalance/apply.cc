#include "rebalance/apply.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <set>

#include "core/units.h"

namespace caravan::rebalance {
namespace {

using namespace std::chrono_literals;

/// Citus only marks the old copy of a shard, and the remains of a failed move, to be dropped later.
constexpr const char* kCleanUp = "CALL citus_cleanup_orphaned_resources()";

/// The tables that hold the rows of some shard groups, or of reference tables. Each partition is a
/// distributed table of its own.
constexpr const char* kTablesThatMove = R"(
  SELECT c.oid::regclass, c.relpersistence = 'u', a.amname = 'columnar', c.relreplident = 'f',
         EXISTS (SELECT FROM pg_index i WHERE indrelid = c.oid AND indisvalid AND indimmediate AND
                 CASE c.relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false
                                     ELSE indisprimary END)
  FROM pg_dist_partition t
  JOIN pg_class c ON c.oid = t.logicalrelid
  JOIN pg_am a ON a.oid = c.relam
  WHERE c.relkind = 'r' AND ((t.repmodel = 't' AND $2) OR c.oid IN (
    SELECT logicalrelid FROM pg_dist_shard WHERE shardid = ANY ($1::bigint[])))
  ORDER BY c.oid::regclass::text)";

/// Run on each node. Citus switches over once the new copy has all the log that is written, and an
/// asynchronous commit is acknowledged before its part of the log is.
constexpr const char* kWhyNoSource = R"(
  SELECT CASE
    WHEN current_setting('wal_level') <> 'logical' THEN 'does not have wal_level = logical'
    WHEN current_setting('synchronous_commit') = 'off' OR EXISTS (
      SELECT FROM pg_db_role_setting
      LEFT JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) s
      WHERE coalesce(datname = current_database(), true)
        AND s ~* '^synchronous_commit=(off|false|no|0)$')
    THEN 'has synchronous_commit = off for some sessions, so Citus would lose their last commits'
    ELSE '' END)";

/// Without a key, the receiving node finds a changed row by comparing all its columns.
bool CanCompareRows(pg::Connection& session, const std::string& table) {
  constexpr std::string_view kNoSuchOperator = "42883";
  const auto error = session.Attempt([&] { session.Describe("SELECT DISTINCT * FROM " + table); });
  return !error || error->state() != kNoSuchOperator;
}

std::string WhyNotOnline(pg::Connection& session, pg::Row table) {
  if (table.Bool(1)) return "is unlogged, and cannot be replicated";
  if (table.Bool(2)) return "is columnar, so its INSERTs would fail";
  if (table.Bool(4)) return {};
  if (!table.Bool(3))
    return "has no primary key or replica identity, so its UPDATEs and DELETEs would fail";
  if (CanCompareRows(session, table.Text(0))) return {};
  return "has no primary key and a column that cannot be compared, so its UPDATEs and DELETEs "
         "would stall the move";
}

/// Drops the old copies of shards that no transaction is reading, and returns the nodes that still
/// have some.
std::vector<std::string> DropOldCopies(pg::Connection& session) {
  session.Execute(kCleanUp);
  return session
      .Query(R"(SELECT DISTINCT nodename || ':' || nodeport FROM pg_dist_cleanup
                          JOIN pg_dist_node ON groupid = node_group_id AND noderole = 'primary'
                          WHERE object_type = 1 ORDER BY 1)")
      .Texts();
}

void WaitForRoom(pg::Connection& session, const std::string& node, Job& job) {
  for (bool said = false; std::ranges::count(DropOldCopies(session), node) > 0; said = true) {
    if (!said)
      job.Log(fmt::format(
          "waiting for room on {}, where a transaction still reads shards that have moved", node));
    job.Sleep(2s);
  }
}

/// Best effort, since Citus does the same by itself in time.
void CleanUpAfterFailure(const pg::Address& address) {
  try {
    pg::Connection session(address, {});
    session.Execute("SET statement_timeout = '10s'");
    session.Execute(kCleanUp);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error is the one to report.
  }
}

}  // namespace

void Claim(pg::Connection& session, Job& job) {
  // The session of a run that was just killed lasts a little longer.
  constexpr int kTries = 50;
  for (int tries = 1;
       !session.Query("SELECT pg_try_advisory_lock(hashtext('caravan'), hashtext('rebalance'))")[0]
            .Bool(0);
       ++tries) {
    if (tries == kTries)
      throw Error("another caravan rebalance is moving shards in this database",
                  "wait for it to end");
    job.Sleep(100ms);
  }
  if (!session
           .Query(R"(SELECT FROM pg_dist_background_job WHERE job_type = 'rebalance'
                        AND state IN ('scheduled', 'running', 'cancelling', 'failing'))")
           .empty()) {
    throw Error("Citus's own rebalancer is running",
                "wait for it, or stop it with SELECT citus_rebalance_stop()");
  }
  session.Execute(kCleanUp);
}

std::vector<Obstacle> FindObstacles(pg::Connection& session, const CitusCluster& citus,
                                    const std::vector<Move>& moves) {
  std::vector<Obstacle> obstacles;
  if (moves.empty()) return obstacles;
  std::set<int> moving;
  std::set<std::string> sources;
  for (const Move& move : moves) {
    moving.insert(move.shard);
    sources.insert(citus.node_ids[move.from]);
  }
  std::vector<std::string> ids;
  for (const auto& [id, shard] : citus.groups) {
    if (moving.contains(shard)) ids.push_back(id);
  }
  for (const pg::Row table : session.Query(
           kTablesThatMove, {pg::ArrayLiteral(ids), citus.reference_copies > 0 ? "t" : "f"})) {
    std::string reason = WhyNotOnline(session, table);
    if (!reason.empty()) obstacles.push_back({table.Text(0), std::move(reason)});
  }
  for (const pg::Row node : session.Query(R"(
      SELECT nodeid, nodename || ':' || nodeport, success, result
      FROM run_command_on_all_nodes($1) JOIN pg_dist_node USING (nodeid) ORDER BY 2)",
                                          {kWhyNoSource})) {
    // Citus chooses where reference tables are copied from.
    if (!sources.contains(node.Text(0)) && citus.reference_copies == 0) continue;
    if (!node.Bool(2))
      throw Error(fmt::format("cannot read the settings of {}: {}", node.Text(1), node.Text(3)));
    if (!node.Text(3).empty()) obstacles.push_back({node.Text(1), node.Text(3)});
  }
  return obstacles;
}

void Apply(pg::Connection& session, const CitusCluster& citus, const std::vector<Move>& moves,
           Transfer transfer, Job& job) {
  const Cluster& cluster = citus.cluster;
  const pg::Address address = session.address();
  // With `auto`, Citus checks each table's replica identity once more.
  const std::string mode = transfer == Transfer::kOnline ? "auto" : "block_writes";
  const int64_t all_bytes = BytesOf(cluster, moves);
  int64_t made = 0;
  int64_t bytes = 0;
  std::string doing = "mark the nodes to drain";
  try {
    for (size_t node = 0; node < cluster.nodes.size(); ++node) {
      if (!cluster.nodes[node].draining) continue;
      session.Query(R"(SELECT citus_set_node_property(nodename, nodeport, 'shouldhaveshards', false)
                       FROM pg_dist_node WHERE nodeid = $1 AND shouldhaveshards)",
                    {citus.node_ids[node]});
    }
    if (!moves.empty() && citus.reference_copies > 0) {
      doing = "copy the reference tables";
      job.Log(fmt::format("copying reference tables ({})", Bytes(citus.reference_bytes)));
      session.Query("SELECT replicate_reference_tables($1)", {mode});
    }
    const auto start = std::chrono::steady_clock::now();
    std::vector<int64_t> arrived(cluster.nodes.size());
    std::vector<std::string> uncleared;
    for (const Move& move : moves) {
      const Shard& shard = cluster.shards[move.shard];
      const std::string what =
          fmt::format("shard {} ({}) from {} to {}", shard.id, Bytes(shard.bytes),
                      cluster.nodes[move.from].name, cluster.nodes[move.to].name);
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      const std::string left =
          bytes == 0 ? ""
                     : fmt::format(", about {} left",
                                   Duration(taken.count() * static_cast<double>(all_bytes - bytes) /
                                            static_cast<double>(bytes)));
      job.Log(fmt::format("[{}/{}] moving {}{}", made + 1, moves.size(), what, left));
      doing = "move " + what;
      const Node& target = cluster.nodes[move.to];
      arrived[move.to] += shard.bytes;
      if (target.free_bytes && arrived[move.to] > *target.free_bytes)
        WaitForRoom(session, target.name, job);
      session.Query("SELECT citus_move_shard_placement($1::bigint, $2::int, $3::int, $4)",
                    {shard.id, citus.node_ids[move.from], citus.node_ids[move.to], mode});
      ++made;
      bytes += shard.bytes;
      doing = "drop the old copy of " + what;
      uncleared = DropOldCopies(session);
    }
    if (!uncleared.empty()) {
      job.Note(fmt::format(
          "old copies of shards still take space on {}, since a transaction is reading them\n"
          "Citus drops them once it ends, as does {}",
          fmt::join(uncleared, ", "), kCleanUp));
    }
  } catch (const Error& error) {
    CleanUpAfterFailure(address);
    const std::string cause = error.kind() == ErrorKind::kCancelled
                                  ? error.what()
                                  : fmt::format("cannot {}: {}", doing, error.what());
    throw Error(
        error.kind(),
        fmt::format(
            "{}\n{} of {} had been made; every shard is whole, on its old node or its new one",
            cause, made, Count(std::ssize(moves), "move")),
        error.hint() + (error.hint().empty() ? "" : "\n") +
            "run the command again to plan from where the shards are now");
  }
}

}  // namespace caravan::rebalance
