"""Writing from a real Spark."""

# ruff: noqa: F401, F811

import threading

import pytest
from pyspark import TaskContext
from pyspark.sql import functions as f
from samples import columns_of, relations
from spark_fixtures import read, spark, warehouse, write

from harness.postgres import wait_until


def numbers(spark, first, last, label="new"):
    return spark.range(first, last + 1, numPartitions=2).withColumn("label", f.lit(label))


def spread(warehouse):
    return {} if warehouse.kind == "postgres" else {"distributedBy": "id"}


def test_each_save_mode(spark, warehouse):
    write(numbers(spark, 1, 2), warehouse, "errorifexists", **spread(warehouse))
    oid = warehouse.value("SELECT 't'::regclass::oid")
    with pytest.raises(Exception, match=r"table public.t exists\nhint: choose the mode append"):
        write(numbers(spark, 3, 4), warehouse, "errorifexists")
    write(numbers(spark, 3, 4), warehouse, "ignore")
    write(numbers(spark, 5, 6).select("label", "id"), warehouse, "append")
    assert warehouse.ids() == [1, 2, 5, 6]
    write(numbers(spark, 6, 7, "merged"), warehouse, "append", mergeKey="id")
    assert warehouse.rows("SELECT * FROM t WHERE id > 2 ORDER BY id") == [
        (5, "new"),
        (6, "merged"),
        (7, "merged"),
    ]
    write(numbers(spark, 8, 9), warehouse, "overwrite")
    assert (warehouse.ids(), warehouse.value("SELECT 't'::regclass::oid")) == ([8, 9], oid)
    write(spark.range(0), warehouse, "overwrite", truncate="false", **spread(warehouse))
    assert (warehouse.ids(), columns_of(warehouse, "t")) == ([], [("id", "bigint", False)])
    warehouse.wait_until_left_alone("t")


def test_a_table_can_be_overwritten_from_itself(spark, warehouse):
    warehouse.create_numbers(10)
    for options in ({}, {"truncate": "false"}, {"preSql": "TRUNCATE t"}):
        write(read(spark, warehouse).selectExpr("id + 1 AS id"), warehouse, "overwrite", **options)
    assert warehouse.ids() == list(range(4, 14))


def test_a_new_table_gets_sparks_types_or_those_chosen(spark, warehouse):
    frame = spark.sql(
        "SELECT 1Y AS tiny, 1.5F AS `Some Name`, -1.25BD AS price, 'x' AS code, 2 AS n,"
        " TIMESTAMP'2024-01-01 00:00:00+01:00' AS moment, array(1, NULL) AS list,"
        " named_struct('a', map('k', 1)) AS nested, INTERVAL '1 02' DAY TO HOUR AS span,"
        " INTERVAL '-1-2' YEAR TO MONTH AS months, NULL AS void"
    )
    chosen = "code VARCHAR(3), N decimal(5, 1)"
    options = {"createTableOptions": "WITH (fillfactor = 70)", "tableComment": "it's"}
    write(frame, warehouse, "ignore", "new.t", createTableColumnTypes=chosen, **options)
    assert [(name, kind) for name, kind, _ in columns_of(warehouse, "new.t")] == [
        ("tiny", "smallint"),
        ("Some Name", "real"),
        ("price", "numeric(3,2)"),
        ("code", "character varying(3)"),
        ("n", "numeric(5,1)"),
        ("moment", "timestamp with time zone"),
        ("list", "integer[]"),
        ("nested", "jsonb"),
        ("span", "interval"),
        ("months", "interval"),
        ("void", "text"),
    ]
    assert warehouse.value("SELECT t::text FROM new.t") == (
        '(1,1.5,-1.25,x,2.0,"2023-12-31 23:00:00+00","{1,NULL}","{""a"": {""k"": 1}}",'
        '26:00:00,"-1 years -2 mons",)'
    )
    assert warehouse.rows(
        "SELECT reloptions, obj_description(oid) FROM pg_class WHERE oid = 'new.t'::regclass"
    ) == [(["fillfactor=70"], "it's")]


def test_sql_round_a_write_is_part_of_its_transaction(spark, warehouse):
    create = "CREATE TABLE t (id int, label text DEFAULT 'a;b'); INSERT INTO t VALUES (0)"
    write(spark.range(1, 3), warehouse, "append", preSql=create)
    scripts = {"preSql": "DELETE FROM t WHERE id < 2", "postSql": "CREATE TABLE seen AS TABLE t"}
    with pytest.raises(Exception, match="after the write failed: division by zero"):
        write(spark.range(3, 4), warehouse, "append", **scripts | {"postSql": "SELECT 1 / 0"})
    assert warehouse.ids() == [0, 1, 2]
    write(spark.range(3, 4), warehouse, "append", **scripts)
    assert warehouse.rows("SELECT * FROM seen ORDER BY id") == [(2, "a;b"), (3, "a;b")]


def test_a_statement_can_be_executed(spark, warehouse):
    def execute(sql):
        spark._jvm.caravan.spark.Caravan.execute({"url": warehouse.url}, sql)

    execute("CREATE TABLE t (id int); INSERT INTO t VALUES (1); CREATE INDEX ON t (id)")
    execute("VACUUM t")
    with pytest.raises(Exception, match="division by zero"):
        execute("DELETE FROM t; SELECT 1 / 0")
    assert warehouse.ids() == [1]


def test_a_retried_task_doubles_no_row(spark, warehouse):
    @f.udf("long")
    def fail_once_near_the_end(id):
        if id == 19_990 and TaskContext.get().attemptNumber() == 0:
            raise RuntimeError("once")
        return id

    frame = numbers(spark, 1, 20_000, "x" * 1000).withColumn("id", fail_once_near_the_end("id"))
    write(frame, warehouse, **spread(warehouse))
    assert warehouse.ids() == list(range(1, 20_001))


@pytest.mark.parametrize(
    ("label", "message"),
    [("if(id = 9, raise_error('boom'), 'x')", "boom"), ("'too long'", '"too long" is too long')],
)
def test_a_failed_job_changes_nothing_and_leaves_nothing(spark, warehouse, label, message):
    warehouse.create("id int, label varchar(3)", "VALUES (0)")
    frame = numbers(spark, 1, 9).withColumn("label", f.expr(label))
    with pytest.raises(Exception, match=message):
        write(frame, warehouse, "overwrite", preSql="DELETE FROM t")
    assert (warehouse.ids(), relations(warehouse)) == ([0], ["t"])


def test_a_cancelled_job_leaves_nothing(spark, warehouse):
    def cancel():
        wait_until(lambda: warehouse.rows("SELECT 1 FROM pg_stat_activity WHERE query ~ '^COPY'"))
        spark.sparkContext.cancelAllJobs()

    threading.Thread(target=cancel).start()
    with pytest.raises(Exception, match="cancel"):
        write(numbers(spark, 1, 10**12), warehouse)
    assert relations(warehouse) == []


def test_a_stream_writes_each_epoch_once(spark, warehouse, tmp_path):
    source, checkpoint = tmp_path / "source", tmp_path / "checkpoint"
    source.mkdir()
    rows = spark.readStream.schema("id INT").csv(str(source))

    def run(frame=rows, mode="append", at=checkpoint, **options):
        writer = frame.writeStream.format("caravan").outputMode(mode).trigger(availableNow=True)
        options = {"url": warehouse.url, "dbtable": "t", "checkpointLocation": str(at), **options}
        writer.options(**options).start().awaitTermination()

    (source / "a").write_text("1\n2\n")
    run()
    # As if Spark had died just after the database's commit.
    for path in (checkpoint / "commits").iterdir():
        path.unlink()
    (source / "b").write_text("2\n")
    run()
    assert warehouse.ids() == [1, 2, 2]

    counts = rows.groupBy("id").count()
    for mode, options in (("update", {"mergeKey": "id"}), ("complete", {})):
        warehouse.create("id int, count bigint", "VALUES (2, 0)", table=mode + "d_counts")
        run(counts, mode, tmp_path / mode, dbtable=mode + "d_counts", **options)
        assert warehouse.rows(f"SELECT * FROM {mode}d_counts ORDER BY id") == [(1, 1), (2, 2)]
    warehouse.wait_until_left_alone()
