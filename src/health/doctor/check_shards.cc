#include <algorithm>
#include <set>

#include "health/doctor/checks.h"
#include "health/doctor/exam.h"
#include "health/doctor/statistics.h"

namespace caravan::health::doctor {
namespace {

std::string IsolateSql(const Relation& table, const std::string& tenant) {
  return Comment("Give it a shard of its own, which caravan rebalance can then move.") +
         fmt::format("SELECT isolate_tenant_to_new_shard({}, {}, 'CASCADE');",
                     QuoteLiteral(table.name.sql()), QuoteLiteral(tenant));
}

/// By co-location group.
std::map<int64_t, const Family*> LargestTables(const Inventory& inventory) {
  std::map<int64_t, const Family*> largest;
  for (const Family& family : inventory.families) {
    if (family.root->spread != Relation::Spread::kHashed) continue;
    const Family*& entry = largest[family.root->colocation];
    if (entry == nullptr || family.bytes > entry->bytes) entry = &family;
  }
  return largest;
}

void FindLargeTenants(Exam& exam, const std::map<int64_t, const Family*>& groups) {
  const Statistics& statistics = exam.statistics();
  for (const auto& [group, family] : groups) {
    const Relation& table = *family->largest;
    const Columns* const columns = statistics.Of(table);
    if (columns == nullptr || !columns->contains(table.key.front())) continue;
    const ColumnFacts& key = columns->at(table.key.front());
    const size_t place = std::ranges::max_element(table.parts) - table.parts.begin();
    const double share = key.top_share * Ratio(table.sample.bytes, table.total_bytes());
    if (key.top_value.empty() || table.shards.at(place).is_isolated || share < 0.1 ||
        share * static_cast<double>(table.parts.size()) < 3) {
      continue;
    }
    exam.Find(
        {.object = fmt::format("tenant {} of {}", key.top_value, family->root->name.label()),
         .severity = WarningIf(share >= 0.3),
         .evidence = fmt::format("It has about {} of the {} in {}, all in shard {}{}.",
                                 Percent(share), Bytes(table.total_bytes()), table.name.label(),
                                 table.shards[place].id, On(table.shards[place].node)),
         .fix = IsolateSql(*family->root, key.top_value),
         .weight = share});
  }
}

void FindBusyTenants(Exam& exam, const std::map<int64_t, const Family*>& groups) {
  const pg::Result may = exam.Ask(R"(
      SELECT current_setting('citus.stat_tenants_track', true), current_user,
             has_table_privilege(to_regclass('citus_stat_tenants'), 'SELECT'))");
  if (may[0].Text(0) != "all") {
    return exam.gaps.push_back({"the queries of each tenant are not counted",
                                Comment("On each node, from Citus 11.3:") +
                                    "ALTER SYSTEM SET citus.stat_tenants_track = 'all';\n"
                                    "SELECT pg_reload_conf();"});
  }
  if (!may[0].Bool(2)) {
    return exam.gaps.push_back({"this role cannot see the queries of each tenant",
                                fmt::format("GRANT pg_monitor TO {};", QuoteName(may[0].Text(1)))});
  }
  std::vector<Measure::Bar> bars;
  for (const pg::Row row : exam.Ask(R"(
      SELECT colocation_id, tenant_attribute, queries, sum(queries) OVER (), count(*) OVER ()
      FROM (SELECT colocation_id, tenant_attribute,
                   sum(query_count_in_this_period + query_count_in_last_period) AS queries
            FROM citus_stat_tenants(true) GROUP BY 1, 2) tenants WHERE queries > 0)")) {
    if (!groups.contains(row.Int(0))) continue;
    const Relation& table = *groups.at(row.Int(0))->root;
    const std::string object = fmt::format("tenant {} of {}", row.Text(1), table.name.label());
    bars.push_back({object, Real(row, 2)});
    const double share = Ratio(row.Int(2), row.Int(3));
    if (row.Int(2) < 100 || share < 0.3 || share * Real(row, 4) < 3) continue;
    // At most three tenants get here.
    const int64_t id = exam.Ask("SELECT get_shard_id_for_distribution_column($1::regclass, " +
                                    QuoteLiteral(row.Text(1)) + ")",
                                {std::to_string(table.oid)})[0]
                           .Int(0);
    const auto shard = std::ranges::find(table.shards, id, &Shard::id);
    if (shard == table.shards.end() || shard->is_isolated) continue;
    exam.Find(
        {.object = object,
         .severity = Severity::kWarning,
         .evidence = fmt::format("It ran {} of the last {} queries of {} ({}), all in shard {}{}.",
                                 Count(row.Int(2)), Count(row.Int(3)), Count(row.Int(4), "tenant"),
                                 Percent(share), id, On(shard->node)),
         .fix = IsolateSql(table, row.Text(1)),
         .weight = share});
  }
  exam.DrawLargest("Recent queries", Measure::Unit::kCount, bars);
}

}  // namespace

void CheckUnevenNodes(Exam& exam) {
  const Inventory& inventory = exam.inventory();
  std::vector<Measure::Bar> nodes;
  double total = 0;
  for (const std::string& node :
       exam.Ask(fmt::format("SELECT {} FROM pg_dist_node WHERE noderole = 'primary' AND isactive "
                            "AND shouldhaveshards",
                            kCitusNodeName))
           .Texts()) {
    const auto bytes = inventory.node_bytes.find(node);
    nodes.push_back({exam.NameOf(node),
                     bytes == inventory.node_bytes.end() ? 0 : static_cast<double>(bytes->second)});
    total += nodes.back().value;
  }
  // Sizes that are missing would make the others look large.
  const auto is_unmeasured = [](const Family& family) {
    return family.is_unmeasured && !family.root->shards.empty();
  };
  if (total == 0 || std::ranges::any_of(inventory.families, is_unmeasured)) return;
  exam.DrawLargest("Shards by node", Measure::Unit::kBytes, nodes);
  const auto [least, most] = std::ranges::minmax(nodes, {}, &Measure::Bar::value);
  const double mean = Ratio(total, nodes.size());
  const bool is_uneven = most.value >= 1.25 * mean || least.value <= 0.5 * mean;
  if (!is_uneven || most.value - least.value < 2 * static_cast<double>(exam.options.min_size))
    return;
  exam.Find({.object = most.label,
             .severity = Severity::kWarning,
             .evidence = fmt::format("It has {} of shards, {:.2f} times the mean, while {} has {}.",
                                     Bytes(static_cast<int64_t>(most.value)), most.value / mean,
                                     least.label, Bytes(static_cast<int64_t>(least.value))),
             .fix = "caravan rebalance " + ShellWord(exam.server.label)});
}

void CheckHotTenants(Exam& exam) {
  const auto groups = LargestTables(exam.inventory());
  if (groups.empty()) return;
  FindLargeTenants(exam, groups);
  FindBusyTenants(exam, groups);
}

void CheckUnmovableShards(Exam& exam) {
  constexpr int64_t kSlowToMove = int64_t{1} << 30;
  std::vector<std::string> without_decoding;
  for (const NodeRow& row : exam.AskNodes({.columns = {"setting"},
                                           .from = "pg_settings",
                                           .where = "name = 'wal_level' AND setting <> 'logical'",
                                           .scope = NodeQuery::Scope::kElsewhere})) {
    without_decoding.push_back(row.node);
  }
  if (!without_decoding.empty()) {
    exam.Find({.object = "wal_level",
               .evidence = fmt::format("It is not logical on {}, so writes stop while a shard "
                                       "moves from there.",
                                       Some(without_decoding)),
               .fix = Comment("On each of them, and then restart it:") +
                      "ALTER SYSTEM SET wal_level = logical;",
               .weight = 1e30});
  }

  const Inventory& inventory = exam.inventory();
  std::map<int, int64_t> group_bytes;
  for (const Family& family : inventory.families)
    group_bytes[family.root->colocation] += family.bytes;
  for (const pg::Row row : exam.Ask(R"(
      SELECT c.oid, relpersistence = 'u'
      FROM pg_dist_partition JOIN pg_class c ON c.oid = logicalrelid
      WHERE relkind = 'r' AND repmodel = 's' AND colocationid <> 0
        AND (relpersistence = 'u' OR (relreplident <> 'f' AND NOT EXISTS (
          SELECT FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indimmediate
            AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END))))")) {
    const auto found = inventory.relations.find(static_cast<uint32_t>(row.Int(0)));
    if (found == inventory.relations.end()) continue;
    const Relation& table = found->second;
    const int64_t held = group_bytes[table.colocation];
    exam.Find(
        {.object = table.name.label(),
         .severity = WarningIf(held >= kSlowToMove),
         .evidence = fmt::format(
             "It {}, so writes stop while one of its shards moves. That "
             "holds for its whole co-location group, of {}.",
             row.Bool(1) ? "is unlogged" : "has no primary key or other replica identity",
             Bytes(held)),
         .fix = row.Bool(1)
                    ? fmt::format("ALTER TABLE {} SET LOGGED;", table.name.sql())
                    : Comment("Better still, add a primary key with the distribution column.") +
                          fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL;", table.name.sql()),
         .weight = static_cast<double>(table.total_bytes())});
  }
}

}  // namespace caravan::health::doctor
