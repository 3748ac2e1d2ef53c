#include "warehouse/citus/citus.h"

#include <fmt/format.h>

#include <algorithm>

#include "warehouse/citus/cluster_snapshot.h"
#include "warehouse/citus/definitions.h"
#include "warehouse/citus/shard_sink.h"
#include "warehouse/postgres/copy_source.h"
#include "warehouse/postgres/router.h"

namespace caravan::citus {
namespace {

using Distribution = Definition::Distribution;

constexpr const char* kShards = "shards";
constexpr const char* kCoordinator = "coordinator";

/// Why a table has no shards to go to; empty if it has.
std::string WhyUnsharded(const Definition* definition) {
  if (definition == nullptr || !definition->is_table()) {
    return "only the coordinator can run a query or view";
  }
  if (definition->is_hashed()) return "";
  return definition->is_replicated() ? "it is a reference table" : "the table is not distributed";
}

using Distribute = decltype(postgres::Placement::distribute);

Distribute ByHash(const std::string& key, const std::string& colocate_with, int shards) {
  return [=](pg::Connection& session, const TableName& table) {
    session.Execute(shards > 0 ? fmt::format("SET citus.shard_count = {}", shards)
                               : "RESET citus.shard_count");
    session.Query("SELECT create_distributed_table($1, $2, colocate_with => $3)",
                  {table.sql(), key, colocate_with});
  };
}

void Replicate(pg::Connection& session, const TableName& table) {
  session.Query("SELECT create_reference_table($1)", {table.sql()});
}

/// Citus places the tables of such a schema itself.
bool IsInShardedSchema(pg::Connection& session, const TableName& table) {
  return !session.Query("SELECT pg_catalog.to_regclass('pg_catalog.pg_dist_schema')")[0].IsNull(
             0) &&
         !session
              .Query("SELECT 1 FROM pg_catalog.pg_dist_schema WHERE schemaid = to_regnamespace($1)",
                     {QuoteName(table.schema)})
              .empty();
}

/// Takes away what Citus cannot distribute.
void Simplify(const Table& table, Definition& definition) {
  for (const Column& column : table.columns) {
    if (column.type != "bigint") postgres::MakeSerial(definition, column.name);
  }
  auto& members = definition.members;
  const auto deeper = std::ranges::find_if(
      members, [](const Definition::Member& member) { return member.parent > 0; });
  const auto dropped = definition.is_replicated() ? members.begin() + 1 : deeper;
  if (members.front().partition_key.empty() || dropped == members.end()) return;
  definition.left_behind.emplace_back(
      definition.is_replicated() ? "partitions" : "partitions below the first level");
  members.erase(dropped, members.end());
  for (Definition::Member& member :
       std::span(members).subspan(definition.is_replicated() ? 0 : 1)) {
    member.partition_key.clear();
  }
}

/// The staging table can sit beside the target only if the join has their distribution column.
bool StagesBeside(const Table& target, const std::vector<std::string>& key) {
  const Definition& definition = *target.definition;
  return definition.is_hashed() && target.HasAll(definition.distribution.key) &&
         (key.empty() || std::ranges::count(key, definition.distribution.key.front()) > 0);
}

}  // namespace

Citus::Citus(pg::Connection connection, const warehouse::Access& access, Job& job)
    : Postgres(std::move(connection), access, job), workers_(address(), job) {
  mutable_dialect().read_layouts = ReadLayouts;
  mutable_dialect().read_sizes = ReadSizes;
  AdaptDefinitions(mutable_dialect());
}

postgres::Placement Citus::Place(Table& table, Definition& definition,
                                 const warehouse::LoadOptions& options) {
  Distribution& distribution = definition.distribution;
  if (IsInShardedSchema(first_session(), table.name)) {
    distribution = {};
    return PlaceOnHeap(definition, options);
  }
  const int shards =
      definition.on_greenplum || !options.distributed_by.empty() ? 0 : distribution.parts;
  std::vector<std::string> key = options.distributed_by;
  if (key.empty() && table.HasAll(distribution.key) && distribution.key.size() == 1) {
    key = distribution.key;
  }
  std::string neighbour = "default";
  if (!options.colocate_with.empty()) {
    const auto other = Describe(TableName::Parse(options.colocate_with));
    if (!other || !other->definition->is_hashed()) {
      throw Error(
          fmt::format("--colocate-with: there is no distributed table {}", options.colocate_with));
    }
    neighbour = other->name.sql();
    if (key.empty()) key = other->definition->distribution.key;
  }
  if (key.size() > 1) throw Error(ErrorKind::kUsage, "Citus distributes a table by one column");

  postgres::Placement placement = PlaceOnHeap(definition, options);
  if (options.reference || (key.empty() && definition.is_replicated())) {
    distribution = {Distribution::Kind::kReplicated};
    placement.distribute = Replicate;
  } else if (key.empty()) {
    distribution = {};
    job().Note(fmt::format(
        "{} is on the coordinator alone; --distributed-by or --reference spreads a new table",
        table.name.label()));
  } else {
    const std::string column = table.columns[table.Require(key.front())].name;
    const bool routable = first_session()
                              .Query(
                                  "SELECT current_setting('citus.shard_replication_factor') = '1' "
                                  "AND current_setting('server_encoding') = 'UTF8'")[0]
                              .Bool(0);
    distribution = {Distribution::Kind::kHashed, {column}, shards, routable};
    placement.distribute = ByHash(column, neighbour, shards);
  }
  if (placement.distribute) Simplify(table, definition);
  return placement;
}

postgres::Placement Citus::PlaceStaging(const Table& target, const std::vector<std::string>& key) {
  const Distribution& distribution = target.definition->distribution;
  if (distribution.kind == Distribution::Kind::kNone) return {};
  return {.distribute = StagesBeside(target, key)
                            ? ByHash(distribution.key.front(), target.name.sql(), 0)
                            : Replicate};
}

void Citus::PrepareToChange(pg::Connection& session, const Table& target) {
  // A foreign key to a reference table can be checked only over one connection to each worker.
  if (target.definition->is_replicated() && !target.definition->referrers.empty()) {
    session.Execute("SET LOCAL citus.multi_shard_modify_mode = sequential");
  }
}

std::string Citus::BuilderSettings() const { return ""; }

std::string Citus::ApplierSettings() const {
  // A transaction that has reached a shard without a connection cannot run ANALYZE or DDL on it.
  return "SET citus.enable_local_execution = off;" + Postgres::ApplierSettings();
}

void Citus::SetEverywhere(pg::Connection& session, const std::string& assignment) {
  session.ExecuteEach({"SET LOCAL citus.propagate_set_commands = local", "SET LOCAL " + assignment,
                       "SET LOCAL citus.propagate_set_commands = none"});
}

std::map<uint32_t, int64_t> Citus::CountWrites(pg::Connection& session,
                                               std::span<const uint32_t> relations) {
  const pg::Result shards = session.Query(R"(
      SELECT coalesce(shard_name(logicalrelid, shardid), relation::regclass::text), relation
      FROM unnest($1::oid[]) relation LEFT JOIN pg_catalog.pg_dist_shard ON logicalrelid = relation)",
                                          {postgres::NumberArray(relations)});
  const std::string ask = fmt::format(R"(
      SELECT array_agg({} ORDER BY place)::text
      FROM unnest({}::text[]) WITH ORDINALITY s(name, place), to_regclass(name) oid)",
                                      kWritesSql, QuoteLiteral(pg::ArrayLiteral(shards.Texts())));
  std::map<uint32_t, int64_t> counts;
  for (const auto row : session.Query(fmt::format(R"(
      SELECT place, max(writes)
      FROM (SELECT result FROM run_command_on_workers($1) WHERE success UNION ALL {}) nodes,
           unnest(result::bigint[]) WITH ORDINALITY w(writes, place)
      GROUP BY place)",
                                                  ask),
                                      {ask})) {
    counts[static_cast<uint32_t>(shards[static_cast<int>(row.Int(0)) - 1].Int(1))] += row.Int(1);
  }
  return counts;
}

Route Citus::ChooseLoadRoute(const Table& target, const std::vector<std::string>& key,
                             const warehouse::LoadOptions& options) {
  if (const std::string why = WhyUnsharded(target.definition.get()); !why.empty()) {
    return Choose(target.name.label(), why, "cannot be taken: " + why);
  }
  std::string preference;
  if (target.weight < postgres::kLargeTableBytes) {
    preference = "the rows are few";
  } else if (options.keeps_rejects && !postgres::IsJudgedHere(target)) {
    preference = "only there can a row that the server refuses be set aside";
  }
  std::string obstacle;
  if (!postgres::CanRoute(target.definition->distribution, target.columns)) {
    obstacle = "cannot tell which shard each row of this table belongs to";
  } else if (!StagesBeside(target, key)) {
    obstacle = "needs a merge's key to have the distribution column";
  }
  return Choose(target.name.label(), preference, obstacle);
}

Route Citus::Choose(const std::string& label, const std::string& preference, std::string obstacle) {
  const std::string& wanted = access().route;
  if (wanted == kCoordinator) return {kCoordinator, "as asked"};
  if (wanted != kShards && !preference.empty()) return {kCoordinator, preference};
  if (obstacle.empty()) obstacle = workers_.Obstacle();
  if (obstacle.empty()) return {kShards, "COPY on the workers' shards, side by side"};
  if (wanted == kShards) throw Error(fmt::format("{}: the route shards {}", label, obstacle));
  job().Note("large tables go through the coordinator, which is slow: shards " + obstacle);
  return {kCoordinator, "shards " + obstacle};
}

bool Citus::LoadsInPlace(const Route& route) const { return route.name != kShards; }

std::unique_ptr<Sink> Citus::OpenLoader(postgres::Load load, const Route& route) {
  const auto table = Describe(*(load.session ? load.session : load.pool->Acquire()), load.relation,
                              postgres::Detail::kColumns);
  if (!table) throw Error(load.label + " was just dropped");
  const Distribution& distribution = table->definition->distribution;
  // Citus has no shard for NULL.
  for (Column& column : load.columns) {
    column.not_null |= std::ranges::count(distribution.key, column.name) > 0;
  }
  if (route.name == kShards && postgres::CanRoute(distribution, load.columns)) {
    return OpenShardSink(std::move(load), distribution.key.front(), workers_, job());
  }
  // Two sessions could deadlock over the copies of a shard, which Citus writes to in turn.
  if (!load.session && distribution.kind != Distribution::Kind::kNone && !distribution.routable) {
    load.session = load.pool->Acquire();
  }
  return Postgres::OpenLoader(std::move(load), route);
}

std::shared_ptr<postgres::Snapshot> Citus::TakeSnapshot(
    pg::Connection leader, std::span<const postgres::Relation> relations,
    const postgres::Snapshot::Options& options) {
  std::vector<std::string> oids;
  for (const postgres::Relation& relation : relations) oids.push_back(std::to_string(relation.oid));
  std::vector<TableName> tables;
  bool any_sharded = false;
  bool all_local = true;
  for (const auto row : leader.Query(R"(
      SELECT nspname, relname, partmethod FROM pg_catalog.pg_class c
      JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
      LEFT JOIN pg_catalog.pg_dist_partition ON logicalrelid = c.oid
      WHERE c.oid = ANY($1::oid[]) AND relkind IN ('r', 'p') ORDER BY 1, 2)",
                                     {pg::ArrayLiteral(oids)})) {
    tables.push_back({row.Text(0), row.Text(1)});
    any_sharded |= row.Text(2) == "h";
    all_local &= row.IsNull(2);
  }
  if (tables.size() < relations.size() || relations.empty()) {
    job().Note(
        "a query or view sees each worker at its own moment, as Citus has no snapshot across them");
  }
  if (all_local) return Postgres::TakeSnapshot(std::move(leader), relations, options);

  const bool direct = any_sharded && access().route != kCoordinator && workers_.Obstacle().empty();
  auto pause = std::make_unique<WriterPause>(Connect(), tables, job());
  return std::make_shared<ClusterSnapshot>(std::move(pause), std::move(leader), relations, options,
                                           direct ? &workers_ : nullptr, job());
}

std::unique_ptr<warehouse::TableSource> Citus::OpenScan(postgres::Scan scan) {
  const std::string label = scan.table.definition ? scan.table.name.label() : "the query";
  std::string preference = WhyUnsharded(scan.table.definition.get());
  std::string obstacle = Clause("cannot be taken: {}", preference);
  if (preference.empty() && scan.bytes() < postgres::kLargeTableBytes) {
    preference = "the rows are few";
  }

  std::optional<std::vector<postgres::Scan>> pieces;
  const auto* const cluster = dynamic_cast<const ClusterSnapshot*>(scan.snapshot.get());
  if (obstacle.empty() && cluster != nullptr && access().route != kCoordinator &&
      (preference.empty() || access().route == kShards)) {
    pieces = cluster->Split(scan);
    if (!pieces && workers_.Obstacle().empty()) {
      obstacle = "cannot be taken: only the coordinator can choose these rows";
    }
  }
  const Route route = Choose(label, preference, obstacle);
  if (pieces) {
    return std::make_unique<postgres::CopySource>(std::move(scan), std::move(*pieces), route,
                                                  job());
  }
  return std::make_unique<postgres::CopySource>(std::move(scan), route, job());
}

}  // namespace caravan::citus
