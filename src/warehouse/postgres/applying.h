#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "warehouse/postgres/apply.h"
#include "warehouse/postgres/hidden.h"
#include "warehouse/postgres/postgres.h"
#include "warehouse/replica.h"

namespace caravan::postgres {

/// An applier's session, with what it keeps from one transaction to the next: descriptions of
/// tables, and staging tables, since each new one leaves dead rows in the catalog.
class ApplyingSession {
 public:
  ApplyingSession(Postgres& warehouse, warehouse::LoadOptions options);
  ~ApplyingSession();

  [[nodiscard]] Postgres& warehouse() const { return warehouse_; }
  [[nodiscard]] const warehouse::LoadOptions& options() const { return options_; }
  [[nodiscard]] pg::Connection& connection() const { return *connection_; }
  /// Whether the role may keep triggers and foreign keys from acting.
  [[nodiscard]] bool bypasses() const { return bypasses_; }
  /// Does so, if it may. Turn it off for DDL, which Citus spreads by triggers, and for the commit.
  void Bypass(bool on);
  /// Ends the session, and with it any transaction.
  void Close() { connection_.reset(); }

  /// Whether there are markers.
  bool IsInstalled();
  /// Makes the tables for them if need be, and runs `work` with Turn::kSetup.
  void Alone(const std::function<void()>& work);

  /// The tables as the server has them, asking only for those that have changed.
  std::vector<Table> Describe(std::span<const warehouse::Found* const> tables);

  /// Loads the rows into a staging table that suits Manner::kReplica, and analyses it.
  StagedRows Stage(const Table& target, const ChangeSet& set, std::unique_ptr<Source> rows);
  /// Adds the rows to `target` itself, and returns how many there were.
  int64_t Add(const Table& target, std::unique_ptr<Source> rows);
  /// The rows of `target` as this transaction sees them.
  std::unique_ptr<Source> Read(const Table& target);
  /// Between transactions: keeps the number of staging tables and dead markers in bounds.
  void Tidy();

 private:
  struct Described {
    warehouse::Found found;
    Table table;
  };
  struct Staging {
    TableName table;
    std::string shape;
    int64_t rows = 0;  // Live or dead.
  };

  Staging& EmptyStaging(const Table& target, const std::vector<std::string>& key,
                        const ChangeSet& set);
  int64_t Load(const Table& target, const TableName& relation, const std::vector<Column>& columns,
               std::unique_ptr<Source> rows);

  Postgres& warehouse_;
  warehouse::LoadOptions options_;
  pg::Pool::Lease connection_;
  bool bypasses_ = false;
  bool is_bypassing_ = false;
  bool installed_ = false;
  std::map<uint32_t, Described> described_;
  std::map<uint32_t, Staging> stagings_;  // By their target's OID.
  HiddenNames names_;
  bool has_lasting_tables_ = false;  // That do not end with the session.
  int64_t transactions_ = 0;
};

}  // namespace caravan::postgres
