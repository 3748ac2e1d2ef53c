#include <map>

#include "health/doctor/checks.h"
#include "health/doctor/exam.h"
#include "health/observe/activity.h"

namespace caravan::health::doctor {
namespace {

/// `queue`, `group` or `none`
std::string Manager(Exam& exam) {
  return exam
      .Ask(R"(
      SELECT CASE WHEN current_setting('resource_scheduler') = 'off' THEN 'none'
                  ELSE split_part(current_setting('gp_resource_manager'), '-', 1) END)")[0]
      .Text(0);
}

/// `rows` has a name, a limit, and how many run and wait.
void FindSaturated(Exam& exam, const pg::Result& rows, const std::string& noun,
                   std::string_view raise) {
  std::vector<Measure::Bar> bars;
  for (const pg::Row row : rows) {
    const int64_t limit = row.Int(1);
    if (limit > 0) bars.push_back({row.Text(0), 100 * Ratio(row.Int(2) + row.Int(3), limit)});
    if (row.Int(3) == 0) continue;
    exam.Find(
        {.object = noun + ' ' + row.Text(0),
         .severity = Severity::kWarning,
         .evidence =
             fmt::format("It is saturated: {} waiting, and {} running{}.", row.Int(3), row.Int(2),
                         limit >= 0 ? fmt::format(" of {} allowed", limit) : ""),
         .fix =
             limit < 0 || row.Int(2) < limit
                 ? "Raise its limit on cost or memory, or cancel the queries that fill it."
                 : Comment("If the hosts have the memory; or cancel its longest queries.") +
                       fmt::format(fmt::runtime(raise), QuoteName(row.Text(0)), limit + row.Int(3)),
         .weight = Real(row, 3)});
  }
  exam.DrawLargest("Running and waiting, against the limit", Measure::Unit::kPercent, bars);
}

void FindUnassigned(Exam& exam, const std::string& sql, const std::string& object,
                    std::string_view fix) {
  const std::vector<std::string> roles =
      exam.Ask(sql + " AND rolcanlogin AND NOT rolsuper ORDER BY 1").Texts();
  if (roles.empty()) return;
  exam.Find({.object = object,
             .evidence = fmt::format("It is the default, and so shared by {} given no other: {}.",
                                     Count(std::ssize(roles), "role"), Some(roles)),
             .fix = fmt::format(fmt::runtime(fix), QuoteName(roles.front()))});
}

}  // namespace

void CheckResourceQueues(Exam& exam) {
  const std::string manager = Manager(exam);
  if (manager == "none") {
    exam.Find(
        {.object = "gp_resource_manager",
         .severity = Severity::kWarning,
         .evidence = "Neither queues nor groups are on, so any number of queries run at once.",
         .fix = "gpconfig -c resource_scheduler -v on && "
                "gpconfig -c gp_resource_manager -v queue && gpstop -r"});
  }
  if (manager != "queue") return;

  for (const pg::Row row : exam.Ask(R"(
      SELECT rsqname, rsqcountlimit < 0, rsqignorecostlimit FROM pg_resqueue
      WHERE rsqcountlimit < 0 OR rsqignorecostlimit > 0)")) {
    exam.Find(
        {.object = "queue " + row.Text(0),
         .evidence = row.Bool(1)
                         ? "It has no limit on how many queries run at once."
                         : fmt::format("A query whose estimated cost is under {} bypasses it.",
                                       row.Text(2)),
         .fix = fmt::format("ALTER RESOURCE QUEUE {} WITH ({});", QuoteName(row.Text(0)),
                            row.Bool(1) ? "ACTIVE_STATEMENTS = 20" : "MIN_COST = 0")});
  }
  FindUnassigned(exam,
                 "SELECT rolname FROM pg_roles JOIN pg_resqueue q ON q.oid = rolresqueue "
                 "WHERE rsqname = 'pg_default'",
                 "queue pg_default",
                 "CREATE RESOURCE QUEUE analysts WITH (ACTIVE_STATEMENTS = 10);\n"
                 "ALTER ROLE {} RESOURCE QUEUE analysts;");

  std::map<std::string, int64_t> running;
  for (const Session& session : exam.activity().sessions()) {
    if (!session.is_system && !session.is_caravan() && session.is_active()) ++running[session.role];
  }
  for (const std::string& role : exam.Ask("SELECT rolname FROM pg_roles WHERE rolsuper").Texts()) {
    if (running[role] == 0) continue;
    exam.Find(
        {.object = "role " + role,
         .severity = WarningIf(running[role] >= 5),
         .evidence = fmt::format("As a superuser it bypasses every queue, and has {} running.",
                                 Count(running[role], "statement")),
         .fix = "Keep superusers for administration, and run queries as other roles.",
         .weight = static_cast<double>(running[role])});
  }
  // Last, since for a role in a full queue this query waits too.
  FindSaturated(exam, exam.Ask(R"(
      SELECT rsqname, rsqcountlimit, rsqholders, rsqwaiters FROM pg_resqueue_status)"),
                "queue", "ALTER RESOURCE QUEUE {} WITH (ACTIVE_STATEMENTS = {});");
}

void CheckResourceGroups(Exam& exam) {
  const bool is_on = Manager(exam) == "group";
  const std::vector<std::string> own = exam.Ask(R"(
      SELECT rsgname FROM pg_resgroup
      WHERE rsgname NOT IN ('default_group', 'admin_group', 'system_group') ORDER BY 1)")
                                           .Texts();
  if (!is_on && !own.empty()) {
    exam.Find(
        {.object = "gp_resource_manager",
         .severity = Severity::kWarning,
         .evidence = fmt::format("Resource groups are off, so these limit nothing: {}.", Some(own)),
         .fix = "# Once every host has its cgroups:\n"
                "gpconfig -c gp_resource_manager -v group && gpstop -r"});
  }
  if (is_on || !own.empty()) {
    FindUnassigned(exam,
                   "SELECT rolname FROM pg_roles JOIN pg_resgroup g ON g.oid = rolresgroup "
                   "WHERE rsgname = 'default_group'",
                   "group default_group",
                   "Give each kind of user a group, with ALTER ROLE {} RESOURCE GROUP.");
  }
  for (const Override& entry : exam.ReadOverrides("name = 'gp_resource_group_bypass'")) {
    if (!exam.Ask("SELECT $1::bool", {entry.value})[0].Bool(0)) continue;
    exam.Find(
        {.object = entry.name,
         .severity = WarningIf(is_on),
         .evidence = fmt::format("The queries of {} bypass their group's limits.", entry.holder),
         .fix = entry.ResetSql()});
  }
  // While groups are off, this view has no rows.
  FindSaturated(exam, exam.Ask(R"(
      SELECT c.groupname, concurrency, num_running, num_queueing
      FROM gp_toolkit.gp_resgroup_status s JOIN gp_toolkit.gp_resgroup_config c USING (groupid))"),
                "group", "ALTER RESOURCE GROUP {} SET CONCURRENCY {};");
}

}  // namespace caravan::health::doctor
