#include "warehouse/postgres/snapshot.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <thread>

#include "core/sleep.h"

namespace caravan::postgres {
namespace {

constexpr std::string_view kRepeatable = "ISOLATION LEVEL REPEATABLE READ";
constexpr std::string_view kLockNotAvailable = "55P03";
constexpr std::chrono::seconds kUsualWait{3};
constexpr const char* kSave = "SAVEPOINT reading";
constexpr const char* kGoBack = "ROLLBACK TO reading";

/// Takes the lock of a SELECT, which LOCK TABLE cannot do for every relation and role.
std::string TouchSql(std::string_view relation) {
  return fmt::format("SELECT 1 FROM {} LIMIT 0;", relation);
}

}  // namespace

Snapshot::Snapshot(pg::Connection leader, std::span<const Relation> relations,
                   const Options& options, Job& job)
    : pool_(
          std::move(leader),
          [this, settings = options.settings](pg::Connection& worker) {
            worker.Execute(fmt::format("BEGIN {} READ ONLY; SET TRANSACTION SNAPSHOT {}; {} {}",
                                       kRepeatable, QuoteLiteral(id_), settings, kSave));
          },
          job) {
  std::string locks;
  std::string touches;
  for (const Relation& relation : relations) {
    if (relation.lockable) {
      locks += fmt::format("LOCK TABLE {} IN ACCESS SHARE MODE;", relation.name.sql());
    } else {
      touches += TouchSql(relation.name.sql());
    }
  }
  const std::jthread reminder([&job](const std::stop_token& locked) {
    if (!SleepUnlessStopped(kUsualWait, locked)) return;
    job.Log("waiting for another session's lock; caravan doctor --only lock-chain names it");
  });
  // The first SELECT fixes the snapshot, so what can only be touched is locked a moment after it.
  // The same locks, taken just before in a transaction of their own, wait out any DDL under way.
  pg::Connection& session = pool_.first();
  if (!touches.empty()) session.Execute(options.settings + touches);
  const std::string import =
      options.imported.empty() ? "" : "SET TRANSACTION SNAPSHOT " + QuoteLiteral(options.imported);
  const bool is_for_a_query = relations.empty() && import.empty();
  session.Execute(
      fmt::format("BEGIN {} {}; {}; {} {} {} SELECT 1", is_for_a_query ? "" : kRepeatable,
                  options.writable ? "" : "READ ONLY", import, options.settings, locks, touches));
  if (options.shared && !relations.empty()) {
    id_ = session.Query("SELECT pg_catalog.pg_export_snapshot()")[0].Text(0);
  } else {
    pool_.UseOnlyFirst();
  }
}

pg::Pool::Lease Snapshot::Reader(const std::string& relation, bool lockable) {
  pg::Pool::Lease reader = pool_.Acquire();
  if (reader.get() == &leader()) return reader;
  try {
    // Going back frees the locks on the last table and its indexes, which would fill the server's.
    reader->Execute(
        lockable ? fmt::format("{}; LOCK TABLE {} IN ACCESS SHARE MODE NOWAIT", kGoBack, relation)
                 : fmt::format("{}; SET lock_timeout = 200; {} SET lock_timeout = 0", kGoBack,
                               TouchSql(relation)));
    return reader;
  } catch (const pg::ServerError& error) {
    if (error.state() != kLockNotAvailable) {
      Mend(reader, error);
      throw;
    }
  }
  // DDL is queued behind the leader, and a worker behind it would be a deadlock that the server
  // cannot see.
  pool_.UseOnlyFirst();
  return pool_.Acquire();
}

void Snapshot::AllowFailures() {
  leader().Execute(kSave);
  allows_failures_ = true;
}

void Snapshot::Mend(pg::Pool::Lease& reader, const pg::ServerError& error) const {
  if (!allows_failures_ || !reader) return;
  try {
    reader->Execute(kGoBack);
  } catch (const Error& lost) {
    if (lost.kind() == ErrorKind::kCancelled) throw;
    throw Error(fmt::format("lost a session of the snapshot: {}", error.what()));
  }
  reader.reset();
}

}  // namespace caravan::postgres
