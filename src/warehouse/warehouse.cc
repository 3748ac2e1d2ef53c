#include "warehouse/warehouse.h"

#include "warehouse/citus/citus.h"
#include "warehouse/greenplum/greenplum.h"
#include "warehouse/kind.h"

namespace caravan::warehouse {

std::unique_ptr<Warehouse> Warehouse::Open(const std::string& url, const Access& access, Job& job) {
  return Open(pg::Address{url}, access, job);
}

std::unique_ptr<Warehouse> Warehouse::Open(const pg::Address& server, const Access& access,
                                           Job& job) {
  pg::Connection connection(server, job.stop_token());
  const Kind kind = KindOf(connection);
  if (kind == Kind::kGreenplum) {
    return std::make_unique<greenplum::Greenplum>(std::move(connection), access, job);
  }
  if (kind == Kind::kCitus) {
    return std::make_unique<citus::Citus>(std::move(connection), access, job);
  }
  return std::make_unique<postgres::Postgres>(std::move(connection), access, job);
}

}  // namespace caravan::warehouse
