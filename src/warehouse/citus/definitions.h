#pragma once

#include "warehouse/postgres/catalog.h"

namespace caravan::citus {

/// Tells the dialect how Citus takes DDL and ANALYZE.
void AdaptDefinitions(postgres::Dialect& dialect);

}  // namespace caravan::citus
