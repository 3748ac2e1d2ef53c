#include <fmt/format.h>

#include "core/names.h"
#include "core/units.h"
#include "health/digest/sources.h"
#include "health/digest/tally.h"
#include "health/server.h"

namespace caravan::health::digest {
namespace {

// Columns are read through JSON, since their names changed from one version to another. Statements
// inside functions are part of their callers' time.
constexpr const char* kStatements = R"(
  DECLARE statements NO SCROLL CURSOR FOR
  SELECT s.query, coalesce(r.rolname::text, s.userid::text), coalesce(d.datname::text, ''), s.calls,
         (1000 * (coalesce(j->>'total_exec_time', j->>'total_time')::float8
                  + coalesce(j->>'total_plan_time', '0')::float8))::bigint,
         (1000 * coalesce(j->>'max_exec_time', j->>'max_time', '0')::float8)::bigint,
         s.temp_blks_written * current_setting('block_size')::bigint
  FROM {}.pg_stat_statements s
  CROSS JOIN row_to_json(s) j
  LEFT JOIN pg_catalog.pg_roles r ON r.oid = s.userid
  LEFT JOIN pg_catalog.pg_database d ON d.oid = s.dbid
  WHERE coalesce(j->>'toplevel', 'true')::boolean)";

std::string SchemaOfExtension(Server& server) {
  const pg::Result schema = server.connection.Query(R"(
    SELECT n.nspname FROM pg_catalog.pg_extension e
    JOIN pg_catalog.pg_namespace n ON n.oid = e.extnamespace WHERE extname = 'pg_stat_statements')");
  if (!schema.empty()) return QuoteName(schema[0].Text(0));
  throw Error(
      server.label + " does not have the extension pg_stat_statements",
      server.is_greenplum()
          ? "name the logs instead: the folder pg_log or log in the coordinator's data folder"
          : "add it to shared_preload_libraries and run CREATE EXTENSION "
            "pg_stat_statements, or name the server's logs instead");
}

/// Fills in the period and returns its seconds, if the extension is new enough to know it.
std::optional<double> ReadPeriod(pg::Connection& connection, const std::string& schema,
                                 Report& report) {
  std::optional<double> seconds;
  connection.Attempt([&] {
    const pg::Result period = connection.Query(
        fmt::format(
            R"(SELECT to_char(stats_reset, $1), to_char(now(), $1), extract(epoch FROM now() - stats_reset)::bigint
           FROM {}.pg_stat_statements_info)",
            schema),
        {"YYYY-MM-DD HH24:MI:SS TZ"});
    report.first = period[0].Text(0);
    report.last = period[0].Text(1);
    seconds = static_cast<double>(period[0].Int(2));
  });
  return seconds;
}

}  // namespace

Report DigestStatistics(const Options& options, Job& job) {
  if (options.since || options.until || options.literals) {
    throw Error(ErrorKind::kUsage,
                options.literals ? "pg_stat_statements keeps no literals"
                                 : "pg_stat_statements has only totals since its last reset",
                "name the server's logs instead");
  }
  Server server({options.places.front()}, job.stop_token());
  pg::Connection& connection = server.connection;
  Report report{.source = "pg_stat_statements at " + server.label};
  connection.Execute("BEGIN READ ONLY");
  const std::string schema = SchemaOfExtension(server);
  const std::optional<double> period = ReadPeriod(connection, schema, report);

  Tally tally(options);
  int64_t hidden = 0;
  connection.Query(fmt::format(kStatements, schema));
  for (bool more = true; more;) {
    const pg::Result rows = connection.Query("FETCH 200 FROM statements");
    more = !rows.empty();
    for (const pg::Row row : rows) {
      const std::string sql = row.Text(0);
      const std::string user = row.Text(1);
      const std::string database = row.Text(2);
      const Cost cost{.calls = row.Int(3),
                      .seconds = static_cast<double>(row.Int(4)) / 1e6,
                      .max_seconds = static_cast<double>(row.Int(5)) / 1e6,
                      .temp_bytes = row.Int(6)};
      ++report.records;
      if (sql.empty() || sql == "<insufficient privilege>") {
        ++hidden;
        tally.AddMore(0, {user, database}, cost);
      } else {
        tally.Add(sql, {user, database}, cost);
      }
    }
  }
  if (hidden > 0) {
    job.Note(fmt::format("this role may not see the text of {}: grant it pg_read_all_stats",
                         Count(hidden, "statement")));
  }
  tally.Finish(period, report);
  return report;
}

}  // namespace caravan::health::digest
