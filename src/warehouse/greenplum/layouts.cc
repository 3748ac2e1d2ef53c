#include "warehouse/greenplum/layouts.h"

#include <fmt/format.h>

#include <map>

#include "warehouse/greenplum/classic_partitions.h"
#include "warehouse/greenplum/proofs.h"

namespace caravan::greenplum {
namespace {

using Distribution = Definition::Distribution;

struct Layout {
  Distribution distribution;
  std::string kind_of_storage;  // As options. Greenplum 6 has them among the others.
  bool is_external = false;
};

std::map<uint32_t, Layout> ReadRelations(pg::Connection& session, const Cluster& cluster,
                                         const std::string& oids) {
  const char* const storage = cluster.has_classic_partitions ? "NULL, relstorage = 'x'" : R"(
      (SELECT CASE amname WHEN 'ao_row' THEN 'appendonly=true'
                          WHEN 'ao_column' THEN 'appendonly=true, orientation=column' END
       FROM pg_am a WHERE a.oid = relam), false)";
  std::map<uint32_t, Layout> layouts;
  for (const auto row : session.Query(fmt::format(R"(
      SELECT c.oid, policytype, numsegments,
             (SELECT string_agg(quote_ident(attname), ',' ORDER BY place)
              FROM unnest(distkey::int2[]) WITH ORDINALITY part(number, place)
              JOIN pg_attribute ON attrelid = c.oid AND attnum = number),
             NOT EXISTS (SELECT 1 FROM pg_opclass o
                         WHERE o.oid = ANY(distclass::oid[]) AND NOT opcdefault), {}
      FROM pg_class c LEFT JOIN gp_distribution_policy ON localoid = c.oid
      WHERE c.oid = ANY($1::oid[]))",
                                                  storage),
                                      {oids})) {
    Layout& layout = layouts[static_cast<uint32_t>(row.Int(0))];
    layout = {{.parts = static_cast<int>(row.Int(2)), .routable = row.Bool(4) && cluster.is_utf8},
              row.Text(5),
              row.Bool(6)};
    if (row.IsNull(1)) continue;
    Distribution& distribution = layout.distribution;
    if (!row.IsNull(3)) distribution.key = ParseNameList(row.Text(3));
    distribution.kind =
        distribution.key.empty() ? Distribution::Kind::kRandom : Distribution::Kind::kHashed;
    if (row.Text(1) == "r") distribution.kind = Distribution::Kind::kReplicated;
  }
  return layouts;
}

void ReadEncodings(pg::Connection& session, std::span<postgres::Draft> drafts,
                   const std::string& oids) {
  std::map<uint32_t, Definition*> by_oid;
  for (const postgres::Draft& draft : drafts) {
    by_oid[draft.definition->oid] = draft.definition.get();
  }
  for (const auto row : session.Query(R"(
      SELECT attrelid, attname, array_to_string(e.attoptions, ', ')
      FROM pg_attribute_encoding e JOIN pg_attribute USING (attrelid, attnum)
      WHERE attrelid = ANY($1::oid[]) AND NOT attisdropped)",
                                      {oids})) {
    const auto table = by_oid.find(static_cast<uint32_t>(row.Int(0)));
    if (table != by_oid.end()) table->second->rules[row.Text(1)].encoding = row.Text(2);
  }
}

void ReadLayouts(const Cluster& cluster, pg::Connection& session,
                 std::span<postgres::Draft> drafts) {
  const std::string oids = postgres::MemberOids(drafts);
  auto layouts = ReadRelations(session, cluster, oids);
  for (const postgres::Draft& draft : drafts) {
    Definition& definition = *draft.definition;
    definition.on_greenplum = true;
    Distribution& distribution = definition.distribution = layouts[definition.oid].distribution;
    for (Definition::Member& member : definition.members) {
      const Layout& layout = layouts[member.oid];
      member.storage = layout.kind_of_storage.empty()
                           ? member.storage
                           : layout.kind_of_storage + Clause(", {}", member.storage);
      if (!layout.kind_of_storage.empty()) member.method.clear();
      if (layout.is_external) member.kind = 'f';
      // During an expansion, each partition moves to the new segments in its turn.
      if (layout.distribution.parts != distribution.parts ||
          layout.distribution.key != distribution.key) {
        distribution.routable = false;
      }
    }
  }
  ReadEncodings(session, drafts, oids);
  if (cluster.has_classic_partitions) ReadClassicPartitions(session, drafts);
}

/// One trip to the segments for all the tables, each of which has the same OID everywhere.
void ReadSizes(pg::Connection& session, std::span<postgres::Draft> drafts) {
  // Compressed storage hides how much there is to move; a quarter is usual.
  postgres::SetSizes(session.Query(R"(
      SELECT oid, sum(pg_relation_size(oid) * CASE WHEN reloptions::text ~ 'compress' THEN 4 ELSE 1 END
                      + CASE reltoastrelid WHEN 0 THEN 0 ELSE pg_relation_size(reltoastrelid) END)
      FROM gp_dist_random('pg_catalog.pg_class') WHERE oid = ANY($1::oid[]) AND relkind IN ('r', 'm')
      GROUP BY oid)",
                                   {postgres::MemberOids(drafts)}),
                     drafts);
}

}  // namespace

Cluster Cluster::Of(pg::Connection& session) {
  const pg::Result result = session.Query(R"(
    SELECT count(*), min(address), pg_catalog.to_regclass('pg_catalog.pg_partition_rule') IS NOT NULL,
           current_setting('server_encoding') = 'UTF8', current_setting('gp_use_legacy_hashops')::bool,
           current_user, rolsuper OR rolcreaterextgpfd, rolsuper OR rolcreatewextgpfd,
           rolsuper OR EXISTS (SELECT 1 FROM pg_catalog.pg_roles WHERE pg_has_role(oid, 'USAGE')
                                                AND rolname = 'pg_execute_server_program')
    FROM pg_catalog.gp_segment_configuration, pg_catalog.pg_roles
    WHERE role = 'p' AND content >= 0 AND rolname = current_user
    GROUP BY rolsuper, rolcreaterextgpfd, rolcreatewextgpfd)");
  if (result.empty()) {
    throw Error("this is a segment of a Greenplum cluster", "connect to the coordinator");
  }
  const pg::Row row = result[0];
  return {static_cast<int>(row.Int(0)),
          row.Text(1),
          row.Bool(2),
          row.Bool(3),
          row.Bool(4),
          row.Text(5),
          row.Bool(6),
          row.Bool(7),
          row.Bool(8)};
}

void AdaptDialect(const Cluster& cluster, postgres::Dialect& dialect) {
  dialect.is_heap = "false";  // Each segment has ctids of its own.
  dialect.bytes = "0";
  if (cluster.has_classic_partitions) {
    dialect.is_partition = "c.oid IN (SELECT parchildrelid FROM pg_catalog.pg_partition_rule)";
    dialect.is_stored = "relstorage <> 'x'";
  }
  dialect.read_sizes = ReadSizes;
  dialect.read_proofs = ReadProofs;
  dialect.read_layouts = [cluster](pg::Connection& session, std::span<postgres::Draft> drafts) {
    ReadLayouts(cluster, session, drafts);
  };
}

std::string DistributionSql(const Distribution& distribution) {
  if (distribution.kind == Distribution::Kind::kReplicated) return "DISTRIBUTED REPLICATED";
  return distribution.key.empty()
             ? "DISTRIBUTED RANDOMLY"
             : fmt::format("DISTRIBUTED BY ({})", QuoteNames(distribution.key));
}

}  // namespace caravan::greenplum
