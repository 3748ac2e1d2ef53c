#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/definition.h"
#include "warehouse/postgres/fitter.h"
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
           HiddenNames& names, Steward& steward);

  [[nodiscard]] const TableName& hidden() const { return members_.front(); }
  [[nodiscard]] const Table& table() const { return table_; }
  /// May be changed until Create().
  [[nodiscard]] Placement& placement() { return placement_; }

  /// Makes it with all that a row is checked against. From then on table() has the columns as
  /// the server made them.
  void Create(pg::Connection& session);
  /// Once the rows are in: keys, indexes, sequence positions, statistics, owner and grants.
  void Complete(pg::Pool& pool, int64_t rows);

  [[nodiscard]] const Counterparts& counterparts() const { return counterparts_; }
  /// In the publishing transaction: what may lead to another of the run's tables, which are `all`.
  /// A faithful table leaves that to Schemas::Complete(), which sees the tables of every run.
  void Link(pg::Connection& session, const Counterparts& all);

 private:
  [[nodiscard]] Fitter Fit(pg::Connection& session) const;
  [[nodiscard]] std::vector<std::string> CreateSql(pg::Connection& session) const;
  [[nodiscard]] std::string CreatePlainSql() const;
  void ResolveBaseTypes(pg::Connection& session);
  void AddRules(pg::Connection& session);
  void AddConstraint(Fitter& fitter, const Definition::Constraint& constraint);
  void AddDefaults(Fitter& fitter);
  void SetPositions(Fitter& fitter);
  void Analyze(pg::Connection& session, int64_t rows) const;
  void HandOver(pg::Connection& session, Fitter& fitter);
  /// A hidden name for something that is called `name` at the source.
  TableName Hide(const std::string& schema, const std::string& name);

  Table table_;
  Postgres& warehouse_;
  HiddenNames& names_;
  bool faithful_;
  Steward& steward_;
  Definition source_;  // Just the chosen columns' rules; empty for a file.
  Counterparts counterparts_;
  Placement placement_;
  std::vector<TableName> members_;  // The hidden table and its partitions, as in `source_`.
};

}  // namespace caravan::postgres
