#include "warehouse/backup.h"

#include "warehouse/postgres/postgres.h"

namespace caravan::postgres {

std::unique_ptr<warehouse::Backup> Postgres::OpenBackup() { throw Error("not built yet"); }

}  // namespace caravan::postgres
