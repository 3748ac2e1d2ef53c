#include "health/observe/resource_groups.h"

#include "health/server.h"

namespace caravan::health {

bool AreGroupsOn(Server& server) {
  return server.connection.Execute("SHOW gp_resource_manager")[0].Text(0).starts_with("group");
}

bool IsGroupFull(Server& server, const std::string& group) {
  constexpr const char* kSql = R"(
      SELECT FROM pg_resgroup g
      JOIN pg_resgroupcapability concurrency ON resgroupid = g.oid AND reslimittype = 1
      WHERE g.rsgname::text = $1
        AND concurrency.value::int <= (SELECT count(*) FROM pg_stat_activity
                                       WHERE rsgid = g.oid AND pid <> pg_backend_pid()))";
  return !server.connection.Query(kSql, {group}).empty();
}

void BypassGroupIfFull(Server& server) {
  server.connection.Execute("SET gp_resource_group_bypass = on");
  const pg::Result own = server.connection.Query(R"(
      SELECT rsgname FROM pg_roles JOIN pg_resgroup g ON g.oid = rolresgroup
      WHERE rolname = current_user)");
  const bool is_full = !own.empty() && IsGroupFull(server, own[0].Text(0));
  // A hash aggregate refuses to start in so little memory.
  server.connection.Execute(is_full ? "SET enable_hashagg = off"
                                    : "RESET enable_hashagg; RESET gp_resource_group_bypass");
}

}  // namespace caravan::health
