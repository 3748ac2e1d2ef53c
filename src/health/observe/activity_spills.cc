#include <fmt/format.h>

#include "core/names.h"
#include "health/observe/activity.h"
#include "health/server.h"

namespace caravan::health {
namespace {

constexpr const char* kWorkfiles = R"(
  SELECT sess_id, CASE WHEN segid < 0 THEN '' ELSE 'segment ' || segid END, sum(size), sum(numfiles)
  FROM gp_toolkit.gp_workfile_entries GROUP BY sess_id, segid)";

/// A parallel join keeps its files in a folder, which pg_ls_tmpdir() does not look into.
constexpr const char* kAllFiles = R"((
  SELECT name, file.size
  FROM (SELECT 'base/pgsql_tmp' AS folder
        UNION ALL
        SELECT 'pg_tblspc/' || space || '/' || version || '/pgsql_tmp'
        FROM pg_ls_dir('pg_tblspc', true, false) space,
             pg_ls_dir('pg_tblspc/' || space, true, false) version
        WHERE version ^@ 'PG_') folders,
       pg_ls_dir(folder, true, false) name,
       LATERAL (SELECT folder || '/' || name AS path WHERE name !~ 'fileset$'
                UNION ALL
                SELECT folder || '/' || name || '/' || inside
                FROM pg_ls_dir(CASE WHEN name ~ 'fileset$' THEN folder || '/' || name END,
                               true, false) inside) paths,
       pg_stat_file(path, true) file) files)";

constexpr const char* kPlainFiles = R"((
  SELECT name, size FROM pg_tablespace, pg_ls_tmpdir(oid)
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

std::vector<Spill> Activity::ReadSpills(Server& server, Gaps& gaps) const {
  std::map<std::pair<const Session*, std::string>, Spill> sums;
  const auto add = [&](const Session* session, const std::string& node, int64_t bytes,
                       int64_t files) {
    Spill& spill = sums.try_emplace({session, node}, Spill{session, node}).first->second;
    spill.bytes += bytes;
    spill.files += files;
  };
  if (server.is_greenplum()) {
    for (const pg::Row row : server.connection.Query(kWorkfiles)) {
      add(Owner({"", row.Int(0)}), row.Text(1), row.Int(2), row.Int(3));
    }
  } else if (const char* const listing = ChooseListing(server, gaps)) {
    // A file is called pgsql_tmpPID.NUMBER.
    const std::string by_process = fmt::format(R"((
        SELECT substring(name, '[0-9]+') AS pid, sum(size) AS bytes, count(size) AS files
        FROM {} GROUP BY 1) processes)",
                                               listing);
    for (const NodeRow& row : AskNodes(server, {{"pid", "bytes", "files"}, by_process}, gaps)) {
      add(Owner({row.node, row.Int(0)}), row.node, row.Int(1), row.Int(2));
    }
  }
  std::vector<Spill> spills;
  for (const auto& [key, spill] : sums) {
    if (spill.files > 0) spills.push_back(spill);
  }
  return spills;
}

}  // namespace caravan::health
