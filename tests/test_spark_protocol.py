"""`caravan spark` without Spark, so that each fault comes at just the right moment."""

# ruff: noqa: F401, F811

from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import pyarrow as pa
import pytest
from samples import caravan_sessions, relations
from spark_fixtures import Child, Reading, Writing, warehouse

from harness.postgres import wait_until

CUTS = {
    "default": {},
    "ranges": {"partitionColumn": "n", "numPartitions": "3"},
    "bounds": {"partitionColumn": "n", "numPartitions": "3", "lowerBound": "2", "upperBound": "5"},
    "values": {"partitionColumn": "n"},
    "hash": {"numPartitions": "3"},
    "expression": {"partitionHash": "n - 3", "numPartitions": "3"},
}


def flat(partitions):
    return sorted(chain(*partitions))


@pytest.mark.parametrize("cut", CUTS)
def test_each_row_is_read_once_as_of_one_moment(warehouse, caravan, cut):
    warehouse.create_numbers(1000)
    reading = Reading(caravan, warehouse, **CUTS[cut])
    first = sorted(row["id"] for row in reading.partition(0))
    warehouse.run("UPDATE t SET n = n + 1 WHERE id % 2 = 0")
    warehouse.run("DELETE FROM t WHERE id % 3 = 0")
    warehouse.run("INSERT INTO t SELECT generate_series(2000, 2100)")
    warehouse.run("VACUUM t")
    partitions = reading.ids()
    assert partitions[0] == first
    assert flat(partitions) == list(range(1, 1001))
    homes = {"postgres": 1, "greenplum": 2, "citus": 4}[warehouse.kind]
    assert len(partitions) == {"default": homes, "values": 7}.get(cut, 3)
    assert all(partitions)
    assert "relay" not in reading.routes
    reading.holder.end()


@pytest.mark.parametrize(
    "cut",
    [
        {"partitionColumn": "n"},
        {"partitionColumn": "n", "lowerBound": str(-(2**63)), "upperBound": str(2**63 - 1)},
        {"partitionColumn": "label"},
        {"partitionHash": "n"},
    ],
)
def test_extreme_keys_are_read_once(warehouse, caravan, cut):
    rows = f"VALUES (1, {-(2**63)}, ''), (2, {2**63 - 1}, 'É'), (3, NULL, NULL), (4, 0, 'a''\\')"
    warehouse.create("id int, n bigint, label text", rows)
    reading = Reading(caravan, warehouse, numPartitions="3", **cut)
    assert flat(reading.ids()) == [1, 2, 3, 4]
    reading.holder.end()


def test_ddl_that_queues_behind_a_read_waits_for_all_of_it(warehouse, caravan):
    warehouse.create_numbers(1000)
    reading = Reading(caravan, warehouse, numPartitions="2")
    assert not reading.holder.ask(op="in_the_way")["in_the_way"]
    with ThreadPoolExecutor() as pool:
        truncating = pool.submit(warehouse.run, "TRUNCATE t")
        try:
            wait_until(lambda: reading.holder.ask(op="in_the_way")["in_the_way"])
            assert flat(reading.ids()) == list(range(1, 1001))
            assert not truncating.done()
        finally:
            reading.holder.end()
        truncating.result()
    assert not list(caravan.folder.iterdir())


@pytest.mark.parametrize("cut", ["default", "ranges", "values", "hash"])
def test_a_query_runs_once_however_often_it_is_read(warehouse, caravan, cut):
    warehouse.create_numbers(1000)
    query = "SELECT id, n FROM t ORDER BY random() LIMIT 100"
    reading = Reading(caravan, warehouse, query=query, **CUTS[cut])
    partitions = reading.ids()
    assert len(set(flat(partitions))) == len(flat(partitions)) == 100
    assert reading.ids() == partitions
    assert (len(partitions) == 1) == (cut == "default")
    reading.holder.end()
    warehouse.wait_until_left_alone("t")


@pytest.mark.parametrize("hash", ["label -- text", "id + pg_backend_pid()", "random()"])
def test_any_hash_gives_each_row_once(warehouse, caravan, hash):
    warehouse.create_numbers(100)
    reading = Reading(caravan, warehouse, partitionHash=hash, numPartitions="3")
    assert ("notes" in reading.plan) == ("(" in hash)  # That the rows are copied.
    assert flat(reading.ids()) == list(range(1, 101))
    reading.holder.end()


def test_a_partition_that_is_attached_meanwhile_is_not_read(warehouse, caravan):
    warehouse.run(
        "CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE TABLE b AS SELECT 2 AS id;"
        "CREATE TABLE a PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (1);"
        "CREATE ROLE root_reader LOGIN; GRANT SELECT ON t TO root_reader"
    )
    reading = Reading(caravan, warehouse, user="root_reader")
    warehouse.run("ALTER TABLE t ATTACH PARTITION b FOR VALUES IN (2)")
    assert reading.ids() == [[1]]


def test_only_a_large_query_without_an_order_is_copied(warehouse, caravan):
    def plan(query):
        request = {"options": {"url": warehouse.url, "query": query}}
        request |= Child(caravan, "describe", **request).receive()
        return Child(
            caravan, "plan", slots=4, filters=[], columns=["order_id"], **request
        ).receive()

    query = "SELECT generate_series(1, 2000000000) AS order_id"
    assert plan(query)["partitions"] == 4
    assert "to keep their order" in plan(query + " ORDER BY 1")["notes"][0]


def test_a_task_fails_once_the_snapshot_has_ended(warehouse, caravan):
    warehouse.create_numbers(10)
    reading = Reading(caravan, warehouse)
    piece = reading.holder.ask(op="share", partition=0)["piece"]
    reading.holder.process.kill()
    wait_until(lambda: not caravan_sessions(warehouse))
    if warehouse.kind == "citus":  # Its sessions on the workers end a moment apart.
        ask = "SELECT count(*) FROM pg_stat_activity WHERE application_name = ''caravan''"
        busy = f"SELECT 1 FROM run_command_on_workers('{ask}') WHERE result <> '0'"
        wait_until(lambda: not warehouse.rows(busy))
    reply = Child(caravan, "read", piece=piece, **reading.request).receive(may_fail=True)
    assert "the snapshot of this read has ended" in reply["error"]


def test_pages_cut_a_large_table_and_its_partitions(warehouse, caravan):
    warehouse.run(
        "CREATE TABLE t (id int, filler text) PARTITION BY RANGE (id);"
        "CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (100);"
        "CREATE TABLE b PARTITION OF t FOR VALUES FROM (100) TO (20000);"
        "CREATE TABLE c PARTITION OF t FOR VALUES FROM (50000) TO (60000);"
        "CREATE TABLE d PARTITION OF t DEFAULT;"
        "INSERT INTO t SELECT i, repeat('x', 600) FROM generate_series(1, 25000) i"
    )
    for options, count in (({}, 2), ({"numPartitions": "3"}, 3)):
        partitions = Reading(caravan, warehouse, **options).ids()
        assert flat(partitions) == list(range(1, 25001))
        assert all(abs(len(ids) - 25000 / count) < 500 for ids in partitions)


@pytest.mark.parametrize("cut", ["default", "ranges", "hash"])
def test_many_small_partitions_are_each_read_once(warehouse, caravan, cut):
    parts = (f"CREATE TABLE p{i} PARTITION OF t FOR VALUES IN ({i})" for i in range(70))
    warehouse.run(f"""CREATE TABLE t (id int, n int) PARTITION BY LIST (id); {"; ".join(parts)};
        INSERT INTO t SELECT i, i % 7 FROM generate_series(0, 69) i, generate_series(1, 2)""")
    assert flat(Reading(caravan, warehouse, **CUTS[cut]).ids()) == sorted(2 * [*range(70)])


def test_a_role_that_cannot_copy_a_query_reads_it_as_one_partition(postgres, warehouse, caravan):
    warehouse.create_numbers(100)
    warehouse.run("CREATE ROLE spark_reader LOGIN; GRANT SELECT ON t TO spark_reader")
    options = {"user": "spark_reader", "query": "SELECT * FROM t", "numPartitions": "3"}
    reading = Reading(caravan, warehouse, **options)
    assert "no schema for a copy" in reading.plan["notes"][0]
    assert reading.ids() == [list(range(1, 101))]
    reading = Reading(caravan, warehouse, **options, deterministic="true")
    warehouse.run("DELETE FROM t")
    assert len(reading.ids()) == 3
    assert flat(reading.ids()) == list(range(1, 101))


@pytest.mark.parametrize("mode", ["errorifexists", "append", "overwrite"])
def test_only_one_attempt_at_a_partition_is_published(warehouse, caravan, mode):
    if mode != "errorifexists":
        warehouse.create("id int", "VALUES (0)")
    writing = Writing(caravan, warehouse, mode)
    hanging, late, dying = (writing.attempt([1, 2, 3]) for _ in range(3))
    dying.end()
    assert writing.stage(0, [1, 2])["rows"] == 2
    assert late.ask(partition=0, generation=0)["rows"] == 2
    recomputed = writing.attempt([1]).ask(partition=0, generation=1, may_fail=True)
    assert "may no longer fit" in recomputed["error"]
    writing.stage(1, [4])
    assert warehouse.ids() == [0] if mode != "errorifexists" else "t" not in relations(warehouse)

    assert writing.driver.ask(rows=3)["published"]
    assert "error" in hanging.ask(partition=2, generation=0, may_fail=True)
    assert warehouse.ids() == [0] * (mode == "append") + [1, 2, 4]
    warehouse.wait_until_left_alone("t")


@pytest.mark.parametrize("mode", ["errorifexists", "overwrite"])
def test_a_write_whose_driver_goes_leaves_nothing(warehouse, caravan, mode):
    warehouse.create("id int", "VALUES (0)", table="t" if mode == "overwrite" else "other")
    before = relations(warehouse)
    writing = Writing(caravan, warehouse, mode)
    writing.stage(0, [1])
    running = writing.attempt([2])
    wait_until(lambda: warehouse.rows("SELECT 1 FROM pg_stat_activity WHERE query ~ '^COPY'"))
    writing.driver.end()
    assert relations(warehouse) == before
    assert warehouse.ids(before[0]) == [0]
    running.end()


def test_the_next_write_clears_up_after_one_that_was_killed(warehouse, caravan):
    killed = Writing(caravan, warehouse, "append")
    killed.stage(0, [1])
    killed.driver.process.kill()
    wait_until(lambda: not warehouse.rows("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"))
    Writing(caravan, warehouse, "append").driver.ask(rows=0)
    warehouse.wait_until_left_alone("t")


def test_staging_that_lacks_rows_is_not_published(warehouse, caravan):
    writing = Writing(caravan, warehouse, "append")
    writing.stage(0, [1, 2])
    assert "but 2 are staged" in writing.driver.ask(rows=3, may_fail=True)["error"]
    assert relations(warehouse) == []


def test_an_epoch_is_published_once(warehouse, caravan):
    def publish(stream, epoch, id):
        writing = Writing(caravan, warehouse, "append")
        writing.stage(0, [id])
        return writing.driver.ask(rows=1, stream=stream, epoch=epoch)["published"]

    epochs = [("a", 0, 1), ("a", 0, 2), ("a", 1, 3), ("b", 0, 4), ("a", 0, 5)]
    assert [publish(*epoch) for epoch in epochs] == [True, False, True, True, False]
    assert warehouse.ids() == [1, 3, 4]
    warehouse.wait_until_left_alone()


def test_a_second_role_is_told_what_it_needs_to_stream(warehouse, caravan):
    Writing(caravan, warehouse, "append").driver.ask(rows=0, stream="a", epoch=0)
    warehouse.run("CREATE ROLE streamer LOGIN; GRANT CREATE ON SCHEMA public TO streamer")

    def publish():
        writing = Writing(caravan, warehouse, "append", dbtable="own", user="streamer")
        return writing.driver.ask(rows=0, stream="b", epoch=0, may_fail=True)

    warehouse.run(publish()["hint"])
    assert publish()["published"]


@pytest.mark.parametrize("ending", ["END", "-- done\nCOMMIT WORK", "COMMIT AND CHAIN", "ABORT"])
def test_sql_that_would_end_the_transaction_is_refused_unrun(warehouse, caravan, ending):
    warehouse.create_numbers(1)
    options = {"url": warehouse.url, "dbtable": "t", "preSql": f"DROP TABLE t; {ending}"}
    driver = Child(caravan, "stage", mode="append", options=options)
    driver.send_rows(pa.table({"id": [1]}))
    assert "the SQL to run before the write has" in driver.receive(may_fail=True)["error"]
    assert warehouse.ids() == [1]


def test_sql_without_ddl_runs_once(warehouse, caravan):
    warehouse.run("CREATE SEQUENCE created")
    Writing(caravan, warehouse, "append", preSql="SELECT nextval('created')").driver.ask(rows=0)
    assert warehouse.value("SELECT last_value FROM created") == 1


def test_another_version_is_refused(caravan):
    reply = Child(caravan, "describe", version="0.0.1").receive(may_fail=True)
    assert "the connector's jar is version 0.0.1, but this caravan is" in reply["error"]


def test_no_error_repeats_a_password(warehouse, caravan):
    for url in ("postgresql://u:s3cret@127.0.0.1:1/d", "jdbc:postgresql://h:x/d?password=s3cret"):
        request = {"options": {"url": url, "dbtable": "t", "password": "s3cret"}}
        reply = Child(caravan, "describe", **request).receive(may_fail=True)
        assert "s3cret" not in reply["error"] + reply["hint"]
    child = caravan("spark", input='{"password": "s3cret"\n', code=1)
    assert "s3cret" not in child.stdout + child.stderr


def test_schemas_that_trade_names_never_give_the_other_table(warehouse, caravan):
    warehouse.run("CREATE SCHEMA live; CREATE TABLE live.t AS SELECT 1 id")
    reading = Reading(caravan, warehouse, dbtable="live.t")
    warehouse.run("""ALTER SCHEMA live RENAME TO old;
                     CREATE SCHEMA live; CREATE TABLE live.t AS SELECT 2 id""")
    with pytest.raises(AssertionError, match="was renamed"):  # The task's reply is an error.
        reading.ids()


def test_a_table_that_is_swapped_before_its_lock_is_read_by_its_name(warehouse, caravan):
    warehouse.run("CREATE TABLE t AS SELECT 1 id")
    reading = Reading(caravan, warehouse)
    reading.holder.end()
    with warehouse.connect(autocommit=False) as swap:
        swap.execute("ALTER TABLE t RENAME TO old; TRUNCATE old; CREATE TABLE t AS SELECT 2 id")
        request = {"plan": reading.plan, "folder": str(caravan.folder), **reading.request}
        reading.holder = Child(caravan, "hold", **request)
        wait_until(lambda: caravan_sessions(warehouse, "wait_event_type = 'Lock'"))
    assert reading.holder.receive()["locked"]
    reading.holder.receive()
    assert reading.ids() == [[2]]
