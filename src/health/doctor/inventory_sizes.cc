#include <algorithm>
#include <charconv>
#include <set>
#include <sstream>
#include <unordered_map>

#include "health/doctor/exam.h"
#include "health/doctor/inventory.h"
#include "health/observe/lookout.h"

namespace caravan::health::doctor {
namespace {

using Spread = Relation::Spread;

constexpr uint32_t kFirstUserOid = 16384;  // Lower ones are the same on every node.

/// The columns of Usage for a row of pg_class. The sizes are NULL if it is among `locked`.
std::string UsageSql(std::string_view locked) {
  return fmt::format(R"(
      CASE WHEN oid IN ({0}) OR reltoastrelid IN ({0}) THEN NULL
           WHEN {1} THEN coalesce(pg_relation_size(oid::regclass), 0) END AS bytes,
      CASE WHEN oid IN ({0}) OR reltoastrelid IN ({0}) THEN NULL
           ELSE coalesce(pg_relation_size(reltoastrelid::regclass), 0) END AS toast,
      pg_stat_get_live_tuples(oid) AS live, pg_stat_get_dead_tuples(oid) AS dead,
      pg_stat_get_mod_since_analyze(oid) AS modified, pg_stat_get_numscans(oid) AS scans)",
                     locked, kGiveUpOnLocks);
}

void Add(const pg::Row& row, int first, Usage& usage, int64_t copies = 1) {
  for (int64_t* figure : {&usage.bytes, &usage.toast_bytes, &usage.live, &usage.dead,
                          &usage.modified, &usage.scans}) {
    *figure += row.Int(first++) / (figure == &usage.scans ? 1 : copies);
  }
}

/// For a row of MeasureOnNodes().
void AddWithEstimates(const pg::Row& row, int64_t page_bytes, Usage& usage) {
  Add(row, 4, usage);
  usage.known_bytes += row.Int(2) * page_bytes;
  usage.known_rows += std::max<int64_t>(row.Int(3), 0);
}

Relation* Find(Inventory& inventory, int64_t oid) {
  const auto found = inventory.relations.find(static_cast<uint32_t>(oid));
  return found == inventory.relations.end() ? nullptr : &found->second;
}

struct Placement {
  Relation* relation = nullptr;
  size_t place = 0;  // Among the relation's shards.
  std::set<std::string> nodes;
  bool is_measured = false;
};

std::unordered_map<int64_t, Placement> ReadPlacements(Server& server, Inventory& inventory) {
  std::unordered_map<int64_t, Placement> placements;
  for (const pg::Row row : server.connection.Query(fmt::format(R"(
      SELECT logicalrelid::oid, shardid, node, shardminvalue = shardmaxvalue
      FROM pg_dist_shard JOIN pg_dist_placement USING (shardid)
      JOIN (SELECT groupid, {} AS node FROM pg_dist_node WHERE noderole = 'primary' OFFSET 0) nodes
        USING (groupid)
      WHERE shardstate = 1
      ORDER BY 1, CASE WHEN shardminvalue ~ '^-?\d{{1,10}}$' THEN shardminvalue::bigint END)",
                                                               kCitusNodeName))) {
    Relation* const relation = Find(inventory, row.Int(0));
    if (relation == nullptr) continue;
    const auto [entry, is_new] =
        placements.try_emplace(row.Int(1), Placement{relation, relation->shards.size()});
    entry->second.nodes.insert(row.Text(2));
    if (!is_new) continue;
    relation->shards.push_back({row.Int(1), row.Text(2), row.Bool(3)});
    relation->parts.push_back(0);
    relation->known_bytes = relation->known_rows = 0;
  }
  return placements;
}

/// The number that a shard's name ends in; 0 if there is none.
int64_t ShardId(std::string_view name) {
  int64_t id = 0;
  std::from_chars(name.data() + name.rfind('_') + 1, name.data() + name.size(), id);
  return id;
}

}  // namespace

void MeasureOnGreenplum(Server& server, Inventory& inventory) {
  const pg::Result cluster = server.connection.Query(fmt::format(
      "SELECT max(content) + 1, (SELECT string_agg(DISTINCT relation::text, ',') FROM ({}) locked) "
      "FROM gp_segment_configuration",
      kLockedRelations));
  inventory.segments = static_cast<int>(cluster[0].Int(0));
  const std::string usage = UsageSql(cluster[0].IsNull(1) ? "-1" : cluster[0].Text(1));

  // Summed by the server, since 150 segments have 150 rows for each table.
  for (const pg::Row row : server.connection.Query(fmt::format(
           R"(
      SELECT oid, bool_or(bytes IS NULL), string_agg(segment || ' ' || bytes + toast, ' '),
             sum(bytes), sum(toast), sum(live), sum(dead), sum(modified), max(scans)
      FROM (SELECT gp_segment_id AS segment, oid, {} FROM gp_dist_random('pg_class')
            WHERE relkind IN ('r', 'm') AND relpersistence <> 't' {}) parts
      GROUP BY oid)",
           usage, server.version() < 120000 ? "AND relstorage IN ('h', 'a', 'c')" : ""))) {
    Relation* const relation = Find(inventory, row.Int(0));
    if (relation == nullptr) continue;
    relation->is_unmeasured = row.Bool(1);
    Add(row, 3, *relation, relation->spread == Spread::kReplicated ? relation->width : 1);
    if (relation->total_bytes() == 0) continue;
    relation->parts.resize(inventory.segments);
    std::istringstream sizes(row.Text(2));
    for (int64_t segment = 0, bytes = 0; sizes >> segment >> bytes;) {
      if (segment < inventory.segments) relation->parts[segment] = bytes;
    }
  }
  for (const pg::Row row : server.connection.Query(R"(
      SELECT indrelid, max(pg_stat_get_numscans(indexrelid)) FROM gp_dist_random('pg_index')
      GROUP BY indrelid)")) {
    if (Relation* const relation = Find(inventory, row.Int(0))) relation->scans += row.Int(1);
  }

  // A catalog is judged by the coordinator's copy. There its size has the segments' added in.
  for (const pg::Row row : server.connection.Query(fmt::format(R"(
      SELECT oid, bytes, live, dead
      FROM (SELECT oid, {} FROM pg_class WHERE relkind = 'r' AND relnamespace =
              (SELECT oid FROM pg_namespace WHERE nspname = 'pg_catalog')) catalogs)",
                                                               usage))) {
    Relation* const relation = Find(inventory, row.Int(0));
    if (relation == nullptr) continue;
    relation->is_unmeasured |= row.IsNull(1);
    relation->bytes = std::max<int64_t>(row.Int(1) - relation->bytes, 0);
    relation->toast_bytes = 0;
    relation->live = row.Int(2);
    relation->dead = row.Int(3);
  }
}

void MeasureOnNodes(Server& server, Inventory& inventory, Gaps& gaps) {
  std::unordered_map<int64_t, Placement> placements;
  if (server.is_citus()) placements = ReadPlacements(server, inventory);
  const std::string tables = fmt::format(
      R"((SELECT oid, relname, relpages, reltuples, {} FROM pg_class
          WHERE relkind IN ('r', 'm') AND relpersistence <> 't' {} OFFSET 0) tables
         LEFT JOIN (SELECT indrelid, sum(pg_stat_get_numscans(indexrelid)) AS lookups
                    FROM pg_index GROUP BY indrelid) indexes ON indrelid = oid)",
      UsageSql(kLockedRelations),
      server.is_citus() ? "AND oid NOT IN (SELECT logicalrelid::oid FROM pg_dist_partition)" : "");
  const NodeRows sizes =
      AskNodes(server,
               {{"oid", "relname", "relpages", "reltuples::bigint", "bytes", "toast", "live",
                 "dead", "modified", "scans + coalesce(lookups::bigint, 0)"},
                tables,
                "coalesce(bytes > 0, true)"},
               gaps);
  for (const NodeRow& row : sizes) {
    const auto oid = static_cast<uint32_t>(row.Int(0));
    const bool is_locked = row.Text(4).empty();
    const auto found = placements.find(ShardId(row.Text(1)));
    if (found == placements.end() || !found->second.nodes.contains(row.node)) {
      Relation* const relation =
          row.node.empty() || oid < kFirstUserOid ? Find(inventory, oid) : nullptr;
      if (relation == nullptr) continue;
      relation->is_unmeasured |= is_locked;
      // Of the nodes' catalogs, the largest is judged.
      if (row.Int(4) <= relation->bytes) continue;
      static_cast<Usage&>(*relation) = {};
      AddWithEstimates(row, inventory.page_bytes, *relation);
      relation->sample.node = row.node;
      continue;
    }

    if (row.node.empty()) inventory.relations.erase(oid);  // A shard is no table of its own.
    Placement& shard = found->second;
    Relation& relation = *shard.relation;
    const int64_t bytes = row.Int(4) + row.Int(5);
    relation.is_unmeasured |= is_locked;
    if (relation.spread == Spread::kHashed || relation.spread == Spread::kLocal) {
      inventory.node_bytes[row.node] += bytes;
    }
    if (std::exchange(shard.is_measured, true)) continue;
    AddWithEstimates(row, inventory.page_bytes, relation);
    relation.parts[shard.place] = bytes;
    if (bytes > relation.sample.bytes) relation.sample = {row.node, oid, bytes};
  }

  // Without a worker's shards, every table would look skewed.
  for (const std::string& node : sizes.silent) {
    for (const auto& [id, shard] : placements) {
      shard.relation->is_unmeasured |= !shard.is_measured && shard.nodes.contains(node);
    }
  }
}

}  // namespace caravan::health::doctor
