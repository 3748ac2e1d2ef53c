#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/definition.h"
#include "warehouse/postgres/hidden.h"
#include "warehouse/postgres/postgres.h"

namespace caravan::postgres {

/// For each table and sequence of the source, the hidden one that stands for it.
using Counterparts = std::map<TableName, TableName>;

/// A table that is built under a hidden name, as much like the source's as the target allows.
/// Whatever the target will not take is left out, with a note.
class NewTable {
 public:
  NewTable(Table table, const warehouse::LoadOptions& options, Postgres& warehouse,
           HiddenNames& names);

  [[nodiscard]] const TableName& hidden() const { return members_.front(); }
  [[nodiscard]] const Table& table() const { return table_; }

  /// Makes it with all that a row is checked against. From then on table() has the columns as
  /// the server made them.
  void Create(pg::Connection& session);
  /// Once the rows are in: keys, indexes and statistics.
  void Complete(pg::Pool& pool, int64_t rows);

  [[nodiscard]] const Counterparts& counterparts() const { return counterparts_; }
  /// In the publishing transaction: what may lead to another of the run's tables, which are `all`.
  void Link(pg::Connection& session, const Counterparts& all);

 private:
  [[nodiscard]] std::vector<std::string> CreateSql(bool faithful) const;
  [[nodiscard]] std::string ColumnSql(const Column& column, bool faithful) const;
  void AddRules(pg::Connection& session);
  void AddConstraint(pg::Connection& session, const Definition::Constraint& constraint);
  void AddDefaults(pg::Connection& session);
  void AddSequence(pg::Connection& session, const std::string& column,
                   const Definition::ColumnRules& rules, const Definition::Sequence& sequence);
  void SetDefault(pg::Connection& session, const std::string& column,
                  const std::string& expression);
  void SetPosition(pg::Connection& session, const std::string& column,
                   const Definition::Sequence& sequence, const TableName& made);
  /// A hidden name for something that is called `name` at the source.
  TableName Hide(const std::string& name);
  /// Runs the statements, or notes that the target cannot have `what`.
  bool Carry(pg::Connection& session, const std::string& what,
             const std::vector<std::string>& statements);
  void NoteLeftBehind(const std::string& what);

  Table table_;
  Postgres& warehouse_;
  HiddenNames& names_;
  Definition source_;  // Just the chosen columns' rules; empty for a file.
  Counterparts counterparts_;
  Placement placement_;
  std::vector<TableName> members_;  // The hidden table and its partitions, as in `source_`.
};

}  // namespace caravan::postgres
