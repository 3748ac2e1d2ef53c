#include "warehouse/greenplum/greenplum.h"

#include <fmt/format.h>

#include <algorithm>

#include "warehouse/greenplum/classic_partitions.h"
#include "warehouse/greenplum/definitions.h"
#include "warehouse/greenplum/programs.h"
#include "warehouse/greenplum/proofs.h"
#include "warehouse/greenplum/segment_sink.h"
#include "warehouse/greenplum/segment_source.h"
#include "warehouse/postgres/router.h"

namespace caravan::greenplum {
namespace {

using Distribution = Definition::Distribution;

}  // namespace

Greenplum::Greenplum(pg::Connection connection, const warehouse::Access& access, Job& job)
    : Postgres(std::move(connection), access, job),
      cluster_(Cluster::Of(first_session())),
      routes_(cluster_, first_session(), access, job) {
  AdaptDialect(cluster_, mutable_dialect());
  AdaptDefinitions(mutable_dialect());
}

postgres::Placement Greenplum::Place(Table& table, Definition& definition,
                                     const warehouse::LoadOptions& options) {
  if (!options.colocate_with.empty()) {
    throw Error(ErrorKind::kUsage, "--colocate-with is for Citus",
                "on Greenplum, tables with keys of the same types are together");
  }
  Distribute(table, definition, options);
  AdaptStorage(definition, !options.with.empty());
  definition.on_greenplum = true;
  if (dialect().version < 120000) {
    for (Column& column : table.columns) {
      postgres::MakeSerial(definition, column.name);
      if (!std::exchange(column.generated, false)) continue;
      definition.rules[column.name].expression.clear();
      definition.left_behind.push_back(fmt::format("how {} is generated", Excerpt(column.name)));
    }
  }
  postgres::Placement placement{postgres::QuoteStorageOptions(options.with),
                                DistributionSql(definition.distribution)};
  if (!definition.classic_partitions.empty()) {
    placement.distribute = std::bind_front(RequireRoomForPartitionNames, table.name);
  }
  return placement;
}

void Greenplum::Distribute(const Table& table, Definition& definition,
                           const warehouse::LoadOptions& options) {
  Distribution& distribution = definition.distribution;
  const std::vector<std::string>& given = options.distributed_by;
  if (options.reference) {
    distribution = {Distribution::Kind::kReplicated};
  } else if (given.size() == 1 && !table.Find(given[0]) &&
             (ToLower(given[0]) == "random" || ToLower(given[0]) == "randomly")) {
    distribution = {Distribution::Kind::kRandom};
  } else if (!given.empty()) {
    distribution = {Distribution::Kind::kHashed, table.Select(given).column_names()};
  } else if (distribution.kind == Distribution::Kind::kNone || !table.HasAll(distribution.key)) {
    // Only a key that is unique is sure to spread evenly.
    const bool has_key = !table.primary_key.empty();
    distribution = {has_key ? Distribution::Kind::kHashed : Distribution::Kind::kRandom,
                    table.primary_key};
    job().Note(
        fmt::format("{} is {}, {}; --distributed-by chooses otherwise", table.name.label(),
                    DistributionSql(distribution),
                    has_key ? "its primary key" : "since it has no key that is sure not to skew"));
  }
  distribution.parts = cluster_.segments;
  distribution.routable = cluster_.is_utf8 && !cluster_.hashes_the_old_way;
}

void Greenplum::AdaptStorage(Definition& definition, bool overridden) const {
  if (!definition.on_greenplum && !definition.root().storage.empty()) {
    definition.left_behind.emplace_back("storage options");
  }
  if (!definition.on_greenplum || overridden) {
    for (Definition::Member& member : definition.members) member.method = member.storage = "";
    for (auto& [column, rules] : definition.rules) rules.encoding.clear();
  }
  const bool declarative = !definition.root().partition_key.empty();
  if (!cluster_.has_classic_partitions) {
    if (declarative) definition.classic_partitions.clear();
    return;
  }
  // The source's own clause would bring each partition's storage with it.
  if (declarative && (definition.classic_partitions.empty() || overridden)) {
    definition.classic_partitions = ToClassicPartitions(definition.members);
    if (definition.classic_partitions.empty()) {
      definition.left_behind.emplace_back("partitions of a kind that Greenplum 6 lacks");
    }
  }
  definition.members.front().partition_key.clear();
}

postgres::Placement Greenplum::PlaceStaging(const Table& target,
                                            const std::vector<std::string>& key) {
  Distribution distribution = target.definition->distribution;
  if (!target.HasAll(distribution.key)) {
    distribution = {key.empty() ? Distribution::Kind::kRandom : Distribution::Kind::kHashed, key};
  }
  if (distribution.kind != Distribution::Kind::kHashed) {
    distribution = {Distribution::Kind::kRandom};
  }
  // Greenplum never drops a temporary table whose session ends inside a transaction.
  return {.distribution = DistributionSql(distribution), .may_be_temporary = false};
}

std::string Greenplum::BuilderSettings() const {
  return "SET gp_autostats_mode = none";  // The table is analysed when it is complete.
}

std::map<uint32_t, std::string> Greenplum::ReadWitnesses(pg::Connection& session,
                                                         std::span<const uint32_t> relations) {
  return ReadModcounts(session, relations);
}

std::map<uint32_t, int64_t> Greenplum::CountWrites(pg::Connection& session,
                                                   std::span<const uint32_t> relations) {
  std::map<uint32_t, int64_t> counts;
  for (const auto row : session.Query(fmt::format(R"(
      SELECT localoid, CASE policytype WHEN 'r' THEN most ELSE total END
      FROM (SELECT oid, sum({0}) AS total, max({0}) AS most
            FROM gp_dist_random('pg_catalog.pg_class') WHERE oid = ANY($1::oid[]) GROUP BY oid) c
      JOIN pg_catalog.gp_distribution_policy ON localoid = c.oid)",
                                                  kWritesSql),
                                      {postgres::NumberArray(relations)})) {
    counts[static_cast<uint32_t>(row.Int(0))] = row.Int(1);
  }
  return counts;
}

Route Greenplum::ChooseLoadRoute(const Table& target, const std::vector<std::string>& /*key*/,
                                 const warehouse::LoadOptions& options) {
  if (access().on_segments != nullptr) return ProgramRoute(cluster_);
  const Definition& definition = *target.definition;
  Need need{.label = target.name.label(), .loading = true};
  if (target.weight < postgres::kLargeTableBytes) {
    need.prefers_coordinator = "the rows are few";
  } else if (options.keeps_rejects && !postgres::IsJudgedHere(target)) {
    need.prefers_coordinator = "only there can a row that the server refuses be set aside";
  } else if (definition.is_replicated()) {
    need.prefers_coordinator = "the table is replicated";
  }
  // COPY ON SEGMENT leaves each row where it arrives.
  if (definition.is_replicated()) {
    need.against_segments = "cannot load a replicated table";
  } else if (definition.distribution.parts != cluster_.segments ||
             (definition.is_hashed() &&
              !postgres::CanRoute(definition.distribution, target.columns))) {
    need.against_segments = "cannot tell which segment each row of this table belongs to";
  }
  return routes_.Choose(need);
}

std::unique_ptr<Sink> Greenplum::OpenLoader(postgres::Load load, const Route& route) {
  load.as_text = true;
  if (route.name == kCoordinator) return Postgres::OpenLoader(std::move(load), route);
  if (!load.session) load.session = load.pool->Acquire();
  if (auto* work = access().on_segments) return OpenProgramSink(std::move(load), cluster_, *work);
  const auto table = Describe(*load.session, load.relation, postgres::Detail::kColumns);
  if (!table) throw Error(load.label + " was just dropped");
  return OpenSegmentSink(std::move(load), table->definition->distribution, route,
                         routes_.endpoint(), job());
}

std::shared_ptr<postgres::Snapshot> Greenplum::TakeSnapshot(
    pg::Connection leader, std::span<const postgres::Relation> relations,
    const postgres::Snapshot::Options& options) {
  return Postgres::TakeSnapshot(std::move(leader), relations,
                                // A segment's processes may have been replaced since this was first
                                // set, and new ones lack it.
                                {.settings = options.settings + "SET extra_float_digits = 3;",
                                 // Older releases export only the coordinator's part of a snapshot,
                                 // and the segments work side by side under one session anyway.
                                 .shared = false,
                                 .writable = true});
}

std::unique_ptr<warehouse::TableSource> Greenplum::OpenScan(postgres::Scan scan) {
  const Definition* const definition = scan.table.definition.get();
  if (definition != nullptr) {
    scan.whole.copyable = cluster_.has_classic_partitions && definition->is_partitioned() &&
                          std::ranges::all_of(scan.parts, &postgres::Scan::Part::copyable);
    scan.Join();
  }
  if (auto* work = access().on_segments) {
    return OpenProgramSource(std::move(scan), cluster_, *work, job());
  }
  Need need{.label = definition != nullptr ? scan.table.name.label() : "the query"};
  if (scan.bytes() < postgres::kLargeTableBytes) {
    need.prefers_coordinator = "the rows are few";
  } else if (definition != nullptr && definition->is_replicated()) {
    need.prefers_coordinator = "the table is replicated";
  } else if (scan.sorted) {
    need.prefers_coordinator = "the coordinator must order or finish the rows";
  }
  const Route route = routes_.Choose(need);
  const bool may_be_ordered =
      scan.sorted && ToLower(scan.SelectSql()).find("order") != std::string::npos;
  if (may_be_ordered && (route.name != kCoordinator || scan.query.empty())) {
    job().Note("any ORDER BY holds only for a --query as it stands, through the coordinator");
  }
  if (route.name == kCoordinator)
    return std::make_unique<postgres::CopySource>(std::move(scan), route, job());

  return OpenSegmentSource(std::move(scan), route, routes_.endpoint(), job());
}

}  // namespace caravan::greenplum
