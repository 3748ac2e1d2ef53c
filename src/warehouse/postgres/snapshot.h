#pragma once

#include <span>
#include <string>

#include "pg/pool.h"
#include "warehouse/postgres/catalog.h"

namespace caravan::postgres {

/// One moment of one server, for any number of threads to read.
class Snapshot {
 public:
  struct Options {
    std::string settings;  // Statements to run in each session.
    bool shared = true;    // Otherwise threads take turns at the one session.
    /// Allows temporary tables. Nothing is ever committed.
    bool writable = false;
    std::string imported;  // An exported snapshot to take, in place of a new one.
  };

  /// Locks `relations` first, because a TRUNCATE after the snapshot would leave it no rows.
  /// With none, it is for a query: one session, which sees the moment of its statement.
  Snapshot(pg::Connection leader, std::span<const Relation> relations, const Options& options,
           Job& job);
  virtual ~Snapshot() = default;

  /// The session that holds the locks. For when no other thread is about.
  [[nodiscard]] pg::Connection& leader() { return pool_.first(); }

  /// A session that can read `relation` without waiting for a lock.
  pg::Pool::Lease Reader(const std::string& relation, bool lockable = false);

  /// From now on a statement that fails need not end the snapshot. For when no thread is reading.
  virtual void AllowFailures();
  /// After a statement has failed in `reader`: if failures are allowed, makes it fit for the next
  /// and gives it back. Throws if the session is lost.
  void Mend(pg::Pool::Lease& reader, const pg::ServerError& error) const;

  /// Called after `table` was read. Throws if the snapshot may not have held for it.
  virtual void Confirm(const Table& /*table*/) {}

 private:
  bool allows_failures_ = false;
  std::string id_;
  pg::Pool pool_;
};

}  // namespace caravan::postgres
