"""Applying every kind of change set."""

# ruff: noqa: F811

import pytest
from restore_fixtures import (  # noqa: F401
    TOASTED,
    Stream,
    by_table,
    contents,
    decoded,
    decoding_server,
    follow_workload,
    plain_role,
    stream,
)

OWN_LAYOUT = """
    CREATE TYPE mood AS ENUM ('low', 'high');
    CREATE TABLE keyed (big text, id int, place int, n int, m mood, own int DEFAULT 1)
    PARTITION BY HASH (place);
    CREATE TABLE keyed0 PARTITION OF keyed FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE keyed1 PARTITION OF keyed FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE keyless (place int, x float8, j json, s text, m mood) PARTITION BY LIST (place);
    CREATE TABLE keyless1 PARTITION OF keyless FOR VALUES IN (1);
    CREATE TABLE keyless2 PARTITION OF keyless FOR VALUES IN (2)"""

FAMILY = """
    CREATE TABLE parent (id int PRIMARY KEY, email text UNIQUE);
    CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent {} ON UPDATE CASCADE);
    INSERT INTO parent VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd');
    INSERT INTO child VALUES (1, 1), (2, 2), (3, 3)"""


def test_random_changes(stream):
    follow_workload(stream, 1)


def test_random_changes_to_tables_of_another_layout(stream):
    follow_workload(stream, 2, lambda: stream.target.run(OWN_LAYOUT))
    assert stream.target.rows("SELECT DISTINCT own FROM keyed") == [(1,)]


def test_random_changes_in_place_where_triggers_must_run(caravan, postgres, decoded, other_db):
    with plain_role(postgres, other_db) as target:
        trigger = """;
            CREATE FUNCTION same() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
            CREATE TRIGGER same AFTER UPDATE ON keyed FOR EACH ROW EXECUTE FUNCTION same()"""
        follow_workload(
            Stream(caravan, decoded, target), 3, lambda: target.run(OWN_LAYOUT + trigger)
        )


def test_bypasses_triggers_and_cascades(stream):
    stream.sync(FAMILY.format("ON DELETE CASCADE"))
    stream.target.run("""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
        CREATE TRIGGER refuse BEFORE INSERT OR UPDATE OR DELETE ON parent
        EXECUTE FUNCTION refuse()""")
    stream.sync("""
        UPDATE parent SET email = NULL WHERE id = 1; UPDATE parent SET email = 'a' WHERE id = 2;
        UPDATE parent SET email = 'b' WHERE id = 1; DELETE FROM parent WHERE id = 3""")
    stream.check("parent", "child")


@pytest.mark.parametrize("rule", ["", "ON DELETE CASCADE"])
def test_a_plain_role_orders_by_foreign_keys(caravan, postgres, decoded, other_db, rule):
    with plain_role(postgres, other_db) as target:
        both = Stream(caravan, decoded, target)
        both.sync(FAMILY.format(rule), "--no-owner")
        assert target.value("SELECT count(*) FROM pg_constraint WHERE contype = 'f'") == 1
        for sql in [
            """INSERT INTO parent VALUES (5, 'e'); UPDATE child SET parent = 5 WHERE id = 1;
               DELETE FROM parent WHERE id = 1; UPDATE parent SET email = 'z' WHERE id = 2""",
            "DELETE FROM child WHERE id = 3; DELETE FROM parent WHERE id = 3",
            "UPDATE parent SET id = 9, email = 'y' WHERE id = 2",
            """TRUNCATE parent, child; INSERT INTO parent VALUES (1);
               INSERT INTO child VALUES (7, 1)""",
        ]:
            both.sync(sql, "--no-owner")
            both.check("parent", "child")


def test_a_plain_role_adds_parents_that_have_no_primary_key(caravan, postgres, decoded, other_db):
    with plain_role(postgres, other_db) as target:
        both = Stream(caravan, decoded, target)
        tables = """
            CREATE TABLE parent (id int NOT NULL UNIQUE);
            ALTER TABLE parent REPLICA IDENTITY USING INDEX parent_id_key;
            CREATE TABLE child (id int PRIMARY KEY REFERENCES parent (id) ON DELETE CASCADE)"""
        for sql in [tables, "INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1)"]:
            both.sync(sql, "--no-owner")
        both.check("parent", "child")


def test_a_row_that_the_target_refuses_stops_its_stream_until_it_fits(stream):
    stream.sync("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE a (id int PRIMARY KEY)")
    stream.target.run("ALTER TABLE t ADD CONSTRAINT small CHECK (id < 2)")
    stream.save("INSERT INTO a VALUES (1); INSERT INTO t VALUES (1), (2)")
    assert '"small"' in stream.restore(code=1)["error"]
    assert stream.target.rows("TABLE t UNION ALL TABLE a") == []
    stream.target.run("ALTER TABLE t DROP CONSTRAINT small")
    stream.restore()
    stream.check("t", "a")


def test_a_key_that_is_there_already_is_drift_without_a_unique_index(stream):
    stream.save("CREATE TABLE t (id int PRIMARY KEY)")
    stream.target.run("CREATE TABLE t (id int)")
    stream.restore()
    stream.target.run("INSERT INTO t VALUES (1)")
    stream.target.run("DELETE FROM caravan.writes")
    stream.save("INSERT INTO t VALUES (1)")
    assert "already has 1 of the keys to insert" in stream.restore(code=1)["error"]


def test_identity_and_generated_columns(stream):
    stream.sync("""CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int,
                                   twice int GENERATED ALWAYS AS (2 * n) STORED)""")
    stream.sync("INSERT INTO t (n) SELECT generate_series(1, 5)")
    stream.sync("UPDATE t SET n = 50 WHERE id = 2")
    stream.check("t", columns="id, n, twice")
    assert stream.target.value("INSERT INTO t (n) VALUES (0) RETURNING id") == 6


def test_rows_that_are_only_added_need_no_staging(stream):
    stream.sync("CREATE TABLE log (n int); ALTER TABLE log REPLICA IDENTITY FULL")
    stream.target.run("""
        CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql
        AS 'BEGIN RAISE ''made''; END';
        CREATE EVENT TRIGGER refuse ON ddl_command_start WHEN TAG IN ('CREATE TABLE')
        EXECUTE FUNCTION refuse()""")
    stream.sync("INSERT INTO log SELECT generate_series(1, 100)")
    stream.check("log")


@pytest.mark.parametrize(
    "change, cause",
    [
        ("UPDATE t SET n = 1", "take unchanged values from are 1, but it has 0"),
        ("DELETE FROM bag", "to delete are 2, but it has 1"),
    ],
)
def test_drift_stops_the_whole_stream(stream, change, cause):
    stream.sync(f"""
        CREATE TABLE t (id int PRIMARY KEY, n int, big text);
        INSERT INTO t VALUES (1, 0, {TOASTED});
        CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL;
        INSERT INTO bag VALUES (1), (1); CREATE TABLE a (id int PRIMARY KEY)""")
    stream.target.run("DELETE FROM t; DELETE FROM bag WHERE ctid = '(0,1)'")
    stream.target.run("DELETE FROM caravan.writes")
    stream.save(change + "; INSERT INTO a VALUES (1)")
    assert cause in stream.restore(code=1)["error"]
    assert stream.target.rows("SELECT id FROM t UNION ALL TABLE a") == []


def test_a_dropped_column_keeps_its_values(stream):
    stream.sync("""
        CREATE TABLE t (id int PRIMARY KEY, n int, old text NOT NULL);
        INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b');
        CREATE TABLE bag (n int, old text); ALTER TABLE bag REPLICA IDENTITY FULL;
        INSERT INTO bag VALUES (1, 'a'), (1, 'a')""")
    stream.sync("""
        ALTER TABLE t DROP old; UPDATE t SET n = 5; INSERT INTO t VALUES (3, 3);
        ALTER TABLE bag DROP old; DELETE FROM bag WHERE ctid = '(0,1)'""")
    kept = [(1, "a"), (2, "b"), (3, None)]
    assert stream.target.rows("SELECT id, old FROM t ORDER BY 1") == kept
    assert stream.target.rows("TABLE bag") == [(1, "a")]
    assert stream.sync("ALTER TABLE t ALTER n TYPE text USING n + 1")["t"] == "reload"
    assert stream.target.rows("SELECT id, old FROM t ORDER BY 1") == kept
    stream.check("t", columns="id, n")


def test_tables_trade_names(stream):
    stream.sync(
        ";".join(
            f"CREATE TABLE {t} (v text PRIMARY KEY); INSERT INTO {t} VALUES ('{t}')" for t in "ab"
        )
    )
    stream.sync("""ALTER TABLE a RENAME TO c; ALTER TABLE b RENAME TO a; ALTER TABLE c RENAME TO b;
                   INSERT INTO a VALUES ('more')""")
    stream.check("a", "b")
    stream.sync("ALTER TABLE b RENAME TO c; CREATE TABLE b (n int PRIMARY KEY)")
    stream.check("a", "b", "c")
    dropped = contents(stream.source, "a")
    stream.sync("DROP TABLE a; ALTER TABLE c RENAME TO a")
    stream.check("a", "b")
    aside = stream.target.value("SELECT tablename FROM pg_tables WHERE tablename ~ '^a_dropped'")
    assert contents(stream.target, aside) == dropped
