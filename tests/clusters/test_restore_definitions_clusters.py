"""Definitions through a store, between Greenplum, Citus and PostgreSQL."""

from definitions_fixtures import mirror

AROUND = """
CREATE VIEW shop.big WITH (security_barrier) AS SELECT id, status FROM shop.sales WHERE id > 1;
CREATE FUNCTION shop.twice(int) RETURNS int LANGUAGE sql SECURITY DEFINER AS 'SELECT 2 * $1';
REVOKE EXECUTE ON FUNCTION shop.twice(int) FROM PUBLIC;
CREATE SEQUENCE shop.ticket START 40;
GRANT SELECT ON shop.sales TO PUBLIC;
GRANT SELECT (id) ON shop.big TO PUBLIC;
COMMENT ON VIEW shop.big IS 'large ones';
INSERT INTO shop.sales VALUES (1, '2020-01-05', 'new'), (2, '2020-02-05', 'done')
"""
TYPES = "CREATE SCHEMA shop; CREATE TYPE shop.status AS ENUM ('new', 'done');"
ON_GREENPLUM = """
CREATE TABLE shop.sales (id int, day date, status shop.status)
  WITH (appendonly = true, orientation = column, compresstype = zlib) DISTRIBUTED BY (id)
  PARTITION BY RANGE (day) (PARTITION jan START ('2020-01-01') END ('2020-02-01'),
                            PARTITION feb START ('2020-02-01') END ('2020-03-01'));
CREATE INDEX by_day ON shop.sales (day);
"""
ON_POSTGRES = """
CREATE TABLE shop.sales (id int, day date, status shop.status) PARTITION BY RANGE (day);
CREATE TABLE shop.jan PARTITION OF shop.sales FOR VALUES FROM ('2020-01-01') TO ('2020-02-01');
CREATE TABLE shop.feb PARTITION OF shop.sales FOR VALUES FROM ('2020-02-01') TO ('2020-03-01');
"""
FACTS = """
SELECT obj_description('shop.big'::regclass, 'pg_class'),
       (SELECT reloptions::text FROM pg_class WHERE oid = 'shop.big'::regclass),
       has_table_privilege('public', 'shop.sales', 'SELECT'),
       has_table_privilege('public', 'shop.big', 'SELECT'),
       has_column_privilege('public', 'shop.big', 'id', 'SELECT'),
       has_function_privilege('public', 'shop.twice(int)', 'EXECUTE'), shop.twice(4),
       (SELECT last_value FROM shop.ticket),
       (SELECT count(*) FROM pg_inherits WHERE inhparent = 'shop.sales'::regclass),
       (SELECT string_agg(id || status::text, ',' ORDER BY id) FROM shop.big)
"""


def run_each(database, script):
    for statement in filter(str.strip, script.split(";")):
        database.run(statement)


def test_greenplum_to_more_segments_and_catching_up(caravan, gp_db, gp3_db):
    run_each(gp_db, TYPES + ON_GREENPLUM + AROUND)
    gp_db.run("CREATE TABLE shop.names (id serial PRIMARY KEY) DISTRIBUTED REPLICATED")
    layout = """
        SELECT relname, relstorage, reloptions::text, pg_get_table_distributedby(oid), relhasindex
        FROM pg_class WHERE relkind = 'r' AND relname ~ '^(sales|names)' ORDER BY 1"""
    said = mirror(caravan, gp_db, gp3_db)
    assert "not carried" not in said and "not restored" not in said, said
    assert gp3_db.rows(FACTS) == gp_db.rows(FACTS)
    assert gp3_db.rows(layout) == gp_db.rows(layout)

    run_each(
        gp_db,
        """ALTER TYPE shop.status ADD VALUE 'lost';
           ALTER TABLE shop.sales DROP PARTITION jan;
           ALTER TABLE shop.sales ADD PARTITION mar START ('2020-03-01') END ('2020-04-01')
             WITH (appendonly = true, orientation = column);
           INSERT INTO shop.sales VALUES (3, '2020-03-03', 'lost');
           REVOKE SELECT ON shop.sales FROM PUBLIC;
           SELECT nextval('shop.ticket')""",
    )
    mirror(caravan, gp_db, gp3_db)
    assert gp3_db.rows(FACTS) == gp_db.rows(FACTS)
    assert gp3_db.rows(layout) == gp_db.rows(layout)


def test_greenplum_to_postgres(caravan, gp_db, db):
    run_each(gp_db, TYPES + ON_GREENPLUM + AROUND)
    mirror(caravan, gp_db, db)
    assert db.rows(FACTS) == gp_db.rows(FACTS)


def test_postgres_to_greenplum_opens_nothing(caravan, db, gp_db):
    run_each(db, TYPES + ON_POSTGRES + AROUND)
    db.run("""CREATE TABLE secrets (n int); ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
              GRANT SELECT ON secrets TO PUBLIC""")
    said = mirror(caravan, db, gp_db)
    assert gp_db.rows(FACTS) == db.rows(FACTS), said
    assert "row security" in said
    assert not gp_db.value("SELECT has_table_privilege('public', 'secrets', 'SELECT')")


def test_citus_to_citus_and_catching_up(caravan, citus, citus_db):
    run_each(citus_db, TYPES + ON_POSTGRES)
    run_each(
        citus_db,
        """SELECT create_distributed_table('shop.sales', 'id', shard_count => 3);
           CREATE TABLE shop.kinds (id int PRIMARY KEY);
           SELECT create_reference_table('shop.kinds');
           CREATE TABLE shop.lines (sale int PRIMARY KEY, kind int REFERENCES shop.kinds);
           SELECT create_distributed_table('shop.lines', 'sale', colocate_with => 'shop.sales');
           ALTER TABLE shop.lines ENABLE ROW LEVEL SECURITY;
           CREATE POLICY low ON shop.lines USING (sale < 5);"""
        + AROUND,
    )
    layout = """
        SELECT logicalrelid::text, partmethod, count(*) OVER (PARTITION BY colocationid),
               (SELECT count(*) FROM pg_dist_shard s WHERE s.logicalrelid = d.logicalrelid),
               (SELECT count(*) FROM pg_policy WHERE polrelid = logicalrelid),
               (SELECT count(*) FROM pg_constraint WHERE conrelid = logicalrelid)
        FROM pg_dist_partition d WHERE logicalrelid::text ~ '^shop' ORDER BY 1"""
    with citus.fresh_database() as target:
        said = mirror(caravan, citus_db, target)
        assert target.rows(FACTS) == citus_db.rows(FACTS), said
        assert target.rows(layout) == citus_db.rows(layout)
        run_each(
            citus_db,
            """DROP VIEW shop.big; ALTER TABLE shop.sales RENAME day TO sold;
               CREATE VIEW shop.big AS SELECT id, status, sold FROM shop.sales;
               INSERT INTO shop.kinds VALUES (1); INSERT INTO shop.lines VALUES (1, 1);
               CREATE INDEX by_kind ON shop.lines (kind)""",
        )
        said = mirror(caravan, citus_db, target)
        assert target.rows(FACTS) == citus_db.rows(FACTS), said
        assert target.rows(layout) == citus_db.rows(layout)
