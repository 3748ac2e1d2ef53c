#include "replicate/postgres/requirements.h"

#include <fmt/format.h>

#include "replicate/capture.h"
#include "replicate/postgres/slot.h"

namespace caravan::replicate::wal {

void RequireDecodable(pg::Connection& session) {
  const pg::Result kind = session.Query(R"(
    SELECT pg_catalog.to_regclass('pg_catalog.gp_segment_configuration') IS NOT NULL,
           pg_catalog.pg_is_in_recovery(), pg_catalog.current_setting('server_version'))");
  if (kind[0].Bool(0)) {
    throw Refusal(
        "the source is Greenplum, whose changes are in no one log",
        "use caravan backup, with a diff table if there is one, and caravan restore --follow");
  }
  if (session.server_version() < 120000) {
    throw Refusal(fmt::format("the source is PostgreSQL {}, and 12 is the oldest that will do",
                              kind[0].Text(2)));
  }
  if (kind[0].Bool(1)) throw Refusal("the source is a standby", "replicate from its primary");
}

std::vector<Problem> CheckServer(pg::Connection& session, bool needs_slot, bool needs_publication,
                                 Job& job) {
  const pg::Result facts = session.Query(R"(
    SELECT current_setting('wal_level'), current_user, current_database(),
           current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_replication_slots),
           current_setting('max_wal_senders')::int, has_database_privilege(current_database(), 'CREATE'),
           (SELECT rolreplication OR rolsuper FROM pg_roles WHERE rolname = current_user),
           EXISTS (SELECT FROM pg_largeobject_metadata))");
  const pg::Row row = facts[0];
  const std::string role = row.Text(1);
  std::vector<Problem> problems;
  const auto demand = [&](const std::string& what, const char* setting, const auto& value) {
    problems.push_back(
        {what, fmt::format("ALTER SYSTEM SET {} = {}; -- and restart", setting, value)});
  };
  if (row.Text(0) != "logical") demand("wal_level is " + row.Text(0), "wal_level", "logical");
  // A table is copied again under a second slot, with a second sender.
  if (needs_slot && row.Int(4) + 2 > row.Int(3)) {
    demand("fewer than two replication slots are free", "max_replication_slots", row.Int(4) + 10);
  }
  if (row.Int(5) < 2) demand("max_wal_senders is below 2", "max_wal_senders", 10);
  if (needs_publication && !row.Bool(6)) {
    problems.push_back({role + " may not make a publication",
                        fmt::format("GRANT CREATE ON DATABASE {} TO {};", QuoteName(row.Text(2)),
                                    QuoteName(role))});
  }
  if (!row.Bool(7)) {
    try {
      ConnectToLog(session.address(), job);  // A hosted server grants it in its own way.
    } catch (const Error&) {
      job.ThrowIfCancelled();
      problems.push_back({role + " may not replicate",
                          fmt::format("ALTER ROLE {} REPLICATION;", QuoteName(role))});
    }
  }
  if (needs_slot && row.Bool(8)) job.Log("large objects are in no stream, and are left out");
  return problems;
}

}  // namespace caravan::replicate::wal
