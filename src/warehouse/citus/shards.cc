#include "warehouse/citus/shards.h"

#include <fmt/format.h>

#include <future>

namespace caravan::citus {

Shards ReadShards(pg::Connection& session, std::span<const TableName> tables, Spread spread) {
  std::vector<std::string> names;
  for (const TableName& table : tables) names.push_back(table.sql());
  Shards shards;
  for (const auto row :
       session.Query(R"(
      WITH RECURSIVE tree(oid) AS (
        SELECT unnest($1::regclass[])::oid
        UNION SELECT inhrelid FROM tree JOIN pg_catalog.pg_inherits ON inhparent = oid)
      SELECT DISTINCT ON (c.oid, shardminvalue::int) nspname, relname,
             (SELECT part FROM unnest(parse_ident(shard_name(c.oid, shardid)))
              WITH ORDINALITY p(part, place) ORDER BY place DESC LIMIT 1),
             coalesce(shardminvalue, '0'), coalesce(shardmaxvalue, '0'), nodename, nodeport
      FROM tree JOIN pg_catalog.pg_class c USING (oid)
      JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
      JOIN pg_catalog.pg_dist_partition d ON d.logicalrelid = c.oid AND partmethod = $2
                                         AND repmodel <> 't'
      JOIN pg_catalog.pg_dist_shard s ON s.logicalrelid = c.oid
      LEFT JOIN (pg_catalog.pg_dist_placement JOIN pg_catalog.pg_dist_node USING (groupid))
        p USING (shardid)
      ORDER BY c.oid, shardminvalue::int,
               (shardstate = 1 AND noderole = 'primary' AND isactive) DESC, placementid)",
                     {pg::ArrayLiteral(names), spread == Spread::kHashed ? "h" : "n"})) {
    shards[{row.Text(0), row.Text(1)}].push_back({{row.Text(0), row.Text(2)},
                                                  static_cast<int32_t>(row.Int(3)),
                                                  static_cast<int32_t>(row.Int(4)),
                                                  {row.Text(5), row.Text(6)}});
  }
  return shards;
}

void ReadLayouts(pg::Connection& session, std::span<postgres::Draft> drafts) {
  using Distribution = Definition::Distribution;
  std::map<int64_t, Distribution> layouts;
  for (const auto row : session.Query(R"(
      SELECT logicalrelid::oid, partmethod, repmodel, attname, shards,
             placements = shards AND current_setting('server_encoding') = 'UTF8'
               AND coalesce((SELECT collisdeterministic FROM pg_collation WHERE oid = attcollation), true)
      FROM pg_dist_partition d
      LEFT JOIN pg_attribute ON attrelid = logicalrelid
                            AND attname = column_to_column_name(logicalrelid, partkey),
      LATERAL (SELECT count(DISTINCT shardid) AS shards, count(*) AS placements
               FROM pg_dist_shard s JOIN pg_dist_placement USING (shardid)
               WHERE s.logicalrelid = d.logicalrelid) counts
      WHERE logicalrelid::oid = ANY($1::oid[]))",
                                      {postgres::MemberOids(drafts)})) {
    Distribution distribution;
    if (row.Text(1) == "h") {
      distribution = {
          Distribution::Kind::kHashed, {row.Text(3)}, static_cast<int>(row.Int(4)), row.Bool(5)};
    } else if (row.Text(2) == "t") {
      distribution.kind = Distribution::Kind::kReplicated;
    }
    layouts[row.Int(0)] = distribution;
  }
  for (postgres::Draft& draft : drafts) {
    draft.has_shards = layouts.contains(draft.definition->oid);
    draft.definition->distribution = layouts[draft.definition->oid];
  }
}

void ReadSizes(pg::Connection& session, std::span<postgres::Draft> drafts) {
  postgres::SetSizes(session.Query(R"(
      SELECT c.oid, CASE partmethod WHEN 'h' THEN citus_table_size(c.oid) ELSE pg_table_size(c.oid) END
      FROM pg_catalog.pg_dist_partition JOIN pg_catalog.pg_class c ON c.oid = logicalrelid
      WHERE c.oid = ANY($1::oid[]) AND relkind = 'r')",
                                   {postgres::MemberOids(drafts)}),
                     drafts);
}

const std::string& Workers::Obstacle() {
  if (obstacle_) return *obstacle_;
  // A worker's name, such as localhost, may lead to another server from here.
  const std::string who = "SELECT extract(epoch FROM pg_postmaster_start_time())";
  pg::Connection coordinator(coordinator_, job_.stop_token());
  std::vector<std::future<std::string>> checks;
  for (const auto row : coordinator.Query(
           "SELECT nodename, nodeport, result FROM run_command_on_workers($1)", {who})) {
    checks.push_back(std::async(
        std::launch::async,
        [this, &who, node = Node{row.Text(0), row.Text(1)}, expected = row.Text(2)] {
          std::string cause;
          try {
            if (Connect(node).Query(who)[0].Text(0) == expected) return cause;
            cause = "another server answers there";
          } catch (const Error& error) {
            cause = error.what();
          }
          return fmt::format("needs the worker {}:{} to be open to this machine and role ({})",
                             node.host, node.port, cause.substr(0, cause.find('\n')));
        }));
  }
  std::string obstacle;
  for (auto& check : checks) {
    if (obstacle.empty()) obstacle = check.get();
  }
  job_.ThrowIfCancelled();
  return obstacle_.emplace(obstacle);
}

pg::Connection Workers::Connect(const Node& node) const {
  return {{coordinator_.url, node.host, node.port, 4}, job_.stop_token()};
}

}  // namespace caravan::citus
