#include "warehouse/postgres/schemas_sql.h"

#include <fmt/format.h>

#include "warehouse/postgres/catalog_sql.h"

namespace caravan::postgres {
namespace {

using namespace fmt::literals;

/// It is no part of an extension or of another object.
std::string StandsAloneSql(std::string_view catalog, std::string_view oid) {
  return fmt::format(
      "NOT EXISTS (SELECT 1 FROM pg_depend own WHERE own.classid = '{}'::regclass "
      "AND own.objid = {} AND own.deptype IN ({}))",
      catalog, oid, catalog == "pg_class" ? "'e', 'i', 'a'" : "'e', 'i'");
}

std::string ColumnCommentsSql(std::string_view relation) {
  return fmt::format(R"(
    ARRAY(SELECT format('COMMENT ON COLUMN %s.%I IS %L', attrelid::regclass, attname, description)
          FROM pg_description JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
          WHERE objoid = {} AND classoid = 'pg_class'::regclass ORDER BY attnum))",
                     relation);
}

// Each part gives: the number of a Schema::Object::Kind, OID, schema, name, SQL, additions,
// comment, whether it lends rights, parts, generation, tablespace.

std::string ViewsSql(const Dialect& dialect, const std::string& chosen) {
  return fmt::format(
      R"(
    SELECT CASE relkind WHEN 'v' THEN 7 ELSE 8 END, c.oid, relnamespace, c.oid::regclass::text,
           'CREATE ' || CASE relkind WHEN 'v' THEN 'VIEW ' ELSE 'MATERIALIZED VIEW ' END
             || c.oid::regclass::text || coalesce(' WITH (' || {options} || ')', '') || ' AS'
             || rtrim(pg_get_viewdef(c.oid), ';') || CASE relkind WHEN 'v' THEN '' ELSE ' WITH NO DATA' END,
           ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index
                 WHERE indrelid = c.oid AND indisvalid ORDER BY 1)
             || ARRAY(SELECT format('COMMENT ON INDEX %s IS %L', indexrelid::regclass, description)
                      FROM pg_index JOIN pg_description ON objoid = indexrelid
                      WHERE indrelid = c.oid AND indisvalid AND classoid = 'pg_class'::regclass ORDER BY 1)
             || ARRAY(SELECT format('ALTER TABLE %s ALTER %I SET DEFAULT %s', adrelid::regclass,
                                    attname, pg_get_expr(adbin, 0))
                      FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
                      WHERE adrelid = c.oid ORDER BY attnum)
             || {column_comments},
           {comment},
           coalesce(c.reloptions::text, '') !~ 'security_invoker=(t|on|y|1)' AND EXISTS (
             SELECT 1 FROM pg_rewrite r
             JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
             JOIN pg_class base ON refclassid = 'pg_class'::regclass AND base.oid = refobjid
             WHERE ev_class = c.oid AND {row_security}),
           NULL::text[], CASE WHEN relkind = 'm' AND relispopulated THEN relfilenode::bigint END,
           {tablespace}::text
    FROM pg_class c WHERE relkind IN ('v', 'm') AND {chosen} AND {alone})",
      "options"_a = OptionsSql("c.reloptions"), "column_comments"_a = ColumnCommentsSql("c.oid"),
      "comment"_a = CommentSql("pg_class", "c.oid"),
      "row_security"_a = dialect.Since(90500, "base.relrowsecurity", "false"),
      "tablespace"_a = kTablespaceSql, "chosen"_a = chosen,
      "alone"_a = StandsAloneSql("pg_class", "c.oid"));
}

std::string FunctionsSql(const Dialect& dialect, const std::string& chosen) {
  return fmt::format(R"(
    SELECT CASE WHEN {} THEN 6 ELSE 5 END, p.oid, pronamespace, p.oid::regprocedure::text,
           CASE WHEN NOT {} THEN pg_get_functiondef(p.oid) END, NULL, {}, prosecdef, NULL, NULL, NULL
    FROM pg_proc p WHERE {} AND {})",
                     dialect.Since(110000, "prokind = 'p'", "false"),
                     dialect.Since(110000, "prokind = 'a'", "proisagg"),
                     CommentSql("pg_proc", "p.oid"), chosen, StandsAloneSql("pg_proc", "p.oid"));
}

std::string TypesOfSchemasSql(const std::string& schemas) {
  return fmt::format(R"(
    SELECT CASE typtype WHEN 'd' THEN 3 ELSE 2 END, t.oid, typnamespace, format_type(t.oid, NULL), {},
           {} || ARRAY(SELECT format('COMMENT ON CONSTRAINT %I ON DOMAIN %s IS %L', conname,
                                     t.oid::regtype, description)
                       FROM pg_constraint k JOIN pg_description ON objoid = k.oid
                       WHERE contypid = t.oid AND contype = 'c' AND convalidated
                         AND classoid = 'pg_constraint'::regclass ORDER BY 1),
           {}, false, {}, NULL, NULL
    FROM pg_type t WHERE typnamespace = {} AND {})",
                     CreateTypeSql(), ColumnCommentsSql("t.typrelid"),
                     CommentSql("pg_type", "t.oid"), TypePartsSql(), schemas,
                     StandsAloneSql("pg_type", "t.oid"));
}

/// The options are in the SQL only where the catalog has them. The parts are the sequence's schema
/// and name if its position may be read.
std::string FreeSequencesSql(const Dialect& dialect, const std::string& schemas) {
  return fmt::format(R"(
    SELECT 4, c.oid, relnamespace, c.oid::regclass::text,
           format('CREATE SEQUENCE %s%s %s', c.oid::regclass, {}, {}), NULL, {}, false,
           CASE WHEN has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')
                THEN ARRAY[nspname::text, relname::text] END, NULL, NULL
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind = 'S' AND relnamespace = {} AND {})",
                     dialect.Since(100000,
                                   "(SELECT ' AS ' || seqtypid::regtype FROM pg_sequence "
                                   "WHERE seqrelid = c.oid AND seqtypid <> 'bigint'::regtype)",
                                   "''"),
                     SequenceOptionsSql(dialect), CommentSql("pg_class", "c.oid"), schemas,
                     StandsAloneSql("pg_class", "c.oid"));
}

/// The columns of pg_collation differ in nearly every version, so they are read as JSON.
std::string CollationsAndExtensionsSql(const std::string& schemas) {
  return fmt::format(R"(
    SELECT 1, o.oid, collnamespace, format('%I.%I', nspname, collname),
           format('CREATE COLLATION %I.%I (%s)', nspname, collname, concat_ws(', ',
             CASE WHEN j->>'collprovider' IN ('i', 'b')
               THEN format('provider = %s, locale = %L',
                           CASE j->>'collprovider' WHEN 'i' THEN 'icu' ELSE 'builtin' END,
                           coalesce(j->>'colllocale', j->>'colliculocale', j->>'collcollate'))
               ELSE format('lc_collate = %L, lc_ctype = %L', j->>'collcollate', j->>'collctype') END,
             CASE j->>'collisdeterministic' WHEN 'false' THEN 'deterministic = false' END,
             'rules = ' || quote_literal(j->>'collicurules'))),
           NULL, {1}, false, NULL, NULL, NULL
    FROM (SELECT oid, collname, collnamespace, row_to_json(each) AS j FROM pg_collation each
          WHERE collnamespace = {0}) o
    JOIN pg_namespace n ON n.oid = collnamespace WHERE {2}
    UNION ALL
    SELECT 0, e.oid, extnamespace, quote_ident(extname),
           format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %I', extname, nspname),
           NULL, NULL, false, NULL, NULL, NULL
    FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace WHERE extnamespace = {0})",
                     schemas, CommentSql("pg_collation", "o.oid"),
                     StandsAloneSql("pg_collation", "o.oid"));
}

/// The name of what a row of pg_depend leads to; and, if that is a table, its schema.
constexpr const char* kNeeds = R"(
  WITH face(catalog, oid, class, member) AS (
    SELECT 0, ev_class, 'pg_rewrite'::regclass, oid FROM pg_rewrite
    WHERE ev_class = ANY($1::oid[]) AND rulename = '_RETURN'
    UNION ALL SELECT 0, adrelid, 'pg_attrdef'::regclass, oid FROM pg_attrdef WHERE adrelid = ANY($1::oid[])
    UNION ALL SELECT 0, indrelid, 'pg_class'::regclass, indexrelid FROM pg_index WHERE indrelid = ANY($1::oid[])
    UNION ALL SELECT 1, unnest($2::oid[]), 'pg_proc'::regclass, unnest($2::oid[])
    UNION ALL SELECT 2, unnest($3::oid[]), 'pg_type'::regclass, unnest($3::oid[])
    UNION ALL SELECT 2, oid, 'pg_class'::regclass, typrelid FROM pg_type WHERE oid = ANY($3::oid[])
    UNION ALL SELECT 2, contypid, 'pg_constraint'::regclass, oid FROM pg_constraint
    WHERE contypid = ANY($3::oid[]))
  SELECT DISTINCT catalog, face.oid,
         CASE WHEN relkind IN ('r', 'p', 'f') THEN relname::text
              WHEN t.oid IS NOT NULL THEN format_type(t.oid, NULL)
              WHEN c.oid IS NOT NULL THEN c.oid::regclass::text
              WHEN refclassid = 'pg_proc'::regclass THEN refobjid::regprocedure::text
              ELSE (SELECT format('%I.%I', m.nspname, collname) FROM pg_collation o
                    JOIN pg_namespace m ON m.oid = collnamespace WHERE o.oid = refobjid) END,
         CASE WHEN relkind IN ('r', 'p', 'f') THEN nspname::text END
  FROM face JOIN pg_depend ON classid = class AND objid = member AND deptype = 'n'
  LEFT JOIN pg_type given ON refclassid = 'pg_type'::regclass AND given.oid = refobjid
  LEFT JOIN pg_type t ON t.oid = CASE WHEN given.typelem <> 0 THEN given.typelem ELSE given.oid END
  LEFT JOIN pg_class c ON c.oid = CASE WHEN refclassid = 'pg_class'::regclass THEN refobjid ELSE t.typrelid END
  LEFT JOIN pg_namespace n ON n.oid = relnamespace
  WHERE refobjid >= 16384
    AND refclassid IN ('pg_class'::regclass, 'pg_type'::regclass, 'pg_proc'::regclass, 'pg_collation'::regclass)
    AND NOT EXISTS (SELECT 1 FROM pg_depend own WHERE own.classid = 'pg_class'::regclass
                    AND own.objid = c.oid AND own.deptype = 'e'))";

}  // namespace

std::string SchemasSql(const Dialect& dialect) {
  // The last column: `public` is as initdb left it, and so as another version's initdb would.
  return fmt::format(R"(
    SELECT n.oid, nspname, {}, nspname = 'public' AND nspowner < 16384 AND array_length(nspacl, 1) = 2
                                 AND nspacl::text ~ '[{{,]={}/'
    FROM pg_namespace n
    WHERE CASE WHEN $1::text[] <> '{{}}' THEN nspname = ANY($1::text[])
               ELSE nspname !~ '^(pg_|(information_schema|caravan|gp_toolkit)$)' AND {} END
    ORDER BY nspname)",
                     CommentSql("pg_namespace", "n.oid"), dialect.Since(150000, "U", "UC"),
                     StandsAloneSql("pg_namespace", "n.oid"));
}

std::string ObjectsSql(const Dialect& dialect, const std::string& schemas,
                       const std::string& relations, const std::string& functions) {
  const auto any = [](const std::string& oids) { return fmt::format("ANY('{}'::oid[])", oids); };
  const bool whole = schemas != "{}";
  std::string sql =
      ViewsSql(dialect, whole ? "relnamespace = " + any(schemas) : "c.oid = " + any(relations)) +
      " UNION ALL " +
      FunctionsSql(dialect, whole ? "pronamespace = " + any(schemas) : "p.oid = " + any(functions));
  if (!whole) return sql;
  return fmt::format("{} UNION ALL {} UNION ALL {} UNION ALL {}", sql,
                     TypesOfSchemasSql(any(schemas)), FreeSequencesSql(dialect, any(schemas)),
                     CollationsAndExtensionsSql(any(schemas)));
}

std::string NeedsSql() { return kNeeds; }

std::string LeftOutSql(const Dialect& dialect) {
  return fmt::format(R"(
    SELECT refobjid, pg_describe_object(classid, objid, 0) FROM pg_depend d
    WHERE refclassid = 'pg_namespace'::regclass AND refobjid = ANY($1::oid[])
      AND classid::regclass::text NOT IN ('pg_class', 'pg_proc', 'pg_type', 'pg_collation',
                                          'pg_extension', 'pg_statistic_ext')
      AND NOT EXISTS (SELECT 1 FROM pg_depend own
                      WHERE own.classid = d.classid AND own.objid = d.objid AND own.deptype = 'e')
    UNION ALL
    SELECT relnamespace, 'foreign table ' || c.oid::regclass FROM pg_class c
    WHERE relnamespace = ANY($1::oid[]) AND (relkind = 'f' OR (relkind = 'r' AND NOT {}))
      AND NOT {} AND {}
    UNION ALL
    SELECT relnamespace, format('the rows of %s, a table of the extension %I, unless --table names it',
                                c.oid::regclass, extname)
    FROM pg_extension JOIN pg_class c ON c.oid = ANY(extconfig)
    WHERE relnamespace = ANY($1::oid[]) AND relkind IN ('r', 'p')
    UNION ALL
    SELECT relnamespace, format('trigger %I on view %s', tgname, c.oid::regclass)
    FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid WHERE relnamespace = ANY($1::oid[]) AND relkind = 'v'
    UNION ALL
    SELECT relnamespace, format('rule %I on view %s', rulename, c.oid::regclass)
    FROM pg_rewrite JOIN pg_class c ON c.oid = ev_class
    WHERE relnamespace = ANY($1::oid[]) AND relkind = 'v' AND rulename <> '_RETURN' AND {}
    UNION ALL
    SELECT connamespace, format('constraint %I on domain %s, which is NOT VALID', conname, contypid::regtype)
    FROM pg_constraint WHERE connamespace = ANY($1::oid[]) AND contypid <> 0 AND NOT convalidated
    UNION ALL
    SELECT typnamespace, pg_describe_object('pg_cast'::regclass, k.oid, 0)
    FROM pg_cast k JOIN pg_type t ON t.oid = greatest(castsource, casttarget)
    WHERE k.oid >= 16384 AND typnamespace = ANY($1::oid[]) AND {})",
                     dialect.is_stored, dialect.is_partition, StandsAloneSql("pg_class", "c.oid"),
                     StandsAloneSql("pg_class", "c.oid"), StandsAloneSql("pg_cast", "k.oid"));
}

}  // namespace caravan::postgres
