#pragma once

// The xmin of a catalog row changes whenever the row is written, even with the same values.

#include <string_view>

namespace caravan::replicate::wal {

/// The placeholder is the condition under which a partition is attached.
inline constexpr std::string_view kRelationsSql = R"(
  SELECT c.oid, nspname, relname, relkind, relispartition, inhparent, i.xmin,
         nspname !~ '^(pg_|(information_schema|caravan)$)' AND relname !~ $1
           AND c.oid NOT IN (SELECT objid FROM pg_depend
                             WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'
                               AND classid = 'pg_class'::regclass)
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  LEFT JOIN pg_inherits i ON inhrelid = c.oid AND {}
  WHERE relkind IN ('r', 'p', 'f') AND relpersistence <> 't' AND c.oid >= 16384)";

/// The placeholder says whether Citus keeps the rows on its workers.
inline constexpr std::string_view kDetailsSql = R"(
  WITH key AS (
    SELECT indrelid, indisprimary, indisreplident, indkey::text AS numbers,
           (SELECT string_agg(quote_ident(attname), ',' ORDER BY place)
            FROM unnest(indkey) WITH ORDINALITY part(number, place)
            JOIN pg_attribute ON attrelid = indrelid AND attnum = number
            WHERE place <= indnkeyatts HAVING bool_and(attgenerated = '')) AS names,
           (SELECT min(k.oid::int8) FROM pg_constraint k
            WHERE conrelid = indrelid AND conindid = indexrelid AND contype = 'p') AS made
    FROM pg_index
    WHERE indrelid = ANY($1::oid[]) AND (indisprimary OR indisreplident)
      AND indimmediate AND indisvalid)
  SELECT c.oid, relfilenode, relpersistence = 'u', relreplident, relnatts,
         names, concat(numbers, '/', made),
         has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE'),
         row_security_active(c.oid), pg_has_role(relowner, 'USAGE'), {},
         (SELECT md5(string_agg(xmin::text, ',' ORDER BY attnum))
          FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
         md5(concat(c.xmin,
           ARRAY(SELECT xmin FROM pg_attrdef WHERE adrelid = c.oid ORDER BY oid),
           ARRAY(SELECT xmin FROM pg_constraint WHERE conrelid = c.oid ORDER BY oid),
           ARRAY(SELECT xmin FROM pg_index WHERE indrelid = c.oid ORDER BY indexrelid))),
         -- ATTACH PARTITION writes every column's row again, and no system column's.
         -- One with a new file may have been unlogged for a while.
         relispartition AND relfilenode IN (0, c.oid) AND (
           SELECT bool_and(own.cmin = ctid_row.cmin AND own.xmax = '0')
           FROM pg_attribute own, pg_attribute ctid_row
           WHERE own.attrelid = c.oid AND own.attnum > 0 AND NOT own.attisdropped
             AND ctid_row.attrelid = c.oid AND ctid_row.attnum = -1 AND own.xmin = ctid_row.xmin)
  FROM pg_class c
  LEFT JOIN key ON indrelid = c.oid
    AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END
  WHERE c.oid = ANY($1::oid[]))";

/// For each table and each of the users' types in it: its name, as item 0; an enum's labels; and
/// a composite's fields, as $2, an item that nothing can follow. An enum that lies too deep for
/// Labels to check has that item too.
inline constexpr std::string_view kTypesSql = R"(
  WITH RECURSIVE used(root, type, depth) AS (
    SELECT attrelid, atttypid, 0 FROM pg_attribute
    WHERE attrelid = ANY($1::oid[]) AND attnum > 0 AND atttypid >= 16384
    UNION
    SELECT root, part, least(depth + step, 2) FROM used, LATERAL (
      SELECT unnest(ARRAY[typbasetype, typelem]), unnest(ARRAY[0, 1]) FROM pg_type WHERE oid = type
      UNION ALL
      SELECT atttypid, 2 FROM pg_type t JOIN pg_attribute ON attrelid = typrelid WHERE t.oid = type
      UNION ALL
      SELECT rngsubtype, 2 FROM pg_range r
      WHERE type IN (rngtypid, (to_jsonb(r)->>'rngmultitypid')::oid)) needs(part, step)
    WHERE part >= 16384)
  SELECT root, type, item, fact FROM used, LATERAL (
    SELECT 0::int8, format_type(type, NULL)
    UNION ALL
    SELECT oid::int8, concat(enumlabel, ' ', xmin) FROM pg_enum WHERE enumtypid = type
    UNION ALL
    SELECT $2::int8, '' FROM pg_type WHERE oid = type AND typtype = 'e' AND depth = 2
    UNION ALL
    SELECT $2::int8, string_agg(concat(attnum, ':', atttypid), ',' ORDER BY attnum)
    FROM pg_type t JOIN pg_attribute ON attrelid = typrelid
    WHERE t.oid = type AND attnum > 0 AND NOT attisdropped HAVING count(*) > 0) facts(item, fact))";

/// From PostgreSQL 15 on: the tables that a publication lists, and those in the schemas that it
/// lists, whose place there is renewed by each SET SCHEMA.
inline constexpr std::string_view kListingsSql = R"(
  SELECT prrelid, oid::text, prqual IS NOT NULL OR prattrs IS NOT NULL
  FROM pg_publication_rel WHERE prpubid = $1
  UNION ALL
  SELECT objid, concat(n.oid, '.', d.xmin), NULL FROM pg_publication_namespace n
  JOIN pg_depend d ON refclassid = 'pg_namespace'::regclass AND refobjid = pnnspid
  WHERE pnpubid = $1 AND classid = 'pg_class'::regclass)";

inline constexpr std::string_view kPublicationSql = R"(
  SELECT oid, xmin, puballtables, pubinsert AND pubupdate AND pubdelete AND pubtruncate,
         to_jsonb(p)->>'pubviaroot' = 'true',
         pg_has_role(pubowner, 'USAGE') AND $2 = (
           SELECT description FROM pg_description
           WHERE objoid = p.oid AND classoid = 'pg_publication'::regclass)
  FROM pg_publication p WHERE pubname = $1)";

}  // namespace caravan::replicate::wal
