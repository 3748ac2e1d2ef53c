#include "rebalance/rebalance.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "core/units.h"
#include "pg/url.h"
#include "rebalance/files.h"
#include "rebalance/greenplum.h"
#include "rebalance/notes.h"

namespace caravan::rebalance {
namespace {

Node& NodeNamed(Cluster& cluster, const std::string& name) {
  std::vector<Node*> on_host;
  std::vector<std::string> names;
  for (Node& node : cluster.nodes) {
    if (node.name == name) return node;
    if (node.name.substr(0, node.name.rfind(':')) == name) on_host.push_back(&node);
    names.push_back(node.name);
  }
  if (on_host.size() == 1) return *on_host.front();
  throw Error(ErrorKind::kUsage,
              fmt::format("{} {}", Excerpt(name),
                          on_host.empty() ? "is not a node of the cluster" : "has several nodes"),
              fmt::format("its nodes are {}", fmt::join(names, ", ")));
}

/// `places` leads from a shard's id to its shard group.
void Adjust(Cluster& cluster, const ShardOptions& options,
            const std::map<std::string, int>& places) {
  Settings& settings = cluster.settings;
  settings.balance = options.balance;
  settings.measure = options.measure.value_or(settings.measure);
  settings.base_cost = options.base_cost.value_or(settings.base_cost);
  settings.threshold = options.threshold.value_or(settings.threshold);
  settings.improvement = options.improvement.value_or(settings.improvement);
  settings.max_move = options.max_move;
  for (const std::string& name : options.drained) NodeNamed(cluster, name).draining = true;
  for (const auto& [name, capacity] : options.capacities)
    NodeNamed(cluster, name).capacity = capacity;
  for (const std::string& id : options.pinned) {
    const auto place = places.find(id);
    if (place == places.end())
      throw Error(ErrorKind::kUsage,
                  fmt::format("there is no distributed shard {} to pin", Excerpt(id)));
    cluster.shards[place->second].pinned = true;
  }
  if (std::ranges::none_of(cluster.nodes, &Node::takes_shards)) {
    throw Error(ErrorKind::kUsage, "every node is draining or has no capacity",
                "at least one must take shards");
  }
}

ShardReport Report(Cluster cluster, std::optional<std::vector<Move>> citus_moves) {
  ShardReport report{.plan = MakePlan(cluster),
                     .before = Assess(cluster),
                     .oversized = FindOversized(cluster),
                     .citus_moves = citus_moves ? *citus_moves : ForeseeCitus(cluster),
                     .citus_was_asked = citus_moves.has_value()};
  report.after = Assess(After(cluster, report.plan.moves));
  report.after_citus = Assess(After(cluster, report.citus_moves));
  report.cluster = std::move(cluster);
  return report;
}

ShardReport PlanOffline(Cluster cluster, const Request& request, Job& job) {
  const ShardOptions& options = request.shards;
  if (options.apply || !options.citus.strategy.empty() || !options.citus.cost_sql.empty()) {
    throw Error(ErrorKind::kUsage,
                "--apply, --strategy and --cost-sql need a database, not a file");
  }
  std::map<std::string, int> places;
  if (!options.pinned.empty()) {
    for (const Shard& shard : cluster.shards) places.emplace(shard.id, places.size());
  }
  Adjust(cluster, options, places);
  if (!request.export_to.empty()) WriteClusterFile(request.export_to, cluster, job);
  ShardReport report = Report(std::move(cluster), std::nullopt);
  AddNotes(report, job);
  return report;
}

/// Whether Citus's rebalancer, which cannot be told of these options, would face the same task.
bool CitusSeesTheSame(const ShardOptions& options) {
  return options.drained.empty() && options.capacities.empty() && !options.measure &&
         !options.base_cost && options.citus.cost_sql.empty();
}

ShardReport RebalanceCitus(pg::Connection& session, const Request& request, Job& job) {
  const ShardOptions& options = request.shards;
  RequireCitus(session);
  if (options.apply) Claim(session, job);
  CitusCluster citus = ReadCitus(session, options.citus, job);
  Adjust(citus.cluster, options, citus.groups);
  Settings& settings = citus.cluster.settings;
  if (settings.threshold < citus.minimum_threshold) {
    settings.threshold = citus.minimum_threshold;
    job.Note(fmt::format("the threshold is {:g}%, the least that the strategy {} allows",
                         100 * settings.threshold, citus.strategy));
  }
  const std::vector<Oversized> oversized = FindOversized(citus.cluster);
  for (size_t index = 0; index < std::min(oversized.size(), kOversizedToName); ++index) {
    FindTenant(session, citus, oversized[index].shard);
  }
  if (!request.export_to.empty()) WriteClusterFile(request.export_to, citus.cluster, job);

  // No shard moves unless the reference tables, which come first, fit in the budget too.
  if (settings.max_move) *settings.max_move -= citus.reference_bytes;
  ShardReport report =
      Report(citus.cluster, CitusSeesTheSame(options) ? AskCitus(session, citus) : std::nullopt);
  report.cluster.settings.max_move = options.max_move;
  report.strategy = citus.strategy;
  if (!report.plan.moves.empty()) report.reference_bytes = citus.reference_bytes;
  if (report.plan.bytes_wanted) *report.plan.bytes_wanted += citus.reference_bytes;
  if (options.transfer == Transfer::kOnline)
    report.obstacles = FindObstacles(session, citus, report.plan.moves);
  if (options.apply) {
    if (!report.obstacles.empty()) {
      throw Error(DescribeObstacles(report.obstacles) + "\nnothing was moved",
                  kWaysAroundObstacles);
    }
    Apply(session, citus, report.plan.moves, options.transfer, job);
    report.applied = true;
  }
  AddNotes(report, job);
  return report;
}

SegmentReport PlanGreenplum(Configuration configuration, const Request& request, Job& job) {
  if (request.shards.apply) {
    throw Error(ErrorKind::kUsage, "Caravan does not move Greenplum's segments",
                "--output FOLDER writes the steps and input files for Greenplum's own utilities");
  }
  if (!request.citus_option.empty()) {
    throw Error(ErrorKind::kUsage,
                request.citus_option + " is for Citus, and this cluster is Greenplum");
  }
  if (!request.export_to.empty()) WriteClusterFile(request.export_to, configuration, job);
  SegmentPlan plan = PlanSegments(configuration, request.segments);
  for (const std::string& note : plan.notes) job.Note(note);
  if (!request.steps_to.empty()) {
    WriteStepFolder(request.steps_to, plan.procedure.steps, job);
  } else if (!plan.procedure.steps.empty()) {
    job.Note("--output FOLDER writes these steps and their input files");
  }
  return {std::move(configuration), std::move(plan)};
}

void RefuseGreenplumOptions(const Request& request) {
  if (request.greenplum_option.empty()) return;
  throw Error(ErrorKind::kUsage,
              request.greenplum_option + " is for Greenplum, and this cluster is not");
}

}  // namespace

std::variant<ShardReport, SegmentReport> Rebalance(const Request& request, Job& job) {
  if (pg::IsDatabaseUrl(request.place)) {
    pg::Connection session({request.place}, job.stop_token());
    if (IsGreenplum(session)) return PlanGreenplum(ReadSegments(session), request, job);
    RefuseGreenplumOptions(request);
    return RebalanceCitus(session, request, job);
  }
  AnyCluster file = ReadClusterFile(request.place, job);
  if (auto* segments = std::get_if<Configuration>(&file))
    return PlanGreenplum(std::move(*segments), request, job);
  RefuseGreenplumOptions(request);
  return PlanOffline(std::get<Cluster>(std::move(file)), request, job);
}

}  // namespace caravan::rebalance
