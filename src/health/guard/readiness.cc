#include "health/guard/readiness.h"

#include <fmt/format.h>

#include <set>

#include "core/names.h"
#include "health/guard/meter.h"
#include "health/observe/resource_groups.h"

namespace caravan::health::guard {
namespace {

void RequireGroup(Server& server, const Rule& rule, const Job& job) {
  if (!server.is_greenplum()) {
    throw Error(ErrorKind::kUsage,
                fmt::format("{}: {} has no resource groups to move a query to", rule.name,
                            Name(server.kind)),
                "concurrent_queries caps a role's queries instead");
  }
  const pg::Result group =
      server.connection.Query("SELECT FROM pg_resgroup WHERE rsgname::text = $1", {rule.move_to});
  if (group.empty()) {
    throw Error(ErrorKind::kUsage,
                fmt::format("{}: there is no resource group {}", rule.name, Excerpt(rule.move_to)));
  }
  if (!AreGroupsOn(server)) {
    job.Log(rule.name + ": resource groups are off, so the server will refuse to move a query");
  }
}

void RequireRightToSignal(Server& server) {
  if (server.version() < 90600) return;  // There only a superuser gets this far.
  const pg::Result role =
      server.connection.Query("SELECT pg_has_role('pg_signal_backend', 'USAGE'), current_user");
  if (role[0].Bool(0)) return;
  throw Error("this role cannot cancel or terminate the sessions of other roles",
              fmt::format("GRANT pg_signal_backend TO {};", QuoteName(role[0].Text(1))));
}

/// A misspelt exemption protects nobody, so it is an error where guard would act.
void CheckNames(Server& server, const Options& options, const Job& job) {
  const auto check = [&](std::vector<std::string> Selector::* list, const char* noun,
                         const std::string& sql) {
    const std::vector<std::string> names = server.connection.Query(sql).Texts();
    std::set<std::string> settled(names.begin(), names.end());
    for (Selector Rule::* selector : {&Rule::exempt, &Rule::only}) {
      for (const Rule& rule : options.rules) {
        for (const std::string& name : rule.*selector.*list) {
          if (name.find_first_of("*?") != std::string::npos || !settled.insert(name).second)
            continue;
          const std::string fault =
              fmt::format("the rules name the {} {}, which does not exist", noun, Excerpt(name));
          if (options.apply && selector == &Rule::exempt) {
            throw Error(ErrorKind::kUsage, fault,
                        "to exempt one that is made later, end it with *");
          }
          job.Log(fault);
        }
      }
    }
  };
  const std::string roles = "SELECT rolname FROM pg_roles";
  check(&Selector::roles, "role", roles);
  check(&Selector::databases, "database", "SELECT datname FROM pg_database");
  check(&Selector::groups, "group",
        roles + (server.is_greenplum() ? " UNION SELECT rsqname FROM pg_resqueue"
                                         " UNION SELECT rsgname FROM pg_resgroup"
                                       : ""));
}

}  // namespace

Gaps RequireReadiness(Server& server, const Options& options, const Job& job) {
  if (const Gaps gaps = WhySessionsAreHidden(server); !gaps.empty()) {
    throw Error(gaps.front().reason, gaps.front().remedy);
  }
  for (const Rule& rule : options.rules) {
    if (rule.action == Action::kMove) RequireGroup(server, rule, job);
    if (options.apply && rule.action != Action::kLog) RequireRightToSignal(server);
  }
  CheckNames(server, options, job);
  Gaps gaps = WhyNodesAreHidden(server);
  if (LimitsSpills(options.rules) && !MaySeeSpills(server, gaps)) {
    throw Error(gaps.back().reason, gaps.back().remedy);
  }
  for (const Gap& gap : gaps) job.Log(gap.reason);
  return gaps;
}

}  // namespace caravan::health::guard
