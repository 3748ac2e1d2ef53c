"""The Spark connector on Greenplum and Citus: the tests that hold for any warehouse, and routes."""

# ruff: noqa: F401, F811

from contextlib import ExitStack

import pytest
from spark_fixtures import Reading, Warehouse, Writing, ids, read, spark, write
from test_spark_protocol import (
    flat,
    test_a_query_runs_once_however_often_it_is_read,
    test_a_task_fails_once_the_snapshot_has_ended,
    test_a_write_whose_driver_goes_leaves_nothing,
    test_an_epoch_is_published_once,
    test_any_hash_gives_each_row_once,
    test_ddl_that_queues_behind_a_read_waits_for_all_of_it,
    test_each_row_is_read_once_as_of_one_moment,
    test_only_one_attempt_at_a_partition_is_published,
)
from test_spark_pushdown import (
    awkward,
    test_aggregates_are_those_of_spark,
    test_filters_choose_the_rows_that_spark_does,
)
from test_spark_read import (
    test_every_type_survives_a_round_trip,
    test_sizes_let_spark_broadcast_only_a_small_table,
)
from test_spark_write import test_a_statement_can_be_executed, test_each_save_mode

from harness.postgres import free_port


@pytest.fixture(scope="module")
def shared_databases(request):
    """A new database for each test would take longer than the test."""
    with ExitStack() as made:
        databases = {}

        def of(kind):
            if kind not in databases:
                database = made.enter_context(request.getfixturevalue(kind).fresh_database())
                databases[kind] = Warehouse(database.url, kind)
            databases[kind].clear()
            return databases[kind]

        yield of


@pytest.fixture(params=["greenplum", "citus"])
def warehouse(request, shared_databases):
    return shared_databases(request.param)


@pytest.fixture
def gp(shared_databases):
    return shared_databases("greenplum")


@pytest.fixture
def sharded(shared_databases):
    return shared_databases("citus")


@pytest.mark.parametrize(
    "parts", ["", "PARTITION BY RANGE (id) (START (1) END (20001) EVERY (500))"]
)
def test_greenplum_is_read_by_every_route_under_one_snapshot(gp, caravan, parts):
    layout = f"WITH (appendonly=true) DISTRIBUTED BY (id) {parts}"
    gp.run(f"CREATE TABLE t (id int, filler text) {layout}")
    gp.run("INSERT INTO t SELECT i, repeat('x', 1000) FROM generate_series(1, 20000) i")
    gp.run("ANALYZE t")
    port = free_port()
    unreachable = {"advertise": "127.0.0.2", "listen": "127.0.0.1"}  # As from outside Kubernetes.
    cases = [
        ({"listenPorts": f"{port}-{port + 5}"}, "gpfdist"),
        ({"route": "segments"}, "segments"),
        ({"route": "coordinator"}, "coordinator"),
        (unreachable, "coordinator"),
    ]
    readings = [(Reading(caravan, gp, **options), route) for options, route in cases]
    gp.run("DELETE FROM t WHERE id > 10")
    for reading, route in readings:
        assert flat(reading.ids()) == list(range(1, 20001))
        assert reading.routes == {route}
        reading.holder.end()


def test_a_new_greenplum_table_takes_its_options(spark, gp):
    clause = "WITH (appendonly=true) PARTITION BY RANGE (id) (START (0) END (100) EVERY (50))"
    write(spark.range(100), gp, distributedBy="id", createTableOptions=clause)
    write(spark.range(3), gp, table="own", createTableOptions="DISTRIBUTED REPLICATED")
    assert gp.rows(
        "SELECT relname, relstorage, pg_get_table_distributedby(oid) FROM pg_class"
        " WHERE relname IN ('t_1_prt_2', 'own') ORDER BY 1"
    ) == [("own", "h", "DISTRIBUTED REPLICATED"), ("t_1_prt_2", "a", "DISTRIBUTED BY (id)")]
    assert ids(read(spark, gp).where("id >= 48")) == list(range(48, 100))
    assert ids(read(spark, gp, "own")) == ids(read(spark, gp, "own", numPartitions=2)) == [0, 1, 2]


@pytest.mark.parametrize("mode", ["errorifexists", "append"])
def test_a_large_part_takes_a_parallel_route_and_is_staged_once(warehouse, caravan, mode):
    if mode == "append":
        warehouse.create("id int, filler text")
    writing = Writing(caravan, warehouse, mode, filler="x" * 1000, distributedBy="id")
    first, second = writing.attempt(range(9000)), writing.attempt(range(9000))
    route = {"greenplum": "segments", "citus": "shards"}[warehouse.kind]
    for attempt in (first, second):
        reply = attempt.ask(partition=0, generation=0)
        assert (reply["rows"], reply["route"]) == (9000, route)
    writing.driver.ask(rows=9000)
    assert warehouse.ids() == list(range(9000))
    assert warehouse.value("SELECT count(*) FROM t WHERE id = 4321") == 1


def test_citus_is_read_as_of_one_moment_without_its_workers(sharded, caravan):
    sharded.create_numbers(100)
    sharded.run("CREATE TABLE reference AS SELECT generate_series(1, 100) AS id")
    sharded.run("SELECT create_reference_table('reference')")
    readings = [
        Reading(caravan, sharded, route="coordinator"),
        Reading(caravan, sharded, route="coordinator", numPartitions="2"),
        Reading(caravan, sharded, dbtable="reference"),
    ]
    sharded.run("DELETE FROM t")
    for reading, count in zip(readings, (1, 2, 1), strict=True):
        assert len(reading.ids()) == count
        assert flat(reading.ids()) == list(range(1, 101))
        reading.holder.end()
    sharded.wait_until_left_alone("reference", "t")


def test_a_glance_at_citus_does_not_wait_for_writers(spark, sharded):
    sharded.create_numbers(100)
    with sharded.connect(autocommit=False) as writer:
        writer.execute("UPDATE t SET n = 0")
        assert len(read(spark, sharded).head(5)) == 5


def test_a_columnar_table_is_hashed_by_its_columns(sharded, caravan):
    sharded.run("CREATE EXTENSION IF NOT EXISTS citus_columnar")
    sharded.run("CREATE TABLE t USING columnar AS SELECT generate_series(1, 100) AS id")
    reading = Reading(caravan, sharded, numPartitions="2")
    assert flat(reading.ids()) == list(range(1, 101))
    reading.holder.end()
