#include <fmt/format.h>

#include "core/names.h"
#include "health/observe/activity.h"
#include "health/server.h"

namespace caravan::health {
namespace {

constexpr const char* kWorkfiles = R"(
  SELECT sess_id, CASE WHEN segid < 0 THEN '' ELSE 'segment ' || segid END,
         sum(size), sum(numfiles), command_cnt
  FROM gp_toolkit.gp_workfile_entries GROUP BY sess_id, segid, command_cnt
  HAVING sum(numfiles) > 0)";

/// A parallel join keeps its files in a folder, which pg_ls_tmpdir() does not look into. Without
/// the arrays, the planner expects billions of rows, and a worker spends most of a second on JIT.
constexpr const char* kAllFiles = R"((
  SELECT name, size, modification
  FROM pg_catalog.unnest('base/pgsql_tmp'::text || ARRAY(
         SELECT 'pg_tblspc/' || space || '/' || version || '/pgsql_tmp'
         FROM pg_catalog.unnest(ARRAY(SELECT pg_ls_dir('pg_tblspc', true, false))) space,
              pg_ls_dir('pg_tblspc/' || space, true, false) version
         WHERE version ^@ 'PG_')) folder,
       pg_catalog.unnest(ARRAY(SELECT pg_ls_dir(folder, true, false))) name,
       pg_catalog.unnest(CASE WHEN name !~ 'fileset$' THEN ARRAY[''] ELSE
         ARRAY(SELECT '/' || pg_ls_dir(folder || '/' || name, true, false)) END) inside,
       pg_stat_file(folder || '/' || name || inside, true)) files)";

constexpr const char* kPlainFiles = R"((
  SELECT name, size, modification FROM pg_tablespace, pg_ls_tmpdir(oid)
  WHERE spcname <> 'pg_global' AND name !~ 'fileset$') files)";

/// The best listing that the role may have; null if there is none.
const char* ChooseListing(Server& server, Gaps& gaps) {
  if (server.version() < 120000) {
    gaps.push_back({"temporary files are listed only from PostgreSQL 12", "Upgrade the server."});
    return nullptr;
  }
  const pg::Result may = server.connection.Query(R"(
    SELECT current_user, has_function_privilege('pg_ls_tmpdir(oid)', 'EXECUTE'),
           has_function_privilege('pg_ls_dir(text, boolean, boolean)', 'EXECUTE')
           AND has_function_privilege('pg_stat_file(text, boolean)', 'EXECUTE'))");
  if (may[0].Bool(2)) return kAllFiles;
  const std::string role = QuoteName(may[0].Text(0));
  if (!may[0].Bool(1)) {
    gaps.push_back(
        {"this role cannot list temporary files", fmt::format("GRANT pg_monitor TO {};", role)});
    return nullptr;
  }
  gaps.push_back({"this role cannot list the temporary files of parallel joins",
                  fmt::format("GRANT EXECUTE ON FUNCTION pg_ls_dir(text, boolean, boolean), "
                              "pg_stat_file(text, boolean) TO {};",
                              role)});
  return kPlainFiles;
}

}  // namespace

bool MaySeeSpills(Server& server, Gaps& gaps) {
  return server.is_greenplum() || ChooseListing(server, gaps) != nullptr;
}

std::vector<Spill> Activity::ReadSpills(Server& server, Gaps& gaps) const {
  std::vector<Spill> spills;
  if (server.is_greenplum()) {
    for (const pg::Row row : server.connection.Query(kWorkfiles)) {
      spills.push_back(
          {Owner({"", row.Int(0)}), row.Text(1), row.Int(2), row.Int(3), false, row.Int(4)});
    }
  } else if (const char* const listing = ChooseListing(server, gaps)) {
    // A file is called pgsql_tmpPID.NUMBER, and its time is in whole seconds.
    const std::string sums = fmt::format(R"((
        SELECT substring(name, '[0-9]+') AS pid, extract(epoch FROM modification)::bigint AS written,
               sum(size) AS bytes, count(*) AS files
        FROM {} WHERE size IS NOT NULL GROUP BY 1, 2) sums)",
                                         listing);
    for (const NodeRow& row :
         AskNodes(server, {{"pid", "bytes", "files", "written"}, sums}, gaps)) {
      const Session* const session = Owner({row.node, row.Int(0)});
      const Time written(std::chrono::seconds(row.Int(3)));
      spills.push_back({session, row.node, row.Int(1), row.Int(2),
                        session != nullptr && written < session->query_start});
    }
  }
  return spills;
}

}  // namespace caravan::health
