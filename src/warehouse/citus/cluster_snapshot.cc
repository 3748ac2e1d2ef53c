#include "warehouse/citus/cluster_snapshot.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <ranges>
#include <set>

#include "core/pump.h"

namespace caravan::citus {

using namespace std::chrono_literals;

WriterPause::WriterPause(pg::Connection session, std::span<const TableName> tables, Job& job)
    : session_(std::move(session)) {
  session_.Execute("BEGIN");
  Lock(tables, job);
  // Only now, since a shard that moved before the pause has had writes at its new place.
  shards_ = ReadShards(session_, tables);
  lone_shards_ = ReadShards(session_, tables, Spread::kOneShard);
}

void WriterPause::Lock(std::span<const TableName> tables, Job& job) {
  constexpr auto kPatience = 10min;
  std::vector<std::string> names;
  names.reserve(tables.size());
  for (const TableName& table : tables) names.push_back(table.sql());
  // Under the server's deadlock_timeout, so that it is not a writer that is sent away. Unlike
  // lock_timeout, it also ends a wait on a worker.
  const std::vector<std::string> statements = {
      "SET LOCAL statement_timeout = 800",
      fmt::format("LOCK TABLE {} IN SHARE MODE", fmt::join(names, ", ")),
      "SET LOCAL statement_timeout = 0"};
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  for (auto rest = 100ms;; rest = std::min<std::chrono::milliseconds>(2 * rest, 10s)) {
    const auto error = session_.Attempt([&] { session_.ExecuteEach(statements); });
    if (!error) return;
    if (error->state() == "42501" || error->state() == "25006") {
      return job.Note(
          fmt::format("the workers may have been read at slightly different moments, since writers "
                      "could not be paused "
                      "({}); that takes UPDATE, DELETE or TRUNCATE on the tables",
                      error->what()));
    }
    if (error->state() != "57014" && error->state() != "55P03" && error->state() != "40P01") {
      throw pg::ServerError(*error);
    }
    if (std::chrono::steady_clock::now() > deadline) {
      throw Error(
          "found no moment without a long write to the tables, which a consistent export of Citus "
          "needs",
          "try again when that write, or a shard move, has ended");
    }
    job.Sleep(rest);
  }
}

void WriterPause::Release() { session_.Execute("ROLLBACK"); }

void WriterPause::RequireUnmoved(const TableName& table) {
  const bool is_lone = lone_shards_.contains(table);
  if (!is_lone && !shards_.contains(table)) return;
  const Shards& known = is_lone ? lone_shards_ : shards_;
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, shards] :
       ReadShards(session_, {&table, 1}, is_lone ? Spread::kOneShard : Spread::kHashed)) {
    const auto before = known.find(name);
    if (before == known.end() || before->second != shards) {
      throw Unreadable(fmt::format("a shard of {} was moved while it was read", name.label()),
                       "run the command again");
    }
  }
}

ClusterSnapshot::ClusterSnapshot(std::unique_ptr<WriterPause> pause, pg::Connection leader,
                                 std::span<const postgres::Relation> relations,
                                 const Options& options, const Workers* workers, Job& job)
    : Snapshot(std::move(leader), relations,
               // More sessions, or more connections of one, would each see a moment of their own.
               {.settings = options.settings + "SET citus.max_adaptive_executor_pool_size = 1;",
                .shared = false,
                .writable = options.writable},
               job),
      pause_(std::move(pause)) {
  PinCoordinatorsSessions(relations);
  if (workers != nullptr) OpenWorkers(*workers, options, job);
  pause_->Release();
}

void ClusterSnapshot::PinCoordinatorsSessions(std::span<const postgres::Relation> relations) {
  // Of the tables that are not hashed, one for each set of nodes.
  std::vector<std::string> tables =
      leader()
          .Query(
              R"(
      SELECT DISTINCT ON (nodes) logicalrelid FROM (
        SELECT logicalrelid, array_agg(groupid ORDER BY groupid) AS nodes
        FROM pg_catalog.pg_dist_partition JOIN pg_catalog.pg_dist_shard USING (logicalrelid)
        JOIN pg_catalog.pg_dist_placement USING (shardid)
        WHERE partmethod <> 'h' AND logicalrelid::oid = ANY($1::oid[]) GROUP BY 1) placed)",
              {postgres::NumberArray(std::views::transform(relations, &postgres::Relation::oid))})
          .Texts();
  std::set<Node> reached;
  for (const auto& [table, shards] : pause_->shards()) {
    const size_t before = reached.size();
    for (const Shard& shard : shards) reached.insert(shard.node);
    if (reached.size() > before) tables.push_back(table.sql());
  }
  for (const std::string& table : tables) {
    // A condition that only the workers can tell is false.
    leader().Attempt(fmt::format("SELECT count(*) FROM {} WHERE pg_backend_pid() < 0", table));
  }
}

void ClusterSnapshot::OpenWorkers(const Workers& workers, const Options& options, Job& job) {
  std::map<Node, std::vector<postgres::Relation>> relations;
  for (const auto& shards : std::views::values(pause_->shards())) {
    for (const Shard& shard : shards) relations[shard.node].push_back({.name = shard.name});
  }
  for (const auto& [node, shards] : relations) {
    on_workers_[node] = std::make_shared<Snapshot>(workers.Connect(node), shards, options, job);
  }
}

void ClusterSnapshot::AllowFailures() {
  Snapshot::AllowFailures();
  for (const auto& worker : std::views::values(on_workers_)) worker->AllowFailures();
}

void ClusterSnapshot::Confirm(const Table& table) {
  if (table.definition) pause_->RequireUnmoved(table.name);
}

std::optional<std::vector<postgres::Scan>> ClusterSnapshot::Split(
    const postgres::Scan& scan) const {
  if (on_workers_.empty() || scan.indivisible) return std::nullopt;
  std::map<Node, std::vector<postgres::Scan::Part>> parts;
  for (const postgres::Scan::Part& part : scan.parts) {
    const auto shards = pause_->shards().find(part.name);
    if (shards == pause_->shards().end()) return std::nullopt;
    for (const Shard& shard : shards->second) {
      parts[shard.node].push_back(
          {.from = shard.name.sql(), .copyable = part.copyable, .name = shard.name});
    }
  }

  std::vector<postgres::Scan> pieces;
  for (auto& [node, shards] : parts) {
    postgres::Scan piece{
        .table = scan.table, .where = scan.where, .snapshot = on_workers_.at(node)};
    pg::Connection& worker = piece.snapshot->leader();
    // The condition may need what only the coordinator has.
    if (!scan.where.empty() &&
        worker.Attempt([&] { worker.Query("EXPLAIN " + piece.SelectSql(shards.front())); })) {
      return std::nullopt;
    }
    piece.parts = std::move(shards);
    postgres::Measure(piece);
    pieces.push_back(std::move(piece));
  }
  return pieces;
}

}  // namespace caravan::citus
