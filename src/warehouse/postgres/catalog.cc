#include "warehouse/postgres/catalog.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "pg/type.h"
#include "warehouse/postgres/catalog_sql.h"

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

  std::vector<Draft> Read() && {
    ReadMembers();
    ReadAttributes();
    ReadSequences();
    ReadConstraints();
    ReadUserTypes();
    ReadSurroundings();
    return std::move(drafts_);
  }

 private:
  Draft& DraftOf(pg::Row row) { return *by_oid_.at(Oid(row, 0)); }

  void ReadMembers() {
    for (const auto row : connection_.Query(MembersSql(dialect_), {roots_})) {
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
                                    .pages = row.Int(12),
                                    .bytes = row.Int(13),
                                    .method = row.Text(14)});
    }
    for (const Draft& draft : drafts_) {
      if (draft.definition->members.empty()) {
        throw Error(draft.table.name.label() + " was just dropped");
      }
    }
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
      Definition::ColumnRules rules{row.Text(7), row.Text(8), row.Text(9)};
      if (!rules.collation.empty() || !rules.expression.empty() || !rules.identity.empty()) {
        DraftOf(row).definition->rules[column->name] = std::move(rules);
      }
      DraftOf(row).table.columns.push_back(std::move(*column++));
    }
  }

  void ReadSequences() {
    constexpr size_t kMostInOneQuery = 500;  // The parser recurses at each UNION.
    std::vector<Definition::Sequence*> sequences;
    std::vector<std::string> selects;
    const auto read_positions = [&] {
      if (selects.empty()) return;
      for (const auto row : connection_.Query(fmt::to_string(fmt::join(selects, " UNION ALL ")))) {
        Definition::Sequence& sequence = *sequences[row.Int(0)];
        sequence.last_value = row.Int(1);
        sequence.is_called = row.Bool(2);
        if (!row.IsNull(3)) sequence.options = row.Text(3);
      }
      selects.clear();
    };
    for (const auto row : connection_.Query(SequencesSql(dialect_), {roots_})) {
      auto& sequence = DraftOf(row).definition->rules[row.Text(1)].sequence;
      sequence = {{row.Text(2), row.Text(3)}, row.Text(4), row.Text(7), row.Bool(5)};
      if (!row.Bool(6)) continue;
      selects.push_back(SequencePositionSql(dialect_, sequences.size(), sequence->name));
      sequences.push_back(&*sequence);
      if (selects.size() == kMostInOneQuery) read_positions();
    }
    read_positions();
  }

  void ReadConstraints() {
    std::vector<uint32_t> roots;
    std::vector<uint32_t> members;
    for (const auto& [oids, index] : members_) {
      const Definition::Member& member = by_oid_.at(oids.first)->definition->members[index];
      if (index > 0 && member.bound.empty()) continue;
      roots.push_back(oids.first);
      members.push_back(oids.second);
    }
    for (const auto row :
         connection_.Query(ConstraintsSql(), {NumberArray(roots), NumberArray(members)})) {
      Draft& draft = DraftOf(row);
      const Definition::Constraint constraint{
          .kind = static_cast<Definition::Constraint::Kind>(row.Int(2)),
          .member = members_.at({Oid(row, 0), Oid(row, 1)}),
          .name = row.Text(3),
          .sql = row.Text(4),
          .referenced = {row.Text(5), row.Text(6)},
          .referenced_as = row.Text(7)};
      if (constraint.kind == Definition::Constraint::Kind::kPrimaryKey && constraint.member == 0) {
        draft.table.primary_key = draft.definition->primary_key = ParseNameList(row.Text(8));
      }
      draft.definition->constraints.push_back(constraint);
    }
  }

  void ReadUserTypes() {
    for (const auto row : connection_.Query(UserTypesSql(), {roots_})) {
      DraftOf(row).definition->types.push_back(
          {row.Text(1), row.Text(2), row.Text(3), row.Text(4)});
    }
  }

  void ReadSurroundings() {
    for (const auto row : connection_.Query(SurroundingsSql(dialect_), {roots_})) {
      Draft& draft = DraftOf(row);
      Definition& definition = *draft.definition;
      const std::string what = row.Text(1);
      const TableName other{row.Text(2), row.Text(3)};
      if (what == "comment") {
        draft.table.comment = row.Text(3);
      } else if (what == "view") {
        definition.dependent_views.push_back(other.label());
      } else if (what == "referrer" || what == "follower") {
        definition.referrers.push_back({other, what == "follower"});
      } else {
        definition.has_triggers |= what == "triggers" || what == "rules";
        definition.has_parent |= what == "inheritance";
        definition.has_row_security |= what == "row security";
        definition.left_behind.push_back(what);
      }
    }
  }

  pg::Connection& connection_;
  const Dialect& dialect_;
  std::vector<Draft> drafts_;
  std::map<uint32_t, Draft*> by_oid_;
  std::map<std::pair<uint32_t, uint32_t>, size_t> members_;  // By the table's OID and their own.
  std::string roots_;
};

}  // namespace

Dialect Dialect::For(int version) {
  Dialect dialect{.version = version};
  dialect.is_partition = dialect.Since(100000, "c.relispartition", "false");
  dialect.is_heap = dialect.Since(120000, "c.relam = 2", "c.relkind IN ('r', 'm')");
  return dialect;
}

std::vector<Draft> ReadTables(pg::Connection& connection, const Dialect& dialect,
                              std::span<const Relation> relations) {
  QualifiedNames qualified(connection, dialect);
  std::vector<Draft> drafts = Reader(connection, dialect, relations).Read();
  if (dialect.read_layouts) dialect.read_layouts(connection, drafts);
  qualified.End();
  return drafts;
}

std::vector<std::optional<Relation>> FindRelations(pg::Connection& connection,
                                                   std::span<const TableName> names) {
  std::vector<std::string> spelled;
  for (const TableName& name : names) spelled.push_back(name.sql());
  std::vector<std::optional<Relation>> relations(names.size());
  // Before 9.6, to_regclass() takes a cstring.
  for (const auto row :
       connection.Query(fmt::format(R"(
      SELECT place, c.oid, nspname, relname,
             relkind IN ('r', 'p') AND has_table_privilege(c.oid, 'SELECT')
      FROM (SELECT place, pg_catalog.to_regclass({}) AS oid
            FROM unnest($1::text[]) WITH ORDINALITY given(name, place) OFFSET 0) found
      JOIN pg_catalog.pg_class c ON c.oid = found.oid
      JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
      WHERE relkind IN ('r', 'p', 'v', 'm', 'f'))",
                                    connection.server_version() < 90600 ? "textout(name)" : "name"),
                        {pg::ArrayLiteral(spelled)})) {
    relations[row.Int(0) - 1] = Relation{Oid(row, 1), {row.Text(2), row.Text(3)}, row.Bool(4)};
  }
  return relations;
}

std::vector<std::optional<Table>> DescribeTables(pg::Connection& connection, const Dialect& dialect,
                                                 std::span<const TableName> names) {
  const auto found = FindRelations(connection, names);
  std::vector<Relation> relations;
  std::map<uint32_t, size_t> places;  // Two names may lead to one table.
  for (const auto& relation : found) {
    if (relation && places.try_emplace(relation->oid, relations.size()).second) {
      relations.push_back(*relation);
    }
  }
  std::vector<std::optional<Table>> tables(names.size());
  if (relations.empty()) return tables;
  const bool alone = !connection.is_in_transaction();
  if (alone) connection.Execute("BEGIN");
  const std::vector<Draft> drafts = ReadTables(connection, dialect, relations);
  if (alone) connection.Execute("COMMIT");
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i]) tables[i] = drafts[places.at(found[i]->oid)].table;
  }
  return tables;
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
