#include "warehouse/replica.h"

#include "warehouse/postgres/postgres.h"

namespace caravan::postgres {

std::unique_ptr<warehouse::Replica> Postgres::OpenReplica(
    const warehouse::LoadOptions& /*options*/) {
  throw Error("not built yet");
}

}  // namespace caravan::postgres
