"""`--route pages` gives the very rows that COPY does."""

import random
import re
import threading

import psycopg
import pytest
from spark_fixtures import Reading

from harness.postgres import environment_bin, postgres_server, wait_until

# Each makes a value of the numbers i and r, which lies in [0, 1).
VALUES = {
    "boolean": "r < 0.5",
    "smallint": "(r - 0.5) * 65000",
    "integer": "(r - 0.5) * 4e9",
    "bigint": "(r - 0.5) * 1.8e19",
    "real": "(ARRAY['NaN', '-Infinity', '-0', r::text])[i % 4 + 1]",
    "double precision": "(ARRAY['NaN', 'Infinity', '5e-324', (r * 1e300)::text])[i % 4 + 1]",
    "date": """CASE WHEN i % 977 = 0 THEN 'infinity'
        ELSE date '0001-01-01' + (r * 9e5)::int - 99 END""",
    "time": "time '00:00' + r * interval '24 hours'",
    "timestamp": "timestamp '1969-01-01' + r * interval '100 years'",
    "timestamptz": "CASE WHEN i % 991 = 0 THEN '-infinity' ELSE to_timestamp(r * 4e9) END",
    "uuid": "md5(i::text)",
    "text": "repeat('é', (r * r * r * 200)::int)",
    "varchar(300)": "repeat('v', (r * 140)::int)",
    "char(5)": "repeat('c', (r * 5)::int)",
    "bytea": "substr(decode(repeat('00ff01', 60), 'hex'), 1, (r * 135)::int)",
    "json": "json_build_array(i, r)",
    "numeric(15,2)": "CASE WHEN i % 983 = 0 THEN 'NaN' ELSE (r - 0.5) * 10 ^ (i % 13) END",
    "numeric(38,30)": "(r - 0.5)::numeric * 10::numeric(99,40) ^ (i % 37 - 30)",
    "numeric": """(ARRAY['Infinity', '-Infinity', '0.000', '0',
        (r * 10 - 5) || 'e' || i % 600 - 300, '-1e' || i % 600 - 300, i::text])[i % 7 + 1]""",
}


@pytest.fixture
def source(any_db):
    any_db.run("CREATE SCHEMA tools; CREATE EXTENSION pageinspect SCHEMA tools")
    return any_db


def value_sql(kind, nulls=0.2):
    value = f"(SELECT ({VALUES[kind]})::{kind} FROM (SELECT random() + i * 0 AS r) chance)"
    return f"CASE WHEN random() >= {nulls} THEN {value} END"


def text_rows(db, table="t"):
    return sorted(row for (row,) in db.rows(f"SELECT t::text FROM {table} t"))


def pages_by_copy(report):
    counts = re.findall(r"([\d,]+) pages? of", " ".join(report["notes"]))
    return sum(int(count.replace(",", "")) for count in counts)


def copy_by_pages(caravan, source, target, *options):
    report = caravan.json("copy", source, target, "--route", "pages", *options)
    assert report["route"] == "pages"
    return report


def page_count(db):
    return db.value("SELECT pg_relation_size('t') / 8192")


def vacuum(db):
    """Until no other session's snapshot keeps it from marking the pages."""

    def is_marked():
        db.run("VACUUM t")
        return db.value(f"""
            SELECT bool_and(flags & 4 > 0 OR upper = 0)
            FROM generate_series(0, {page_count(db) - 1}) n,
                tools.page_header(tools.get_raw_page('t', n))""")

    wait_until(is_marked, "all pages to be marked", timeout=20)


@pytest.mark.parametrize("seed", range(3))
def test_every_known_type_in_any_order_with_dropped_and_added_columns(
    source, other_db, caravan, seed
):
    chance = random.Random(seed)
    kinds = chance.sample(sorted(VALUES), len(VALUES))
    columns = [
        f"{value_sql(kind, chance.choice([0, 0.2]))} AS c{n}" for n, kind in enumerate(kinds)
    ]
    for n, dropped in enumerate(["'{1,2}'::int8[]", "repeat(md5(i::text), 999)", "point(i, 1)"]):
        columns.insert(chance.randrange(len(columns)), f"{dropped} AS d{n}")
    source.run(f"""
        SELECT setseed({seed / 10});
        CREATE TABLE t WITH (toast_tuple_target = 2000)
            AS SELECT {", ".join(columns)} FROM generate_series(1, 3000) i;
        ALTER TABLE t DROP d0, DROP d1, DROP d2, ADD later bigint;
        UPDATE t SET later = 7 WHERE random() < 0.1;
        DELETE FROM t WHERE random() < 0.1""")
    vacuum(source)
    report = copy_by_pages(caravan, source, other_db)
    assert report["notes"] == []
    assert text_rows(other_db) == text_rows(source)


def test_what_a_page_cannot_tell_goes_through_copy(source, other_db, caravan):
    source.run("""
        CREATE TABLE t WITH (autovacuum_enabled = off, fillfactor = 80)
            AS SELECT i, md5(i::text) AS body FROM generate_series(1, 1000) i;
        ALTER TABLE t ADD tier int DEFAULT 3;
        ALTER TABLE t ALTER tier SET DEFAULT 4;
        INSERT INTO t SELECT i, CASE i
            WHEN 5000 THEN repeat('compressed', 999)
            WHEN 9000 THEN (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 999) n)
            ELSE md5(i::text) END FROM generate_series(1001, 90000) i;
        UPDATE t SET body = 'redirected' WHERE i % 50 = 1 AND i > 1000""")
    vacuum(source)
    source.run("DELETE FROM t WHERE i % 300 = 7")
    with source.connect(autocommit=False) as open_transaction:
        open_transaction.execute("UPDATE t SET body = 'not committed' WHERE i % 7000 = 2")
        report = copy_by_pages(caravan, source, other_db, "--jobs", 2)
        open_transaction.rollback()
    assert 200 < pages_by_copy(report) < page_count(source) / 2
    assert text_rows(other_db) == text_rows(source)


def test_an_unknown_type_or_a_condition_leaves_it_to_copy_and_says_so(source, caravan):
    source.run("""CREATE TABLE t AS SELECT i, ARRAY[i] AS list, repeat('x', 3000) AS long, -i AS j
                  FROM generate_series(1, 5000) i""")
    vacuum(source)
    assert '"list" is of type integer[]' in copy_by_pages(caravan, source, "a.csv")["notes"][0]
    report = copy_by_pages(caravan, source, "b.csv", "--columns", "i", "--where", "i < 4")
    assert (report["rows"], "condition" in report["notes"][0]) == (3, True)
    assert copy_by_pages(caravan, source, "c.csv", "--columns", "j,i")["notes"] == []
    assert (caravan.folder / "c.csv").read_text().split()[:3] == ["j,i", "-1,1", "-2,2"]


def test_partitions_with_other_column_orders_are_backed_up(source, other_db, caravan):
    source.run("""
        CREATE TABLE t (id int, name text, big bigint) PARTITION BY RANGE (id);
        CREATE TABLE "t's low" PARTITION OF t FOR VALUES FROM (0) TO (9000);
        CREATE TABLE high (big bigint, gone date, name text, id int);
        ALTER TABLE high DROP gone;
        ALTER TABLE t ATTACH PARTITION high DEFAULT;
        INSERT INTO t SELECT i, md5(i::text), -i FROM generate_series(1, 18000) i""")
    source.run("VACUUM t")
    assert caravan.json("backup", source, "store", "--route", "pages")["route"] == "pages"
    caravan("restore", "store", other_db)
    assert text_rows(other_db) == text_rows(source)


def test_a_standby_leaves_it_to_copy_and_says_so(other_db, caravan):
    with postgres_server(environment_bin()) as server:
        source = server.database()
        source.run("""CREATE EXTENSION pageinspect;
            CREATE TABLE t AS SELECT i, md5(i::text) FROM generate_series(1, 5000) i""")
        source.run("VACUUM t")
        server.stop()
        (server.data / "standby.signal").touch()
        server.start()
        assert "is a standby" in copy_by_pages(caravan, source, other_db)["notes"][0]
        assert text_rows(other_db) == text_rows(source)


def test_needs_the_extension_and_a_superuser(db, caravan):
    db.run("CREATE TABLE t (i int); GRANT SELECT ON t TO PUBLIC")
    command = ["copy", db, "t.csv", "--route", "pages", "--dry-run"]
    assert "CREATE EXTENSION pageinspect" in caravan(*command, code=1).stderr
    db.run("CREATE EXTENSION pageinspect")
    as_reader = {"PGOPTIONS": "-c session_authorization=pg_read_all_data -c role=pg_read_all_data"}
    assert "needs a superuser" in caravan(*command, code=1, env=as_reader).stderr


def test_one_moment_under_updates_vacuum_and_ddl(source, other_db, caravan):
    """Every transaction keeps the rows' sum and count."""
    source.run("""
        CREATE TABLE t WITH (fillfactor = 90) AS SELECT i AS id, 100::numeric(9,2) AS amount,
            repeat(md5(i::text), 3) AS pad FROM generate_series(1, 60000) i;
        ALTER TABLE t ADD PRIMARY KEY (id)""")
    vacuum(source)
    chance, done, failures = random.Random(1), threading.Event(), []

    def transfer():
        a, b = chance.sample(range(1, 60001), 2)
        return f"""UPDATE t SET amount = amount + 1, pad = left(pad || pad, {a % 200})
            WHERE id = {a};
            WITH gone AS (DELETE FROM t WHERE id = {b} RETURNING id, amount, pad)
            INSERT INTO t (id, amount, pad) SELECT id, amount - 1, pad FROM gone"""

    def ddl():
        return (
            "SET lock_timeout = 50; ALTER TABLE t DROP IF EXISTS extra, ADD extra "
            + chance.choice(
                [
                    "bigint",
                    "text",
                    "smallint DEFAULT 5",
                    "int; ALTER TABLE t ALTER extra TYPE bigint",
                ]
            )
        )

    def repeat(statement, pause):
        with source.connect() as connection:
            while not done.wait(pause):
                try:
                    connection.execute(statement())
                except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                    pass
                except psycopg.Error as error:
                    failures.append(error)

    work = [(transfer, 0.003), (lambda: "VACUUM t", 0.05), (ddl, 0.7)]
    threads = [threading.Thread(target=repeat, args=each) for each in work]
    for thread in threads:
        thread.start()
    try:
        for _ in range(6):
            options = ["--mode", "recreate", "--jobs", 2, "--max-rate", "30MiB"]
            copy_by_pages(caravan, source, other_db, *options)
            assert other_db.rows("SELECT count(*), sum(amount) FROM t") == [(60000, 6_000_000)]
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert failures == []
    copy_by_pages(caravan, source, other_db, "--mode", "recreate")
    assert text_rows(other_db) == text_rows(source)


def test_sparks_tasks_read_pages_under_the_drivers_snapshot(source, caravan):
    source.run(
        "CREATE TABLE t AS SELECT id, repeat('x', 900) AS pad FROM generate_series(1, 12000) id"
    )
    vacuum(source)
    reading = Reading(caravan, source, route="pages")
    source.run("DELETE FROM t WHERE id % 500 = 0; UPDATE t SET id = -id WHERE id % 777 = 0")
    source.run("INSERT INTO t SELECT generate_series(20000, 21000)")
    source.run("VACUUM t")
    first, second = reading.ids()
    assert first and second
    assert first + second == list(range(1, 12001))
    assert reading.routes == {"pages"}
    reading.holder.end()
