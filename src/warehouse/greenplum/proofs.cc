#include "warehouse/greenplum/proofs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

namespace caravan::greenplum {
namespace {

constexpr size_t kMostInOneQuery = 250;  // The parser recurses at each UNION.

/// TRUNCATE, a rewrite or a new table starts the counters again, so they count only beside these.
constexpr const char* kIdentities = R"(
  SELECT c.oid, format('%I.%I', nspname, s.relname),
         format('%s/%s/%s', c.oid, c.relfilenode, extract(epoch FROM changed)::numeric(20, 6))
  FROM pg_catalog.pg_appendonly
  JOIN pg_catalog.pg_class c ON c.oid = relid
  JOIN pg_catalog.pg_class s ON s.oid = segrelid
  JOIN pg_catalog.pg_namespace n ON n.oid = s.relnamespace
  LEFT JOIN (SELECT objid, max(statime) AS changed FROM pg_catalog.pg_stat_last_operation
             WHERE classid = 'pg_catalog.pg_class'::regclass
               AND staactionname IN ('CREATE', 'ALTER', 'TRUNCATE')
             GROUP BY objid) operation ON objid = c.oid
  WHERE c.oid = ANY($1::oid[])
    AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(s.oid, 'SELECT'))";

struct Counted {
  uint32_t oid = 0;
  std::string counters;  // The relation that has a row for each segment file.
};

/// Of every file's counters, which a sum could hide a change in.
constexpr std::string_view kDigest = R"(
  md5(string_agg(segment || ':' || segno || ':' || modcount || ':' || tupcount,
                 ',' ORDER BY segment, segno)))";

void AddCounters(pg::Connection& session, std::span<const Counted> relations, bool on_segments,
                 std::string_view digest, std::map<uint32_t, std::string>& proofs) {
  std::vector<std::string> selects;
  for (const auto& [oid, counters] : relations) {
    selects.push_back(fmt::format(
        "SELECT {}::bigint AS relation, gp_segment_id AS segment, segno, modcount, tupcount FROM "
        "{}",
        oid, on_segments ? fmt::format("gp_dist_random({})", QuoteLiteral(counters)) : counters));
  }
  for (const auto row :
       session.Query(fmt::format("SELECT relation, {} FROM ({}) files GROUP BY relation", digest,
                                 fmt::join(selects, " UNION ALL ")))) {
    proofs.at(static_cast<uint32_t>(row.Int(0))) += (on_segments ? "/s" : "/c") + row.Text(1);
  }
}

std::map<uint32_t, std::string> Read(pg::Connection& session, const std::string& oids,
                                     std::string_view digest, bool with_segments) {
  std::map<uint32_t, std::string> proofs;
  std::vector<Counted> relations;
  for (const auto row : session.Query(kIdentities, {oids})) {
    const auto oid = static_cast<uint32_t>(row.Int(0));
    relations.push_back({oid, row.Text(1)});
    proofs[oid] = row.Text(2);
  }
  for (std::span<const Counted> rest = relations; !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), kMostInOneQuery));
    // Greenplum 6 counts a DELETE on the coordinator, and 7 counts nothing there.
    AddCounters(session, some, false, digest, proofs);
    if (with_segments) AddCounters(session, some, true, digest, proofs);
    rest = rest.subspan(some.size());
  }
  return proofs;
}

}  // namespace

std::map<uint32_t, std::string> ReadProofs(pg::Connection& session,
                                           std::span<const postgres::Draft> drafts) {
  return Read(session, postgres::MemberOids(drafts), kDigest, true);
}

std::map<uint32_t, std::string> ReadModcounts(pg::Connection& session,
                                              std::span<const uint32_t> relations) {
  // In Greenplum 6 the coordinator counts every write, and the segments each VACUUM too.
  return Read(session, postgres::NumberArray(relations), "sum(modcount)",
              session.server_version() >= 120000);
}

}  // namespace caravan::greenplum
