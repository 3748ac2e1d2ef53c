#include "warehouse/warehouse.h"

#include "warehouse/postgres/postgres.h"

namespace caravan::warehouse {

std::unique_ptr<Warehouse> Warehouse::Open(const std::string& url, const Access& access, Job& job) {
  pg::Connection connection({url}, job.stop_token());
  return std::make_unique<postgres::Postgres>(std::move(connection), access, job);
}

}  // namespace caravan::warehouse
