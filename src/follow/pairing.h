#pragma once

// Which table of the target stands for which of the store.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "follow/database.h"
#include "warehouse/replica.h"

namespace caravan::follow {

/// One table of the store, and the target's table for it.
struct Pairing {
  store::Head head;  // As it was before any drop.
  TableName name;    // That it is to have at the target.
  TableName now;     // That it has there.
  bool is_dropped = false;
  bool makes_way = false;    // It is dropped, and another table wants its name.
  bool awaits_name = false;  // Another table is about to give up its `name`.
};

/// `name` with --into and --into-schema. The schema is empty if `into` has none.
TableName TargetName(const TableName& name, const DatabaseOptions& options);

/// The chosen tables, and the dropped ones that the target still has. `options.into` is qualified.
std::vector<Pairing> Pair(const store::Store& store, const store::State& state,
                          const std::map<TableName, warehouse::Marker>& markers,
                          const DatabaseOptions& options, Job& job);

/// The tables of a store that a target has under their own names. Any other copy of one of these is
/// somebody's look at the past.
class Homes {
 public:
  /// For each of the store's markers, with the name of the table that has it.
  void Add(const TableName& name, const warehouse::Marker& marker);
  [[nodiscard]] bool IsOtherCopy(const TableName& name, const warehouse::Marker& marker) const;

 private:
  std::set<std::string> sources_;
};

}  // namespace caravan::follow
