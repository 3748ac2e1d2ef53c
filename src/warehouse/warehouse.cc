#include "warehouse/warehouse.h"

#include "warehouse/citus/citus.h"
#include "warehouse/greenplum/greenplum.h"

namespace caravan::warehouse {

std::unique_ptr<Warehouse> Warehouse::Open(const std::string& url, const Access& access, Job& job) {
  pg::Connection connection({url}, job.stop_token());
  const pg::Result has = connection.Query(R"(
    SELECT pg_catalog.to_regclass('pg_catalog.gp_segment_configuration') IS NOT NULL,
           pg_catalog.to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL)");
  if (has[0].Bool(0)) {
    return std::make_unique<greenplum::Greenplum>(std::move(connection), access, job);
  }
  if (has[0].Bool(1)) return std::make_unique<citus::Citus>(std::move(connection), access, job);
  return std::make_unique<postgres::Postgres>(std::move(connection), access, job);
}

}  // namespace caravan::warehouse
