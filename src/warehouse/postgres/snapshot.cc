#include "warehouse/postgres/snapshot.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace caravan::postgres {
namespace {

constexpr std::string_view kBegin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;";
constexpr std::string_view kLockNotAvailable = "55P03";

/// Takes the lock of a SELECT, which LOCK TABLE cannot do for every relation and role.
std::string TouchSql(std::string_view relation) {
  return fmt::format("SELECT 1 FROM {} LIMIT 0;", relation);
}

}  // namespace

Snapshot::Snapshot(pg::Connection leader, std::span<const Relation> relations,
                   const std::string& settings, Job& job)
    : pool_(
          std::move(leader),
          [this, settings](pg::Connection& worker) {
            worker.Execute(fmt::format("{} SET TRANSACTION SNAPSHOT {}; {}", kBegin,
                                       QuoteLiteral(id_), settings));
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
  // The first SELECT fixes the snapshot, so what can only be touched is locked a moment after it.
  // The same locks, taken just before in a transaction of their own, wait out any DDL under way.
  if (!touches.empty()) pool_.first().Execute(settings + touches);
  id_ = pool_.first()
            .Execute(fmt::format("{} {} {} {} SELECT pg_catalog.pg_export_snapshot()", kBegin,
                                 settings, locks, touches))[0]
            .Text(0);
}

Snapshot::Snapshot(pg::Connection leader, const std::string& settings, Job& job)
    : pool_(std::move(leader), {}, job) {
  pool_.UseOnlyFirst();
  pool_.first().Execute("BEGIN READ ONLY;" + settings);
}

pg::Pool::Lease Snapshot::Reader(const std::string& relation) {
  pg::Pool::Lease reader = pool_.Acquire();
  if (reader.get() == &leader()) return reader;
  try {
    reader->Execute(
        fmt::format("SET lock_timeout = 200; {} SET lock_timeout = 0", TouchSql(relation)));
    return reader;
  } catch (const pg::ServerError& error) {
    if (error.state() != kLockNotAvailable) throw;
  }
  // DDL is queued behind the leader, and a worker behind it would be a deadlock that the server
  // cannot see.
  pool_.UseOnlyFirst();
  return pool_.Acquire();
}

}  // namespace caravan::postgres
