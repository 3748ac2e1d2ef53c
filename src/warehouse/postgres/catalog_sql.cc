#include "warehouse/postgres/catalog_sql.h"

#include <fmt/format.h>

namespace caravan::postgres {
namespace {

using namespace fmt::literals;

std::string SequenceOptions(std::string_view increment, std::string_view low, std::string_view high,
                            std::string_view start, std::string_view cache,
                            std::string_view cycles) {
  return fmt::format(
      "format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %s', {}, {}, {}, {}, {}, "
      "CASE WHEN {} THEN 'CYCLE' ELSE 'NO CYCLE' END)",
      increment, low, high, start, cache, cycles);
}

/// `COLLATE x` where a column or domain has another collation than its type's.
std::string CollateSql(std::string_view collation, std::string_view type) {
  return fmt::format(R"(
    (SELECT format(' COLLATE %I.%I', m.nspname, collname) FROM pg_collation o
     JOIN pg_namespace m ON m.oid = collnamespace
     WHERE o.oid = {0} AND {0} <> (SELECT b.typcollation FROM pg_type b WHERE b.oid = {1})))",
                     collation, type);
}

}  // namespace

std::string SequenceOptionsSql(const Dialect& dialect) {
  return dialect.Since(100000,
                       fmt::format("(SELECT {} FROM pg_sequence WHERE seqrelid = c.oid)",
                                   SequenceOptions("seqincrement", "seqmin", "seqmax", "seqstart",
                                                   "seqcache", "seqcycle")),
                       "NULL");
}

std::string OptionsSql(std::string_view options, std::string_view prefix) {
  return fmt::format(
      "(SELECT string_agg(format('{}%I=%L', option_name, option_value), ', ') "
      "FROM pg_options_to_table({}))",
      prefix, options);
}

std::string CommentSql(std::string_view catalog, std::string_view oid) {
  return fmt::format(
      "(SELECT description FROM pg_description "
      "WHERE objoid = {} AND classoid = '{}'::regclass AND objsubid = 0)",
      oid, catalog);
}

std::string TypePartsSql() {
  return fmt::format(R"(CASE t.typtype
    WHEN 'e' THEN ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid
                        ORDER BY enumsortorder)
    WHEN 'c' THEN ARRAY(SELECT format('%I %s%s', attname, format_type(atttypid, atttypmod), {})
                        FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
                          AND NOT attisdropped ORDER BY attnum)
    WHEN 'd' THEN array_remove(
      ARRAY['DEFAULT ' || pg_get_expr(t.typdefaultbin, 0), CASE WHEN t.typnotnull THEN 'NOT NULL' END]
      || ARRAY(SELECT format('CONSTRAINT %I %s', conname, pg_get_constraintdef(k.oid))
               FROM pg_constraint k WHERE contypid = t.oid AND contype = 'c' AND convalidated
               ORDER BY conname), NULL) END)",
                     CollateSql("attcollation", "atttypid"));
}

std::string CreateTypeSql() {
  return fmt::format(R"(CASE t.typtype
    WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', t.oid::regtype,
      (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
       FROM pg_enum WHERE enumtypid = t.oid))
    WHEN 'd' THEN format('CREATE DOMAIN %s AS %s%s %s', t.oid::regtype,
      format_type(t.typbasetype, t.typtypmod), {base_collation}, array_to_string({parts}, ' '))
    WHEN 'c' THEN (SELECT format('CREATE TYPE %s AS (%s)', t.oid::regtype, array_to_string({parts}, ', '))
                   FROM pg_class own WHERE own.oid = t.typrelid AND own.relkind = 'c')
    WHEN 'r' THEN (SELECT format('CREATE TYPE %s AS RANGE (subtype = %s%s%s)', t.oid::regtype,
                     rngsubtype::regtype, ', collation =' || substr({range_collation}, 9),
                     CASE WHEN rngsubdiff::oid BETWEEN 1 AND 16383
                          THEN ', subtype_diff = ' || rngsubdiff::text END)
       FROM pg_range WHERE rngtypid = t.oid AND rngcanonical::oid = 0) END)",
                     "parts"_a = TypePartsSql(),
                     "base_collation"_a = CollateSql("t.typcollation", "t.typbasetype"),
                     "range_collation"_a = CollateSql("rngcollation", "rngsubtype"));
}

std::string MembersSql(const Dialect& dialect, Detail detail) {
  const auto if_whole = [detail](std::string sql) {
    return detail == Detail::kWhole ? std::move(sql) : "NULL::text";
  };
  return fmt::format(
      R"(
    WITH RECURSIVE tree(root, member, parent, depth) AS (
      SELECT oid, oid, oid, 0 FROM pg_class WHERE oid = ANY($1::oid[])
      UNION ALL
      SELECT root, inhrelid, inhparent, depth + 1 FROM tree JOIN pg_inherits ON inhparent = member
      WHERE {attached})
    SELECT root, member, parent, nspname, relname, relkind, {is_partition},
           has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
           {is_heap}, {bound}, {key},
           concat_ws(', ', {options}, (SELECT {toast_options} FROM pg_class toast
                                       WHERE toast.oid = c.reltoastrelid AND {has_toast_options})),
           {bytes}, coalesce((SELECT {bytes} FROM (SELECT c.reltoastrelid AS oid) c WHERE oid <> 0), 0),
           {method}, {tablespace}, relpersistence = 'u',
           CASE WHEN relkind IN ('r', 'p') THEN
             CASE relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' END END,
           {row_security}, {comment}, current_setting('block_size')
    FROM tree JOIN pg_class c ON c.oid = member JOIN pg_namespace n ON n.oid = relnamespace
    WHERE depth = 0 OR relpersistence <> 't'
    ORDER BY root, depth, member)",
      "options"_a = if_whole(OptionsSql("c.reloptions")),
      "toast_options"_a = OptionsSql("toast.reloptions", "toast."),
      "has_toast_options"_a = dialect.version >= 100000 && detail == Detail::kWhole,
      "tablespace"_a = kTablespaceSql, "comment"_a = CommentSql("pg_class", "c.oid"),
      "row_security"_a =
          dialect.Since(90500, "relrowsecurity, relforcerowsecurity", "false, false"),
      "attached"_a = dialect.Since(140000, "NOT inhdetachpending", "true"),
      "is_partition"_a = dialect.is_partition, "is_heap"_a = dialect.is_heap,
      "method"_a = dialect.Since(
          120000,
          "(SELECT quote_ident(amname) FROM pg_am a WHERE a.oid = relam AND amname <> 'heap')",
          "NULL"),
      "bound"_a = if_whole(dialect.Since(100000, "pg_get_expr(relpartbound, 0)", "NULL")),
      "key"_a =
          dialect.Since(100000, "CASE relkind WHEN 'p' THEN pg_get_partkeydef(c.oid) END", "NULL"),
      "bytes"_a = detail == Detail::kSource || detail == Detail::kWhole ? dialect.bytes : "0");
}

std::string AttributesSql(const Dialect& dialect) {
  return fmt::format(
      R"(
    SELECT attrelid, attname, atttypid, atttypmod, attnotnull, {generated}, description,
           (SELECT format('%I.%I', nspname, collname)
            FROM pg_collation o JOIN pg_namespace n ON n.oid = collnamespace
            WHERE o.oid = attcollation AND attcollation <> typcollation),
           -- Naming the table costs time for each of its columns, and a default needs none.
           pg_get_expr(adbin, CASE WHEN {generated} THEN adrelid ELSE 0 END), {identity},
           attnum, {missing}, array_remove(ARRAY[
             CASE WHEN attstattarget >= 0 THEN 'SET STATISTICS ' || attstattarget END,
             CASE WHEN attstorage <> typstorage THEN 'SET STORAGE ' || CASE attstorage
               WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END END,
             'SET COMPRESSION ' || {compression},
             'SET (' || array_to_string(attoptions, ', ') || ')'], NULL)
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    LEFT JOIN pg_description
      ON objoid = attrelid AND classoid = 'pg_class'::regclass AND objsubid = attnum
    WHERE attrelid = ANY($1::oid[]) AND attnum > 0 AND NOT attisdropped
    ORDER BY attrelid, attnum)",
      "compression"_a = dialect.Since(
          140000, "CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END", "NULL::text"),
      // The value is the one element of an array, and only this gives it the type's own output.
      "missing"_a = dialect.Since(
          110000, "CASE WHEN atthasmissing THEN array_to_string(attmissingval, '') END", "NULL"),
      "generated"_a = dialect.Since(120000, "attgenerated <> ''", "false"),
      "identity"_a = dialect.Since(
          100000, "CASE attidentity WHEN 'a' THEN 'ALWAYS' WHEN 'd' THEN 'BY DEFAULT' END",
          "NULL"));
}

std::string TypesSql() {
  return R"(
    WITH RECURSIVE chain(declared, declared_modifier, base, modifier) AS (
      SELECT o, m, o, m FROM unnest($1::oid[], $2::int[]) given(o, m)
      UNION ALL
      SELECT declared, declared_modifier, typbasetype, typtypmod
      FROM chain JOIN pg_type t ON t.oid = base WHERE typtype = 'd')
    SELECT declared, declared_modifier, format_type(declared, declared_modifier),
           CASE typtype WHEN 'e' THEN 'text' ELSE format_type(base, modifier) END
    FROM chain JOIN pg_type t ON t.oid = base WHERE typtype <> 'd')";
}

std::string SequencesSql(const Dialect& dialect) {
  return fmt::format(
      R"(
    WITH link(relation, number, sequence, owned) AS (
      SELECT refobjid, refobjsubid, objid, true FROM pg_depend
      WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY($1::oid[])
        AND classid = 'pg_class'::regclass AND deptype IN ('a', 'i')
      UNION ALL
      SELECT adrelid, adnum, refobjid, false FROM pg_attrdef d
      JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
      WHERE adrelid = ANY($1::oid[]) AND refclassid = 'pg_class'::regclass)
    SELECT DISTINCT ON (relation, number) relation, attname, nspname, relname, {options}, owned,
           has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'), {type},
           c.oid, {comment}
    FROM link JOIN pg_class c ON c.oid = sequence AND relkind = 'S'
    JOIN pg_namespace n ON n.oid = relnamespace
    JOIN pg_attribute ON attrelid = relation AND attnum = number
    ORDER BY relation, number, owned DESC)",
      "type"_a = dialect.Since(
          100000, "(SELECT seqtypid::regtype FROM pg_sequence WHERE seqrelid = c.oid)", "NULL"),
      "options"_a = SequenceOptionsSql(dialect), "comment"_a = CommentSql("pg_class", "c.oid"));
}

std::string SequencePositionSql(const Dialect& dialect, size_t number, const TableName& sequence) {
  const std::string options = SequenceOptions("increment_by", "min_value", "max_value",
                                              "start_value", "cache_value", "is_cycled");
  return fmt::format("SELECT {}, last_value, is_called, {} FROM {}", number,
                     dialect.Since(100000, "NULL", options), sequence.sql());
}

std::string ConstraintsSql() {
  // The numbers are those of Definition::Constraint::Kind.
  return fmt::format(R"(
    WITH member(root, oid) AS (SELECT * FROM unnest($1::oid[], $2::oid[]))
    SELECT root, m.oid, CASE contype WHEN 'p' THEN 0 WHEN 'c' THEN 2 WHEN 'f' THEN 5 ELSE 1 END,
           conname, pg_get_constraintdef(k.oid), nspname, parent.relname, confrelid::regclass::text,
           (SELECT string_agg(quote_ident(attname), ',' ORDER BY place)
            FROM unnest(conkey) WITH ORDINALITY part(number, place)
            JOIN pg_attribute ON attrelid = conrelid AND attnum = number),
           {constraint_comment}, {tablespace}, CASE WHEN contype <> 'x' THEN {options} END,
           indisreplident, indisclustered
    FROM member m JOIN pg_constraint k ON conrelid = m.oid
    LEFT JOIN pg_class parent ON parent.oid = confrelid
    LEFT JOIN pg_namespace n ON n.oid = parent.relnamespace
    LEFT JOIN pg_index ON indexrelid = conindid AND contype <> 'f'
    LEFT JOIN pg_class c ON c.oid = indexrelid
    WHERE contype IN ('p', 'u', 'x', 'c', 'f') AND (coninhcount = 0 OR (m.oid = root AND contype <> 'f'))
    UNION ALL
    SELECT root, m.oid, CASE WHEN indisunique THEN 4 ELSE 3 END, relname,
           substr(pg_get_indexdef(indexrelid),
                  strpos(pg_get_indexdef(indexrelid), m.oid::regclass::text || ' USING ')
                    + length(m.oid::regclass::text) + 1),
           NULL, NULL, NULL, NULL, {index_comment}, {tablespace}, NULL, indisreplident, indisclustered
    FROM member m JOIN pg_index ON indrelid = m.oid JOIN pg_class c ON c.oid = indexrelid
    WHERE indisvalid
      AND NOT EXISTS (SELECT 1 FROM pg_constraint WHERE conrelid = m.oid AND conindid = indexrelid
                                                    AND contype <> 'f')
      AND (m.oid = root OR NOT EXISTS (SELECT 1 FROM pg_inherits WHERE inhrelid = indexrelid))
    ORDER BY 1, 3, 4, 2)",
                     "constraint_comment"_a = CommentSql("pg_constraint", "k.oid"),
                     "index_comment"_a = CommentSql("pg_class", "c.oid"),
                     "tablespace"_a = kTablespaceSql, "options"_a = OptionsSql("c.reloptions"));
}

std::string MissingOfPartitionsSql() {
  return R"(
    SELECT DISTINCT ON (root, attname) root, attname, array_to_string(attmissingval, '')
    FROM unnest($1::oid[], $2::oid[]) member(root, oid) JOIN pg_attribute ON attrelid = member.oid
    WHERE member.oid <> root AND atthasmissing AND NOT attisdropped
    ORDER BY root, attname, member.oid)";
}

std::string PoliciesSql() {
  return fmt::format(R"(
    SELECT root, polrelid, polname,
           format('AS %s FOR %s', CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                  CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                              WHEN 'd' THEN 'DELETE' ELSE 'ALL' END),
           ARRAY(SELECT rolname::text FROM pg_roles r WHERE r.oid = ANY(polroles) ORDER BY rolname),
           concat_ws(' ', 'USING (' || pg_get_expr(polqual, polrelid) || ')',
                     'WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')'), {}
    FROM unnest($1::oid[], $2::oid[]) member(root, oid) JOIN pg_policy p ON polrelid = member.oid
    ORDER BY 1, 2, 3)",
                     CommentSql("pg_policy", "p.oid"));
}

std::string UserTypesSql() {
  return fmt::format(R"(
    WITH RECURSIVE needs(type, part) AS (
      SELECT oid, unnest(ARRAY[typelem, typbasetype]) FROM pg_type WHERE oid >= 16384
      UNION ALL
      SELECT reltype, atttypid FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
      WHERE relkind = 'c' AND attnum > 0
      UNION ALL
      SELECT rngtypid, rngsubtype FROM pg_range),
    used(root, type, depth) AS (
      SELECT attrelid, atttypid, 0 FROM pg_attribute
      WHERE attrelid = ANY($1::oid[]) AND attnum > 0 AND atttypid >= 16384
      UNION ALL
      SELECT root, part, depth + 1 FROM used JOIN needs USING (type) WHERE part >= 16384)
    SELECT root, format_type(t.oid, NULL), nspname, {},
      (SELECT extname FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
       WHERE classid = 'pg_type'::regclass AND objid = t.oid AND deptype = 'e'),
      CASE typtype WHEN 'e' THEN {} END
    FROM (SELECT root, type, max(depth) AS depth FROM used GROUP BY 1, 2) deepest
    JOIN pg_type t ON t.oid = type JOIN pg_namespace n ON n.oid = typnamespace
    WHERE NOT (typtype = 'b' AND typcategory = 'A')
    ORDER BY root, depth DESC, 2)",
                     CreateTypeSql(), TypePartsSql());
}

std::string SurroundingsSql(const Dialect& dialect) {
  return fmt::format(
      R"(
    WITH RECURSIVE tree(root, member) AS (
      SELECT oid, oid FROM pg_class WHERE oid = ANY($1::oid[])
      UNION SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member)
    SELECT root, what, nspname::text, relname::text
    FROM (SELECT refobjid, 'view', ev_class FROM pg_depend JOIN pg_rewrite r ON r.oid = objid
          WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass
            AND refobjid = ANY($1::oid[]) AND ev_class <> refobjid
          UNION ALL
          SELECT root, CASE WHEN confdeltype IN ('a', 'r') THEN 'referrer' ELSE 'follower' END,
                 coalesce({referrer_root}, conrelid)
          FROM tree JOIN pg_constraint ON confrelid = member) other(root, what, oid)
    JOIN pg_class c ON c.oid = other.oid JOIN pg_namespace n ON n.oid = relnamespace
    UNION
    SELECT root, 'triggers'::text, NULL, NULL FROM tree JOIN pg_trigger ON tgrelid = member
    WHERE NOT tgisinternal AND tgname <> '_caravan_watch'
    UNION
    SELECT root, 'NOT NULL and defaults that only some partitions have', NULL, NULL
    FROM tree JOIN pg_class c ON c.oid = member AND member <> root AND {is_partition}
    JOIN pg_attribute own ON own.attrelid = member AND own.attnum > 0
    JOIN pg_attribute base ON base.attrelid = root AND base.attname = own.attname
    WHERE own.attnotnull > base.attnotnull OR own.atthasdef > base.atthasdef
    UNION
    SELECT root, CASE WHEN relkind = 'f' OR NOT {is_stored} THEN 'that some partitions are foreign tables'
                      ELSE 'rules' END, NULL, NULL
    FROM tree JOIN pg_class c ON c.oid = member AND member <> root AND {is_partition}
    WHERE relkind = 'f' OR NOT {is_stored} OR c.oid IN (SELECT ev_class FROM pg_rewrite)
    UNION
    SELECT root, 'security labels', NULL, NULL
    FROM tree JOIN pg_seclabel ON objoid = member AND classoid = 'pg_class'::regclass
    UNION
    SELECT attrelid, 'the large objects that it may refer to', NULL, NULL
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = ANY($1::oid[]) AND attnum > 0 AND 'oid'::regtype IN (t.oid, typbasetype, typelem)
      AND EXISTS (SELECT 1 FROM pg_largeobject_metadata)
    UNION
    SELECT * FROM (
      SELECT c.oid, unnest(ARRAY[
        CASE WHEN relhasrules AND relkind IN ('r', 'p') THEN 'rules' END,
        CASE WHEN reloftype <> 0 THEN 'the type that it is OF' END,
        CASE WHEN relkind IN ('v', 'm') THEN 'the query of the view' END,
        {statistics},
        (SELECT 'inheritance'::text FROM pg_inherits WHERE inhrelid = c.oid LIMIT 1)]) AS what,
        NULL::text AS a, NULL::text AS b
      FROM pg_class c WHERE c.oid = ANY($1::oid[])) has WHERE what IS NOT NULL
    ORDER BY 1, 2, 3, 4)",
      "is_partition"_a = dialect.is_partition,
      "referrer_root"_a = dialect.Since(120000, "pg_partition_root(conrelid)::oid", "NULL"),
      "is_stored"_a = dialect.is_stored,
      "statistics"_a = dialect.Since(100000,
                                     "(SELECT 'extended statistics'::text FROM pg_statistic_ext "
                                     "WHERE stxrelid = c.oid LIMIT 1)",
                                     "NULL"));
}

}  // namespace caravan::postgres
