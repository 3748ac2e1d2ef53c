#pragma once

#include <optional>
#include <vector>

#include "warehouse/postgres/applying.h"

namespace caravan::postgres {

/// Brings the rows of a table that is kept through its Update, within the publishing transaction.
/// Where foreign keys are checked, all tables Begin() children first, Write() parents first, and
/// End() children first.
class ReplicaTable {
 public:
  /// `target` is as the table was found, and `update` must outlive this.
  ReplicaTable(ApplyingSession& session, const warehouse::Update& update, Table target);

  /// Whether a kLoad can keep the table. If not, it must be made anew.
  static bool CanKeep(const ApplyingSession& session, const warehouse::Update& update,
                      const Table& target);

  [[nodiscard]] const Table& target() const { return target_; }
  [[nodiscard]] int64_t rows() const { return rows_; }
  /// As the server's statistics count them.
  [[nodiscard]] int64_t writes() const { return writes_; }
  [[nodiscard]] bool is_altered() const { return is_altered_; }

  void Reshape();
  void Begin();
  void Write();
  void End();
  void Conform();
  /// After the commit: statistics, and space that no autovacuum would free.
  void Maintain();

 private:
  void BeginLoad();
  void BeginStep(const changes::Step& step);
  void Stage(const ChangeSet& set, std::unique_ptr<Source> rows);
  void WriteStep();
  void Bypass();
  [[nodiscard]] bool HasOwnColumns() const;

  ApplyingSession& session_;
  const warehouse::Update& update_;
  Table target_;
  std::optional<Table> before_;
  std::map<TableName, TableName> old_partitions_;  // For each of the source's, the target's.
  bool is_altered_ = false;
  std::unique_ptr<Source> direct_;  // Rows that go straight in.
  std::optional<Applier> applier_;
  bool removes_last_ = false;
  int64_t rows_ = 0;
  int64_t writes_ = 0;
};

}  // namespace caravan::postgres
