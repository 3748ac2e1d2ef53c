"""Greenplum and Citus as targets."""

# ruff: noqa: F811

import time

import pytest
from backup_fixtures import Etl
from restore_fixtures import (  # noqa: F401
    Pair,
    Stream,
    by_table,
    decoded,
    decoding_server,
    follow_workload,
    leftovers,
)
from samples import caravan_sessions

from harness.postgres import wait_until

KEYED = "CREATE TABLE keyed (id int, place int, n int, m mood, big text, own int DEFAULT 1)"
KEYLESS = "CREATE TABLE keyless (place int, x float8, j json, s text, m mood)"
COLUMNAR = "WITH (appendonly=true, orientation=column)"
LAYOUTS = {
    "gp_db-as made": [],
    "gp_db-by another key": [
        f"{KEYED} {COLUMNAR} DISTRIBUTED BY (place) PARTITION BY RANGE (n)"
        " (START (0) END (20), DEFAULT PARTITION rest)",
        f"{KEYLESS} WITH (appendonly=true) DISTRIBUTED BY (s)",
    ],
    "gp_db-replicated": [f"{KEYED} DISTRIBUTED REPLICATED", f"{KEYLESS} DISTRIBUTED REPLICATED"],
    "citus_db-by the key": [
        KEYED,
        KEYLESS,
        "SELECT create_distributed_table('keyed', 'id', shard_count => 4)",
        "SELECT create_distributed_table('keyless', 'place', shard_count => 4)",
    ],
    "citus_db-by another key": [
        KEYED,
        KEYLESS,
        "SELECT create_distributed_table('keyed', 'place', shard_count => 4)",
        "SELECT create_reference_table('keyless')",
    ],
}
ONE = """CREATE TABLE t (id int PRIMARY KEY, v text);
         INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 3000) i"""
PLACEMENTS = [
    pytest.param("gp_db", ["--distributed-by", "id"], id="heap"),
    pytest.param("gp_db", ["--with", "appendonly=true", "--distributed-by", "id"], id="ao"),
    pytest.param("citus_db", ["--distributed-by", "id"], id="citus"),
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_changes(request, caravan, decoded, layout):
    target = request.getfixturevalue(layout.split("-")[0])

    def prepare():
        for sql in ["CREATE TYPE mood AS ENUM ('low', 'high')", *LAYOUTS[layout]]:
            target.run(sql)

    follow_workload(Stream(caravan, decoded, target), len(layout), prepare)


@pytest.mark.parametrize("kind, placement", PLACEMENTS)
def test_diffs_with_two_appliers(request, caravan, db, kind, placement):
    both = Pair(caravan, db, request.getfixturevalue(kind))
    etl = Etl(db, caravan)
    etl.plain()
    arguments = ["restore", "store", both.target, "--land-diffs", *placement]
    for value in [2, 3, 4]:
        etl.job(value, [1, value, 500], where="day = 1")
        etl.expect(value, "changes", "", "--delete-filter", "day = 1")
        for applier in [caravan.start(*arguments) for _ in range(2)]:
            errors = applier.communicate()[1]
            assert applier.returncode == 0, errors
        both.check("main", "diffs")
    assert not leftovers(both.target)


@pytest.mark.parametrize("kind, placement", PLACEMENTS)
def test_a_reload_never_overwrites_a_local_write(request, caravan, db, kind, placement):
    both = Pair(caravan, db, request.getfixturevalue(kind))
    both.sync(ONE, *placement)
    assert both.sync("UPDATE t SET v = '' WHERE id = 1") == {"t": "apply"}
    both.target.run("VACUUM FULL t")
    assert both.sync("UPDATE t SET v = v || '!'") == {"t": "reload"}
    both.target.run("UPDATE t SET v = 'local' WHERE id = 2")
    both.save("UPDATE t SET v = v || '?'")
    assert "written to locally" in both.restore(code=1)["error"]
    assert both.target.value("SELECT v FROM t WHERE id = 2") == "local"
    both.restore("--mode", "replace")
    both.check("t")


def test_another_segment_count_and_only_changed_partitions(caravan, gp_db, gp3_db):
    both = Pair(caravan, gp_db, gp3_db)
    both.sync("""
        CREATE TABLE p (id int, k int) WITH (appendonly=true) DISTRIBUTED BY (id)
        PARTITION BY RANGE (k) (START (0) END (4) EVERY (1));
        INSERT INTO p SELECT i, i % 4 FROM generate_series(1, 400) i;
        CREATE TABLE r (n int) DISTRIBUTED REPLICATED; INSERT INTO r VALUES (1)""")
    both.save("INSERT INTO p VALUES (0, 2)")
    assert by_table(both.restore(), "rows")["p"] == 101
    both.check("p", "r")


@pytest.mark.parametrize("kind", ["gp_db", "citus_db"])
def test_a_follower_reuses_its_staging_tables(request, caravan, db, kind):
    both = Pair(caravan, db, request.getfixturevalue(kind))
    both.sync(ONE, "--distributed-by", "id")
    follower = both.follow()
    seen = set()
    for number in range(3):
        both.save(f"UPDATE t SET v = '' WHERE id = {number + 1}")
        wait_until(lambda: both.is_equal("t"))
        seen |= set(both.target.rows("SELECT oid FROM pg_class WHERE relname ~ '^_caravan_'"))
    assert len(seen) == 1
    follower.terminate()
    assert follower.wait() == 0 and not leftovers(both.target)


def test_what_a_follower_killed_in_a_transaction_left_is_dropped(caravan, db, gp_db):
    both = Pair(caravan, db, gp_db)
    both.sync(ONE, "--distributed-by", "id")
    follower = both.follow()
    both.save("UPDATE t SET v = '' WHERE id = 1")
    wait_until(lambda: both.is_equal("t"))
    with gp_db.connect(autocommit=False) as holder:
        holder.execute("LOCK t")
        both.save("UPDATE t SET v = '' WHERE id = 2")
        wait_until(lambda: caravan_sessions(gp_db, "waiting"))
        follower.kill()
    wait_until(lambda: not caravan_sessions(gp_db))
    both.restore()
    both.check("t")
    assert gp_db.rows("SELECT relname FROM pg_class WHERE relname ~ '^_caravan_'") == []


def test_citus_bypasses_cascades_on_its_workers(caravan, decoded, citus_db):
    both = Stream(caravan, decoded, citus_db)
    tables = """CREATE TABLE parent (id int PRIMARY KEY, v text);
                CREATE TABLE child (id int PRIMARY KEY REFERENCES parent ON DELETE CASCADE)"""
    citus_db.run(tables)
    for table in ["parent", "child"]:
        citus_db.run(f"SELECT create_distributed_table('{table}', 'id')")
    both.sync(tables + "; INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1), (2)")
    both.sync("UPDATE parent SET v = 'new'")
    both.check("parent", "child")


@pytest.mark.parametrize("kind, placement", PLACEMENTS)
def test_counters_tell_local_writes_from_its_own(request, caravan, db, kind, placement):
    both = Pair(caravan, db, request.getfixturevalue(kind))
    both.sync(ONE, *placement)
    both.sync("UPDATE t SET v = v || '!'")
    both.sync("UPDATE t SET v = '' WHERE id = 1; DELETE FROM t WHERE id = 2")
    both.target.run("VACUUM t")
    time.sleep(1)  # For the statistics to arrive.
    assert by_table(both.status(), "error") == {"t": None}
    both.target.run("UPDATE t SET v = 'local' WHERE id = 3")
    wait_until(lambda: by_table(both.status(), "error")["t"])
    both.save("UPDATE t SET v = '' WHERE id = 3")
    assert by_table(both.restore(code=1), "state") == {"t": "held"}
    assert both.target.value("SELECT v FROM t WHERE id = 3") == "local"
