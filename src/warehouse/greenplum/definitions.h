#pragma once

#include "warehouse/postgres/catalog.h"

namespace caravan::greenplum {

/// Tells the dialect how Greenplum changes a column's type and a table's partitions.
void AdaptDefinitions(postgres::Dialect& dialect);

}  // namespace caravan::greenplum
