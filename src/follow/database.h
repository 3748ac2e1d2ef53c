#pragma once

#include <memory>
#include <string>

#include "follow/target.h"
#include "warehouse/warehouse.h"

namespace caravan::follow {

struct DatabaseOptions {
  warehouse::TableChoice choice;
  std::string stream;  // If not empty, just the tables of this one.
  std::string into;
  std::string into_schema;
  warehouse::Access access;
  warehouse::LoadOptions load;  // For new tables.
  bool replace = false;         // Overwrite a table that is unmarked, drifted or further on.
  bool adopt = false;
  bool repair = false;
  bool apply_drops = false;  // Drop the columns and tables that the source has dropped.
};

/// Does not connect yet.
std::unique_ptr<Target> OpenDatabase(const std::string& url, DatabaseOptions options, Job& job);

}  // namespace caravan::follow
