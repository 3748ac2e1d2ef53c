#include "health/guard/readiness.h"

#include <fmt/format.h>

#include <set>

#include "core/names.h"
#include "health/observe/activity.h"

namespace caravan::health::guard {
namespace {

void RequireGroup(Server& server, const Rule& rule, const Job& job) {
  if (!server.is_greenplum()) {
    throw Error(ErrorKind::kUsage,
                fmt::format("{}: {} has no resource groups to move a query to", rule.name,
                            Name(server.kind)),
                "concurrent_queries caps a role's queries instead");
  }
  const pg::Result group = server.connection.Query(
      "SELECT current_setting('gp_resource_manager') FROM pg_resgroup WHERE rsgname::text = $1",
      {rule.move_to});
  if (group.empty()) {
    throw Error(ErrorKind::kUsage,
                fmt::format("{}: there is no resource group {}", rule.name, Excerpt(rule.move_to)));
  }
  if (!group[0].Text(0).starts_with("group")) {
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

/// A misspelt exemption protects nobody. But the role may be made later, so this is no error.
void MentionUnknownNames(Server& server, const std::vector<Rule>& rules, const Job& job) {
  const auto mention = [&](std::vector<std::string> Selector::* list, const char* noun,
                           const std::string& known) {
    std::set<std::string> names;
    for (const Rule& rule : rules) {
      names.insert((rule.only.*list).begin(), (rule.only.*list).end());
      names.insert((rule.exempt.*list).begin(), (rule.exempt.*list).end());
    }
    for (const std::string& name : server.connection.Query(known).Texts()) names.erase(name);
    for (const std::string& name : names) {
      if (name.find_first_of("*?") != std::string::npos) continue;
      job.Log(fmt::format("the rules name the {} {}, which does not exist", noun, Excerpt(name)));
    }
  };
  const std::string roles = "SELECT rolname FROM pg_roles";
  mention(&Selector::roles, "role", roles);
  mention(&Selector::databases, "database", "SELECT datname FROM pg_database");
  mention(&Selector::groups, "group",
          roles + (server.is_greenplum() ? " UNION SELECT rsqname FROM pg_resqueue"
                                           " UNION SELECT rsgname FROM pg_resgroup"
                                         : ""));
}

}  // namespace

void RequireReadiness(Server& server, const Options& options, const Job& job) {
  if (const Gaps gaps = WhySessionsAreHidden(server); !gaps.empty()) {
    throw Error(gaps.front().reason, gaps.front().remedy);
  }
  for (const Rule& rule : options.rules) {
    if (rule.action == Action::kMove) RequireGroup(server, rule, job);
    if (options.apply && rule.action != Action::kLog) RequireRightToSignal(server);
  }
  MentionUnknownNames(server, options.rules, job);
}

}  // namespace caravan::health::guard
