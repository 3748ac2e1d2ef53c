#pragma once

#include <string>

#include "archive/archive.h"

namespace caravan::archive {

/// The CREATE TABLE by which ClickHouse reads `closed/`, with every column that there is now.
std::string ClickHouseDdl(const Archive& archive);

}  // namespace caravan::archive
