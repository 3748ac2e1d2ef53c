#pragma once

#include <optional>
#include <string>
#include <vector>

#include "warehouse/postgres/fitter.h"
#include "warehouse/postgres/postgres.h"

namespace caravan::postgres {

/// Two states of a source's table, side by side.
struct Difference {
  Difference(const Dialect& dialect, const Table& earlier, const Table& later);

  /// The constraint of the other state that has the same member, name and text.
  [[nodiscard]] const Definition::Constraint* Earlier(const Definition::Constraint& later) const;
  [[nodiscard]] bool Lasts(const Definition::Constraint& earlier) const;
  [[nodiscard]] bool renames_columns() const;

  Table before;  // With the computed columns that the target can have, and a definition.
  Table after;
  const Definition& was;
  const Definition& is;
  std::vector<std::optional<size_t>> origins;         // Of each column of `after`.
  std::vector<std::optional<size_t>> member_origins;  // Of each member of `is`.
  std::vector<std::optional<size_t>> member_fates;    // Of each member of `was`.
};

/// One call of an Alterer. It describes the target's table only if there is something to do.
class Alteration : private Difference {
 public:
  Alteration(Postgres& warehouse, pg::Connection& session, Steward& steward, TableName target,
             const Table& earlier, const Table& later);

  void Reshape(bool drops_columns);
  void Conform();

 private:
  using Constraint = Definition::Constraint;
  /// A constraint of the target's.
  struct Held {
    TableName table;
    Constraint constraint;
  };

  /// As the target has it, until Run() changes it.
  const Table& Here();
  void Run(const std::string& sql);
  void Alter(const std::string& action) { Run("ALTER TABLE " + target_.sql() + ' ' + action); }
  /// The target's relation for a member of `source`.
  std::optional<size_t> PlaceOf(const Definition& source, size_t member);
  std::optional<Held> Find(const Definition& source, const Constraint& constraint);
  /// A name that no relation has yet.
  TableName FreeName(const std::string& schema, const std::string& source_name);

  // Reshape(). Columns that were dropped are known by their names at the target.
  std::vector<std::string> RenameColumns();
  void DropStale(std::span<const Held> stale);
  void Retire(std::span<const std::string> columns, bool drops);
  void Retype(std::span<const Column> columns);
  void AddColumn(const Column& column);
  void AlterClassic(const Definition::Member& partition, bool adds);
  void DropPartitions();
  void AddPartitions();
  void AddPartition(const TableName& name, size_t parent, const Definition::Member& member);

  // Conform().
  void ConformColumn(const Column* earlier, const Column& column);
  void ConformSequence(const std::string& column, const Definition::ColumnRules& earlier,
                       Definition::ColumnRules rules);
  void ConformConstraint(const Constraint& constraint);
  void ConformMember(size_t member);

  Postgres& warehouse_;
  pg::Connection& session_;
  Steward& steward_;
  TableName target_;
  Fitter fitter_;
  std::optional<Table> here_;
  bool is_stale_ = true;
};

}  // namespace caravan::postgres
