#include "warehouse/postgres/dependents.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "warehouse/postgres/catalog_sql.h"
#include "warehouse/postgres/ledger.h"
#include "warehouse/postgres/objects.h"
#include "warehouse/postgres/schemas_read.h"

namespace caravan::postgres {
namespace {

using namespace fmt::literals;

/// Everything that would go if the seeds were dropped with CASCADE, and can be made again. Each row
/// has a word for its kind, an OID, the name of what it belongs to, its own name and its SQL.
std::string DependentsSql(const Dialect& dialect, const std::string& seeds) {
  return fmt::format(
      R"(
    WITH RECURSIVE seed(class, oid, col) AS ({seeds}),
    hit(class, oid, col) AS (
      SELECT class::oid, oid::oid, col::int FROM seed
      UNION
      SELECT CASE WHEN ev_class IS NULL THEN classid ELSE 'pg_class'::regclass::oid END,
             coalesce(ev_class, objid), 0
      FROM hit JOIN pg_depend ON refclassid = class AND refobjid = hit.oid AND col IN (0, refobjsubid)
      LEFT JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid AND rulename = '_RETURN'
      WHERE objsubid = 0 AND CASE
        WHEN classid IN ('pg_class'::regclass, 'pg_type'::regclass) THEN deptype <> 'n'
        WHEN classid = 'pg_attrdef'::regclass THEN deptype = 'n' ELSE true END),
    going(oid) AS (SELECT oid FROM hit WHERE class = 'pg_class'::regclass AND col = 0),
    other AS (SELECT class, oid FROM hit EXCEPT SELECT class::oid, oid::oid FROM seed)
    SELECT 'view', c.oid, NULL::text, NULL::text, NULL::text, NULL::text
    FROM other JOIN pg_class c ON c.oid = other.oid
    WHERE class = 'pg_class'::regclass AND relkind IN ('v', 'm')
    UNION ALL
    SELECT 'function', oid, NULL, NULL, NULL, NULL FROM other WHERE class = 'pg_proc'::regclass
    UNION ALL
    SELECT 'key', k.oid, conrelid::regclass::text, quote_ident(conname), pg_get_constraintdef(k.oid), {comment}
    FROM other JOIN pg_constraint k ON k.oid = other.oid
    WHERE class = 'pg_constraint'::regclass AND contype = 'f' AND coninhcount = 0
      AND conrelid NOT IN (SELECT oid FROM going)
    UNION ALL
    SELECT 'default', d.oid, adrelid::regclass::text, quote_ident(attname), pg_get_expr(adbin, adrelid), NULL
    FROM other JOIN pg_attrdef d ON d.oid = other.oid
    JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
    WHERE class = 'pg_attrdef'::regclass AND {not_generated} AND adrelid NOT IN (SELECT oid FROM going)
    UNION ALL
    SELECT 'of view', c.oid, c.oid::regclass::text, NULL, sql, NULL
    FROM (SELECT tgrelid, pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid IN (SELECT oid FROM going)
          UNION ALL
          SELECT ev_class, pg_get_ruledef(oid) FROM pg_rewrite
          WHERE rulename <> '_RETURN' AND ev_class IN (SELECT oid FROM going)) part(oid, sql)
    JOIN pg_class c ON c.oid = part.oid AND relkind = 'v' {policies})",
      "seeds"_a = seeds, "comment"_a = CommentSql("pg_constraint", "k.oid"),
      "not_generated"_a = dialect.Since(120000, "attgenerated = ''", "true"),
      "policies"_a = dialect.Since(100000, R"(
    UNION ALL
    SELECT 'policy', polrelid, polrelid::regclass::text, polname, NULL, NULL
    FROM other JOIN pg_policy p ON p.oid = other.oid
    WHERE class = 'pg_policy'::regclass AND polrelid NOT IN (SELECT oid FROM going))",
                                   ""));
}

std::string SqlNames(std::span<const TableName> tables) {
  std::vector<std::string> names;
  for (const TableName& table : tables) names.push_back(table.sql());
  return pg::ArrayLiteral(names);
}

}  // namespace

Dependents::Dependents(Postgres& warehouse, pg::Connection& session,
                       std::span<const TableName> tables)
    : Dependents(warehouse, session, "SELECT 'pg_class'::regclass, unnest($1::regclass[]), 0",
                 {SqlNames(tables)}) {}

Dependents Dependents::OfObject(Postgres& warehouse, pg::Connection& session,
                                const Schema::Object& object) {
  return {warehouse,
          session,
          IsView(object) ? "SELECT 'pg_class'::regclass, $1::regclass, 0"
                         : "SELECT 'pg_proc'::regclass, $1::regprocedure, 0",
          {object.name}};
}

Dependents Dependents::OfColumns(Postgres& warehouse, pg::Connection& session, const Table& table,
                                 std::span<const std::string> columns) {
  std::vector<uint32_t> oids;
  for (const Definition::Member& member : table.definition->members) oids.push_back(member.oid);
  return {warehouse,
          session,
          "SELECT 'pg_class'::regclass, attrelid, attnum FROM pg_attribute "
          "WHERE attrelid = ANY($1::oid[]) AND attname = ANY($2::name[])",
          {NumberArray(oids), pg::ArrayLiteral(columns)}};
}

Dependents Dependents::OfIndex(Postgres& warehouse, pg::Connection& session,
                               const TableName& index) {
  return {warehouse,
          session,
          "SELECT 'pg_class'::regclass, $1::regclass::oid, 0 UNION ALL "
          "SELECT 'pg_constraint'::regclass, oid, 0 FROM pg_constraint "
          "WHERE conindid = $1::regclass AND contype <> 'f'",
          {index.sql()}};
}

Dependents::Dependents(Postgres& warehouse, pg::Connection& session, const std::string& seeds,
                       const std::vector<std::string>& parameters)
    : warehouse_(warehouse), session_(session) {
  const Dialect& dialect = warehouse.dialect();
  std::vector<uint32_t> views;
  std::vector<uint32_t> functions;
  std::vector<std::string> drops;
  QualifiedNames qualified(session, dialect);
  for (const auto row : session.Query(DependentsSql(dialect, seeds), parameters)) {
    const std::string what = row.Text(0);
    const std::string table = row.Text(2);
    if (what == "view" || what == "function") {
      (what == "view" ? views : functions).push_back(static_cast<uint32_t>(row.Int(1)));
    } else if (what == "key") {
      keys_.push_back({table, row.Text(3), row.Text(4), row.Text(5)});
      drops.push_back(fmt::format("ALTER TABLE {} DROP CONSTRAINT {}", table, row.Text(3)));
    } else if (what == "default") {
      const std::string alter = fmt::format("ALTER TABLE ONLY {} ALTER {} ", table, row.Text(3));
      drops.push_back(alter + "DROP DEFAULT");
      others_.emplace_back(table, alter + "SET DEFAULT " + row.Text(4));
    } else if (what == "policy") {
      const std::string oid = "{" + row.Text(1) + "}";
      const std::string name = fmt::format("POLICY {} ON {}", QuoteName(row.Text(3)), table);
      for (const auto policy : session.Query(PoliciesSql(), {oid, oid})) {
        if (policy.Text(2) != row.Text(3)) continue;
        drops.push_back("DROP " + name);
        others_.emplace_back(
            table, fmt::format("CREATE {} {}{} {}", name, policy.Text(3),
                               Clause(" TO {}", QuoteNames(TextsOf(policy, 4))), policy.Text(5)));
        others_.emplace_back(
            table, fmt::format("COMMENT ON {} IS {}", name, QuoteLiteral(policy.Text(6))));
      }
    } else {
      others_.emplace_back(table, row.Text(4));
    }
  }
  qualified.End();

  const std::vector<Schema::Object> objects = ReadObjects(session, dialect, views, functions);
  std::vector<const Schema::Object*> unordered;
  for (const Schema::Object& object : objects) {
    // An aggregate cannot be made again, so it stays, and the server says that it is in the way.
    if (!object.sql.empty()) unordered.push_back(&object);
  }
  for (const Schema::Object* object : InOrder(std::move(unordered))) objects_.push_back(*object);
  for (const Schema::Object& object : std::views::reverse(objects_))
    drops.push_back(DropSql(object));
  if (!drops.empty()) session.ExecuteEach(dialect.before_ddl);
  session.ExecuteEach(drops);
}

std::vector<std::string> Dependents::Restore() {
  Steward steward({}, warehouse_.job());
  std::optional<Ledger> ledger;
  std::vector<std::string> lost_keys;
  std::set<std::string> lost;
  if (!objects_.empty()) session_.Execute("SET LOCAL check_function_bodies = off");
  for (const Schema::Object& object : objects_) {
    const auto error = session_.Attempt([&] {
      Make(session_, steward, object);
      if (object.generation != 0) Refresh(session_, object);
    });
    if (!error) continue;
    if (!ledger) ledger.emplace(session_);
    if (ledger->Find(KeyOf(object)) == nullptr) {
      throw Error(fmt::format("{} would no longer work: {}", Label(object), error->what()),
                  "change or drop it at the target, and run again");
    }
    lost_keys.push_back(KeyOf(object));
    lost.insert(object.name);
  }
  for (const auto& [owner, sql] : others_) {
    if (!lost.contains(owner)) session_.Query(sql);
  }
  for (const Key& key : keys_) RestoreKey(key);
  return lost_keys;
}

void Dependents::RestoreKey(const Key& key) {
  const std::string add =
      fmt::format("ALTER TABLE {} ADD CONSTRAINT {} {}", key.table, key.name, key.sql);
  if (const auto error = session_.Attempt(add)) {
    const bool is_unchecked = error->is_about_data() && !session_.Attempt(add + " NOT VALID");
    const std::string_view cause = error->what();
    warehouse_.job().Note(fmt::format("{}: foreign key {} is {}: {}", key.table, key.name,
                                      is_unchecked ? "now NOT VALID" : "dropped (" + key.sql + ")",
                                      cause.substr(0, cause.find('\n'))));
    if (!is_unchecked) return;
  }
  if (key.comment.empty()) return;
  session_.Execute(fmt::format("COMMENT ON CONSTRAINT {} ON {} IS {}", key.name, key.table,
                               QuoteLiteral(key.comment)));
}

}  // namespace caravan::postgres
