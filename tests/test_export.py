"""Which rows are read from a database, and that each is read once."""

import re
import threading
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from samples import caravan_sessions, checksum, contents, create_numbers, relations

from harness.postgres import wait_until

PARTITIONED = """
    CREATE TABLE events (id integer, day date) PARTITION BY RANGE (day);
    CREATE TABLE events_old PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2024-01-01');
    CREATE TABLE events_new PARTITION OF events DEFAULT PARTITION BY HASH (id);
    CREATE TABLE events_new0 PARTITION OF events_new FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE events_new1 (day date, gone text, id integer);
    ALTER TABLE events_new1 DROP gone;
    ALTER TABLE events_new ATTACH PARTITION events_new1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO events SELECT i, date '2023-12-22' + i FROM generate_series(0, 19) i;
"""


def ids(caravan, db, *arguments):
    lines = caravan("copy", db, "-", "--columns", "id", "--no-header", *arguments).stdout
    return sorted(map(int, lines.split()))


@pytest.fixture
def reader(db, postgres):
    """The same database, as a role with no privileges yet."""
    name = db.url.rsplit("/", 1)[1]
    db.run(f"CREATE ROLE {name} LOGIN")
    return name, postgres.database(name, user=name)


def test_each_row_once_while_rows_move_and_two_tables_change_together(caravan, any_db, tmp_path):
    for table in ("a", "b"):
        create_numbers(any_db, 100_000, table)
    done = threading.Event()

    def transfer():
        with any_db.connect() as connection:
            for step in range(1, 10**6):
                # Full pages send each new version to the end of the table, into another range.
                chosen = f"id BETWEEN {step * 7919 % 99_000} AND {step * 7919 % 99_000 + 99}"
                connection.execute(
                    f"UPDATE a SET amount = amount + 1 WHERE {chosen} AND id > 0;"
                    f"UPDATE b SET amount = amount - 1 WHERE {chosen} AND id > 0"
                )
                if done.is_set():
                    return

    writer = threading.Thread(target=transfer)
    writer.start()
    try:
        wait_until(lambda: any_db.value("SELECT max(amount) FROM a") > 100)
        caravan("copy", any_db, "out", "--jobs", 4, "--max-rate", "30MiB")
    finally:
        done.set()
        writer.join()
    a, b = (pq.read_table(tmp_path / f"out/public.{t}.parquet").sort_by("id") for t in "ab")
    assert a["id"].to_pylist() == b["id"].to_pylist() == list(range(1, 100_001))
    assert set(map(sum, zip(a["amount"].to_pylist(), b["amount"].to_pylist(), strict=True))) == {
        200
    }


def test_stale_statistics_lose_no_rows(caravan, db, other_db):
    create_numbers(db, 100_000)
    db.run("UPDATE pg_class SET relpages = 1, reltuples = 1 WHERE relname = 'numbers'")
    assert caravan.json("copy", db, other_db, "--jobs", 3)["rows"] == 100_000
    assert checksum(other_db, "numbers") == checksum(db, "numbers")


def test_a_truncate_that_is_queued_mid_export_waits_without_a_deadlock(caravan, db, tmp_path):
    create_numbers(db, 20_000, "a")
    create_numbers(db, 20_000, "b")
    create_numbers(db, 150_000, "c")
    export = caravan.start("copy", db, "out", "--jobs", 2, "--max-rate", "8MiB")
    wait_until(lambda: caravan_sessions(db, "query LIKE 'COPY%'"))
    db.run("TRUNCATE c")
    assert export.wait() == 0
    assert pq.read_metadata(tmp_path / "out/public.c.parquet").num_rows == 150_000


@pytest.mark.parametrize("source", [("--table", "t"), ("--query", "SELECT * FROM t")])
def test_a_reload_under_way_is_waited_for_and_never_read_as_empty(caravan, db, source):
    db.run("CREATE TABLE t AS SELECT 1 id")
    with db.connect(autocommit=False) as reload:
        reload.execute("TRUNCATE t; INSERT INTO t VALUES (2)")
        export = caravan.start("copy", db, "-", *source)
        wait_until(lambda: caravan_sessions(db, "wait_event_type = 'Lock'"))
    assert export.communicate()[0] == "id\n2\n"


def test_a_long_wait_for_a_lock_is_told_of_and_may_be_limited(caravan, db, tmp_path):
    db.run("CREATE TABLE t AS SELECT 1 id")
    impatient = f"{db}?options=-c%20lock_timeout%3D100ms"
    with db.connect(autocommit=False) as holder:
        holder.execute("LOCK t")
        assert "lock timeout" in caravan("copy", impatient, "t.csv", "--table", "t", code=1).stderr
        assert not list(tmp_path.iterdir())
        export = caravan.start("copy", db, "t.csv", "--table", "t")
        assert "waiting for another session's lock" in export.stderr.readline()
    assert export.wait() == 0
    assert (tmp_path / "t.csv").read_text() == "id\n1\n"


@pytest.mark.parametrize("source", [("--table", "t"), ("--table", "v"), ("--query", "TABLE t")])
def test_a_table_that_is_swapped_before_its_lock_is_read_by_its_name(caravan, db, source):
    db.run("CREATE TABLE t AS SELECT 1 id; CREATE VIEW v AS TABLE t")
    with db.connect(autocommit=False) as swap:
        swap.execute("""ALTER TABLE t RENAME TO old; TRUNCATE old; CREATE TABLE t AS SELECT 2 id;
            ALTER VIEW v RENAME TO old_v; CREATE VIEW v AS TABLE t""")
        export = caravan.start("copy", db, "-", *source)
        wait_until(lambda: caravan_sessions(db, "wait_event_type = 'Lock'"))
    assert export.communicate()[0] == "id\n2\n"


@pytest.mark.parametrize("reload", ["TRUNCATE ids", "DROP TABLE ids; CREATE TABLE ids (id int)"])
def test_a_subquerys_table_is_never_read_as_empty(caravan, db, reload):
    db.run("CREATE TABLE t AS SELECT generate_series(1, 3) id; CREATE TABLE ids AS SELECT 1 id")
    with db.connect(autocommit=False) as job:
        job.execute(f"{reload}; INSERT INTO ids VALUES (2)")
        export = caravan.start("copy", db, "-", "--table", "t", "--where", "id IN (TABLE ids)")
        wait_until(lambda: caravan_sessions(db, "wait_event_type = 'Lock'"))
    assert export.communicate()[0] == "id\n2\n"


@contextmanager
def held_export(caravan, db, source, table, *arguments):
    """An export into out/ that has its snapshot, and reads `table` only after the block."""
    db.run("CREATE VIEW gate AS SELECT pg_advisory_xact_lock(1)::text v")
    db.run("GRANT SELECT ON gate TO PUBLIC")
    with db.connect() as keeper:
        keeper.execute("SELECT pg_advisory_lock(1)")
        tables = ["--table", "gate", "--table", table]
        export = caravan.start("copy", source, "out", *tables, "--jobs", 1, *arguments)
        wait_until(lambda: db.rows("SELECT 1 FROM pg_locks WHERE NOT granted"))
        yield export


def test_schemas_that_trade_names_never_give_the_other_table(caravan, db, tmp_path):
    db.run("CREATE SCHEMA live; CREATE TABLE live.t AS SELECT 1 id")
    with held_export(caravan, db, db, "live.t") as export:
        db.run("""ALTER SCHEMA live RENAME TO old;
            CREATE SCHEMA live; CREATE TABLE live.t AS SELECT 2 id""")
    assert "the schema of live.t was renamed" in export.communicate()[1]
    assert list(tmp_path.iterdir()) == []


def test_a_partition_that_is_attached_meanwhile_is_not_read(caravan, db, reader, tmp_path):
    role, limited = reader
    db.run(f"""CREATE TABLE t (id int) PARTITION BY LIST (id); GRANT SELECT ON t TO {role};
        CREATE TABLE one PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (1);
        CREATE TABLE two AS SELECT 2 id""")
    with held_export(caravan, db, limited, "t") as export:
        db.run("ALTER TABLE t ATTACH PARTITION two FOR VALUES IN (2)")
    assert export.wait() == 0
    assert pq.read_table(tmp_path / "out/public.t.parquet")["id"].to_pylist() == [1]


def test_partitions_are_read_once_with_their_root(caravan, any_db, tmp_path):
    any_db.run(PARTITIONED)
    assert ids(caravan, any_db, "--table", "events") == list(range(20))
    assert ids(caravan, any_db, "--table", "events_old") == list(range(10))
    assert ids(caravan, any_db, "--table", "events", "--exclude", "*_new") == list(range(10))
    where = "events.day >= '2024-01-09' -- the last two"
    assert ids(caravan, any_db, "--table", "events", "--where", where) == [18, 19]
    assert [table["rows"] for table in caravan.json("copy", any_db, "all")["tables"]] == [20]
    assert (tmp_path / "all/public.events.parquet").exists()


def test_a_grant_on_the_root_is_enough(caravan, db, reader):
    role, limited = reader
    db.run(PARTITIONED + f"GRANT SELECT ON events TO {role}")
    assert ids(caravan, limited, "--table", "events") == list(range(20))
    assert ids(caravan, limited, "--table", "events", "--exclude", "*_new") == list(range(10))


def test_a_grant_on_some_columns_is_enough(caravan, db, reader):
    role, limited = reader
    create_numbers(db, 100_000, "t")
    db.run(f"GRANT SELECT (id) ON t TO {role}")
    assert ids(caravan, limited, "--table", "t", "--jobs", 2) == list(range(1, 100_001))
    assert "permission denied" in caravan("copy", limited, "t.csv", "--table", "t", code=1).stderr


def test_a_role_with_one_connection_still_gets_every_row(caravan, db, reader):
    role, limited = reader
    create_numbers(db, 100_000)
    db.run(f"GRANT SELECT ON numbers TO {role}; ALTER ROLE {role} CONNECTION LIMIT 1")
    assert ids(caravan, limited, "--table", "numbers", "--jobs", 3) == list(range(1, 100_001))


@pytest.mark.parametrize("limit", [3, 4])
def test_few_connections_for_both_ends_are_no_deadlock(caravan, db, reader, limit):
    role, limited = reader
    create_numbers(db, 150_000)
    db.run(f"""GRANT SELECT ON numbers TO {role}; GRANT CREATE ON SCHEMA public TO {role};
        ALTER ROLE {role} CONNECTION LIMIT {limit}""")
    caravan("copy", limited, limited, "--table", "numbers", "--into", "twin", "--jobs", 4)
    assert checksum(db, "twin") == checksum(db, "numbers")


def test_a_subquery_in_a_condition_runs_once(caravan, db):
    create_numbers(db, 150_000)
    where = "id IN (SELECT id FROM numbers ORDER BY random() LIMIT 5000)"
    assert len(ids(caravan, db, "--table", "numbers", "--where", where, "--jobs", 4)) == 5000


def test_row_security_is_an_error_unless_asked_for(caravan, db, reader):
    role, limited = reader
    db.run(f"""CREATE TABLE t AS SELECT generate_series(1, 4) id; GRANT SELECT ON t TO {role};
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id > 2)""")
    error = caravan("copy", limited, "t.csv", "--table", "t", code=1).stderr
    assert "row-level security" in error
    assert "--row-security" in error
    assert ids(caravan, limited, "--table", "t", "--row-security") == [3, 4]


def test_an_inheritance_child_is_read_with_its_parent_unless_it_is_copied_itself(caravan, db):
    db.run("""CREATE TABLE parent AS SELECT 1 id; CREATE TABLE child () INHERITS (parent);
        INSERT INTO child VALUES (2)""")
    assert ids(caravan, db, "--table", "parent") == [1, 2]
    assert [table["rows"] for table in caravan.json("copy", db, "all")["tables"]] == [1, 1]


def test_a_foreign_partition_is_read_once_unless_it_is_excluded(caravan, db):
    db.run("""CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE TABLE near PARTITION OF t DEFAULT;
        CREATE FOREIGN TABLE far PARTITION OF t FOR VALUES IN (0)
            SERVER files OPTIONS (program 'echo 0');
        INSERT INTO t SELECT generate_series(1, 250000)""")
    assert ids(caravan, db, "--jobs", 2) == list(range(250_001))
    assert ids(caravan, db, "--exclude", "far", "--where", "id < 2") == [1]


def test_views_are_copied_when_named_and_listed_when_not(caravan, db):
    db.run("""CREATE TABLE t AS SELECT generate_series(1, 3) id;
        CREATE VIEW v AS SELECT id * 2 id FROM t; CREATE MATERIALIZED VIEW m AS TABLE v""")
    assert ids(caravan, db, "--table", "v") == ids(caravan, db, "--table", "m") == [2, 4, 6]
    assert "public.m, public.v" in caravan.json("copy", db, "all")["notes"][0]


def test_a_query_runs_once_keeps_its_order_and_cannot_write(caravan, db):
    create_numbers(db, 100_000)
    query = "SELECT id FROM numbers ORDER BY id DESC LIMIT 3;"
    assert caravan("copy", db, "-", "--query", query).stdout == "id\n100000\n99999\n99998\n"
    for query in (
        "WITH d AS (DELETE FROM numbers RETURNING id) TABLE d",
        "SELECT 1; DROP TABLE numbers",
    ):
        caravan("copy", db, "x.csv", "--query", query, code=1)
    assert db.value("SELECT count(*) FROM numbers") == 100_000
    error = caravan("copy", db, "x.csv", "--query", "SELECT 1 a, 2 a", code=1).stderr
    assert 'two columns called "a"' in error


def test_wide_rows_wait_for_a_slow_reader_in_bounded_memory(caravan, db):
    query = "SELECT i, repeat(md5(i::text), 3000) v FROM generate_series(1, 2000) i"
    copy = caravan.start("copy", db, "-", "--query", query, "--memory", "64MiB", text=False)
    wait_until(lambda: caravan_sessions(db, "wait_event = 'ClientWrite'"))
    assert len(copy.stdout.read(10 << 20)) == 10 << 20
    with pytest.raises(TimeoutError):
        wait_until(lambda: not caravan_sessions(db, "state = 'active'"), timeout=1)
    process = Path(f"/proc/{copy.pid}")
    resident = re.search(r"RssAnon:\s*(\d+) kB", (process / "status").read_text())
    assert int(resident[1]) < 64 << 10 or "san.so" in (process / "maps").read_text()


def test_patterns_schemas_and_awkward_names(caravan, db, other_db):
    db.run("""CREATE SCHEMA sales; CREATE SCHEMA "A.b";
        CREATE TABLE sales."Order ""Lines""; --" AS SELECT 1 "a,b", 2 "%s {}";
        CREATE TABLE sales.tmp_1 (a int); CREATE TABLE "A.b"."../x" AS SELECT 3 "A", 4 a;
        CREATE TABLE other (a int)""")
    choice = ["--table", "sales.*", "--table", '"A.b".*', "--exclude", "tmp_*"]
    caravan("copy", db, "out", *choice)
    caravan("copy", "out", other_db)
    caravan("verify", db, other_db, *choice)
    caravan("copy", db, other_db, "--table", '"A.b"."../x"', "--into-schema", "stage")
    assert contents(other_db, 'stage."../x"') == ["(3,4)"]
    assert relations(other_db) == ["../x", "../x", 'Order "Lines"; --']


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--table", "nothing"], "there is no table or view nothing"),
        (["--table", "x*"], "no table matches x*"),
        (["--table", "t", "--columns", "b"], 'there is no column "b" in public.t'),
        (["--table", "t", "--where", "b = 1"], 'column "b" does not exist'),
        (["--table", "t", "--where", "a = 1) OR (a = 2"], "syntax error"),
    ],
)
def test_what_does_not_exist_is_named(caravan, db, tmp_path, arguments, message):
    db.run("CREATE TABLE t (a integer)")
    assert message in caravan("copy", db, "t.csv", *arguments, code=1).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_subquery_is_known_however_it_is_spaced(caravan, db):
    create_numbers(db, 150_000)
    db.run("CREATE TABLE ids AS SELECT id FROM numbers")
    where = "id IN ( TABLE ids ORDER BY random() LIMIT 5000)"
    assert len(ids(caravan, db, "--table", "numbers", "--where", where, "--jobs", 4)) == 5000


def test_ranges_of_a_root_read_the_same_ctids_of_each_partition_once(caravan, db, reader):
    role, limited = reader
    db.run(f"""CREATE TABLE t (id int, filler text) PARTITION BY RANGE (id);
               CREATE TABLE small PARTITION OF t FOR VALUES FROM (0) TO (40000);
               CREATE TABLE large PARTITION OF t DEFAULT; GRANT SELECT ON t TO {role};
               INSERT INTO t SELECT i, repeat('x', 100) FROM generate_series(1, 150000) i""")
    assert ids(caravan, limited, "--table", "t", "--jobs", 3) == list(range(1, 150_001))


def test_a_role_with_one_connection_is_told_of_it(caravan, db, reader):
    role, limited = reader
    create_numbers(db, 100_000)
    db.run(f"GRANT SELECT ON numbers TO {role}; ALTER ROLE {role} CONNECTION LIMIT 1")
    notes = caravan.json("copy", limited, "n.csv", "--table", "numbers", "--jobs", 3)["notes"]
    assert "used fewer connections than --jobs" in "".join(notes)
