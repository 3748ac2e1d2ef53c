#include "health/doctor/inventory.h"

#include <algorithm>
#include <sstream>

#include "health/doctor/exam.h"

namespace caravan::health::doctor {
namespace {

using Spread = Relation::Spread;

std::string RelationsSql(const Server& server) {
  const int version = server.version();
  const bool is_classic = server.is_greenplum() && version < 120000;
  const char* storage = "(SELECT amname FROM pg_am WHERE oid = relam)";
  if (version < 120000) storage = "'heap'";
  if (is_classic) {
    storage = "CASE WHEN relstorage = 'h' THEN 'heap' WHEN relstorage IN ('a', 'c') THEN 'ao_' END";
  }
  const char* partitions = version >= 100000 ? "relispartition" : "false";
  if (is_classic) partitions = "inhrelid IN (SELECT parchildrelid FROM pg_partition_rule)";
  const char* spread = "SELECT 0 AS relation, NULL, NULL, NULL, NULL";
  if (server.is_greenplum()) {
    spread =
        "SELECT localoid, policytype, distkey::text, numsegments, 0 FROM gp_distribution_policy";
  } else if (server.is_citus()) {
    // Not by column_to_column_name(), which takes a lock.
    spread = R"(SELECT logicalrelid::oid, CASE repmodel WHEN 't' THEN 'r' ELSE partmethod END,
                       substring(partkey, ':varattno (\d+)'), 0, colocationid
                FROM pg_dist_partition)";
  }
  return fmt::format(
      R"(SELECT c.oid, nspname, relname, CASE WHEN {} THEN inhparent END, relkind = 'm',
                has_table_privilege(c.oid, 'SELECT') AND {},
                array_to_string(reloptions, ' ') ~* 'autovacuum_enabled=(f|of|n|0)', {},
                substring(array_to_string(reloptions, ' '), 'fillfactor=(\d+)'), spcname,
                relpages, reltuples::bigint, policy, key, width, colocation
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         JOIN pg_tablespace t ON t.oid = coalesce(nullif(reltablespace, 0),
           (SELECT dattablespace FROM pg_database WHERE datname = current_database()))
         LEFT JOIN pg_inherits ON inhrelid = c.oid AND inhseqno = 1
         LEFT JOIN ({}) s(relation, policy, key, width, colocation) ON relation = c.oid
         WHERE relkind IN ('r', 'p', 'm') AND relpersistence <> 't'
           AND nspname <> 'information_schema' {})",
      partitions, version >= 90500 ? "NOT (relrowsecurity AND row_security_active(c.oid))" : "true",
      storage, spread, is_classic ? "AND relstorage IN ('h', 'a', 'c')" : "");
}

Relation ToRelation(const pg::Row& row, int64_t page_bytes, bool has_autovacuum) {
  Relation relation;
  relation.oid = static_cast<uint32_t>(row.Int(0));
  relation.name = {row.Text(1), row.Text(2)};
  relation.root = row.IsNull(3) ? relation.oid : static_cast<uint32_t>(row.Int(3));
  relation.is_catalog = relation.name.schema == "pg_catalog";
  relation.is_view = row.Bool(4);
  relation.is_readable = row.Bool(5);
  relation.has_autovacuum = has_autovacuum && !row.Bool(6);
  if (row.Text(7) == "heap") relation.storage = Relation::Storage::kHeap;
  if (row.Text(7).starts_with("ao_")) relation.storage = Relation::Storage::kAppendOptimized;
  if (!row.IsNull(8)) relation.fillfactor = static_cast<int>(row.Int(8));
  relation.tablespace = row.Text(9);
  relation.known_bytes = row.Int(10) * page_bytes;
  relation.known_rows = std::max<int64_t>(row.Int(11), 0);

  std::istringstream key(row.Text(13));
  for (int number = 0; key >> number;) relation.key.push_back(number);
  const std::string policy = row.Text(12);
  if (policy == "r") relation.spread = Spread::kReplicated;
  if (policy == "p" || policy == "h") {
    relation.spread = relation.key.empty() ? Spread::kRandom : Spread::kHashed;
  }
  relation.width = static_cast<int>(row.Int(14));
  relation.colocation = static_cast<int>(row.Int(15));
  relation.sample.oid = relation.oid;
  return relation;
}

void GatherFamilies(Inventory& inventory) {
  std::map<uint32_t, Family> families;
  for (auto& [oid, relation] : inventory.relations) {
    if (relation.is_catalog) continue;
    const Relation* root = &relation;
    while (root->root != root->oid && inventory.relations.contains(root->root)) {
      root = &inventory.relations.at(root->root);
    }
    relation.root = root->oid;
    Family& family = families.try_emplace(root->oid, Family{root, root}).first->second;
    family.is_unmeasured |= relation.is_unmeasured;
    family.bytes += relation.total_bytes();
    if (relation.storage == Relation::Storage::kHeap && relation.spread != Spread::kReplicated) {
      const auto is_used = [](int64_t bytes) { return bytes > 0; };
      relation.padding = std::ranges::count_if(relation.parts, is_used) * inventory.page_bytes;
      family.padding += relation.padding;
    }
    if (relation.total_bytes() > family.largest->total_bytes()) family.largest = &relation;
    family.parts.resize(std::max(family.parts.size(), relation.parts.size()));
    for (size_t i = 0; i < relation.parts.size(); ++i) family.parts[i] += relation.parts[i];
  }
  for (auto& [oid, family] : families) inventory.families.push_back(std::move(family));
}

Inventory ReadOnce(Server& server, Gaps& gaps) {
  const pg::Result settings = server.connection.Query(
      "SELECT current_setting('block_size'), current_setting('autovacuum') = 'on', "
      "current_setting('track_counts') = 'on', pg_is_in_recovery()");
  if (settings[0].Bool(3)) {
    gaps.push_back({"a standby does not count dead or changed rows", "Connect to the primary."});
  }
  if (!settings[0].Bool(2)) {
    gaps.push_back({"track_counts is off, so reads and writes are not counted", "Turn it on."});
  }
  Inventory inventory{.page_bytes = settings[0].Int(0)};
  // Greenplum's never visits a user's tables, or in later releases only analyses them.
  const bool has_autovacuum = settings[0].Bool(1) && !server.is_greenplum();
  for (const pg::Row row : server.connection.Query(RelationsSql(server))) {
    Relation relation = ToRelation(row, inventory.page_bytes, has_autovacuum);
    inventory.relations.emplace(relation.oid, std::move(relation));
  }
  if (server.is_greenplum()) {
    MeasureOnGreenplum(server, inventory);
  } else {
    MeasureOnNodes(server, inventory, gaps);
  }

  std::vector<std::string> passed_over;
  for (auto& [oid, relation] : inventory.relations) {
    if (!relation.is_unmeasured) continue;
    static_cast<Usage&>(relation) = {};
    passed_over.push_back(relation.name.label());
  }
  if (!passed_over.empty()) {
    gaps.push_back({fmt::format("passed over {} that could not be measured without waiting: {}",
                                Count(std::ssize(passed_over), "table"), Some(passed_over)),
                    "Look again once they are unlocked, and every node answers.", true});
  }
  GatherFamilies(inventory);
  return inventory;
}

}  // namespace

Inventory ReadInventory(Server& server, Gaps& gaps) {
  // A table may be locked between the look at the locks and the look at its size.
  for (int tries_left = 2;; --tries_left) {
    gaps.clear();
    try {
      Inventory inventory = ReadOnce(server, gaps);
      const bool met_lock = std::ranges::any_of(gaps, [](const Gap& gap) {
        return gap.reason.find("lock timeout") != std::string::npos;  // On a worker.
      });
      if (!met_lock || tries_left == 0) return inventory;
    } catch (const pg::ServerError& error) {
      if (error.state() != "55P03" || tries_left == 0) throw;
    }
  }
}

}  // namespace caravan::health::doctor
