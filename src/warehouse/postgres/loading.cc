#include "warehouse/postgres/loading.h"

#include <fmt/format.h>

#include <algorithm>

namespace caravan::postgres {

TableSink::Loading OpenLoading(Postgres& warehouse, Load load, const TableName& name,
                               const std::vector<Column>& columns, const Route& route) {
  TableSink::Loading loading;
  load.label = name.label();
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].generated) continue;
    loading.columns.push_back(i);
    load.columns.push_back(columns[i]);
  }
  loading.loader = warehouse.OpenLoader(std::move(load), route);
  return loading;
}

std::string StagingColumnSql(const Table& target, const Column& column) {
  const auto rules = target.definition->rules.find(column.name);
  const std::string collation =
      rules == target.definition->rules.end() ? "" : rules->second.collation;
  return fmt::format("{} {}{}", QuoteName(column.name), column.type,
                     Clause(" COLLATE {}", collation));
}

void AdvanceSequences(pg::Connection& session, const Table& target,
                      const std::vector<std::string>& columns, const TableName& relation,
                      Job& job) {
  for (const std::string& column : columns) {
    const auto rules = target.definition->rules.find(column);
    if (rules == target.definition->rules.end()) continue;
    const auto& sequence = rules->second.sequence;
    if (!sequence || !sequence->owned) continue;
    const std::string name = sequence->name.sql();
    const int step = sequence->options.starts_with("INCREMENT -") ? -1 : 1;
    const auto failure = session.Attempt(
        fmt::format("SELECT setval({0}, last) FROM (SELECT {1}({2}) AS last FROM {3}) t "
                    "WHERE {4} * sign(last - (SELECT last_value - {4} * (NOT is_called)::int FROM "
                    "{5})::numeric) > 0",
                    QuoteLiteral(name), step > 0 ? "max" : "min", QuoteName(column), relation.sql(),
                    step, name));
    if (failure) {
      job.Note(fmt::format("sequence {} was not moved past the new rows: {}",
                           sequence->name.label(), failure->what()));
    }
  }
}

std::vector<size_t> ParentsFirst(std::span<const Table* const> tables) {
  std::multimap<TableName, size_t> parents;
  for (size_t i = 0; i < tables.size(); ++i) {
    for (const auto& referrer : tables[i]->definition->referrers) parents.emplace(referrer.name, i);
  }
  std::vector<size_t> order;
  std::vector<bool> seen(tables.size());
  const std::function<void(size_t)> add = [&](size_t i) {
    if (seen[i]) return;
    seen[i] = true;
    for (auto [at, end] = parents.equal_range(tables[i]->name); at != end; ++at) add(at->second);
    order.push_back(i);
  };
  for (size_t i = 0; i < tables.size(); ++i) add(i);
  return order;
}

TableName InCurrentSchema(pg::Connection& session, TableName name) {
  if (name.schema.empty()) name.schema = session.Query("SELECT current_schema()")[0].Text(0);
  if (!name.schema.empty()) return name;
  throw Error("the search path has no schema to create a table in", "name one with --into-schema");
}

int64_t KnownRows(pg::Connection& session, const TableName& table) {
  return session
      .Query("SELECT reltuples::bigint FROM pg_catalog.pg_class WHERE oid = $1::regclass",
             {table.sql()})[0]
      .Int(0);
}

int64_t LocksToReveal(const Table& table) {
  if (!table.definition) return table.primary_key.empty() ? 1 : 2;
  const Definition& definition = *table.definition;
  const int64_t members = definition.is_partitioned() ? std::ssize(definition.members) : 1;
  int64_t locks = members;
  for (const Definition::Constraint& constraint : definition.constraints) {
    if (constraint.has_index()) locks += constraint.member == 0 ? members : 1;
  }
  return locks + std::ranges::count_if(definition.rules, [](const auto& entry) {
           return entry.second.sequence && entry.second.sequence->owned;
         });
}

int64_t LocksToDrop(pg::Connection& session, std::span<const TableName> tables) {
  if (tables.empty()) return 0;
  std::vector<std::string> names;
  for (const TableName& table : tables) names.push_back(table.sql());
  // Each thing that goes with a table is locked too: its types, TOAST, defaults, triggers and so
  // on.
  return session
      .Query(R"(
      WITH RECURSIVE going(class, oid) AS (
        SELECT 'pg_catalog.pg_class'::regclass::oid, unnest($1::regclass[])::oid
        UNION
        SELECT classid, objid FROM going
        JOIN pg_catalog.pg_depend ON refclassid = class AND refobjid = going.oid AND deptype <> 'n')
      SELECT count(*) FROM going)",
             {pg::ArrayLiteral(names)})[0]
      .Int(0);
}

void RequireRoomForLocks(pg::Connection& session, int64_t locks, size_t tables) {
  constexpr int64_t kAlwaysRoom = 200;
  if (locks <= kAlwaysRoom) return;
  const pg::Result settings = session.Query(R"(
    SELECT current_setting('max_locks_per_transaction'), current_setting('max_connections')::int
           + current_setting('max_prepared_transactions')::int)");
  const int64_t sessions = settings[0].Int(1);
  if (locks <= settings[0].Int(0) * sessions) return;
  // The server has room for more than it promises, and only trying tells how much.
  const auto error = session.Attempt(fmt::format(
      "SELECT count(pg_catalog.pg_advisory_xact_lock_shared(x'4352564c'::int, n)::text) "
      "FROM generate_series(1, {}) n",
      locks));
  if (!error) return;
  throw Error(fmt::format("publishing {} tables at once takes about {} locks, which the server "
                          "has no room for",
                          tables, locks),
              fmt::format("take fewer tables at a time, or raise max_locks_per_transaction to {}",
                          locks * 3 / 2 / sessions + 1));
}

}  // namespace caravan::postgres
