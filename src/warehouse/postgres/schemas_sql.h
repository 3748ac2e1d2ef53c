#pragma once

// The queries behind ReadSchemas(). They have no parameters: OIDs are given as `{1,2,3}`.

#include <string>

#include "warehouse/postgres/catalog.h"

namespace caravan::postgres {

/// $1 is their names.
std::string SchemasSql(const Dialect& dialect);
/// All objects of `schemas`, and the other ones named. An object without SQL cannot be kept.
std::string ObjectsSql(const Dialect& dialect, const std::string& schemas,
                       const std::string& relations, const std::string& functions);
/// $1, $2 and $3 are relations, functions and types.
std::string NeedsSql();
/// $1 is the schemas.
std::string LeftOutSql(const Dialect& dialect);

}  // namespace caravan::postgres
