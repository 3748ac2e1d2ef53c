#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/schema.h"
#include "warehouse/postgres/postgres.h"

namespace caravan::postgres {

/// Keeps what depends on some tables while they are dropped and made again, or change a type: views
/// with their owners, grants and comments, and other tables' foreign keys. Use it inside one
/// transaction.
class Dependents {
 public:
  /// Reads them, and drops them.
  Dependents(Postgres& warehouse, pg::Connection& session, std::span<const TableName> tables);

  /// Makes them again, once the tables have their names back. If a view no longer fits it throws,
  /// so that the transaction fails and the view is not lost; unless a restore made the view, and
  /// so can make it again.
  void Restore();

 private:
  Postgres& warehouse_;
  pg::Connection& session_;
  std::vector<Schema::Object> views_;  // Each after those that it needs.
  std::vector<std::string> statements_;
};

}  // namespace caravan::postgres
