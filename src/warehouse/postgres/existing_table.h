#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "warehouse/postgres/hidden.h"
#include "warehouse/postgres/postgres.h"

namespace caravan::postgres {

/// A table that is appended to, replaced or merged into, all within the publishing transaction.
/// Rows go straight into it where they can, and otherwise through a staging table.
class ExistingTable {
 public:
  /// Matches the columns of `rows` to those of `target`, and throws if that cannot work.
  ExistingTable(const Table& rows, Table target, const warehouse::LoadOptions& options,
                Postgres& warehouse);

  [[nodiscard]] const Table& target() const { return target_; }
  /// The target's column for each column of the rows.
  [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }

  [[nodiscard]] const Route& route() const { return route_; }

  /// Readies the target or a staging table, and says how to load it. `all` are the run's tables,
  /// and `builders` gives sessions that commit on their own. With no `session`, the rows are
  /// staged where any session can add to them.
  Load Start(const pg::Pool::Lease& session, const std::function<pg::Pool&()>& builders,
             std::span<ExistingTable* const> all, HiddenNames& names);
  void SetStaged(int64_t rows) { staged_rows_ = rows; }

  /// Moves the staged rows of `all` into their targets, in an order that suits their foreign keys.
  static void Apply(pg::Connection& session, std::span<ExistingTable* const> all);

  /// After the commit. Left out if the load was too small a part of the table to matter.
  void Analyze(pg::Connection& session) const;

 private:
  void MatchColumns(const Table& rows);
  void ChooseKey(const Table& rows);
  [[nodiscard]] std::vector<std::string> loaded_columns() const;
  [[nodiscard]] bool IsReferredToBy(const ExistingTable& other) const;
  void RefuseStrayChildren(std::span<ExistingTable* const> all) const;
  void Lock(pg::Connection& session);
  static void Empty(pg::Connection& session, std::span<ExistingTable* const> parents_first);
  void RefuseCascade(pg::Connection& session, std::span<ExistingTable* const> emptied) const;
  void Fill(pg::Connection& session) const;

  Table target_;
  const warehouse::LoadOptions& options_;
  Postgres& warehouse_;
  bool is_parent_alone_;  // The rows are known to be a parent's, without its children's.
  std::vector<Column> columns_;
  std::vector<std::string> key_;
  Route route_;
  std::optional<TableName> staging_;
  int64_t staged_rows_ = 0;
};

}  // namespace caravan::postgres
