#include "rebalance/greenplum.h"

namespace caravan::rebalance {

bool IsGreenplum(pg::Connection& session) {
  return !session.Query("SELECT pg_catalog.to_regclass('pg_catalog.gp_segment_configuration')")[0]
              .IsNull(0);
}

Configuration ReadSegments(pg::Connection& session) {
  Configuration configuration;
  for (const pg::Row row : session.Query(R"(
      SELECT dbid, content, role = 'p', preferred_role = 'p', mode = 's', status = 'u', port,
             hostname, address, datadir
      FROM pg_catalog.gp_segment_configuration ORDER BY dbid)")) {
    configuration.push_back({.dbid = static_cast<int>(row.Int(0)),
                             .content = static_cast<int>(row.Int(1)),
                             .is_primary = row.Bool(2),
                             .prefers_primary = row.Bool(3),
                             .is_in_sync = row.Bool(4),
                             .is_up = row.Bool(5),
                             .port = static_cast<int>(row.Int(6)),
                             .hostname = row.Text(7),
                             .address = row.Text(8),
                             .datadir = row.Text(9)});
  }
  return configuration;
}

}  // namespace caravan::rebalance
