#include "service/engine/locks.h"

#include "core/error.h"
#include "pg/connection.h"

namespace caravan::service {

bool WaitsForLock(const std::string& url, const TableName& table, const std::stop_token& stop) {
  try {
    // What it waits for may be a partition or a diff table.
    return !pg::Connection({url}, stop)
                .Query(R"(
      SELECT 1 FROM pg_catalog.pg_stat_activity
      WHERE datname = current_database() AND application_name = current_setting('application_name')
        AND pid IN (SELECT pid FROM pg_catalog.pg_locks WHERE NOT granted)
        AND pid IN (SELECT pid FROM pg_catalog.pg_locks
                    WHERE relation = pg_catalog.to_regclass($1)::oid))",
                       {table.sql()})
                .empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace caravan::service
