#pragma once

#include <string>
#include <vector>

#include "core/definition.h"
#include "warehouse/postgres/catalog.h"
#include "warehouse/postgres/rights.h"

namespace caravan::postgres {

/// Gives one table at a target the parts of a source's definition. A part that the target cannot
/// have is left out, with a note; any other failure throws.
class Fitter {
 public:
  using Statements = std::vector<std::string>;

  Fitter(pg::Connection& session, const Dialect& dialect, Steward& steward, Job& job,
         std::string label)
      : session_(session),
        dialect_(dialect),
        steward_(steward),
        job_(job),
        label_(std::move(label)) {}

  /// Runs the statements, all or none, and says which.
  bool Carry(const std::string& what, const Statements& statements);
  /// The same at the next Flush(), in one transaction with the others unless one is refused.
  void Queue(std::string what, Statements statements);
  void Flush();
  /// From now on, what the rows do not allow is a note too.
  void ForgiveRows() { forgives_rows_ = true; }
  void NoteLeftBehind(const std::string& what) const;

  // These queue the difference between two of the source's states. For something that has just
  // been made, `before` is a blank one.

  /// `subject` is as COMMENT ON takes it.
  void Comment(const std::string& subject, const std::string& before, const std::string& after);
  void SetDefault(const TableName& table, const std::string& column, const std::string& expression);
  void Tune(const TableName& table, const std::string& column,
            const Definition::ColumnRules& before, const Definition::ColumnRules& after);
  void SetPosition(const TableName& table, const std::string& column,
                   const Definition::Sequence& sequence, const std::string& made);
  /// It, or its index, is to be called `name`.
  void AddConstraint(const TableName& table, const std::string& name,
                     const Definition::Constraint& constraint);
  /// Its comment, and what is said of its index besides the definition.
  void Trim(const TableName& table, const std::string& name, const Definition::Constraint& before,
            const Definition::Constraint& after);

  /// Flushes, and then sets a table's or partition's replica identity, row security, owner and
  /// grants. `before` is null if it has just been made.
  void Guard(const TableName& table, const Definition::Member* before,
             const Definition::Member& after);
  /// All of one member's policies or none, since one that is lost may be a restriction.
  void AddPolicies(const TableName& table, const Definition& source, size_t member);

  /// Makes a member of `source` whose parent is called `parent` here.
  [[nodiscard]] std::string CreatePartitionSql(const TableName& name, const TableName& parent,
                                               const Definition::Member& member,
                                               const std::string& with);
  /// What follows the columns or the bound in CREATE TABLE. `with` replaces its storage options.
  [[nodiscard]] std::string StorageSql(const Definition::Member& member, const std::string& with);

 private:
  struct Step {
    std::string what;
    Statements statements;
  };

  pg::Connection& session_;
  const Dialect& dialect_;
  Steward& steward_;
  Job& job_;
  std::string label_;
  std::vector<Step> queue_;
  bool forgives_rows_ = false;
};

/// The server is in trouble, and another run may do better.
bool IsPassing(const pg::ServerError& error);

/// Runs the statements, all or none, in as few round trips as the server allows.
void RunAll(pg::Connection& session, const Dialect& dialect,
            const std::vector<std::string>& statements);

}  // namespace caravan::postgres
