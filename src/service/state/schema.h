#pragma once

#include <string>

#include "service/state/sqlite.h"

namespace caravan::service {

/// False for an empty file. Throws for another program's, and for one of a newer format.
bool HasSchema(sqlite::Connection& db, const std::string& path);
void CreateSchema(sqlite::Connection& db);

}  // namespace caravan::service
