"""What a created table is given."""

import re
import subprocess

from samples import columns_of, contents, create_numbers, relations
from test_export import PARTITIONED

from harness.postgres import wait_until

SHOP = """
    CREATE SCHEMA shop;
    CREATE TYPE shop.status AS ENUM ('new', 'it''s paid');
    CREATE DOMAIN shop.price AS numeric(8,2) DEFAULT 0 CONSTRAINT positive CHECK (VALUE >= 0);
    CREATE DOMAIN shop.net AS shop.price;
    CREATE TYPE shop.line AS (status shop.status, prices shop.price[]);
    CREATE TABLE shop.customers (id serial PRIMARY KEY, email text COLLATE "C" NOT NULL UNIQUE);
    CREATE SEQUENCE shop.tickets START 500;
    CREATE TABLE shop.orders (
        id bigint GENERATED ALWAYS AS IDENTITY (START 10 INCREMENT 5) CONSTRAINT pk PRIMARY KEY,
        customer integer REFERENCES shop.customers ON DELETE CASCADE,
        ticket bigint DEFAULT nextval('shop.tickets'),
        status shop.status NOT NULL DEFAULT 'new',
        history shop.status[],
        net shop.net,
        gross numeric GENERATED ALWAYS AS (net * 1.2) STORED,
        line shop.line,
        during int4range,
        CONSTRAINT small CHECK (net < 1000),
        EXCLUDE USING gist (during WITH &&)
    ) WITH (fillfactor = 80);
    CREATE INDEX "By status" ON shop.orders (status, (net + 1) DESC) INCLUDE (id) WHERE net > 0;
    COMMENT ON TABLE shop.orders IS 'What''s \\ sold';
    COMMENT ON COLUMN shop.orders.net IS 'Before tax';
    INSERT INTO shop.customers (email) VALUES ('a@example.org'), ('b@example.org');
    INSERT INTO shop.orders (customer, history, net, line, during)
    VALUES (1, '{new}', 10, '(new,"{1.5}")', '[1,2)'), (2, NULL, NULL, '(,)', NULL);
    ALTER TABLE shop.orders ADD CONSTRAINT late CHECK (net > 50) NOT VALID;
    ALTER TABLE shop.orders DROP CONSTRAINT late, ADD CONSTRAINT late CHECK (net <> 10) NOT VALID;
"""


def schema_of(db):
    dump = subprocess.run(["pg_dump", "-s", db.url], capture_output=True, text=True, check=True)
    return re.sub(r"(?m)^(\\|-- Dumped|.*pg_attver).*\n", "", dump.stdout)


def test_a_database_arrives_as_pg_dump_sees_it(caravan, any_db, other_db):
    any_db.run(SHOP)
    assert caravan.json("copy", any_db, other_db)["notes"] == []
    assert schema_of(other_db) == schema_of(any_db)
    assert contents(other_db, "shop.orders") == contents(any_db, "shop.orders")
    add = "INSERT INTO shop.orders DEFAULT VALUES RETURNING id, ticket"
    assert other_db.rows(add) == [(20, 502)]
    assert other_db.value("INSERT INTO shop.customers (email) VALUES ('c') RETURNING id") == 3
    assert other_db.value("SELECT count(*) FROM pg_stats WHERE tablename = 'customers'") == 2


def test_a_new_table_has_statistics_and_autovacuum_will_still_refine_them(caravan, db, other_db):
    create_numbers(db, 5000)
    caravan("copy", db, other_db)
    assert other_db.value("SELECT count(*) FROM pg_stats WHERE tablename = 'numbers'") == 3
    pending = "SELECT n_mod_since_analyze = 5000 OR autoanalyze_count > 0 FROM pg_stat_user_tables"
    wait_until(lambda: other_db.value(pending))


def test_recreating_gives_the_same_names_again(caravan, db, other_db):
    db.run(SHOP)
    caravan("copy", db, other_db)
    caravan("copy", db, other_db, "--mode", "recreate")
    assert schema_of(other_db) == schema_of(db)


def test_partitions_and_their_indexes_are_carried(caravan, db, other_db):
    db.run(PARTITIONED + "CREATE INDEX ON events (day); CREATE UNIQUE INDEX one ON events_old (id)")
    caravan("copy", db, other_db)
    assert relations(other_db) == relations(db)
    for table in ("events_old", "events_new0", "events"):
        assert contents(other_db, table) == contents(db, table)


def test_a_copy_beside_its_source_gets_names_and_sequences_of_its_own(caravan, db):
    db.run(SHOP)
    before = relations(db)
    caravan("copy", db, db, "--table", "shop.customers", "--into", "shop.clients")
    added = set(relations(db)) - set(before)
    assert added == {"clients", "clients_pkey", "clients_email_key", "clients_id_seq"}
    db.run("DROP TABLE shop.customers CASCADE")
    assert db.value("INSERT INTO shop.clients (email) VALUES ('c') RETURNING id") == 3


def test_what_is_not_carried_is_listed(caravan, db, other_db):
    db.run("""CREATE FUNCTION f() RETURNS int IMMUTABLE RETURN 1;
        CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE t (a int DEFAULT f() REFERENCES p, b int GENERATED ALWAYS AS (f()) STORED);
        CREATE TRIGGER x BEFORE UPDATE ON t EXECUTE FUNCTION suppress_redundant_updates_trigger();
        GRANT SELECT ON t TO PUBLIC; INSERT INTO t VALUES (NULL)""")
    notes = "\n".join(caravan.json("copy", db, other_db, "--table", "t")["notes"])
    for what in ("grants", "triggers", 'the default of "a"', "generated", "foreign key t_a_fkey"):
        assert what in notes
    assert contents(other_db, "t") == ["(,1)"]


def test_some_columns_keep_what_they_can(caravan, db, other_db):
    db.run(SHOP)
    caravan("copy", db, other_db, "--table", "shop.orders", "--columns", "gross,id")
    assert contents(other_db, "shop.orders") == ["(,15)", "(12.000,10)"]
    assert relations(other_db) == ["orders", "orders_id_seq", "pk"]


def test_a_parent_with_its_children_loses_the_rules_that_are_its_own(caravan, db, other_db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY CHECK (id > 0), CHECK (false) NO INHERIT);
        CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (1), (1)""")
    assert "t_pkey" in caravan("copy", db, other_db, "--table", "t").stdout
    assert contents(other_db, "t") == ["(1)", "(1)"]


def test_a_missing_collation_costs_nothing_else(caravan, db, other_db):
    db.run("""CREATE COLLATION own FROM "C";
        CREATE TABLE t (v text COLLATE own) PARTITION BY LIST (v);
        CREATE TABLE rest PARTITION OF t DEFAULT""")
    assert 'the collation of "v"' in caravan("copy", db, other_db).stdout
    assert relations(other_db) == ["rest", "t"]


def test_a_file_carries_types_key_and_comments(caravan, db, other_db):
    db.run(SHOP)
    caravan("copy", db, "orders.parquet", "--table", "shop.orders", "--columns", "id,status,net")
    result = caravan.json("copy", "orders.parquet", other_db)
    assert columns_of(other_db, "orders") == [
        ("id", "bigint", True),
        ("status", "text", True),
        ("net", "numeric(8,2)", False),
    ]
    assert 'there is no type "shop.status"' in result["notes"][0]
    assert relations(other_db) == ["orders", "orders_pkey"]
    comments = "SELECT obj_description('orders'::regclass), col_description('orders'::regclass, 3)"
    assert other_db.rows(comments) == [("What's \\ sold", "Before tax")]


def test_a_missing_extension_is_named(caravan, db, other_db):
    db.run("CREATE EXTENSION hstore; CREATE TABLE t AS SELECT 'a=>1'::hstore h")
    assert 'CREATE EXTENSION "hstore"' in caravan("copy", db, other_db, code=1).stderr
    other_db.run("CREATE EXTENSION hstore")
    caravan("copy", db, other_db)
    assert contents(other_db, "t") == contents(db, "t")


def test_a_failure_takes_back_the_schemas_and_types(caravan, db, other_db):
    db.run(SHOP)
    before = schema_of(other_db)
    caravan("copy", db, other_db, "--cast", "email=integer", code=1)
    assert schema_of(other_db) == before


def test_names_that_the_server_would_cut_or_confuse_are_refused(caravan, db, other_db):
    error = caravan("copy", "-", db, "--into", "t", input=f"{'x' * 64},b\n1,2\n", code=1).stderr
    assert "longer than PostgreSQL's 63 bytes" in error
    db.run("CREATE SCHEMA s; CREATE TABLE s.t (a int); CREATE TABLE t (a int)")
    error = caravan("copy", db, other_db, "--into-schema", "one", code=1).stderr
    assert "two tables would both be copied to one.t" in error
