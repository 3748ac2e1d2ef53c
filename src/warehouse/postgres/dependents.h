#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/schema.h"
#include "warehouse/postgres/postgres.h"

namespace caravan::postgres {

/// Keeps what depends on something while that is dropped and made again, or changes its type: views
/// and functions with their owners, grants and comments, and other tables' foreign keys, policies
/// and defaults. Each constructor reads them, and drops them. Use it inside one transaction.
class Dependents {
 public:
  /// Of tables or views that are about to be dropped.
  Dependents(Postgres& warehouse, pg::Connection& session, std::span<const TableName> tables);
  static Dependents OfObject(Postgres& warehouse, pg::Connection& session,
                             const Schema::Object& object);
  /// `table` is the target's own description.
  static Dependents OfColumns(Postgres& warehouse, pg::Connection& session, const Table& table,
                              std::span<const std::string> columns);
  /// Of an index, or of the constraint of the same name.
  static Dependents OfIndex(Postgres& warehouse, pg::Connection& session, const TableName& index);

  /// Makes them again. If a view or function no longer fits it throws, so that the transaction
  /// fails and nothing is lost; unless a restore made it, and so can make it again. Returns the
  /// keys of those. A foreign key that no longer fits is a note.
  std::vector<std::string> Restore();

 private:
  struct Key {
    std::string table;
    std::string name;
    std::string sql;
    std::string comment;
  };

  /// `seeds` gives catalogs, OIDs and column numbers.
  Dependents(Postgres& warehouse, pg::Connection& session, const std::string& seeds,
             const std::vector<std::string>& parameters);
  void RestoreKey(const Key& key);

  Postgres& warehouse_;
  pg::Connection& session_;
  std::vector<Schema::Object> objects_;  // Each after those that it needs.
  std::vector<Key> keys_;
  std::vector<std::pair<std::string, std::string>> others_;  // What each belongs to, and its SQL.
};

}  // namespace caravan::postgres
