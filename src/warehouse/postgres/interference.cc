#include "warehouse/postgres/interference.h"

#include <fmt/format.h>

#include "core/pump.h"

namespace caravan::postgres {

namespace {

/// The first table whose name now leads to another, or null. Throws if a name has gone.
template <typename Listed>
const Listed* FindReplaced(pg::Connection& session, std::span<const Listed> tables) {
  std::vector<std::string> names;
  for (const Listed& table : tables) names.push_back(table.name.sql());
  const pg::Result oids =
      session.Query("SELECT unnest($1::regclass[])::oid", {pg::ArrayLiteral(names)});
  for (int i = 0; i < oids.size(); ++i) {
    if (oids[i].Int(0) != tables[i].oid) return &tables[i];
  }
  return nullptr;
}

}  // namespace

bool AreAsListed(pg::Connection& leader, std::span<const Relation> relations) {
  bool are_same = false;
  leader.Attempt([&] { are_same = FindReplaced(leader, relations) == nullptr; });
  return are_same;
}

bool HasLockedTooLate(pg::Connection& leader) {
  // The catalog's rows are as of the snapshot, and its functions see the present. Citus hides its
  // shards in pg_class, and Greenplum lists the segments' locks too.
  return !leader
              .Query(R"(
      SELECT 1 FROM pg_catalog.pg_locks l LEFT JOIN pg_catalog.pg_class c ON c.oid = relation
      WHERE pid = (SELECT pg_backend_pid()) AND relation >= 16384
        AND coalesce(row_to_json(l) ->> 'gp_segment_id', '-1') = '-1'
        AND (relfilenode <> pg_relation_filenode(relation)
             OR NOT EXISTS (SELECT 1 FROM pg_catalog.pg_attribute WHERE attrelid = relation)))")
              .empty();
}

void RequireSameRelations(pg::Connection& session, std::span<const Scan::Part> parts) {
  if (parts.front().oid == 0) return;
  if (const Scan::Part* const part = FindReplaced(session, parts)) {
    throw Unreadable(
        fmt::format("the schema of {} was renamed while it was being read", part->name.label()),
        "run the command again");
  }
}

void RetryUntilUndisturbed(const std::function<bool()>& attempt) {
  constexpr int kMostTries = 20;
  for (int tries = 0; tries < kMostTries; ++tries) {
    if (attempt()) return;
  }
  throw Error("tables were dropped, renamed or emptied each time that they were about to be locked",
              "leave out those that come and go with --exclude");
}

}  // namespace caravan::postgres
