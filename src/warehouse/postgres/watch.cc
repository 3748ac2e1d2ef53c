#include "warehouse/postgres/watch.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "warehouse/postgres/write_counters.h"

namespace caravan::postgres {
namespace {

using warehouse::Found;
using Trust = Found::Trust;

/// Each table that $1 and $2 name, with its descendants.
constexpr std::string_view kTreeSql = R"(
    WITH RECURSIVE tree(place, member, depth) AS (
      SELECT place, (SELECT c.oid FROM pg_catalog.pg_class c
                     JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
                     WHERE relname = wanted AND nspname = home), 0
      FROM unnest($1::name[], $2::name[]) WITH ORDINALITY given(home, wanted, place)
      UNION ALL
      SELECT place, inhrelid, depth + 1 FROM tree JOIN pg_catalog.pg_inherits ON inhparent = member))";

constexpr std::string_view kIsWatched = R"(
    EXISTS (SELECT 1 FROM pg_catalog.pg_trigger
            WHERE tgrelid = member AND tgname = '_caravan_watch' AND tgenabled = 'A'))";

std::vector<std::string> Parameters(std::span<const TableName> names) {
  std::vector<std::string> schemas;
  std::vector<std::string> tables;
  for (const TableName& name : names) {
    schemas.push_back(name.schema);
    tables.push_back(name.name);
  }
  return {pg::ArrayLiteral(schemas), pg::ArrayLiteral(tables)};
}

/// Adds the proofs of append-optimized storage. A table is watched if all its leaves have one.
void AddProofs(WriteCounters& counters, pg::Connection& session, std::span<Found> tables,
               const std::set<uint32_t>& parents) {
  std::vector<uint32_t> members;
  for (const Found& table : tables)
    members.insert(members.end(), table.members.begin(), table.members.end());
  const auto proofs = counters.ReadWitnesses(session, members);
  if (proofs.empty()) return;
  for (Found& table : tables) {
    bool is_proved = true;
    for (const uint32_t member : table.members) {
      const auto proof = proofs.find(member);
      if (proof != proofs.end()) table.seal.witness += ' ' + proof->second;
      is_proved = is_proved && (proof != proofs.end() || parents.contains(member));
    }
    if (is_proved) table.trust = Trust::kUntouched;
  }
}

}  // namespace

// It is called with anyone's rights, and must never make their statement fail or wait.
const char* const kInstallWatchSql = R"(
  CREATE TABLE caravan.writes (relation oid NOT NULL, transaction bigint NOT NULL);
  CREATE INDEX ON caravan.writes (relation);
  ALTER TABLE caravan.writes REPLICA IDENTITY FULL;
  CREATE FUNCTION caravan.note_write() RETURNS trigger LANGUAGE plpgsql
  SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  BEGIN
    INSERT INTO caravan.writes SELECT TG_RELID, txid_current()
    WHERE NOT EXISTS (SELECT 1 FROM caravan.writes WHERE relation = TG_RELID);
    RETURN NULL;
  END $$)";

std::vector<Found> Inspect(Postgres& warehouse, pg::Connection& session,
                           std::span<const TableName> names,
                           std::span<const warehouse::Marker> markers, bool installed) {
  std::vector<Found> tables(names.size());
  std::set<uint32_t> parents;
  const bool has_triggers = installed && !warehouse.is_cluster();
  const std::string sql = fmt::format(
      R"({} SELECT place, member, depth,
             (SELECT relkind IN ('r', 'p') FROM pg_catalog.pg_class WHERE oid = member),
             CASE depth WHEN 0 THEN (
               SELECT md5(string_agg(attname || ' ' || format_type(atttypid, atttypmod), ',' ORDER BY attnum))
               FROM pg_catalog.pg_attribute WHERE attrelid = member AND attnum > 0 AND NOT attisdropped) END,
             (SELECT count(*) FROM pg_catalog.pg_trigger
              WHERE tgrelid = member AND tgname <> '_caravan_watch'),
             -- A statement on a parent does not set off its children's triggers.
             {} AND (depth > 0 OR NOT EXISTS (SELECT 1 FROM pg_catalog.pg_inherits WHERE inhrelid = member)),
             {}, EXISTS (SELECT 1 FROM pg_catalog.pg_inherits WHERE inhparent = member),
             -- A crash empties an unlogged table, and sets off no trigger.
             (SELECT CASE pg_relation_size(oid) WHEN 0 THEN 'u0' ELSE 'u' END
              FROM pg_catalog.pg_class WHERE oid = member AND relpersistence = 'u')
      FROM tree WHERE member IS NOT NULL ORDER BY place, depth, member)",
      kTreeSql, kIsWatched,
      has_triggers ? "EXISTS (SELECT 1 FROM caravan.writes WHERE relation = member)" : "false");
  for (const auto row : session.Query(sql, Parameters(names))) {
    Found& table = tables[row.Int(0) - 1];
    const auto member = static_cast<uint32_t>(row.Int(1));
    if (row.Int(2) == 0) {
      table = {.exists = true,
               .is_table = row.Bool(3),
               .trust = Trust::kUntouched,
               .seal = {member, row.Text(4)}};
    }
    table.members.push_back(member);
    table.triggers += row.Int(5);
    table.seal.witness += fmt::format(" {}{}{}", member, row.Bool(6) ? "w" : "", row.Text(9));
    if (!row.Bool(6)) table.trust = std::max(table.trust, Trust::kUnwatched);
    if (row.Bool(7)) table.trust = Trust::kWritten;
    if (row.Bool(8)) parents.insert(member);
  }
  for (size_t i = 0; i < names.size(); ++i) tables[i].name = names[i];
  if (auto* counters = dynamic_cast<WriteCounters*>(&warehouse)) {
    AddProofs(*counters, session, tables, parents);
  }

  std::map<TableName, const warehouse::Marker*> by_name;
  for (const warehouse::Marker& marker : markers) by_name[marker.table] = &marker;
  for (Found& table : tables) {
    const auto marker = by_name.find(table.name);
    if (marker == by_name.end()) continue;
    table.marker = *marker->second;
    if (table.marker->seal.witness != table.seal.witness) {
      table.trust = std::max(table.trust, Trust::kSuspect);
    }
  }
  return tables;
}

void CountWrites(Postgres& warehouse, pg::Connection& session, std::span<Found> tables) {
  std::vector<uint32_t> members;
  for (const Found& table : tables) {
    if (table.trust != Trust::kUntouched)
      members.insert(members.end(), table.members.begin(), table.members.end());
  }
  auto* const counters = dynamic_cast<WriteCounters*>(&warehouse);
  if (members.empty() || counters == nullptr) return;
  auto counts = counters->CountWrites(session, members);
  for (Found& table : tables) {
    for (const uint32_t member : table.members) table.seal.writes += counts[member];
    if (!table.is_as_marked()) continue;
    const int64_t expected = table.marker->seal.writes;
    if (table.seal.writes > expected) table.trust = std::max(table.trust, Trust::kSuspect);
    // Too few are either still on their way, or lost for good.
    if (table.marker->is_recent) table.seal.writes = std::max(table.seal.writes, expected);
  }
}

void Watch(pg::Connection& session, std::span<const TableName> tables) {
  if (tables.empty()) return;
  std::string sql;
  for (const auto row : session.Query(fmt::format(R"(
      {} SELECT member::regclass, EXISTS (SELECT 1 FROM pg_catalog.pg_trigger
                                          WHERE tgrelid = member AND tgname = '_caravan_watch')
      FROM tree JOIN pg_catalog.pg_class c ON c.oid = member
      WHERE relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE') AND NOT {})",
                                                  kTreeSql, kIsWatched),
                                      Parameters(tables))) {
    if (!row.Bool(1)) {
      sql += fmt::format(
          "CREATE TRIGGER _caravan_watch AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON {} "
          "EXECUTE PROCEDURE caravan.note_write();",
          row.Text(0));
    }
    sql += fmt::format("ALTER TABLE ONLY {} ENABLE ALWAYS TRIGGER _caravan_watch;", row.Text(0));
  }
  if (!sql.empty()) session.Attempt(sql);  // If not, Inspect() finds them unwatched.
}

void StopWatching(pg::Connection& session, Job& job) {
  const pg::Result tables = session.Query(
      "SELECT tgrelid::regclass FROM pg_catalog.pg_trigger WHERE tgname = '_caravan_watch'");
  for (const std::string& table : tables.Texts()) {
    const auto error = session.Attempt(
        "SET LOCAL lock_timeout = '200ms'; DROP TRIGGER _caravan_watch ON " + table);
    if (error) job.Note("tables that were in use keep the harmless trigger _caravan_watch");
  }
}

std::vector<uint32_t> TakeWrites(pg::Connection& session, std::span<const uint32_t> members) {
  std::vector<uint32_t> written;
  for (const auto row : session.Query(R"(
      DELETE FROM caravan.writes WHERE relation = ANY($1::oid[])
      RETURNING relation, transaction = txid_current())",
                                      {NumberArray(members)})) {
    if (!row.Bool(1)) written.push_back(static_cast<uint32_t>(row.Int(0)));
  }
  return written;
}

}  // namespace caravan::postgres
