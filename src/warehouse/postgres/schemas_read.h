#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/schema.h"
#include "warehouse/postgres/catalog.h"

namespace caravan::postgres {

// Call these inside a transaction. Each takes a constant number of queries.

/// Those of the named schemas that exist. No `names` means all that are the users' own.
std::vector<Schema> ReadSchemas(pg::Connection& session, const Dialect& dialect,
                                std::span<const std::string> names);

/// The views among `relations`, and the functions.
std::vector<Schema::Object> ReadObjects(pg::Connection& session, const Dialect& dialect,
                                        std::span<const uint32_t> relations,
                                        std::span<const uint32_t> functions);

}  // namespace caravan::postgres
