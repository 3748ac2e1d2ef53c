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
      "CASE WHEN {} THEN 'CYCLE' END)",
      increment, low, high, start, cache, cycles);
}

}  // namespace

std::string MembersSql(const Dialect& dialect) {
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
           (SELECT string_agg(format('%I=%L', option_name, option_value), ', ')
            FROM pg_options_to_table(reloptions)),
           {bytes} / current_setting('block_size')::int,
           {bytes} + coalesce((SELECT {bytes} FROM (SELECT c.reltoastrelid AS oid) c WHERE oid <> 0), 0),
           {method}
    FROM tree JOIN pg_class c ON c.oid = member JOIN pg_namespace n ON n.oid = relnamespace
    WHERE depth = 0 OR relpersistence <> 't'
    ORDER BY root, depth, member)",
      "attached"_a = dialect.Since(140000, "NOT inhdetachpending", "true"),
      "is_partition"_a = dialect.is_partition, "is_heap"_a = dialect.is_heap,
      "method"_a = dialect.Since(
          120000,
          "(SELECT quote_ident(amname) FROM pg_am a WHERE a.oid = relam AND amname <> 'heap')",
          "NULL"),
      "bound"_a = dialect.Since(100000, "pg_get_expr(relpartbound, c.oid)", "NULL"),
      "key"_a = dialect.Since(100000, "pg_get_partkeydef(c.oid)", "NULL"),
      "bytes"_a = dialect.bytes);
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
           attnum, {missing}
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    LEFT JOIN pg_description
      ON objoid = attrelid AND classoid = 'pg_class'::regclass AND objsubid = attnum
    WHERE attrelid = ANY($1::oid[]) AND attnum > 0 AND NOT attisdropped
    ORDER BY attrelid, attnum)",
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
  const std::string options =
      SequenceOptions("seqincrement", "seqmin", "seqmax", "seqstart", "seqcache", "seqcycle");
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
           has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'), {type}
    FROM link JOIN pg_class c ON c.oid = sequence AND relkind = 'S'
    JOIN pg_namespace n ON n.oid = relnamespace
    JOIN pg_attribute ON attrelid = relation AND attnum = number
    ORDER BY relation, number, owned DESC)",
      "type"_a = dialect.Since(
          100000, "(SELECT seqtypid::regtype FROM pg_sequence WHERE seqrelid = c.oid)", "NULL"),
      "options"_a = dialect.Since(
          100000, fmt::format("(SELECT {} FROM pg_sequence WHERE seqrelid = c.oid)", options),
          "NULL"));
}

std::string SequencePositionSql(const Dialect& dialect, size_t number, const TableName& sequence) {
  const std::string options = SequenceOptions("increment_by", "min_value", "max_value",
                                              "start_value", "cache_value", "is_cycled");
  return fmt::format("SELECT {}, last_value, is_called, {} FROM {}", number,
                     dialect.Since(100000, "NULL", options), sequence.sql());
}

std::string ConstraintsSql() {
  // The numbers are those of Definition::Constraint::Kind.
  return R"(
    WITH member(root, oid) AS (SELECT * FROM unnest($1::oid[], $2::oid[]))
    SELECT root, m.oid, CASE contype WHEN 'p' THEN 0 WHEN 'c' THEN 2 WHEN 'f' THEN 5 ELSE 1 END,
           conname, pg_get_constraintdef(k.oid), nspname, relname, confrelid::regclass::text,
           (SELECT string_agg(quote_ident(attname), ',' ORDER BY place)
            FROM unnest(conkey) WITH ORDINALITY part(number, place)
            JOIN pg_attribute ON attrelid = conrelid AND attnum = number)
    FROM member m JOIN pg_constraint k ON conrelid = m.oid
    LEFT JOIN pg_class c ON c.oid = confrelid LEFT JOIN pg_namespace n ON n.oid = relnamespace
    WHERE contype IN ('p', 'u', 'x', 'c', 'f') AND (coninhcount = 0 OR (m.oid = root AND contype <> 'f'))
    UNION ALL
    SELECT root, m.oid, CASE WHEN indisunique THEN 4 ELSE 3 END, relname,
           substr(pg_get_indexdef(indexrelid),
                  strpos(pg_get_indexdef(indexrelid), m.oid::regclass::text || ' USING ')
                    + length(m.oid::regclass::text) + 1),
           NULL, NULL, NULL, NULL
    FROM member m JOIN pg_index ON indrelid = m.oid JOIN pg_class c ON c.oid = indexrelid
    WHERE indisvalid
      AND NOT EXISTS (SELECT 1 FROM pg_constraint WHERE conrelid = m.oid AND conindid = indexrelid
                                                    AND contype <> 'f')
      AND (m.oid = root OR NOT EXISTS (SELECT 1 FROM pg_inherits WHERE inhrelid = indexrelid))
    ORDER BY 1, 3, 4)";
}

std::string UserTypesSql() {
  return R"(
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
    SELECT root, format_type(t.oid, NULL), nspname, CASE typtype
      WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', t.oid::regtype,
        (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
         FROM pg_enum WHERE enumtypid = t.oid))
      WHEN 'd' THEN format('CREATE DOMAIN %s AS %s %s %s %s %s', t.oid::regtype,
        format_type(typbasetype, typtypmod),
        (SELECT format('COLLATE %I.%I', nspname, collname) FROM pg_collation o
         JOIN pg_namespace m ON m.oid = collnamespace
         WHERE o.oid = t.typcollation AND collname <> 'default'),
        'DEFAULT ' || pg_get_expr(typdefaultbin, 0),
        CASE WHEN typnotnull THEN 'NOT NULL' END,
        (SELECT string_agg(format('CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), ' ')
         FROM pg_constraint WHERE contypid = t.oid AND contype = 'c' AND convalidated))
      WHEN 'c' THEN (SELECT format('CREATE TYPE %s AS (%s)', t.oid::regtype,
        string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum))
         FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
         WHERE attrelid = typrelid AND relkind = 'c' AND NOT attisdropped HAVING count(*) > 0)
      WHEN 'r' THEN (SELECT format('CREATE TYPE %s AS RANGE (subtype = %s)', t.oid::regtype,
                                   rngsubtype::regtype)
         FROM pg_range WHERE rngtypid = t.oid AND rngcanonical::oid = 0) END,
      (SELECT extname FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
       WHERE classid = 'pg_type'::regclass AND objid = t.oid AND deptype = 'e')
    FROM (SELECT root, type, max(depth) AS depth FROM used GROUP BY 1, 2) deepest
    JOIN pg_type t ON t.oid = type JOIN pg_namespace n ON n.oid = typnamespace
    WHERE NOT (typtype = 'b' AND typcategory = 'A')
    ORDER BY root, depth DESC)";
}

std::string SurroundingsSql(const Dialect& dialect) {
  return fmt::format(
      R"(
    WITH RECURSIVE tree(root, member) AS (
      SELECT oid, oid FROM pg_class WHERE oid = ANY($1::oid[])
      UNION SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member)
    SELECT objoid, 'comment', NULL, description FROM pg_description
    WHERE objoid = ANY($1::oid[]) AND classoid = 'pg_class'::regclass AND objsubid = 0
    UNION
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
    SELECT root, 'triggers', NULL, NULL FROM tree JOIN pg_trigger ON tgrelid = member
    WHERE NOT tgisinternal
    UNION
    SELECT root, 'NOT NULL and defaults that only some partitions have', NULL, NULL
    FROM tree JOIN pg_class c ON c.oid = member AND member <> root AND {is_partition}
    JOIN pg_attribute own ON own.attrelid = member AND own.attnum > 0
    JOIN pg_attribute base ON base.attrelid = root AND base.attname = own.attname
    WHERE own.attnotnull > base.attnotnull OR own.atthasdef > base.atthasdef
    UNION
    SELECT * FROM (
      SELECT c.oid, unnest(ARRAY[
        CASE WHEN relhasrules AND relkind = 'r' THEN 'rules' END,
        CASE WHEN {row_security} THEN 'row security' END,
        CASE WHEN relacl IS NOT NULL THEN 'grants' END,
        CASE WHEN reltablespace <> 0 THEN 'its tablespace' END,
        CASE WHEN relpersistence = 'u' THEN 'UNLOGGED' END,
        CASE WHEN relreplident IN ('f', 'i') THEN 'its replica identity' END,
        CASE WHEN relkind IN ('v', 'm') THEN 'the query of the view' END,
        {statistics},
        (SELECT 'inheritance'::text FROM pg_inherits WHERE inhrelid = c.oid LIMIT 1)]) AS what,
        NULL::text AS a, NULL::text AS b
      FROM pg_class c WHERE c.oid = ANY($1::oid[])) has WHERE what IS NOT NULL
    ORDER BY 1, 2, 3, 4)",
      "is_partition"_a = dialect.is_partition,
      "referrer_root"_a = dialect.Since(120000, "pg_partition_root(conrelid)::oid", "NULL"),
      "row_security"_a = dialect.Since(90500, "relrowsecurity", "false"),
      "statistics"_a = dialect.Since(100000,
                                     "(SELECT 'extended statistics'::text FROM pg_statistic_ext "
                                     "WHERE stxrelid = c.oid LIMIT 1)",
                                     "NULL"));
}

}  // namespace caravan::postgres
