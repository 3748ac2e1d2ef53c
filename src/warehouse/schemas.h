#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/schema.h"
#include "core/table.h"

namespace caravan::warehouse {

/// What a database has around its tables. What cannot be made is left out, with a note.
class Schemas {
 public:
  virtual ~Schemas() = default;

  /// In a constant number of queries. No `names` means all that are the users' own.
  virtual std::vector<Schema> Read(const std::vector<std::string>& names) = 0;

  /// Before tables are made: the schemas, and the types and functions that tables may need.
  virtual void Prepare(std::span<const Schema> schemas) = 0;
  /// Afterwards: views, what else needs tables, and the foreign keys among `tables` that are not
  /// there yet. `tables` have their names here, and the definitions that they had at the source.
  virtual void Complete(std::span<const Schema> schemas, std::span<const Table> tables) = 0;
};

}  // namespace caravan::warehouse
