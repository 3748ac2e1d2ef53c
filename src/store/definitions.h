#pragma once

// Definitions as the JSON that a store keeps. Sizes and OIDs are left out, so that an unchanged
// definition has the same text.

#include <string>
#include <string_view>

#include "core/schema.h"
#include "core/table.h"

namespace caravan::store {

std::string PackTable(const Table& table);
Table UnpackTable(std::string_view json);

std::string PackSchema(const Schema& schema);
Schema UnpackSchema(std::string_view json);

}  // namespace caravan::store
