"""Reading into a real Spark."""

# ruff: noqa: F401, F811

import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest
from pyspark import TaskContext
from samples import EVERY_TYPE, caravan_sessions, create_samples
from spark_fixtures import ids, plan_of, read, spark, warehouse, write

from harness.postgres import Database, wait_until

ALL = list(range(1, 101))


def test_every_type_survives_a_round_trip(spark, warehouse):
    samples = dict(EVERY_TYPE)
    if warehouse.kind == "greenplum":
        samples["double precision"] = samples["double precision"][:2]  # It has no 5e-324.
        del samples["xml"]
    create_samples(warehouse, samples)
    warehouse.run("CREATE TABLE back (LIKE samples)")
    frame = read(spark, warehouse, "samples")
    types = dict(zip(samples, (kind for _, kind in frame.dtypes[1:]), strict=True))
    assert {name: kind for name, kind in types.items() if kind != "string"} == {
        "boolean": "boolean",
        "smallint": "smallint",
        "integer": "int",
        "bigint": "bigint",
        "real": "float",
        "double precision": "double",
        "numeric(12,3)": "decimal(12,3)",
        "numeric(38,10)": "decimal(38,10)",
        "bytea": "binary",
        "date": "date",
        "timestamp": "timestamp_ntz",
        "timestamp(3) with time zone": "timestamp",
        "integer[]": "array<int>",
        "text[]": "array<string>",
        "numeric(5,2)[]": "array<decimal(5,2)>",
        "date[]": "array<date>",
        "bytea[]": "array<binary>",
    }
    shown = ["numeric(12,3)", "date", "time", "timestamp", "timestamp(3) with time zone"]
    columns = [f"string(c{list(samples).index(kind)})" for kind in shown]
    assert tuple(frame.where("id = 0").selectExpr(*columns).first()) == (
        "-999999999.999",
        "0001-01-01",
        "00:00:00",
        "1969-12-31 23:59:59.999999",
        "2024-03-31 00:30:00.123",
    )
    write(frame, warehouse, "append", "back")
    rows = "SET extra_float_digits = 3; SELECT whole::text FROM {} whole ORDER BY id"
    with warehouse.connect() as session:
        before, after = (session.execute(rows.format(t)) for t in ("samples", "back"))
        assert before.nextset() and after.nextset()
        assert after.fetchall() == before.fetchall()


def test_a_value_that_spark_cannot_hold_names_the_way_out(spark, warehouse):
    warehouse.create("id int, day date, amount numeric", "VALUES (1, 'infinity', 1.5)")
    with pytest.raises(Exception, match=r'(?s)column "day": "infinity".*customSchema'):
        read(spark, warehouse).collect()
    chosen = read(spark, warehouse, customSchema="DAY STRING, amount DECIMAL(5,2)")
    assert tuple(chosen.where("amount > 1").first()) == (1, "infinity", Decimal("1.50"))
    given = spark.read.format("caravan").schema("amount DOUBLE, id LONG")
    assert tuple(given.options(url=warehouse.url, dbtable="t").load().first()) == (1.5, 1)
    with pytest.raises(Exception, match="would have to be rounded"):
        read(spark, warehouse, customSchema="amount INT").select("amount").collect()


def test_jdbcs_options_work(spark, warehouse):
    warehouse.run('CREATE SCHEMA "a b"; CREATE TABLE "a b"."T x" AS SELECT 1 AS id, 2 AS "x.y"')
    place = warehouse.url.replace("postgres@", "")
    options = {"user": "postgres", "driver": "org.postgresql.Driver", "fetchsize": 10}
    options["url"] = f"jdbc:{place}?currentSchema=%22a+b%22&tcpKeepAlive=true"
    assert ids(read(spark, warehouse, '"T x"', **options).where("`x.y` = 2")) == [1]
    subquery = "(SELECT id + current_setting('my.step')::int AS id FROM \"T x\") q"
    setup = "SET my.step = 2; SET DateStyle = SQL"
    assert ids(read(spark, warehouse, subquery, sessionInitStatement=setup, **options)) == [3]
    spelled = read(
        spark, warehouse, query="SELECT daterange('2024-03-04', NULL)", sessionInitStatement=setup
    )
    assert spelled.first()[0] == "[2024-03-04,)"
    with pytest.raises(Exception, match="statement timeout"):
        read(spark, warehouse, query="SELECT pg_sleep(600)::text", queryTimeout=1).collect()
    with pytest.raises(Exception, match="there is no table or view missing"):
        read(spark, warehouse, "missing")


def test_a_query_keeps_its_order(spark, warehouse):
    warehouse.create_numbers(100)
    frame = read(spark, warehouse, query="SELECT id, label FROM t ORDER BY id DESC; ")
    assert [row.id for row in frame.collect()] == ALL[::-1]


def test_a_retried_task_reads_the_same_rows(spark, warehouse):
    warehouse.create_numbers(100)
    url = warehouse.url

    def change_and_fail_once(rows):
        task = TaskContext.get()
        if task.partitionId() == 0 and task.attemptNumber() == 0:
            Database(url).run("DELETE FROM t")
            raise RuntimeError("once")
        return [row.id for row in rows]

    frame = read(spark, warehouse, numPartitions=4)
    assert sorted(frame.rdd.mapPartitions(change_and_fail_once).collect()) == ALL
    assert warehouse.ids() == []
    warehouse.wait_until_left_alone()


def test_each_action_sees_its_own_moment_and_then_lets_go(spark, warehouse):
    warehouse.create_numbers(100)
    frame = read(spark, warehouse, numPartitions=2).select("id")
    plan_of(frame)
    warehouse.wait_until_left_alone()
    assert len(frame.collect()) == 100
    warehouse.run("INSERT INTO t VALUES (101)")
    assert len(frame.collect()) == 101
    assert len(frame.take(1)) == 1
    warehouse.wait_until_left_alone()


def test_partitions_that_are_fetched_one_by_one_share_a_snapshot(spark, warehouse):
    warehouse.create_numbers(100)
    frame = read(spark, warehouse, partitionColumn="id", numPartitions=3)
    rows = frame.toLocalIterator()
    first = next(rows).id
    warehouse.run("UPDATE t SET id = 101 - id WHERE id < 30")
    changed = sorted(row.id for row in frame.collect())
    later = frame.toLocalIterator()
    later_first = next(later).id
    assert sorted([first, *(row.id for row in rows)]) == ALL
    assert sorted([later_first, *(row.id for row in later)]) == changed != ALL
    warehouse.wait_until_left_alone()


def test_a_cache_is_filled_from_one_snapshot_or_not_at_all(spark, warehouse):
    warehouse.create_numbers(100)

    def half_cached(**options):
        frame = read(spark, warehouse, partitionColumn="id", numPartitions=2, **options).cache()
        assert len(frame.take(1)) == 1
        return frame

    frame = half_cached()
    warehouse.run("DELETE FROM t WHERE id > 90")
    assert ids(frame) == ALL
    warehouse.wait_until_left_alone()
    frame.unpersist()

    frame = half_cached()
    warehouse.run("ALTER TABLE t ADD more int")  # The waiting snapshot gives way.
    with pytest.raises(Exception, match="rows that have changed since could be lost or doubled"):
        ids(frame)
    frame.unpersist()
    assert ids(frame) == ALL[:90]

    frame = half_cached(mixSnapshots="true")
    warehouse.wait_until_left_alone()
    assert ids(frame) == ALL[:90]
    frame.unpersist()


def test_a_read_outlasts_ddl_that_queues_behind_it(spark, warehouse):
    warehouse.create_numbers(100)
    url = warehouse.url

    def truncate_once_the_read_has_begun():
        wait_until(lambda: caravan_sessions(warehouse, "query ~ 'pg_export_snapshot'"))
        warehouse.run("TRUNCATE t")

    def wait_for_the_truncate(rows):
        if TaskContext.get().partitionId() == 0:
            wait_until(lambda: Database(url).rows("SELECT 1 FROM pg_locks WHERE NOT granted"))
        return [row.id for row in rows]

    pieces = read(spark, warehouse, numPartitions=3).rdd.mapPartitions(wait_for_the_truncate)
    with ThreadPoolExecutor() as pool:
        truncating = pool.submit(truncate_once_the_read_has_begun)
        assert sorted(pieces.coalesce(1).collect()) == ALL
        truncating.result()


def test_ddl_between_two_scans_of_a_query_is_no_deadlock(spark, warehouse):
    warehouse.create_numbers(100)
    url = warehouse.url

    def wait_for_the_ddl(rows):
        wait_until(lambda: Database(url).rows("SELECT 1 FROM pg_locks WHERE NOT granted"))
        return rows

    def alter_once_the_read_has_begun():
        wait_until(lambda: caravan_sessions(warehouse, "query ~ 'pg_export_snapshot'"))
        warehouse.run("ALTER TABLE t ADD more int")

    first, second = (read(spark, warehouse).rdd for _ in range(2))
    with ThreadPoolExecutor() as pool:
        altering = pool.submit(alter_once_the_read_has_begun)
        with pytest.raises(Exception, match="waits for another of its scans"):
            first.mapPartitions(wait_for_the_ddl).union(second).coalesce(1).collect()
        altering.result()


def test_a_cancelled_read_ends_its_query(spark, warehouse):
    frame = read(spark, warehouse, query="SELECT pg_sleep(600)::text AS id")

    def cancel():
        wait_until(lambda: caravan_sessions(warehouse, "query ~ '^COPY'"))
        spark.sparkContext.cancelAllJobs()

    threading.Thread(target=cancel).start()
    with pytest.raises(Exception, match="cancel"):
        frame.collect()
    warehouse.wait_until_left_alone()


def test_sizes_let_spark_broadcast_only_a_small_table(spark, warehouse):
    warehouse.create_numbers(100, "small")
    warehouse.run("ANALYZE small")
    warehouse.create("id int, filler text", table="large")  # It is never analysed.
    warehouse.run("INSERT INTO large SELECT i, repeat('x', 1000) FROM generate_series(1, 30000) i")
    small, large = read(spark, warehouse, "small"), read(spark, warehouse, "large")
    statistics = small._jdf.queryExecution().optimizedPlan().stats()
    assert 50 <= int(str(statistics.rowCount().get())) <= 200
    many = spark.range(10**9)
    assert "BroadcastHashJoin" in plan_of(many.join(small, "id"))
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "2m")
    try:
        assert "BroadcastHashJoin" not in plan_of(many.join(large, "id"))
    finally:
        spark.conf.unset("spark.sql.autoBroadcastJoinThreshold")


def test_a_partition_for_each_value_saves_a_shuffle(spark, warehouse):
    warehouse.create_numbers(100)
    frame = read(spark, warehouse, partitionColumn="n").groupBy("n").count()
    assert "Exchange" not in plan_of(frame)
    assert dict(frame.collect()) == dict(warehouse.rows("SELECT n, count(*) FROM t GROUP BY n"))
    warehouse.run("INSERT INTO t VALUES (0, 99)")
    with pytest.raises(Exception, match="has a new value since the read was planned"):
        frame.collect()


def test_a_password_is_in_no_plan_and_no_arguments(spark, warehouse, capsys):
    warehouse.create_numbers(100)
    url = warehouse.url.replace("postgres@", "postgres:s3cret@")
    frame = read(spark, warehouse, url=url, password="s3cret", numPartitions=2).where("id > 0")
    for mode in ("extended", "formatted", "cost"):
        frame.explain(mode)
    rows = frame.toLocalIterator()
    next(rows)
    children = Path(f"/proc/{spark.sparkContext._gateway.proc.pid}/task").glob("*/children")
    pids = " ".join(path.read_text() for path in children if path.exists()).split()
    seen = [
        Path(f"/proc/{pid}/cmdline").read_bytes() for pid in pids if Path(f"/proc/{pid}").exists()
    ]
    assert b"caravan\0spark\0" in seen
    assert len(list(rows)) == 99
    frame.write.format("caravan").options(url=url, password="s3cret", dbtable="copied").save()
    executions = spark._jsparkSession.sharedState().statusStore().executionsList()
    plans = [executions.apply(i).physicalPlanDescription() for i in range(executions.size())]
    assert "copied" in "".join(plans)
    assert "s3cret" not in "".join(plans) + capsys.readouterr().out


def test_a_missing_or_foreign_program_is_a_clear_error(spark, warehouse):
    with pytest.raises(Exception, match=r"(?s)Cannot run program.*--archives"):
        read(spark, warehouse, binary="/nowhere/caravan")
    with pytest.raises(Exception, match=r"(?s)false ended with status 1.*the jar needs caravan"):
        read(spark, warehouse, binary="false")


def test_a_nested_array_never_becomes_null(spark, warehouse):
    warehouse.create("id int, grid int[]", "VALUES (1, '{{1,2},{3,4}}')")
    with pytest.raises(Exception, match=r'(?s)column "grid".*customSchema'):
        read(spark, warehouse).collect()
    assert read(spark, warehouse, customSchema="grid STRING").first().grid == "{{1,2},{3,4}}"


def test_a_waiting_snapshot_expires(spark, warehouse):
    warehouse.create_numbers(100)
    options = {"partitionColumn": "id", "numPartitions": 2, "snapshotTimeout": "1s"}
    frame = read(spark, warehouse, **options).cache()
    assert len(frame.take(1)) == 1
    warehouse.wait_until_left_alone()
    with pytest.raises(Exception, match="could be lost or doubled"):
        ids(frame)
    frame.unpersist()
