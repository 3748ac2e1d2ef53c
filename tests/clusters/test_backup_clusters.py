"""`caravan backup` on Greenplum and Citus."""

import uuid

import psycopg
import pytest
from backup_fixtures import Etl, kinds, live, only, stored
from test_on_segments import program, shared  # noqa: F401

from harness.postgres import wait_until

ROWS = "SELECT i, i % 3, 'row ' || i FROM generate_series(1, 60) i"
COLUMNS = "(id int, month int, note text)"
ROW_STORE = "WITH (appendonly=true)"
COLUMN_STORE = "WITH (appendonly=true, orientation=column)"


def create(db, name, storage=ROW_STORE, partitioned=False):
    partitions = """PARTITION BY LIST (month)
        (PARTITION a VALUES (0), PARTITION b VALUES (1), PARTITION c VALUES (2))"""
    db.run(
        f"CREATE TABLE {name} {COLUMNS} {storage} DISTRIBUTED BY (id) {partitions * partitioned}"
    )
    db.run(f"INSERT INTO {name} {ROWS}")


@pytest.mark.parametrize("storage", [ROW_STORE, COLUMN_STORE])
def test_skips_an_append_optimized_table_only_while_it_is_unchanged(gp_db, caravan, storage):
    create(gp_db, "t", storage)
    other_rows = "INSERT INTO t " + ROWS.replace("row ", "other ")
    for change in [
        "SELECT 1",
        f"TRUNCATE t; {other_rows}",
        f"DROP TABLE t; CREATE TABLE t {COLUMNS} {storage} DISTRIBUTED BY (id);"
        f"INSERT INTO t {ROWS}",
        "DELETE FROM t WHERE id = 1",
        "UPDATE t SET note = 'new' WHERE id = 2",
        "INSERT INTO t VALUES (0, 0, 'one')",
        "ALTER TABLE t ALTER note TYPE text USING upper(note)",
        "ALTER TABLE t DROP note; ALTER TABLE t ADD note text DEFAULT 'again'",
    ]:
        gp_db.run(change)
        assert only(caravan.json("backup", gp_db, "store"))["parts_taken"] == 1, change
        assert stored(caravan, "t") == live(gp_db, "t"), change
        gp_db.run("ANALYZE t")
        again = only(caravan.json("backup", gp_db, "store"))
        assert (again["kind"], again["read"]) == ("unchanged", 0), change


def test_reads_only_the_partitions_that_may_have_changed(gp_db, caravan):
    create(gp_db, "t", partitioned=True)
    gp_db.run(
        f"CREATE TABLE heap {COLUMNS} DISTRIBUTED BY (id); INSERT INTO heap VALUES (1, 2, 'heap')"
    )
    for change, taken, reused in [
        ("SELECT 1", 3, 0),
        ("DELETE FROM t_1_prt_a WHERE id = 3", 1, 2),
        ("ALTER TABLE t EXCHANGE PARTITION c WITH TABLE heap", 1, 2),
        ("UPDATE t_1_prt_c SET note = 'a heap has no counters'", 1, 2),
        ("ALTER TABLE t DROP PARTITION c", 0, 2),
    ]:
        gp_db.run(change)
        table = only(caravan.json("backup", gp_db, "store", "--table", "t"))
        assert (table["parts_taken"], table["parts_reused"]) == (taken, reused), change
        assert stored(caravan, "t") == live(gp_db, "t"), change
    caravan("verify", "store")


@pytest.mark.parametrize("write", ["INSERT INTO t VALUES (0, 0, '')", "DELETE FROM t WHERE id = 1"])
def test_a_write_in_flight_is_taken_by_the_next_backup(gp_db, caravan, write):
    create(gp_db, "t")
    before = live(gp_db, "t")
    with gp_db.connect(autocommit=False) as writer:
        writer.execute(write)
        caravan("backup", gp_db, "store")
    assert stored(caravan, "t") == before
    caravan("backup", gp_db, "store")
    assert stored(caravan, "t") == live(gp_db, "t") != before


def test_proves_hundreds_of_partitions_and_locks_each(gp_db, caravan):
    gp_db.run(f"""CREATE TABLE t {COLUMNS} {ROW_STORE} DISTRIBUTED BY (id)
        PARTITION BY RANGE (month) (START (0) END (260) EVERY (1))""")
    gp_db.run(f"INSERT INTO t {ROWS}")
    process = caravan.start("backup", gp_db, "store", "--max-rate", 400)
    reading = (
        "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'COPY%' AND datname = current_database()"
    )
    wait_until(lambda: gp_db.rows(reading))
    with pytest.raises(psycopg.errors.LockNotAvailable):
        gp_db.run("BEGIN; LOCK t_1_prt_260 NOWAIT")
    assert process.wait() == 0
    gp_db.run("INSERT INTO t VALUES (0, 259, '')")
    assert only(caravan.json("backup", gp_db, "store"))["parts_reused"] == 259


def test_a_plain_role_backs_up_its_own_tables(gp_db, caravan):
    role = f"owner_{uuid.uuid4().hex[:8]}"
    create(gp_db, "mine", partitioned=True)
    create(gp_db, "theirs")
    gp_db.run(f"CREATE ROLE {role} LOGIN; ALTER TABLE mine OWNER TO {role}")
    url = gp_db.url.replace("//postgres@", f"//{role}@")
    for _ in range(2):
        gp_db.run("DELETE FROM mine WHERE id = (SELECT min(id) FROM mine)")
        document = caravan.json("backup", url, "store", code=1)
        assert kinds(document) == {"mine": "snapshot", "theirs": "failed"}
        assert stored(caravan, "mine") == live(gp_db, "mine")


@pytest.mark.parametrize("route", ["coordinator", "gpfdist", "segments", "on-segments"])
def test_a_read_error_on_a_segment_fails_just_its_table(gp_db, caravan, shared, program, route):  # noqa: F811
    for name in ("a", "m", "z"):
        create(gp_db, name, storage="", partitioned=name != "z")
    gp_db.run(f"""
        CREATE EXTERNAL WEB TABLE outside {COLUMNS} EXECUTE 'echo nonsense' FORMAT 'TEXT';
        CREATE EXTERNAL WEB TABLE broken {COLUMNS} EXECUTE 'echo nonsense' FORMAT 'TEXT'""")
    gp_db.run(
        "ALTER TABLE m EXCHANGE PARTITION b WITH TABLE broken WITHOUT VALIDATION; DROP TABLE broken"
    )
    way = (
        ["--on-segments", "--segment-program", program]
        if route == "on-segments"
        else ["--route", route]
    )
    document = caravan.json("backup", gp_db, "store", *way, code=1)
    assert kinds(document) == {"a": "snapshot", "m": "failed", "z": "snapshot"}
    assert "public.outside" in [each["name"] for each in document["not_kept"]]
    for name in ("a", "z"):
        assert stored(caravan, name) == live(gp_db, name)
    caravan("verify", "store")


def test_segments_store_any_value(gp_db, caravan, shared, program):  # noqa: F811
    gp_db.run("""
        CREATE TABLE odd (id int, n numeric(5,2), d date, a int[]) DISTRIBUTED BY (id);
        INSERT INTO odd VALUES (1, 'NaN', 'infinity', '{{1},{2}}'), (2, 1.5, '2026-01-01', '{3}');
        CREATE TABLE everywhere (id int) DISTRIBUTED REPLICATED; INSERT INTO everywhere VALUES (1);
        CREATE TABLE nothing (id int) DISTRIBUTED BY (id)""")
    document = caravan.json("backup", gp_db, "store", "--on-segments", "--segment-program", program)
    assert (document["rows"], document["route"]) == (3, "segments")
    caravan("verify", "store")
    caravan("copy", "store", gp_db, "--table", "odd", "--into", "back")
    text = "SELECT t::text FROM {} t ORDER BY 1"
    assert gp_db.rows(text.format("back")) == gp_db.rows(text.format("odd"))
    assert not list((shared / "store").glob(".*"))


@pytest.mark.parametrize("cluster", ["gp_db", "citus_db"])
def test_stores_a_diff(request, caravan, cluster):
    db = request.getfixturevalue(cluster)
    etl = Etl(db, caravan)
    for table in ["main", "diffs"] if cluster == "citus_db" else []:
        db.run(f"SELECT create_distributed_table('{table}', 'id')")
    etl.plain()
    etl.job(2, [1, 500])
    etl.expect(2, "changes", "")
    etl.check()
    etl.job(3, [2])
    etl.job(4, [3])
    etl.expect(4, "snapshot", "a gap")
    etl.expect(3, "unchanged", "covered")
    etl.check()


@pytest.mark.parametrize("route", ["shards", "coordinator"])
def test_reads_citus_partition_by_partition(citus_db, caravan, route):
    for sql in [
        f"CREATE TABLE t {COLUMNS} PARTITION BY LIST (month)",
        "ALTER TABLE t ADD PRIMARY KEY (id, month)",
        "CREATE TABLE t_0 PARTITION OF t FOR VALUES IN (0)",
        "CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1, 2)",
        "SELECT create_distributed_table('t', 'id', shard_count => 4)",
        f"INSERT INTO t {ROWS}",
    ]:
        citus_db.run(sql)
    document = caravan.json("backup", citus_db, "store", "--route", route)
    assert (document["route"], document["parts_taken"]) == (route, 2)
    citus_db.run("DELETE FROM t WHERE id = 1")
    assert kinds(caravan.json("backup", citus_db, "store", "--route", route)) == {"t": "changes"}
    assert stored(caravan, "t") == live(citus_db, "t")


def test_citus_goes_on_past_a_table_that_fails(citus_db, caravan):
    role = f"reader_{uuid.uuid4().hex[:8]}"
    citus_db.run(f"CREATE ROLE {role} LOGIN")
    for name in ("a", "m", "z"):
        citus_db.run(f"CREATE TABLE {name} {COLUMNS}")
        citus_db.run(f"SELECT create_distributed_table('{name}', 'id', shard_count => 2)")
        citus_db.run(f"INSERT INTO {name} {ROWS}")
        citus_db.run(f"GRANT {'SELECT (id)' if name == 'm' else 'ALL'} ON {name} TO {role}")
    url = citus_db.url.replace("//postgres@", f"//{role}@")
    document = caravan.json("backup", url, "store", code=1)
    assert kinds(document) == {"a": "snapshot", "m": "failed", "z": "snapshot"}
    assert stored(caravan, "z") == live(citus_db, "z")


@pytest.mark.parametrize("storage", [ROW_STORE, COLUMN_STORE])
def test_a_change_to_any_file_of_any_segment_is_seen(gp_db, caravan, storage):
    create(gp_db, "t", storage)
    caravan("backup", gp_db, "store")
    for id in range(100, 104):  # Of both segments.
        with gp_db.connect(autocommit=False) as holder:
            holder.execute("INSERT INTO t VALUES (0, 0, 'holds the first file')")
            gp_db.run(f"INSERT INTO t VALUES ({id}, 0, 'in the second')")
            holder.rollback()
        caravan("backup", gp_db, "store")
        assert stored(caravan, "t") == live(gp_db, "t")
    gp_db.run("DELETE FROM t WHERE id > 100")
    gp_db.run("VACUUM t")
    caravan("backup", gp_db, "store")
    assert stored(caravan, "t") == live(gp_db, "t")
