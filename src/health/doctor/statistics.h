#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "health/doctor/inventory.h"

namespace caravan::health::doctor {

/// A column, and what ANALYZE found in its relation's sample. Shares are of the sample's rows.
struct ColumnFacts {
  std::string name;
  std::string type;
  bool is_analysed = false;
  double nulls = 0;
  double distinct = 0;
  double top_share = 0;
  std::string top_value;  // Only on Citus, and only if it is common.
  int width = 0;
};

/// By column number.
using Columns = std::map<int, ColumnFacts>;

struct Statistics {
  std::map<uint32_t, Columns> relations;

  /// Null if the relation is small, or the role may not read it.
  [[nodiscard]] const Columns* Of(const Relation& relation) const;
};

/// For each relation of at least `min_size`, and the largest in each family of that size.
Statistics ReadStatistics(Server& server, const Inventory& inventory, int64_t min_size, Gaps& gaps);

/// `{1,2,3}`
std::string OidArray(const std::vector<uint32_t>& oids);

}  // namespace caravan::health::doctor
