// How several processes share one read or one load of Citus.

#include <algorithm>
#include <cstdlib>

#include "warehouse/citus/citus.h"
#include "warehouse/citus/cluster_snapshot.h"

namespace caravan::citus {

std::string Citus::WhyUnshared(const postgres::Scan& scan) {
  const Definition* const table = scan.table.definition.get();
  const char* const no_snapshot = "the coordinator cannot share its view of the workers";
  if (table == nullptr || table->root().kind == 'v') return no_snapshot;
  if (!table->is_hashed()) {
    const pg::Result listed = scan.snapshot->leader().Query(
        "SELECT 1 FROM pg_catalog.pg_dist_partition WHERE logicalrelid::oid = $1",
        {std::to_string(table->oid)});
    return listed.empty() ? "" : no_snapshot;
  }
  const Route route = Choose(scan.table.name.label(), "", "");
  return route.name == "shards" ? "" : no_snapshot;
}

std::vector<postgres::Scan> Citus::Locate(const postgres::Scan& scan) {
  if (WhyUnshared(scan).empty()) {
    if (!scan.table.definition->is_hashed()) return {scan};
    if (auto shards = dynamic_cast<const ClusterSnapshot&>(*scan.snapshot).Split(scan)) {
      return std::move(*shards);
    }
  }
  throw Error("the shards of " + scan.table.name.label() + " cannot be read on their workers",
              "--route coordinator reads them another way");
}

int Citus::CountHomes(const Definition& table) const {
  return table.is_hashed() ? table.distribution.parts : 0;
}

postgres::Estimate Citus::ReadPlan(std::span<const std::string> plan) const {
  // The coordinator's own numbers are made up, but it shows the plan for one of the shards.
  const auto find = [&](std::string_view start) {
    return std::ranges::find_if(plan,
                                [&](const auto& line) { return Trim(line).starts_with(start); });
  };
  constexpr std::string_view kTasks = "Task Count: ";
  const auto tasks = find(kTasks);
  const auto node = find("Node: ");
  if (tasks == plan.end() || plan.end() - node < 2) return Sharing::ReadPlan(plan);
  postgres::Estimate estimate = postgres::Estimate::Of(node[1]);
  estimate.rows *= std::strtod(tasks->c_str() + tasks->find(kTasks) + kTasks.size(), nullptr);
  return estimate;
}

void Citus::AskEverywhere(pg::Connection& session, const std::string& sql) const {
  session.Query(sql);
  session.Query("SELECT run_command_on_workers($1)", {sql});
}

}  // namespace caravan::citus
