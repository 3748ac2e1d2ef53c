#include "health/doctor/statistics.h"

#include <fmt/ranges.h>

#include <set>

#include "health/doctor/exam.h"

namespace caravan::health::doctor {
namespace {

NodeQuery SamplesQuery(const Server& server, const std::vector<uint32_t>& oids) {
  // OFFSET makes it one lookup for each table. Greenplum does better with a plain join.
  const std::string from = fmt::format(R"(
      pg_catalog.unnest('{}'::oid[]) wanted JOIN pg_class c ON c.oid = wanted
      JOIN pg_namespace n ON n.oid = relnamespace,
      LATERAL (SELECT * FROM pg_stats WHERE schemaname = nspname AND tablename = relname {}) s)",
                                       OidArray(oids), server.is_greenplum() ? "" : "OFFSET 0");
  return {.columns = {"c.oid", "attname", "null_frac",
                      "CASE WHEN n_distinct < '0' THEN -n_distinct * reltuples ELSE n_distinct END",
                      "most_common_freqs[1]",
                      server.is_citus() ? "CASE WHEN most_common_freqs[1] >= '0.1' "
                                          "THEN (most_common_vals::text::text[])[1] END"
                                        : "''",
                      "avg_width"},
          .from = from,
          .where = "NOT inherited",
          .scope = server.is_citus() ? NodeQuery::Scope::kEverywhere : NodeQuery::Scope::kHere};
}

}  // namespace

const Columns* Statistics::Of(const Relation& relation) const {
  const auto found = relations.find(relation.oid);
  return found == relations.end() ? nullptr : &found->second;
}

Statistics ReadStatistics(Server& server, const Inventory& inventory, int64_t min_size,
                          Gaps& gaps) {
  std::set<uint32_t> largest;
  for (const Family& family : inventory.families) {
    if (family.bytes >= min_size) largest.insert(family.largest->oid);
  }
  std::vector<uint32_t> oids;
  std::set<uint32_t> sample_oids;
  std::map<std::pair<std::string, int64_t>, uint32_t> sampled;
  std::vector<std::string> hidden;
  for (const auto& [oid, relation] : inventory.relations) {
    if (relation.total_bytes() < min_size && !largest.contains(oid)) continue;
    if (!relation.is_readable) {
      if (!relation.is_catalog) hidden.push_back(relation.name.label());
      continue;
    }
    oids.push_back(oid);
    sample_oids.insert(relation.sample.oid);
    sampled[{relation.sample.node, relation.sample.oid}] = oid;
  }
  if (!hidden.empty()) {
    gaps.push_back({fmt::format("this role may not read the statistics of {}: {}",
                                Count(std::ssize(hidden), "table"), Some(hidden)),
                    "Connect as a role that may select from them.", true});
  }

  Statistics statistics;
  std::map<std::pair<uint32_t, std::string>, ColumnFacts*> by_name;
  for (const pg::Row row : server.connection.Query(R"(
      SELECT attrelid, attnum, attname, format_type(atttypid, NULL)
      FROM unnest($1::oid[]) wanted JOIN pg_attribute ON attrelid = wanted
      WHERE attnum > 0 AND NOT attisdropped)",
                                                   {OidArray(oids)})) {
    const auto oid = static_cast<uint32_t>(row.Int(0));
    ColumnFacts& column = statistics.relations[oid][static_cast<int>(row.Int(1))];
    column = {row.Text(2), row.Text(3)};
    by_name[{oid, column.name}] = &column;
  }
  const NodeRows samples =
      AskNodes(server, SamplesQuery(server, {sample_oids.begin(), sample_oids.end()}), gaps);
  for (const NodeRow& row : samples) {
    const auto owner = sampled.find({row.node, row.Int(0)});
    if (owner == sampled.end()) continue;
    const auto found = by_name.find({owner->second, row.Text(1)});
    if (found == by_name.end()) continue;
    ColumnFacts& column = *found->second;
    column = {column.name,  column.type,  true,        Real(row, 2),
              Real(row, 3), Real(row, 4), row.Text(5), static_cast<int>(row.Int(6))};
  }
  // A silent worker's tables must not pass for never analysed.
  for (const auto& [sample, oid] : sampled) {
    if (samples.silent.contains(sample.first)) statistics.relations.erase(oid);
  }
  return statistics;
}

std::string OidArray(const std::vector<uint32_t>& oids) {
  return fmt::format("{{{}}}", fmt::join(oids, ","));
}

}  // namespace caravan::health::doctor
