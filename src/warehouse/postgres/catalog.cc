#include "warehouse/postgres/catalog.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <ranges>

#include "pg/type.h"
#include "warehouse/postgres/catalog_sql.h"
#include "warehouse/postgres/rights.h"

namespace caravan::postgres {
namespace {

uint32_t Oid(pg::Row row, int column) { return static_cast<uint32_t>(row.Int(column)); }

/// Each query gives rows for all the tables at once, with a table's OID in the first column.
class Reader {
 public:
  Reader(pg::Connection& connection, const Dialect& dialect, std::span<const Relation> relations)
      : connection_(connection), dialect_(dialect) {
    drafts_.reserve(relations.size());
    for (const Relation& relation : relations) {
      const auto definition = std::make_shared<Definition>();
      definition->oid = relation.oid;
      drafts_.push_back({{.name = relation.name, .definition = definition}, definition});
      by_oid_[relation.oid] = &drafts_.back();
    }
    roots_ = NumberArray(std::views::keys(by_oid_));
  }

  std::vector<Draft> Read(Detail detail) && {
    ReadMembers(detail);
    ReadAttributes();
    ReadMissingOfPartitions();
    ReadConstraints();
    if (detail == Detail::kColumns || detail == Detail::kSource) return std::move(drafts_);
    ReadSequences();
    ReadSurroundings();
    if (detail == Detail::kTarget) return std::move(drafts_);
    ReadPolicies();
    ReadAllRights();
    ReadUserTypes();
    return std::move(drafts_);
  }

 private:
  Draft& DraftOf(pg::Row row) { return *by_oid_.at(Oid(row, 0)); }

  void ReadMembers(Detail detail) {
    for (const auto row : connection_.Query(MembersSql(dialect_, detail), {roots_})) {
      Definition& definition = *DraftOf(row).definition;
      // With several parents, a child is listed under each.
      if (!members_.try_emplace({definition.oid, Oid(row, 1)}, definition.members.size()).second) {
        continue;
      }
      definition.members.push_back({.oid = Oid(row, 1),
                                    .name = {row.Text(3), row.Text(4)},
                                    .parent = members_.at({definition.oid, Oid(row, 2)}),
                                    .kind = row.Text(5)[0],
                                    .is_partition = row.Bool(6),
                                    .readable = row.Bool(7),
                                    .is_heap = row.Bool(8),
                                    .bound = row.Text(9),
                                    .partition_key = row.Text(10),
                                    .storage = row.Text(11),
                                    .pages = row.Int(12) / row.Int(21),
                                    .bytes = row.Int(12) + row.Int(13),
                                    .method = row.Text(14),
                                    .tablespace = row.Text(15),
                                    .unlogged = row.Bool(16),
                                    .replica_identity = row.Text(17),
                                    .row_security = row.Bool(18),
                                    .forces_row_security = row.Bool(19),
                                    .comment = row.Text(20)});
    }
    for (Draft& draft : drafts_) {
      Definition& definition = *draft.definition;
      if (definition.members.empty()) throw Error(draft.table.name.label() + " was just dropped");
      draft.table.comment = std::exchange(definition.members.front().comment, "");
      definition.has_row_security = definition.root().row_security;
    }
    pairs_ = PairWith([](const Definition::Member& member) { return !member.bound.empty(); });
  }

  /// Two arrays: the OIDs of tables, and beside them their own and those of the `wanted` members.
  template <typename Predicate>
  [[nodiscard]] std::vector<std::string> PairWith(Predicate wanted) const {
    std::vector<uint32_t> roots;
    std::vector<uint32_t> members;
    for (const Draft& draft : drafts_) {
      for (const Definition::Member& member : draft.definition->members) {
        if (member.oid != draft.definition->oid && !wanted(member)) continue;
        roots.push_back(draft.definition->oid);
        members.push_back(member.oid);
      }
    }
    return {NumberArray(roots), NumberArray(members)};
  }

  void ReadAttributes() {
    const pg::Result rows = connection_.Query(AttributesSql(dialect_), {roots_});
    std::vector<pg::Result::Field> fields;
    for (const auto row : rows) {
      fields.push_back({row.Text(1), Oid(row, 2), static_cast<int>(row.Int(3))});
    }
    std::vector<Column> columns = ResolveTypes(connection_, fields);
    for (auto column = columns.begin(); const auto row : rows) {
      column->not_null = row.Bool(4);
      column->generated = row.Bool(5);
      column->comment = row.Text(6);
      column->number = static_cast<int>(row.Int(10));
      if (!row.IsNull(11)) column->missing = row.Text(11);
      Definition::ColumnRules rules{.collation = row.Text(7),
                                    .expression = row.Text(8),
                                    .identity = row.Text(9),
                                    .settings = TextsOf(row, 12)};
      if (!rules.collation.empty() || !rules.expression.empty() || !rules.identity.empty() ||
          !rules.settings.empty()) {
        DraftOf(row).definition->rules[column->name] = std::move(rules);
      }
      DraftOf(row).table.columns.push_back(std::move(*column++));
    }
  }

  /// A partitioned table has no rows of its own, so only its partitions have the value.
  void ReadMissingOfPartitions() {
    const auto has_partitions = [](const Draft& draft) {
      return draft.definition->root().kind == 'p';
    };
    if (dialect_.version < 110000 || std::ranges::none_of(drafts_, has_partitions)) return;
    const auto pairs = PairWith(std::mem_fn(&Definition::Member::is_partition));
    for (const auto row : connection_.Query(MissingOfPartitionsSql(), pairs)) {
      std::vector<Column>& columns = DraftOf(row).table.columns;
      const auto column = std::ranges::find(columns, row.Text(1), &Column::name);
      if (column != columns.end()) column->missing = row.Text(2);
    }
  }

  void ReadSequences() {
    std::vector<Definition::Sequence*> readable;
    for (const auto row : connection_.Query(SequencesSql(dialect_), {roots_})) {
      auto& sequence = DraftOf(row).definition->rules[row.Text(1)].sequence;
      sequence = {{row.Text(2), row.Text(3)}, row.Text(4), row.Text(7), row.Bool(5)};
      if (sequence->owned) {
        sequence->comment = row.Text(9);
        owned_sequences_[Oid(row, 8)] = &*sequence;
      }
      if (row.Bool(6)) readable.push_back(&*sequence);
    }
    ReadPositions(connection_, dialect_, readable);
  }

  void ReadConstraints() {
    for (const auto row : connection_.Query(ConstraintsSql(), pairs_)) {
      Draft& draft = DraftOf(row);
      const Definition::Constraint constraint{
          .kind = static_cast<Definition::Constraint::Kind>(row.Int(2)),
          .member = members_.at({Oid(row, 0), Oid(row, 1)}),
          .name = row.Text(3),
          .sql = row.Text(4),
          .referenced = {row.Text(5), row.Text(6)},
          .referenced_as = row.Text(7),
          .comment = row.Text(9),
          .tablespace = row.Text(10),
          .storage = row.Text(11),
          .is_replica_identity = row.Bool(12),
          .is_clustered = row.Bool(13)};
      if (constraint.kind == Definition::Constraint::Kind::kPrimaryKey && constraint.member == 0) {
        draft.table.primary_key = draft.definition->primary_key = ParseNameList(row.Text(8));
      }
      draft.definition->constraints.push_back(constraint);
    }
  }

  void ReadPolicies() {
    if (dialect_.version < 100000) return;
    for (const auto row : connection_.Query(PoliciesSql(), pairs_)) {
      DraftOf(row).definition->policies.push_back(
          {.member = members_.at({Oid(row, 0), Oid(row, 1)}),
           .name = row.Text(2),
           .scope = row.Text(3),
           .roles = TextsOf(row, 4),
           .conditions = row.Text(5),
           .comment = row.Text(6)});
    }
  }

  void ReadAllRights() {
    std::vector<uint32_t> oids;
    oids.reserve(members_.size() + owned_sequences_.size());
    for (const auto& [pair, index] : members_) oids.push_back(pair.second);
    for (const auto& [oid, sequence] : owned_sequences_) oids.push_back(oid);
    auto rights = ReadRights(connection_, RightsOf::kRelations, oids);
    for (const Draft& draft : drafts_) {
      for (auto& member : draft.definition->members) member.rights = rights[member.oid];
    }
    for (const auto& [oid, sequence] : owned_sequences_) sequence->rights = rights[oid];
  }

  void ReadUserTypes() {
    for (const auto row : connection_.Query(UserTypesSql(), {roots_})) {
      DraftOf(row).definition->types.push_back(
          {row.Text(1), row.Text(2), row.Text(3), row.Text(4), TextsOf(row, 5)});
    }
  }

  void ReadSurroundings() {
    for (const auto row : connection_.Query(SurroundingsSql(dialect_), {roots_})) {
      Definition& definition = *DraftOf(row).definition;
      const std::string what = row.Text(1);
      const TableName other{row.Text(2), row.Text(3)};
      if (what == "view") {
        definition.dependent_views.push_back(other.label());
      } else if (what == "referrer" || what == "follower") {
        definition.referrers.push_back({other, what == "follower"});
      } else {
        definition.has_triggers |= what == "triggers" || what == "rules";
        definition.has_parent |= what == "inheritance";
        definition.left_behind.push_back(what);
      }
    }
  }

  pg::Connection& connection_;
  const Dialect& dialect_;
  std::vector<Draft> drafts_;
  std::map<uint32_t, Draft*> by_oid_;
  std::map<std::pair<uint32_t, uint32_t>, size_t> members_;  // By the table's OID and their own.
  std::map<uint32_t, Definition::Sequence*> owned_sequences_;
  std::string roots_;
  std::vector<std::string> pairs_;  // With the partitions whose definitions are read.
};

}  // namespace

Dialect Dialect::For(int version) {
  Dialect dialect{.version = version};
  // coalesce() hides the statistics. Stale ones say that there is no partition, and the plan then
  // pairs each with all the others.
  dialect.is_partition = dialect.Since(100000, "coalesce(c.relispartition, false)", "false");
  dialect.is_heap = dialect.Since(120000, "c.relam = 2", "c.relkind IN ('r', 'm')");
  return dialect;
}

std::vector<Draft> ReadTables(pg::Connection& connection, const Dialect& dialect,
                              std::span<const Relation> relations, Detail detail) {
  QualifiedNames qualified(connection, dialect);
  std::vector<Draft> drafts = Reader(connection, dialect, relations).Read(detail);
  if (dialect.read_layouts) dialect.read_layouts(connection, drafts);
  qualified.End();
  return drafts;
}

std::vector<Column> ResolveTypes(pg::Connection& connection,
                                 std::span<const pg::Result::Field> fields) {
  std::map<std::pair<uint32_t, int>, Column> types;
  for (const auto& field : fields) types[{field.type_oid, field.modifier}];
  const auto keys = std::views::keys(types);
  for (const auto row : connection.Query(TypesSql(), {NumberArray(std::views::keys(keys)),
                                                      NumberArray(std::views::values(keys))})) {
    Column& column = types.at({Oid(row, 0), static_cast<int>(row.Int(1))});
    column = pg::Type(row.Text(3)).MakeColumn("");
    column.type = row.Text(2);
  }
  std::vector<Column> columns;
  for (const auto& field : fields) {
    columns.emplace_back(types.at({field.type_oid, field.modifier})).name = field.name;
  }
  return columns;
}

void ReadPositions(pg::Connection& connection, const Dialect& dialect,
                   std::span<Definition::Sequence* const> sequences) {
  constexpr size_t kMostInOneQuery = 500;  // The parser recurses at each UNION.
  for (size_t next = 0; next < sequences.size();) {
    std::vector<std::string> selects;
    for (; next < sequences.size() && selects.size() < kMostInOneQuery; ++next) {
      selects.push_back(SequencePositionSql(dialect, next, sequences[next]->name));
    }
    for (const auto row : connection.Query(fmt::to_string(fmt::join(selects, " UNION ALL ")))) {
      Definition::Sequence& sequence = *sequences[row.Int(0)];
      sequence.last_value = row.Int(1);
      sequence.is_called = row.Bool(2);
      if (!row.IsNull(3)) sequence.options = row.Text(3);
    }
  }
}

std::vector<std::string> TextsOf(pg::Row row, int column) {
  const std::string text = row.Text(column);
  if (text.size() <= 2) return {};
  static const pg::Type kType("text[]");
  const pg::Cell cell = text;
  const auto list = std::static_pointer_cast<arrow::ListArray>(kType.FromText({&cell, 1}).array);
  const auto elements = std::static_pointer_cast<arrow::StringArray>(list->values());
  std::vector<std::string> texts;
  for (const auto element : *elements) texts.emplace_back(element.value_or(""));
  return texts;
}

void SetSizes(const pg::Result& sizes, std::span<Draft> drafts) {
  std::map<uint32_t, int64_t> by_oid;
  for (const auto row : sizes) by_oid[Oid(row, 0)] = row.Int(1);
  for (const Draft& draft : drafts) {
    for (Definition::Member& member : draft.definition->members) {
      const auto size = by_oid.find(member.oid);
      if (size == by_oid.end()) continue;
      member.bytes = size->second;
      member.pages = 0;  // The coordinator's relation is a shell.
    }
  }
}

std::string MemberOids(std::span<const Draft> drafts) {
  std::vector<uint32_t> oids;
  for (const Draft& draft : drafts) {
    for (const Definition::Member& member : draft.definition->members) oids.push_back(member.oid);
  }
  return NumberArray(oids);
}

QualifiedNames::QualifiedNames(pg::Connection& connection, const Dialect& dialect)
    : connection_(connection) {
  // Compiling a catalog query, whose cost the planner overrates, takes longer than running it.
  const pg::Result before =
      connection_.Query("SELECT current_setting('search_path'), " +
                        dialect.Since(110000, "current_setting('jit')", "NULL"));
  restore_ =
      fmt::format("SELECT set_config('search_path', {}, true);", QuoteLiteral(before[0].Text(0)));
  if (before[0].Text(1) == "on") restore_ += "SET LOCAL jit = on";
  connection_.Execute("SET LOCAL search_path = pg_catalog;" +
                      dialect.Since(110000, "SET LOCAL jit = off", ""));
}

void QualifiedNames::End() { connection_.Execute(restore_); }

}  // namespace caravan::postgres
