"""caravan rebalance on real clusters."""

import itertools
import json
import os
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from harness.citus import real_planner
from harness.postgres import HOST, wait_until


@pytest.fixture
def workers(citus):
    return [f"{HOST}:{worker.port}" for worker in citus.workers]


@pytest.fixture
def lopsided(citus, citus_db):
    """Runs DDL while the second worker is not in the cluster, and then adds it."""

    def make(*statements, shards=4):
        for node in [citus_db, *citus.on_workers(citus_db)]:
            name = node.value("SELECT current_database()")
            node.run(
                "SET citus.enable_ddl_propagation = off;"
                f" ALTER DATABASE {name} SET synchronous_commit = on"
            )
        port = citus.workers[1].port
        citus_db.run("SELECT citus_remove_node(%s, %s)", [HOST, port])
        with citus_db.connect() as session:
            session.execute(f"SET citus.shard_count = {shards}")
            for statement in statements:
                session.execute(statement)
        citus_db.run("SELECT citus_add_node(%s, %s)", [HOST, port])
        return citus_db

    return make


ORDERS = [
    "CREATE TABLE orders (id bigint PRIMARY KEY, touched int DEFAULT 0)",
    "SELECT create_distributed_table('orders', 'id')",
    "INSERT INTO orders SELECT generate_series(1, 2000)",
]


def placements(db, table="orders"):
    return dict(
        db.rows(
            "SELECT shardid, nodename || ':' || nodeport FROM pg_dist_shard_placement"
            " JOIN pg_dist_shard USING (shardid) WHERE logicalrelid = %s::regclass",
            [table],
        )
    )


def counts(db):
    return sorted(Counter(placements(db).values()).values())


@contextmanager
def writing(db):
    """Inserts and updates all the while. Gives the ids that were acknowledged."""
    written, stop = [], Event()

    def write():
        with db.connect() as session:
            for id in itertools.count(10_000):
                session.execute("INSERT INTO orders VALUES (%s)", [id])
                session.execute(
                    "UPDATE orders SET touched = touched + 1 WHERE id = %s", [id % 2000 + 1]
                )
                written.append(id)
                if stop.wait(0.005):
                    return

    with ThreadPoolExecutor() as threads:
        writer = threads.submit(write)
        try:
            wait_until(lambda: written or writer.done())
            yield written
        finally:
            stop.set()
        writer.result()


def test_a_plan_changes_nothing_and_matches_its_export(lopsided, caravan, workers, tmp_path):
    db = lopsided(
        *ORDERS,
        "CREATE TABLE lines (id bigint PRIMARY KEY)",
        "SELECT create_distributed_table('lines', 'id')",
        "CREATE TABLE local (id int)",
        "SELECT citus_add_local_table_to_metadata('local')",
    )
    before = placements(db)
    plan = caravan.json("rebalance", db, "--export", "cluster.json")

    assert placements(db) == before
    assert [(move["from"], move["to"]) for move in plan["moves"]] == [tuple(workers)] * 2
    assert (plan["citus"]["asked"], len(plan["citus"]["moves"])) == (True, 2)
    exported = json.loads((tmp_path / "cluster.json").read_text())
    assert (exported["base_cost"], exported["threshold"]) == (100 << 20, 0.1)
    assert {shard["id"] for shard in exported["shards"]} == set(before)
    assert sum(shard["bytes"] for shard in exported["shards"]) == db.value(
        "SELECT citus_total_relation_size('orders') + citus_total_relation_size('lines')"
    )
    assert caravan.json("rebalance", "cluster.json")["moves"] == plan["moves"]

    pins = [word for id in list(placements(db, "lines"))[:3] for word in ("--pin", id)]
    assert len(caravan.json("rebalance", db, *pins)["moves"]) == 1


@pytest.mark.parametrize("transfer", ["online", "blocking"])
def test_applies_under_writes_and_loses_no_row(lopsided, caravan, citus, transfer):
    db = lopsided(
        *ORDERS,
        "CREATE TABLE countries (code int PRIMARY KEY)",
        "SELECT create_reference_table('countries')",
        "INSERT INTO countries VALUES (0)",
    )
    with writing(db) as written:
        before = len(written)
        result = caravan.json("rebalance", db, "--apply", "--transfer", transfer)
        assert len(written) > before

    assert result["applied"]
    assert result["reference_bytes"] > 0
    assert counts(db) == [2, 2]
    assert [id for (id,) in db.rows("SELECT id FROM orders ORDER BY id")] == [
        *range(1, 2001),
        *written,
    ]
    assert db.value("SELECT sum(touched) FROM orders, countries") == len(written)
    assert db.value("SELECT count(*) FROM pg_dist_cleanup") == 0
    assert caravan.json("rebalance", db, "--apply")["moves"] == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_rerun_goes_on_after_an_interruption(lopsided, caravan, citus, how):
    db = lopsided(*ORDERS)
    first, second = (move["shard"] for move in caravan.json("rebalance", db)["moves"])
    source = citus.on_workers(db)[0]
    with db.connect(autocommit=False) as holder:
        # The second move waits for this lock once it has copied the rows.
        holder.execute("SELECT lock_shard_metadata(5, ARRAY[%s::bigint])", [second])
        process = caravan.start("rebalance", db, "--apply")
        waiting = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        wait_until(lambda: db.rows(waiting), "the second move")
        if how == signal.SIGINT:
            assert "another caravan rebalance" in caravan("rebalance", db, "--apply", code=1).stderr
        process.send_signal(how)
        stderr = process.communicate()[1]
        wait_until(lambda: not db.rows(waiting), "the move to be given up")

    assert f"[1/2] moving shard {first} " in stderr
    if how == signal.SIGINT:
        assert process.returncode == 1
        assert "1 of 2 moves had been made" in stderr
    assert counts(db) == [1, 3]
    assert len(caravan.json("rebalance", db, "--apply")["moves"]) == 1
    assert counts(db) == [2, 2]
    assert db.value("SELECT count(*) FROM orders") == 2000
    assert source.rows("SELECT FROM pg_replication_slots WHERE database = current_database()") == []


def test_says_when_old_copies_are_still_being_read(lopsided, caravan, citus, workers):
    db = lopsided(*ORDERS, shards=2)
    with citus.on_workers(db)[0].connect(autocommit=False) as reader:
        for shard in placements(db):
            reader.execute(f"SELECT FROM orders_{shard} LIMIT 1")
        result = caravan.json("rebalance", db, "--apply", "--transfer", "blocking")
    assert result["notes"][0].startswith(f"old copies of shards still take space on {workers[0]}")
    assert counts(db) == [1, 1]


def test_refuses_to_move_online_what_would_break(lopsided, caravan):
    tables = {
        "bare": "TABLE bare (id bigint)",
        "events": "TABLE events (id bigint, day int) PARTITION BY LIST (day)",
        "deferred": "TABLE deferred (id bigint PRIMARY KEY DEFERRABLE)",
        "scratch": "UNLOGGED TABLE scratch (id bigint PRIMARY KEY)",
        "documents": "TABLE documents (id bigint, body json)",
        "whole": "TABLE whole (id bigint, body jsonb)",
        "stripes": "TABLE stripes (id bigint PRIMARY KEY) USING columnar",
    }
    db = lopsided(
        *ORDERS,
        "CREATE EXTENSION IF NOT EXISTS citus_columnar",
        *(f"CREATE {table}" for table in tables.values()),
        "CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1)",
        "CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2)",
        *(
            f"ALTER TABLE {t} REPLICA IDENTITY FULL"
            for t in ("events", "events_1", "documents", "whole")
        ),
        *(f"SELECT create_distributed_table('{name}', 'id')" for name in tables),
        "CREATE TABLE codes (id int)",
        "SELECT create_reference_table('codes')",
        shards=2,
    )
    obstacles = caravan.json("rebalance", db)["obstacles"]
    assert [each["name"] for each in obstacles] == [
        "bare", "codes", "deferred", "documents", "events_2", "scratch", "stripes",
    ]  # fmt: skip

    refused = caravan("rebalance", db, "--apply", code=1).stderr
    assert "events_2 has no primary key or replica identity" in refused
    assert "--transfer blocking" in refused
    assert counts(db) == [2]
    caravan("rebalance", db, "--apply", "--transfer", "blocking")
    assert counts(db) == [1, 1]


@pytest.mark.parametrize(
    "change",
    [
        "ALTER DATABASE {0} RESET synchronous_commit",
        "ALTER ROLE loader_{0} IN DATABASE {0} SET synchronous_commit = false",
    ],
    ids=["server", "role"],
)
def test_refuses_to_move_online_past_asynchronous_commits(
    lopsided, caravan, citus, workers, change
):
    db = lopsided(*ORDERS)
    name = db.value("SELECT current_database()")
    alone = f"SET citus.enable_ddl_propagation = off; CREATE ROLE loader_{name}"
    citus.on_workers(db)[0].run(f"{alone}; {change.format(name)}")
    assert (
        f"{workers[0]} has synchronous_commit = off"
        in caravan("rebalance", db, "--apply", code=1).stderr
    )
    assert counts(db) == [4]


def test_honours_a_registered_strategy_and_the_users_costs(lopsided, caravan, citus, workers):
    db = lopsided(*ORDERS, shards=8)
    shards = sorted(placements(db))
    new = db.value("SELECT nodeid FROM pg_dist_node WHERE nodeport = %s", [citus.workers[1].port])
    for function, body in [
        ('"Cost"(bigint) RETURNS real', "2.5::real"),
        ("capacity(int) RETURNS real", f"CASE $1 WHEN {new} THEN 3 ELSE 1 END::real"),
        ("allowed(bigint, int) RETURNS bool", f"$2 <> {new} OR $1 > {shards[1]}"),
    ]:
        db.run(f"CREATE FUNCTION {function} LANGUAGE sql AS 'SELECT {body}'")
    db.run(
        "SELECT citus_add_rebalance_strategy('own', %s, 'capacity', 'allowed', 0.05, 0.02)",
        ['"Cost"'],
    )

    assert len(caravan.json("rebalance", db)["moves"]) == 4
    assert caravan.json("rebalance", db, "--strategy", "by_shard_count")["by"] == "count"
    assert "by_disk_size, own" in caravan("rebalance", db, "--strategy", "x", code=2).stderr
    costs = f"SELECT shardid, CASE shardid WHEN {shards[3]} THEN 7 ELSE 1 END FROM pg_dist_shard"
    assert [m["shard"] for m in caravan.json("rebalance", db, "--cost-sql", costs)["moves"]] == [
        shards[3]
    ]
    writes = "DELETE FROM orders RETURNING id, touched"
    assert "read-only" in caravan("rebalance", db, "--cost-sql", writes, code=1).stderr

    db.run("SELECT citus_set_default_rebalance_strategy('own')")
    plan = caravan.json("rebalance", db, "--threshold", 0)
    assert sorted(move["shard"] for move in plan["moves"]) == shards[2:]
    assert (plan["strategy"], plan["threshold"]) == ("own", 0.02)


def test_drains_a_node_and_moves_schemas(lopsided, caravan, workers):
    db = lopsided(
        "SET citus.enable_schema_based_sharding = on",
        *(f"CREATE SCHEMA {name}" for name in "ab"),
        *(f"CREATE TABLE {name} AS SELECT 1 AS id" for name in ("a.t", "a.u", "b.t")),
    )
    assert len(caravan.json("rebalance", db)["moves"]) == 1
    caravan("rebalance", db, "--drain", workers[0], "--apply", "--transfer", "blocking")
    assert {node for t in ("a.t", "a.u", "b.t") for node in placements(db, t).values()} == {
        workers[1]
    }
    assert db.value("SELECT (TABLE a.t) + (TABLE a.u) + (TABLE b.t)") == 3
    assert caravan.json("rebalance", db)["moves"] == []


def test_an_owner_who_is_no_superuser_moves_shards(lopsided, caravan, citus):
    db = lopsided(*ORDERS)
    name = db.value("SELECT current_database()")
    db.run(f"CREATE ROLE owner_{name} LOGIN")
    db.run(f"GRANT CREATE ON SCHEMA public TO owner_{name}")
    db.run(f"ALTER TABLE orders OWNER TO owner_{name}")
    caravan("rebalance", citus.database(name, f"owner_{name}"), "--apply")
    assert counts(db) == [2, 2]


def test_reads_replicas(citus_db, caravan, workers):
    with citus_db.connect() as session:
        for statement in ["SET citus.shard_replication_factor = 2", *ORDERS]:
            session.execute(statement)
    exported = json.loads(caravan("rebalance", citus_db, "--export", "-").stdout)
    assert [[shard["node"], *shard["replicas"]] for shard in exported["shards"]] == [workers] * 32
    plan = caravan.json("rebalance", citus_db, "--drain", workers[0])
    assert plan["moves"] == []
    assert plan["notes"][0].startswith("32 shards cannot leave")


def test_names_the_tenant_to_isolate(lopsided, caravan):
    db = lopsided(
        'CREATE TABLE "Visits" ("Site" text, n int)',
        """SELECT create_distributed_table('"Visits"', 'Site')""",
        """INSERT INTO "Visits" SELECT CASE WHEN n > 100 THEN 'o''hare' ELSE n::text END, n
           FROM generate_series(1, 20000) n""",
    )
    plan = caravan.json("rebalance", db, "--base-cost", 0, "--transfer", "blocking")
    assert [(each["table"], each["tenant"]) for each in plan["oversized"]] == [
        ('"Visits"', "o'hare")
    ]
    db.run(plan["notes"][0].splitlines()[-1].replace("'CASCADE'", "'CASCADE', 'block_writes'"))
    assert len(placements(db, '"Visits"')) == 6


def test_refuses_a_worker(citus, citus_db, caravan):
    worker = citus.on_workers(citus_db)[0]
    assert "connect to its coordinator" in caravan("rebalance", worker, code=1).stderr


def test_foresees_the_plan_of_citus(citus_db, caravan):
    ask = real_planner(citus_db)
    for seed in range(12):
        cluster = {
            "nodes": [{"name": f"w{n}", "capacity": 1 + n * seed % 3} for n in range(3 + seed % 4)],
            "shards": [
                {
                    "id": id,
                    "node": f"w{id % 3}",
                    "group": id // 21,
                    "bytes": pow(seed + 2, id, 9973) ** 2 // 997 + 1,
                }
                for id in range(1, 42 + seed % 3)
            ],
        }
        ours = caravan.json("rebalance", "-", "--base-cost", 0, input=json.dumps(cluster))
        foreseen = [
            {key: move[key] for key in ("shard", "from", "to")} for move in ours["citus"]["moves"]
        ]
        assert foreseen == ask(cluster)


def test_reads_greenplums_segments(greenplum, caravan, tmp_path):
    db = greenplum.database()
    alone = caravan.json("rebalance", db, "--export", "segments.json")
    assert alone["moves"] == []
    assert alone["worst_failure"]["before"]["lost"] == 2
    rows = db.value("SELECT json_agg(s ORDER BY dbid) FROM gp_segment_configuration s")
    assert json.loads((tmp_path / "segments.json").read_text()) == {"segments": rows}

    # These hosts are only names in a plan.
    options = ["--add-host", "sdw1", "--add-host", "sdw2"]
    plan = caravan.json("rebalance", db, *options)
    assert sorted(host["after"]["primaries"] for host in plan["hosts"]) == [0, 1, 1]
    assert plan["worst_failure"]["after"]["lost"] == 0
    assert caravan.json("rebalance", "segments.json", *options)["steps"] == plan["steps"]

    # With no mirror in sync, the check before a failover must stop the step.
    check = plan["steps"][1]["commands"][0]
    server = {"PGHOST": HOST, "PGPORT": str(greenplum.port), "PGUSER": "postgres"}
    for command, code in [(check, 1), (check.replace("'s'", "'n'"), 0)]:
        assert subprocess.call(["sh", "-c", command], env=os.environ | server) == code
