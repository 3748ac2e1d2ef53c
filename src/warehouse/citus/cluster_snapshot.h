#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "warehouse/citus/shards.h"
#include "warehouse/postgres/scan.h"

namespace caravan::citus {

/// Keeps writers out of some distributed tables, from construction to Release(). Citus has no
/// snapshot across nodes, but the nodes' own snapshots agree if they are taken meanwhile.
class WriterPause {
 public:
  /// Gives way to writers that hold it up, and tries again. Without the privilege to lock, it
  /// notes that the nodes may disagree.
  WriterPause(pg::Connection session, std::span<const TableName> tables, Job& job);

  /// As they were during the pause.
  [[nodiscard]] const Shards& shards() const { return shards_; }
  void Release();

  /// Throws if a shard of `table` has moved or been split since. Safe from any thread.
  void RequireUnmoved(const TableName& table);

 private:
  void Lock(std::span<const TableName> tables, Job& job);

  pg::Connection session_;
  std::mutex mutex_;
  Shards shards_;
  Shards lone_shards_;
};

/// One moment of a whole cluster: on the coordinator, and on the workers if `workers` is given.
class ClusterSnapshot final : public postgres::Snapshot {
 public:
  ClusterSnapshot(std::unique_ptr<WriterPause> pause, pg::Connection leader,
                  std::span<const postgres::Relation> relations, const Options& options,
                  const Workers* workers, Job& job);

  void AllowFailures() override;
  /// The coordinator would look for a moved shard where this snapshot has none of its rows.
  void Confirm(const Table& table) override;

  /// The same rows as `scan`, from the shards themselves; nullopt unless the workers have them.
  [[nodiscard]] std::optional<std::vector<postgres::Scan>> Split(const postgres::Scan& scan) const;

 private:
  void PinCoordinatorsSessions(std::span<const postgres::Relation> relations);
  void OpenWorkers(const Workers& workers, const Options& options, Job& job);

  std::unique_ptr<WriterPause> pause_;
  std::map<Node, std::shared_ptr<Snapshot>> on_workers_;
};

}  // namespace caravan::citus
