#include "rebalance/citus.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>

namespace caravan::rebalance {
namespace {

/// Citus's own rebalancer takes the first table that it meets in this catalog for its group.
constexpr const char* kPlacements = R"(
  SELECT CASE WHEN t.colocationid = 0 THEN t.logicalrelid::text ELSE t.colocationid::text END,
         CASE WHEN t.partmethod IN ('h', 'n') THEN s.shardminvalue ELSE s.shardid::text END,
         s.shardid, n.nodeid, t.logicalrelid::text, c.relkind = 'f',
         t.repmodel = 't'
  FROM pg_dist_partition t
  JOIN pg_class c ON c.oid = t.logicalrelid
  JOIN pg_dist_shard s USING (logicalrelid)
  JOIN pg_dist_placement p USING (shardid)
  JOIN pg_dist_node n ON n.groupid = p.groupid AND n.noderole = 'primary'
  WHERE p.shardstate = 1 AND (t.partmethod <> 'n' OR t.colocationid <> 0)
  ORDER BY t.ctid, s.shardid, n.nodeid)";

class Reader {
 public:
  Reader(pg::Connection& session, Job& job) : session_(session), job_(job) {}

  CitusCluster Read(const CitusChoices& choices) {
    ReadNodes();
    ReadShards();
    ReadFreeDisk();
    ReadStrategy(choices);
    return std::move(citus_);
  }

 private:
  /// A coordinator that is not to hold shards is left out, unless it holds some.
  void ReadNodes() {
    for (const pg::Row row : session_.Query(R"(
        SELECT nodeid, nodename || ':' || nodeport, shouldhaveshards, isactive,
               EXISTS (SELECT FROM pg_dist_placement p JOIN pg_dist_shard USING (shardid)
                       JOIN pg_dist_partition t USING (logicalrelid)
                       WHERE p.groupid = n.groupid AND t.repmodel <> 't'
                         AND (t.partmethod <> 'n' OR t.colocationid <> 0)), groupid = 0
        FROM pg_dist_node n WHERE noderole = 'primary' ORDER BY nodename, nodeport)")) {
      if (!row.Bool(3) && row.Bool(4)) {
        throw Error(fmt::format("the node {} holds shards, and is disabled", row.Text(1)),
                    "bring it back with citus_activate_node");
      }
      if (!row.Bool(3)) continue;
      active_.push_back(row.Text(0));
      if (row.Bool(5) && !row.Bool(2) && !row.Bool(4)) continue;
      nodes_[row.Text(0)] = static_cast<int>(citus_.node_ids.size());
      citus_.node_ids.push_back(row.Text(0));
      citus_.cluster.nodes.push_back({.name = row.Text(1), .draining = !row.Bool(2)});
    }
    if (nodes_.empty())
      throw Error("the cluster has no node for shards", "add one with citus_add_node");
  }

  void ReadShards() {
    const pg::Result placements = session_.Query(kPlacements);
    std::map<std::string, int64_t> sizes;
    for (const pg::Row row :
         session_.Query("SELECT shard_id, max(size) FROM citus_shard_sizes() GROUP BY 1")) {
      sizes[row.Text(0)] = row.Int(1);
    }
    std::map<std::pair<std::string, std::string>, int> by_range;
    std::map<std::string, std::set<std::string>> reference_holders;
    std::vector<Shard>& shards = citus_.cluster.shards;
    for (const pg::Row row : placements) {
      const std::string id = row.Text(2);
      if (!sizes.contains(id)) {
        // citus_shard_sizes() only warns of a node that it cannot reach.
        throw Error(
            fmt::format("Citus gives no size for shard {} of {}", id, row.Text(4)),
            "see that every node is up, with SELECT * FROM citus_check_cluster_node_health()");
      }
      if (row.Bool(6)) {
        reference_holders[id].insert(row.Text(3));
        continue;
      }
      const auto [found, is_new] = by_range.try_emplace({row.Text(0), row.Text(1)}, shards.size());
      const int place = found->second;
      if (is_new) {
        shards.push_back({.id = id, .group = row.Text(0), .table = row.Text(4)});
        citus_.leaders.push_back(id);
        citus_.largest.push_back(id);
      }
      Shard& shard = shards[place];
      if (id == citus_.leaders[place]) shard.nodes.push_back(NodeWithId(row.Text(3)));
      if (!citus_.groups.emplace(id, place).second) continue;
      shard.bytes += sizes[id];
      shard.pinned = shard.pinned || row.Bool(5);  // Citus moves no foreign table.
      if (row.Int(2) < std::stoll(shard.id)) shard.id = id;
      if (sizes[id] <= sizes[citus_.largest[place]]) continue;
      citus_.largest[place] = id;
      shard.table = row.Text(4);
    }
    for (const auto& [id, holders] : reference_holders) {
      for (const std::string& node : active_) {
        if (holders.contains(node)) continue;
        ++citus_.reference_copies;
        citus_.reference_bytes += sizes[id];
        incoming_[node] += sizes[id];
      }
    }
  }

  [[nodiscard]] int NodeWithId(const std::string& id) const {
    if (const auto found = nodes_.find(id); found != nodes_.end()) return found->second;
    throw Error("the cluster's nodes changed while they were being read", "run this again");
  }

  /// Citus refuses a move that would leave less of a disk free than its setting asks.
  void ReadFreeDisk() {
    for (const pg::Row row : session_.Query(R"(
        SELECT nodeid, success, result FROM run_command_on_all_nodes(format(
          'SELECT available_disk_size - ceil(total_disk_size * %s / 100.0)::bigint'
          ' FROM citus_local_disk_space_stats()',
          current_setting('citus.desired_percent_disk_available_after_move')::numeric)))")) {
      const auto place = nodes_.find(row.Text(0));
      if (place == nodes_.end()) continue;
      Node& node = citus_.cluster.nodes[place->second];
      if (!row.Bool(1))
        throw Error(
            fmt::format("cannot read the free disk space of {}: {}", node.name, row.Text(2)));
      node.free_bytes = row.Int(2) - incoming_[row.Text(0)];
    }
  }

  void ReadStrategy(const CitusChoices& choices) {
    const pg::Result strategies = session_.Query(R"(
        SELECT name, default_threshold::text, minimum_threshold::text, improvement_threshold::text,
               shard_cost_function, node_capacity_function, shard_allowed_on_node_function
        FROM pg_dist_rebalance_strategy WHERE name = $1 OR (default_strategy AND $1 = ''))",
                                                 {choices.strategy});
    if (strategies.empty()) {
      throw Error(
          ErrorKind::kUsage,
          fmt::format("the cluster has no strategy {}", Excerpt(choices.strategy)),
          fmt::format(
              "it has {}",
              fmt::join(session_.Query("SELECT name FROM pg_dist_rebalance_strategy").Texts(),
                        ", ")));
    }
    const pg::Row strategy = strategies[0];
    Settings& settings = citus_.cluster.settings;
    citus_.strategy = strategy.Text(0);
    settings.threshold = std::stod(strategy.Text(1));
    citus_.minimum_threshold = std::stod(strategy.Text(2));
    settings.improvement = std::stod(strategy.Text(3));
    settings.base_cost =
        session_
            .Query(
                "SELECT pg_size_bytes(current_setting('citus.rebalancer_by_disk_size_base_cost'))")
                [0]
            .Int(0);

    // The server spells a function's name ready for SQL.
    const std::string leaders = pg::ArrayLiteral(citus_.leaders);
    if (const std::string cost = strategy.Text(4); !choices.cost_sql.empty()) {
      ReadCosts(choices.cost_sql, {}, "--cost-sql");
    } else if (cost == "citus_shard_cost_1") {
      settings.measure = Measure::kCount;
    } else if (cost != "citus_shard_cost_by_disk_size") {
      ReadCosts(fmt::format("SELECT id, {}(id) FROM unnest($1::bigint[]) id", cost), {leaders},
                cost);
    }
    const std::string node_ids = pg::ArrayLiteral(citus_.node_ids);
    for (const pg::Row row : session_.Query(
             fmt::format("SELECT id, {}(id) FROM unnest($1::int[]) id", strategy.Text(5)),
             {node_ids})) {
      Node& node = citus_.cluster.nodes[NodeWithId(row.Text(0))];
      node.capacity = std::max(Amount(row, strategy.Text(5), node.name), 0.0);
    }
    if (strategy.Text(6) != "citus_shard_allowed_on_node_true")
      ReadAllowed(strategy.Text(6), leaders, node_ids);
  }

  /// The row's second column.
  static double Amount(pg::Row row, std::string_view source, std::string_view of) {
    const std::string text = row.Text(1);
    char* end = nullptr;
    const double number = std::strtod(text.c_str(), &end);
    if (!text.empty() && *end == 0 && std::abs(number) < 1e30) return number;
    throw Error(
        fmt::format("{} gives {} for {}", source, row.IsNull(1) ? "NULL" : Excerpt(text), of),
        "it must give a number");
  }

  void ReadCosts(const std::string& sql, const std::vector<std::string>& parameters,
                 const std::string& source) {
    // The user's query cannot change anything. A strategy's functions run as Citus runs them.
    session_.Execute(parameters.empty() ? "BEGIN READ ONLY" : "BEGIN");
    const pg::Result costs = session_.Query(sql, parameters);
    session_.Execute("COMMIT");
    if (costs.fields().size() != 2) {
      throw Error(ErrorKind::kUsage, source + " must give two columns: a shard's id and its cost");
    }
    std::vector<Shard>& shards = citus_.cluster.shards;
    for (const pg::Row row : costs) {
      const auto place = citus_.groups.find(row.Text(0));
      if (place == citus_.groups.end()) continue;
      const double cost = Amount(row, source, "shard " + row.Text(0));
      if (cost < 0)
        throw Error(fmt::format("{} gives a negative cost for shard {}", source, row.Text(0)));
      shards[place->second].cost = shards[place->second].cost.value_or(0) + cost;
    }
    const auto missing =
        std::ranges::count_if(shards, [](const Shard& shard) { return !shard.cost; });
    if (missing > 0 && missing == std::ssize(shards)) {
      throw Error(ErrorKind::kUsage, source + " gives a cost for no shard",
                  "its first column is a shardid of pg_dist_shard");
    }
    if (missing > 0)
      job_.Note(fmt::format("{} gives no cost for {} of the shard groups, which count as 0", source,
                            missing));
    for (Shard& shard : shards) shard.cost = shard.cost.value_or(0);
  }

  void ReadAllowed(const std::string& function, const std::string& leaders,
                   const std::string& node_ids) {
    for (const pg::Row row : session_.Query(fmt::format(R"(
        SELECT shard, string_agg(CASE WHEN {}(shard, node) THEN 'y' ELSE 'n' END, '' ORDER BY place)
        FROM unnest($1::bigint[]) shard, unnest($2::int[]) WITH ORDINALITY nodes(node, place)
        GROUP BY shard)",
                                                        function),
                                            {leaders, node_ids})) {
      const std::string answers = row.Text(1);
      if (answers.find('n') == std::string::npos) continue;
      std::vector<int>& allowed =
          citus_.cluster.shards[citus_.groups.at(row.Text(0))].allowed.emplace();
      for (int node = 0; node < std::ssize(answers); ++node) {
        if (answers[node] == 'y') allowed.push_back(node);
      }
    }
  }

  pg::Connection& session_;
  Job& job_;
  CitusCluster citus_;
  std::map<std::string, int> nodes_;  // By id, as are the next two.
  std::vector<std::string> active_;
  std::map<std::string, int64_t> incoming_;  // The bytes of reference tables that each lacks.
};

}  // namespace

void RequireCitus(pg::Connection& session) {
  if (session.Query("SELECT FROM pg_catalog.pg_extension WHERE extname = 'citus'").empty()) {
    throw Error("this database is on neither Citus nor Greenplum, so it has nothing to rebalance");
  }
  if (!session.Query("SELECT citus_is_coordinator()")[0].Bool(0)) {
    throw Error("this is a worker of a Citus cluster", "connect to its coordinator");
  }
}

CitusCluster ReadCitus(pg::Connection& session, const CitusChoices& choices, Job& job) {
  return Reader(session, job).Read(choices);
}

void FindTenant(pg::Connection& session, CitusCluster& citus, int shard) {
  constexpr double kSampleBytes = 32 << 20;
  Shard& it = citus.cluster.shards[shard];
  const double percent = std::min(100 * kSampleBytes / static_cast<double>(it.bytes + 1), 100.0);
  // Not every table can be sampled, and the plan does not depend on it.
  session.Attempt([&] {
    for (const pg::Row row : session.Query(R"(
        SELECT result
        FROM pg_dist_shard s JOIN pg_dist_partition t USING (logicalrelid), pg_dist_node n,
          master_run_on_worker(ARRAY[nodename], ARRAY[nodeport], ARRAY[format(
            'SELECT %I::text FROM %s TABLESAMPLE SYSTEM (%s)'
            ' GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1',
            column_to_column_name(logicalrelid, partkey), shard_name(logicalrelid, shardid),
            $3::numeric)], false)
        WHERE shardid = $1 AND nodeid = $2 AND partmethod = 'h' AND success)",
                                           {citus.largest[shard], citus.node_ids[it.nodes.front()],
                                            fmt::format("{:.9f}", percent)})) {
      it.tenant = row.Text(0);
    }
  });
}

std::optional<std::vector<Move>> AskCitus(pg::Connection& session, const CitusCluster& citus) {
  const Cluster& cluster = citus.cluster;
  std::vector<std::string> pinned;
  for (size_t shard = 0; shard < cluster.shards.size(); ++shard) {
    if (cluster.shards[shard].pinned) pinned.push_back(citus.leaders[shard]);
  }
  std::map<std::string, int> nodes;
  for (const Node& node : cluster.nodes) nodes.emplace(node.name, nodes.size());

  std::optional<std::vector<Move>> moves;
  session.Attempt([&] {
    // It asks a worker for each shard group's size in turn.
    session.Execute("BEGIN; SET LOCAL statement_timeout = '20s'");
    const pg::Result plan =
        session.Query(R"(
        SELECT shardid, sourcename || ':' || sourceport, targetname || ':' || targetport
        FROM get_rebalance_table_shards_plan(
          threshold := $1, excluded_shard_list := $2,
          rebalance_strategy := $3, improvement_threshold := $4))",
                      {fmt::to_string(cluster.settings.threshold), pg::ArrayLiteral(pinned),
                       citus.strategy, fmt::to_string(cluster.settings.improvement)});
    session.Execute("COMMIT");
    std::vector<Move> found;
    for (const pg::Row row : plan) {
      const auto shard = citus.groups.find(row.Text(0));
      if (shard == citus.groups.end() || !nodes.contains(row.Text(1)) ||
          !nodes.contains(row.Text(2)))
        return;
      if (citus.leaders[shard->second] == row.Text(0))
        found.push_back({shard->second, nodes[row.Text(1)], nodes[row.Text(2)]});
    }
    moves = std::move(found);
  });
  return moves;
}

}  // namespace caravan::rebalance
