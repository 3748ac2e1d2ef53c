#include "replicate/postgres/describe.h"

#include <algorithm>

#include "store/definitions.h"
#include "warehouse/postgres/catalog.h"

namespace caravan::replicate::wal {
namespace {

/// A partitioned table has no rows of its own, so only its leaves keep what old rows lack.
void ReadMissingValues(pg::Connection& session, const Found& found, Table& table) {
  for (const auto row : session.Query(R"(
      SELECT attname, max(array_to_string(attmissingval, '')) FROM pg_attribute
      WHERE attrelid = ANY($1::oid[]) AND atthasmissing AND NOT attisdropped GROUP BY 1)",
                                      {postgres::NumberArray(found.leaves)})) {
    const auto column = std::ranges::find(table.columns, row.Text(0), &Column::name);
    if (column != table.columns.end()) column->missing = row.Text(1);
  }
}

Definition& EditDefinition(Table& table) {
  const auto copy = std::make_shared<Definition>(*table.definition);
  table.definition = copy;
  return *copy;
}

std::string PackWithoutPositions(Table table) {
  for (auto& [column, rules] : EditDefinition(table).rules) {
    if (!rules.sequence) continue;
    rules.sequence->last_value.reset();
    rules.sequence->is_called = false;
  }
  return store::PackTable(table);
}

bool IsReadable(const Definition::ColumnRules& rules) {
  return rules.sequence && rules.sequence->last_value;
}

}  // namespace

std::vector<Table> Describe(pg::Connection& session, std::span<const Found* const> tables) {
  if (tables.empty()) return {};
  std::vector<postgres::Relation> relations;
  for (const Found* table : tables) relations.push_back({table->oid, table->name});
  postgres::Dialect dialect = postgres::Dialect::For(session.server_version());
  dialect.bytes = "0";  // Measuring takes a lock.
  std::vector<Table> described;
  for (auto& [table, definition, has_shards] : postgres::ReadTables(session, dialect, relations)) {
    const Found& found = *tables[described.size()];
    for (Definition::Member& member : definition->members) {
      member.is_read = found.members.contains(member.oid);
    }
    std::ranges::copy_if(table.columns, std::back_inserter(definition->computed),
                         &Column::generated);
    std::erase_if(table.columns, std::mem_fn(&Column::generated));
    if (!table.HasAll(table.primary_key)) table.primary_key.clear();
    if (definition->is_partitioned()) ReadMissingValues(session, found, table);
    described.push_back(std::move(table));
  }
  return described;
}

bool IsRedefined(const Table& before, const Table& after) {
  return before.name != after.name || PackWithoutPositions(before) != PackWithoutPositions(after);
}

bool HasSequences(const Table& table) {
  return std::ranges::any_of(table.definition->rules,
                             [](const auto& named) { return IsReadable(named.second); });
}

std::vector<size_t> AdvanceSequences(pg::Connection& session, std::span<Table> tables) {
  constexpr size_t kMostLocks = 200;  // Each is locked until its query ends.
  std::vector<size_t> advanced;
  std::vector<std::string> names;
  std::vector<std::pair<size_t, std::string>> columns;
  const auto read = [&] {
    for (const auto row : session.Execute(fmt::format(
             R"(SET LOCAL lock_timeout = 100;
                SELECT place - 1, pg_sequence_last_value(to_regclass(name))
                FROM unnest({}::text[]) WITH ORDINALITY given(name, place))",
             QuoteLiteral(pg::ArrayLiteral(names))))) {
      const auto& [place, column] = columns[row.Int(0)];
      const Definition::Sequence& known = *tables[place].definition->rules.at(column).sequence;
      if (row.IsNull(1) || (known.is_called && known.last_value == row.Int(1))) continue;
      Definition::Sequence& sequence = *EditDefinition(tables[place]).rules.at(column).sequence;
      sequence.last_value = row.Int(1);
      sequence.is_called = true;
      if (advanced.empty() || advanced.back() != place) advanced.push_back(place);
    }
  };
  for (size_t place = 0; place < tables.size(); ++place) {
    for (const auto& [column, rules] : tables[place].definition->rules) {
      if (!IsReadable(rules)) continue;
      names.push_back(rules.sequence->name.sql());
      columns.emplace_back(place, column);
    }
    if (names.size() < kMostLocks && place + 1 < tables.size()) continue;
    session.Attempt(read);
    names.clear();
    columns.clear();
  }
  return advanced;
}

}  // namespace caravan::replicate::wal
