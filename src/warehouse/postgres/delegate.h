#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/sink.h"
#include "pg/connection.h"
#include "warehouse/postgres/hidden.h"

namespace caravan::postgres {

/// Takes over parts of a Destination's work, for rows that other processes bring.
class Delegate {
 public:
  virtual ~Delegate() = default;

  /// The target as it will be when the rows go in.
  virtual std::optional<Table> Describe(pg::Connection& session, const TableName& name) = 0;
  /// What follows the columns of a new table, given the clause that distributes it.
  [[nodiscard]] virtual std::string CreateClause(const std::string& distribution) const = 0;
  /// In place of a route's Sink. `relation` is hidden and committed, and `columns` has the target's
  /// column for each of the rows'.
  virtual std::unique_ptr<Sink> OpenLoader(const TableName& relation, const TableName& target,
                                           const std::vector<Column>& columns,
                                           HiddenNames& names) = 0;

  /// First and last in the publishing transaction.
  virtual void BeforePublishing(pg::Connection& session) = 0;
  virtual void AfterPublishing(pg::Connection& session) = 0;
};

}  // namespace caravan::postgres
