#include "health/query/catalog.h"

#include <fmt/format.h>

#include "core/names.h"

namespace caravan::health::query {
namespace {

// The root, its number of leaves, and the key columns at any level, a row for each.
constexpr const char* kPartitioning = R"(
  SELECT root::text, (SELECT count(*) FROM pg_partition_tree(root) WHERE isleaf), a.attname
  FROM pg_partition_root($1::regclass) root
  CROSS JOIN pg_partition_tree(root) t
  JOIN pg_catalog.pg_partitioned_table p ON p.partrelid = t.relid
  LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = t.relid AND a.attnum = ANY (p.partattrs)
  GROUP BY root, a.attname)";

constexpr const char* kClassicPartitioning = R"(
  SELECT p.parrelid::regclass::text,
         (SELECT count(*) FROM pg_catalog.pg_partition level
          JOIN pg_catalog.pg_partition_rule r ON r.paroid = level.oid
          WHERE level.parrelid = p.parrelid AND NOT level.paristemplate AND NOT EXISTS (
            SELECT 1 FROM pg_catalog.pg_inherits WHERE inhparent = r.parchildrelid)),
         a.attname
  FROM pg_catalog.pg_partition p
  JOIN pg_catalog.pg_attribute a ON a.attrelid = p.parrelid AND a.attnum = ANY (p.paratts)
  WHERE NOT p.paristemplate AND p.parrelid IN (
    SELECT $1::regclass::oid UNION ALL
    SELECT level.parrelid FROM pg_catalog.pg_partition level
    JOIN pg_catalog.pg_partition_rule r ON r.paroid = level.oid
    WHERE r.parchildrelid = $1::regclass))";

constexpr const char* kNullFraction = R"(
  SELECT max(null_frac) FROM pg_catalog.pg_stats s
  JOIN pg_catalog.pg_namespace n ON n.nspname = s.schemaname
  JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = s.tablename
  WHERE c.oid = {}::regclass AND s.attname = {})";

double Number(const pg::Row& row, int column) {
  return std::strtod(row.Text(column).c_str(), nullptr);
}

}  // namespace

const Relation* Catalog::Find(const std::string& name) {
  auto found = relations_.find(name);
  if (found == relations_.end()) found = relations_.emplace(name, Read(name)).first;
  return found->second ? &*found->second : nullptr;
}

std::optional<Relation> Catalog::Read(const std::string& name) {
  const pg::Result columns = session_.Ask(R"(
    SELECT c.oid::regclass::text, greatest(c.reltuples, 0), a.attname, a.atttypid
    FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    WHERE c.oid = to_regclass($1))",
                                          {name});
  if (columns.empty()) return std::nullopt;
  Relation relation{
      .sql = columns[0].Text(0), .root = columns[0].Text(0), .rows = Number(columns[0], 1)};
  for (const pg::Row column : columns) relation.columns[column.Text(2)] = column.Int(3);
  ReadPartitioning(relation);
  if (session_.kind() != Kind::kCitus) return relation;
  for (const pg::Row row : session_.Ask(R"(
         SELECT column_to_column_name(logicalrelid, partkey), colocationid
         FROM pg_catalog.pg_dist_partition WHERE logicalrelid = $1::regclass AND partkey IS NOT NULL)",
                                        {relation.sql})) {
    relation.distribution_column = row.Text(0);
    relation.colocation = row.Int(1);
  }
  return relation;
}

void Catalog::ReadPartitioning(Relation& relation) {
  const bool is_classic = session_.version() < 120000;
  if (is_classic && session_.kind() != Kind::kGreenplum) return;
  for (const pg::Row row :
       session_.Ask(is_classic ? kClassicPartitioning : kPartitioning, {relation.sql})) {
    relation.root = row.Text(0);
    relation.partitions = row.Int(1);
    if (!row.IsNull(2)) relation.partition_key.insert(row.Text(2));
  }
}

double Catalog::NullFraction(const Relation& relation, const std::string& column) {
  const auto [known, is_new] = null_fractions_.try_emplace({relation.sql, column});
  if (!is_new) return known->second;
  if (!relation.distribution_column.empty()) {
    // Only the shards have statistics. Citus puts each one's name into the command with format().
    std::string literal;
    for (const char c : QuoteLiteral(column)) literal.append(c == '%' ? 2 : 1, c);
    return known->second =
               Number(session_.Ask(R"(
      SELECT avg(nullif(result, '')::float8) FROM run_command_on_shards($1::regclass, $2) WHERE success)",
                                   {relation.sql, fmt::format(kNullFraction, "%L", literal)})[0],
                      0);
  }
  for (const std::string& table : {relation.root, relation.sql}) {
    const pg::Result fraction =
        session_.Ask(fmt::format(kNullFraction, "$1", "$2"), {table, column});
    if (!fraction[0].IsNull(0)) return known->second = Number(fraction[0], 0);
  }
  return 0;
}

int64_t Catalog::Bytes(const Relation& relation) {
  return session_.Ask("SELECT pg_relation_size($1::regclass)", {relation.sql})[0].Int(0);
}

int64_t Catalog::WorkMemory() {
  if (!work_memory_) {
    work_memory_ =
        session_
            .Ask("SELECT setting::bigint * 1024 FROM pg_catalog.pg_settings WHERE name = $1",
                 {session_.kind() == Kind::kGreenplum ? "statement_mem" : "work_mem"})[0]
            .Int(0);
  }
  return *work_memory_;
}

}  // namespace caravan::health::query
