#pragma once

#include <span>
#include <string>

#include "pg/pool.h"
#include "warehouse/postgres/catalog.h"

namespace caravan::postgres {

/// One moment of one server, for any number of threads to read.
class Snapshot {
 public:
  /// Locks `relations` first, because a TRUNCATE after the snapshot would leave it no rows.
  /// `settings` are statements to run in each session.
  Snapshot(pg::Connection leader, std::span<const Relation> relations, const std::string& settings,
           Job& job);

  /// For a query, whose tables are unknown: one session, which sees the moment of its statement.
  Snapshot(pg::Connection leader, const std::string& settings, Job& job);

  /// The session that holds the locks. For when no other thread is about.
  [[nodiscard]] pg::Connection& leader() { return pool_.first(); }

  /// A session that can read `relation` without waiting for a lock.
  pg::Pool::Lease Reader(const std::string& relation);

 private:
  std::string id_;
  pg::Pool pool_;
};

}  // namespace caravan::postgres
