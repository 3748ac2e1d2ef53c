"""What a restore keeps besides rows, with pg_dump as the judge."""

import psycopg
import pytest
from definitions_fixtures import differences, mirror

from harness.postgres import Database

RICH = """
CREATE SCHEMA sales AUTHORIZATION keeper;
CREATE SCHEMA "Old ""Stuff\"\"";
COMMENT ON SCHEMA sales IS 'it''s ours';
GRANT USAGE ON SCHEMA sales TO reader;
REVOKE USAGE ON SCHEMA public FROM PUBLIC;
CREATE EXTENSION citext SCHEMA sales;
CREATE COLLATION sales.plain (lc_collate = 'C', lc_ctype = 'C');
CREATE TYPE sales.status AS ENUM ('new', '', 'it''s, "done"');
ALTER TYPE sales.status OWNER TO keeper;
REVOKE USAGE ON TYPE sales.status FROM PUBLIC;
CREATE FUNCTION sales.is_even(int) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT $1 % 2 = 0';
CREATE DOMAIN sales.even AS int DEFAULT 2 NOT NULL
  CONSTRAINT "is even" CHECK (sales.is_even(VALUE));
COMMENT ON CONSTRAINT "is even" ON DOMAIN sales.even IS 'halves well';
CREATE TYPE sales.pair AS (a sales.citext, b text COLLATE sales.plain, c sales.status[]);
COMMENT ON COLUMN sales.pair.a IS 'first';
CREATE TYPE sales.span AS RANGE (subtype = float8, subtype_diff = float8mi);
CREATE SEQUENCE sales.ticket AS int INCREMENT -3 CYCLE;
SELECT nextval('sales.ticket'), nextval('sales.ticket');
GRANT USAGE ON SEQUENCE sales.ticket TO reader;

CREATE TABLE sales.customers (
  id serial PRIMARY KEY WITH (fillfactor = 80) USING INDEX TABLESPACE spare,
  email sales.citext NOT NULL, name text COLLATE sales.plain, salary numeric, pair sales.pair,
  doubled int GENERATED ALWAYS AS (id * 2) STORED, during sales.span,
  EXCLUDE USING gist (during WITH &&)
) WITH (fillfactor = 70, toast.autovacuum_enabled = false) TABLESPACE spare;
CREATE UNIQUE INDEX by_email ON sales.customers (email);
ALTER TABLE sales.customers REPLICA IDENTITY USING INDEX by_email, CLUSTER ON by_email,
  ALTER name SET STATISTICS 500, ALTER name SET STORAGE EXTERNAL, ALTER name SET (n_distinct = 7),
  ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY, OWNER TO keeper;
GRANT SELECT (id, name), UPDATE (name) ON sales.customers TO reader;
GRANT USAGE ON SEQUENCE sales.customers_id_seq TO reader WITH GRANT OPTION;
COMMENT ON TABLE sales.customers IS 'who buys';
COMMENT ON COLUMN sales.customers.email IS 'a\\b';
COMMENT ON INDEX sales.by_email IS 'for logins';
COMMENT ON CONSTRAINT customers_pkey ON sales.customers IS 'the key';
COMMENT ON SEQUENCE sales.customers_id_seq IS 'counts';
INSERT INTO sales.customers (email, name) VALUES ('a@x', 'Ann'), ('b@x', 'Bob');

CREATE TABLE sales.orders (
  id bigint GENERATED ALWAYS AS IDENTITY (START 100), day date, customer int,
  status sales.status DEFAULT 'new', size sales.even, ticket int DEFAULT nextval('sales.ticket'),
  PRIMARY KEY (id, day), CONSTRAINT buyer FOREIGN KEY (customer) REFERENCES sales.customers
) PARTITION BY RANGE (day) TABLESPACE spare;
CREATE TABLE "Old ""Stuff\"\"".orders_2020 PARTITION OF sales.orders
  FOR VALUES FROM ('2020-01-01') TO ('2021-01-01') WITH (fillfactor = 50);
CREATE TABLE sales.orders_rest PARTITION OF sales.orders DEFAULT TABLESPACE pg_default;
CREATE INDEX ON sales.orders (customer);
CREATE INDEX only_here ON sales.orders_rest (status) WHERE size > 2;
ALTER TABLE sales.orders_rest REPLICA IDENTITY FULL, OWNER TO keeper;
COMMENT ON TABLE sales.orders_rest IS 'the rest';
GRANT SELECT ON sales.orders TO reader, PUBLIC;
GRANT ALL ON sales.orders_rest TO reader;
INSERT INTO sales.orders (day, customer) VALUES ('2020-05-05', 1), ('2024-05-05', 2);
CREATE POLICY buyers ON sales.customers FOR SELECT TO reader
  USING (id IN (SELECT customer FROM sales.orders));
CREATE POLICY no_bob ON sales.customers AS RESTRICTIVE USING (name <> 'Bob') WITH CHECK (true);
COMMENT ON POLICY no_bob ON sales.customers IS 'sorry';

CREATE UNLOGGED TABLE scratch (n int DEFAULT nextval('sales.customers_id_seq'));
INSERT INTO scratch VALUES (-1);
ALTER TABLE scratch ADD CONSTRAINT positive CHECK (n > 0) NOT VALID, OWNER TO keeper;
REVOKE DELETE, TRUNCATE ON scratch FROM keeper;

CREATE VIEW sales.z_base WITH (security_barrier) AS SELECT id, day FROM sales.orders WHERE id > 0
  WITH LOCAL CHECK OPTION;
CREATE FUNCTION sales.latest(OUT one sales.z_base, OUT n int) LANGUAGE sql SECURITY DEFINER
  SET search_path = pg_catalog AS 'SELECT b, 1 FROM sales.z_base b LIMIT 1';
REVOKE EXECUTE ON FUNCTION sales.latest FROM PUBLIC;
GRANT EXECUTE ON FUNCTION sales.latest TO reader;
CREATE VIEW a_top AS SELECT n FROM sales.latest();
ALTER VIEW sales.z_base ALTER day SET DEFAULT '2020-02-02';
ALTER VIEW sales.z_base OWNER TO keeper;
GRANT SELECT (day) ON sales.z_base TO reader;
COMMENT ON VIEW a_top IS 'needs a function that needs a view';
COMMENT ON COLUMN a_top.n IS 'one';
CREATE MATERIALIZED VIEW sales.counts TABLESPACE spare AS SELECT count(*) AS n FROM sales.orders;
CREATE UNIQUE INDEX ON sales.counts (n);
CREATE MATERIALIZED VIEW sales.never AS SELECT 1 AS n WITH NO DATA;
CREATE PROCEDURE sales.tidy(INOUT n int DEFAULT 1) LANGUAGE plpgsql AS $$ BEGIN n := n + 1; END $$;
COMMENT ON PROCEDURE sales.tidy IS 'tidies';
"""


def ensure(database, exists, create):
    if not database.rows(exists):
        with database.connect() as connection:
            connection.execute("SET allow_in_place_tablespaces = on")
            connection.execute(create)


@pytest.fixture(autouse=True, scope="module")
def roles_and_tablespaces(postgres):
    admin = postgres.database()
    for role in ("keeper", "reader"):
        ensure(admin, f"SELECT FROM pg_roles WHERE rolname = '{role}'", f"CREATE ROLE {role} LOGIN")
    for name in ("spare", "other"):
        exists = f"SELECT FROM pg_tablespace WHERE spcname = '{name}'"
        ensure(admin, exists, f"CREATE TABLESPACE {name} LOCATION ''")


def as_role(database, role):
    return Database(database.url.replace("postgres@", f"{role}@"))


def test_a_restore_dumps_like_its_source(caravan, db, other_db):
    db.run(RICH)
    other_db.run("""ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO reader;
                    ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO PUBLIC""")
    said = mirror(caravan, db, other_db)
    assert "not carried" not in said and "not restored" not in said, said
    only_source, only_target = differences(db, other_db)
    assert only_source == []
    assert [each for each in only_target if "DEFAULT PRIVILEGES" not in each] == []
    for query in (
        "SELECT nextval('sales.ticket'), nextval('sales.customers_id_seq')",
        "INSERT INTO sales.orders (day) VALUES ('2020-01-01') RETURNING id, ticket",
        "SELECT * FROM sales.counts",
    ):
        assert other_db.rows(query) == db.rows(query)
    assert as_role(other_db, "reader").rows("SELECT name FROM sales.customers") == [("Ann",)]


def test_a_second_restore_changes_nothing(caravan, db, other_db):
    db.run(RICH)
    mirror(caravan, db, other_db)
    versions = " UNION ALL ".join(
        f"SELECT oid, xmin::text FROM {catalog} WHERE oid >= 16384 AND {name} !~ 'stag|_caravan'"
        for catalog, name in [
            ("pg_proc", "proname"),
            ("pg_rewrite", "rulename"),
            ("pg_policy", "polname"),
            ("pg_namespace", "nspname"),
        ]
    )
    before = set(other_db.rows(versions))
    mirror(caravan, db, other_db)
    assert before <= set(other_db.rows(versions))
    assert differences(db, other_db) == ([], [])


def test_a_later_restore_catches_up_with_what_is_around_the_rows(caravan, db, other_db):
    db.run(RICH)
    db.run("DELETE FROM scratch")
    mirror(caravan, db, other_db)
    db.run("ALTER TYPE sales.status ADD VALUE 'first' BEFORE 'new'")
    db.run("""
        ALTER DOMAIN sales.even DROP CONSTRAINT "is even";
        ALTER DOMAIN sales.even ADD CONSTRAINT small CHECK (VALUE < 100);
        ALTER TYPE sales.pair ADD ATTRIBUTE d int;
        ALTER SEQUENCE sales.ticket NO CYCLE;
        CREATE TABLE sales.orders_2021 PARTITION OF sales.orders
          FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
        INSERT INTO sales.orders (day, status, size) VALUES ('2021-03-03', 'first', 3);
        INSERT INTO sales.customers (email) VALUES ('c@x');
        DROP INDEX sales.only_here;
        ALTER INDEX sales.by_email RENAME TO by_mail;
        CREATE INDEX by_name ON sales.customers (name);
        ALTER TABLE sales.customers SET (fillfactor = 60), ALTER salary SET DEFAULT 1,
          ADD CONSTRAINT paid CHECK (salary > 0), SET TABLESPACE other;
        ALTER TABLE scratch SET LOGGED, OWNER TO reader;
        REVOKE SELECT ON sales.orders FROM PUBLIC;
        REVOKE UPDATE (name) ON sales.customers FROM reader;
        REVOKE EXECUTE ON FUNCTION sales.latest FROM reader;
        REVOKE USAGE ON SCHEMA sales FROM reader;
        ALTER POLICY no_bob ON sales.customers USING (name <> 'Ann');
        COMMENT ON TABLE sales.customers IS NULL;
        COMMENT ON INDEX sales.by_mail IS 'renamed';
        CREATE OR REPLACE FUNCTION sales.is_even(int) RETURNS bool IMMUTABLE LANGUAGE sql
          AS 'SELECT $1 & 1 = 0';
        ALTER VIEW sales.z_base RENAME id TO number;
        REFRESH MATERIALIZED VIEW sales.counts;
    """)
    said = mirror(caravan, db, other_db)
    assert differences(db, other_db) == ([], []), said
    for query in (
        "SELECT nextval('sales.ticket'), nextval('sales.customers_id_seq')",
        "SELECT * FROM sales.counts",
        "SELECT tableoid::regclass::text, o::text FROM sales.orders o ORDER BY id",
    ):
        assert other_db.rows(query) == db.rows(query)


def test_a_backup_lists_what_it_does_not_keep(caravan, db, other_db):
    db.run("""
        CREATE TABLE t (a int, b int);
        CREATE TABLE pictures AS SELECT lo_from_bytea(0, 'x') AS picture;
        CREATE EXTENSION hstore;
        CREATE TABLE settings (a int);
        ALTER EXTENSION hstore ADD TABLE settings;
        UPDATE pg_extension SET extconfig = ARRAY['settings'::regclass], extcondition = '{""}'
        WHERE extname = 'hstore';
        CREATE TABLE child () INHERITS (t);
        CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
        CREATE TRIGGER pass BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION pass();
        CREATE RULE keep AS ON DELETE TO t DO INSTEAD NOTHING;
        CREATE STATISTICS together ON a, b FROM t;
        CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int);
        CREATE OPERATOR === (leftarg = int, rightarg = int, function = int4eq);
        CREATE VIEW summed AS SELECT total(a) FROM t;
        CREATE VIEW plain AS SELECT a FROM t;
        CREATE TRIGGER instead INSTEAD OF INSERT ON plain FOR EACH ROW EXECUTE FUNCTION pass();
        ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO reader;
        GRANT SELECT ON t TO reader;
    """)
    result = caravan("backup", db, "store")
    listed = result.stdout + result.stderr
    for what in (
        "triggers",
        "rules",
        "extended statistics",
        "inheritance",
        "aggregate public.total(integer)",
        "operator public.===",
        "trigger instead on view public.plain",
        "default privileges",
        "large objects",
        "the rows of public.settings",
    ):
        assert what in listed
    assert "grants" not in listed
    result = caravan("restore", "store", other_db)
    assert "not restored: view public.summed" in result.stdout + result.stderr
    assert other_db.rows("SELECT * FROM plain") == []


def test_what_the_target_lacks_is_one_note_and_opens_nothing(caravan, db, postgres15):
    db.run("""
        CREATE TABLE a (n int) TABLESPACE spare; CREATE TABLE b (n int) TABLESPACE spare;
        INSERT INTO a VALUES (1);
        ALTER TABLE a OWNER TO keeper, ENABLE ROW LEVEL SECURITY; ALTER TABLE b OWNER TO keeper;
        GRANT SELECT, MAINTAIN ON a, b TO PUBLIC;
        CREATE POLICY anyone ON a USING (true);
        CREATE POLICY but ON a AS RESTRICTIVE TO keeper USING (false);
        CREATE FUNCTION peek() RETURNS int SECURITY DEFINER LANGUAGE sql AS 'SELECT n FROM a';
        CREATE VIEW through AS SELECT * FROM a;
        ALTER FUNCTION peek OWNER TO keeper; ALTER VIEW through OWNER TO keeper;
        GRANT SELECT ON through TO PUBLIC;
    """)
    ensure(postgres15.database(), "SELECT FROM pg_roles WHERE rolname = 'x'", "CREATE ROLE x LOGIN")
    with postgres15.fresh_database() as target:
        said = mirror(caravan, db, target)
        assert said.count('no role "keeper"') == said.count('no tablespace "spare"') == 1
        stranger = as_role(target, "x")
        assert stranger.rows("SELECT * FROM a UNION SELECT * FROM b") == []
        for query in ("SELECT peek()", "SELECT * FROM through"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                stranger.rows(query)


def test_options_for_owners_grants_and_tablespaces(caravan, db, other_db):
    db.run("""
        CREATE TABLE t (n int PRIMARY KEY USING INDEX TABLESPACE spare) TABLESPACE spare;
        ALTER TABLE t OWNER TO keeper; GRANT SELECT ON t TO reader;
        CREATE FUNCTION secret() RETURNS int LANGUAGE sql AS 'SELECT 1';
        REVOKE EXECUTE ON FUNCTION secret FROM PUBLIC; GRANT EXECUTE ON FUNCTION secret TO reader;
    """)
    mirror(caravan, db, other_db, "--no-owner", "--no-grants", "--tablespace", "spare=other")
    assert other_db.rows("""
        SELECT tableowner, t.tablespace, i.tablespace, has_table_privilege('reader', 't', 'SELECT'),
               has_function_privilege('reader', 'secret()', 'EXECUTE')
        FROM pg_tables t JOIN pg_indexes i USING (tablename) WHERE tablename = 't'
    """) == [("postgres", "other", "other", False, False)]


def test_a_partial_restore_leaves_the_targets_own_objects(caravan, db, other_db):
    db.run("""
        CREATE TABLE a (n int PRIMARY KEY); CREATE TABLE b (n int REFERENCES a);
        CREATE VIEW of_a AS TABLE a; CREATE VIEW of_b AS TABLE b; CREATE VIEW above AS TABLE of_a;
        CREATE VIEW taken AS TABLE b; CREATE VIEW above_taken AS TABLE taken;
        CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1';
    """)
    other_db.run("""
        CREATE TABLE a (n int PRIMARY KEY); CREATE VIEW taken AS SELECT 5 AS n;
        CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 2';
    """)
    said = mirror(caravan, db, other_db, "--exclude", "a")
    assert "foreign key b_n_fkey" in said
    views = "SELECT viewname FROM pg_views WHERE schemaname = 'public' ORDER BY 1"
    assert other_db.rows(views) == [("of_b",), ("taken",)]
    assert other_db.rows("SELECT f(), n FROM taken") == [(2, 5)]


def test_a_rebuilt_table_keeps_what_the_target_built_on_it(caravan, db, other_db):
    db.run("""CREATE TABLE t (id serial PRIMARY KEY, gone int); INSERT INTO t DEFAULT VALUES;
              CREATE VIEW theirs AS TABLE t; GRANT SELECT ON t TO keeper""")
    mirror(caravan, db, other_db)
    other_db.run("""
        CREATE VIEW mine WITH (security_barrier) AS SELECT id FROM t;
        ALTER VIEW mine OWNER TO keeper; GRANT SELECT ON mine TO reader;
        COMMENT ON VIEW mine IS 'ours';
        CREATE MATERIALIZED VIEW above AS TABLE mine;
        CREATE TABLE notes (t int REFERENCES t, n int DEFAULT nextval('t_id_seq'));
        CREATE POLICY known ON notes USING (t IN (SELECT id FROM mine));
    """)
    own = set(differences(db, other_db)[1])
    db.run("""
        DROP TABLE t CASCADE;
        CREATE TABLE t (id serial PRIMARY KEY, fresh text) PARTITION BY HASH (id);
        CREATE TABLE t_0 PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        INSERT INTO t (fresh) VALUES ('a'), ('b');
        CREATE VIEW theirs AS TABLE t; GRANT SELECT ON t TO keeper;
    """)
    mirror(caravan, db, other_db)
    assert differences(db, other_db) == ([], sorted(own))
    assert other_db.rows("TABLE above") == [(1,), (2,)]
