#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "warehouse/postgres/replica_table.h"

namespace caravan::postgres {

/// Keeps a publishing transaction from overwriting what others have done to its tables: another
/// applier, a local writer, or a user who pauses them. Throws Overtaken or Drift if they have.
class Fence {
 public:
  struct Item {
    const warehouse::Update* update;
    std::optional<Table> old;
    std::optional<ReplicaTable> kept;
    std::optional<size_t> built;  // Its number in the workshop.
    warehouse::Found now;         // Under the lock.
    bool is_cleared = false;      // Whatever was written to it before the lock does not matter.

    [[nodiscard]] bool loses_rows() const {
      using Kind = warehouse::Update::Kind;
      return old && update->kind != Kind::kMark && update->kind != Kind::kChanges;
    }
    [[nodiscard]] bool is_doomed() const { return old && !kept; }
  };

  /// `items` must outlive this.
  Fence(ApplyingSession& session, std::deque<Item>& items)
      : session_(session),
        warehouse_(session.warehouse()),
        connection_(session.connection()),
        items_(items) {}

  /// Begins the transaction.
  void Lock();
  /// Before any table is changed. Fills in Item::now.
  void Check();
  /// After all are. Returns the tables as the transaction leaves them, with their triggers.
  std::vector<warehouse::Found> CheckAgain();

  /// Whether a new table's name is still that of a partition which another is about to lose.
  [[nodiscard]] bool AwaitsPartition(const Item& item) const;

 private:
  void RequireTrust(Item& item);
  std::vector<warehouse::Found> Survey();
  void RefuseNewWrites();
  void RequireNoStop();

  ApplyingSession& session_;
  Postgres& warehouse_;
  pg::Connection& connection_;
  std::deque<Item>& items_;
};

}  // namespace caravan::postgres
