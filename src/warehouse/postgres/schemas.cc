#include "warehouse/schemas.h"

#include "warehouse/postgres/postgres.h"

namespace caravan::postgres {

std::unique_ptr<warehouse::Schemas> Postgres::OpenSchemas(
    const warehouse::LoadOptions& /*options*/) {
  throw Error("not built yet");
}

}  // namespace caravan::postgres
