#pragma once

#include <vector>

#include "warehouse/backup.h"
#include "warehouse/postgres/catalog.h"

namespace caravan::postgres {

/// The tables that a backup reads; `survey` gets what it does not. Throws Error(kUsage) for the
/// name of a view, a foreign table or a partition. Call it outside a transaction.
std::vector<Relation> ChooseForBackup(pg::Connection& session, const Dialect& dialect,
                                      const warehouse::TableChoice& choice,
                                      warehouse::Backup::Survey& survey);

}  // namespace caravan::postgres
