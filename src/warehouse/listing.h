#pragma once

#include <vector>

#include "warehouse/warehouse.h"

namespace caravan::warehouse {

/// The tables that a backup of `choice` would try to read, without locking any.
std::vector<TableName> ListTables(Warehouse& warehouse, const TableChoice& choice);

}  // namespace caravan::warehouse
