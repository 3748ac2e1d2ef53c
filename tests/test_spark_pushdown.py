"""Whatever is pushed down gives what Spark gives by itself."""

# ruff: noqa: F401, F811

import random
from itertools import chain

import pytest
from pyspark.sql import functions as f
from spark_fixtures import plan_of, read, spark, warehouse

TEXTS = ["", "a", "A", "a ", "ab", "B", "a%", "a_", "a\\", "it's", "é", "\uffff", "😀"]
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
FLOATS = ["0.0", "-0.0", "0.1", "1e30", "NaN", "Infinity", "-Infinity"]
MOMENTS = ["0001-01-01", "1582-10-10 12:00:00", "1969-12-31 23:59:59.999999", "2024-03-31 02:30:00"]

# By column: its type on the server and in Spark, and the values that rows and filters draw from.
COLUMNS = {
    "flag": ("boolean", "boolean", ["true", "false"]),
    "small": ("smallint", "smallint", ["-32768", "0", "32767"]),
    "big": ("bigint", "bigint", ["-9007199254740993", "0", "9007199254740992", "9007199254740993"]),
    "single": ("real", "float", FLOATS),
    "twice": ("float8", "double", [*FLOATS, "0.30000000000000004"]),
    "price": ("numeric(6,2)", "decimal(6,2)", ["-0.01", "0", "1.5", "9999.99"]),
    "day": ("date", "date", ["0001-01-01", "1582-10-10", "1969-12-31", "9999-12-31"]),
    "local": ("timestamp", "timestamp_ntz", MOMENTS),
    "zoned": ("timestamptz", "timestamp", MOMENTS),
    "plain": ("text", "string", TEXTS),
    "blind": ("text COLLATE blind", "string", TEXTS),
    "short": ("varchar(4)", "string", TEXTS),
    "padded": ("char(4)", "string", [*TEXTS, "a   "]),
    "mood": ("mood", "string", ["sad", "ok", "Happy"]),
    "token": ("uuid", "string", [UUID, UUID.upper(), UUID.replace("a0", "0a")]),
    "bytes": ("bytea", "binary", ["", "a", "é", "ab"]),
    "loose": ("numeric", "string", ["1.0", "1.00", "10", "9"]),
}


@pytest.fixture
def awkward(spark, warehouse):
    """Spark interprets meanwhile, since compiling so many expressions takes far longer."""
    if warehouse.kind != "greenplum":  # Which has no ICU.
        collation = "(provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
    else:
        collation = 'FROM "POSIX"'
    warehouse.run(f"CREATE COLLATION blind {collation}")
    warehouse.run("CREATE TYPE mood AS ENUM ('sad', 'ok', 'Happy')")
    warehouse.create("id int, " + ", ".join(f"{c} {kind}" for c, (kind, _, _) in COLUMNS.items()))
    chance = random.Random(1)
    cells = [
        [id, *(chance.choice([*values, None]) for _, _, values in COLUMNS.values())]
        for id in range(80)
    ]
    row = f"({', '.join(['%s'] * len(cells[0]))})"
    warehouse.run(f"INSERT INTO t VALUES {', '.join([row] * len(cells))}", [*chain(*cells)])
    settings = {
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    }
    for name, value in settings.items():
        spark.conf.set(name, value)
    yield warehouse
    for name in settings:
        spark.conf.unset(name)


def atoms(chance, name):
    """Each kind of filter on one column."""
    _, kind, values = COLUMNS[name]
    column = f.col(name)

    def value():
        return f.lit(chance.choice(values)).cast(kind)

    yield from (column == value(), column != value(), column.eqNullSafe(value()))
    yield from (column < value(), column <= value(), column > value(), value() <= column)
    yield from (column.isNull(), column.isNotNull())
    if kind not in ("float", "double"):
        yield column.isin(value(), value(), value())
    if kind == "string":
        yield from (column.startswith(value()), column.endswith(value()), column.contains(value()))


def test_filters_choose_the_rows_that_spark_does(spark, awkward):
    """One scan tries many filters, each on a copy of the rows that is its alone."""
    chance = random.Random(2)
    simple = [atom for name in COLUMNS if name != "loose" for atom in atoms(chance, name)]
    simple += [f.col("plain") < f.col("short"), f.col("plain").eqNullSafe(f.col("blind"))]
    a, b, c = ([chance.choice(simple) for _ in range(20)] for _ in range(3))
    filters = simple + [~atom for atom in chance.sample(simple, 40)]
    filters += [~(x & y) | z for x, y, z in zip(a, b, c, strict=True)]
    awkward.run("ALTER TABLE t ADD trial int")
    columns = ", ".join(["id", *COLUMNS])
    trials = f"generate_series(0, {len(filters) - 1}) trial_number"
    awkward.run(f"INSERT INTO t SELECT {columns}, trial_number FROM t, {trials}")

    def any_of(conditions):
        half = len(conditions) // 2
        return any_of(conditions[:half]) | any_of(conditions[half:]) if half else conditions[0]

    condition = any_of([(f.col("trial") == i) & each for i, each in enumerate(filters)])
    pushed, unpushed = (
        read(spark, awkward, pushDownPredicate=push).where(condition).select("trial", "id")
        for push in (True, False)
    )
    assert "Filter (" not in plan_of(pushed).split("BatchScan")[0]
    assert "Filter (" in plan_of(unpushed).split("BatchScan")[0]
    found, expected = set(pushed.collect()), set(unpushed.collect())
    assert {str(filters[row.trial]) for row in found ^ expected} == set()
    assert len({row.trial for row in found}) > len(filters) * 0.8


def test_filters_that_would_differ_stay_with_spark(spark, awkward):
    awkward.run("CREATE TYPE pair AS (a int, b int)")
    awkward.run("ALTER TABLE t ADD nulls pair DEFAULT ROW(NULL, NULL)")
    frame = read(spark, awkward)
    for condition in (
        "loose > '10'",
        "nulls IS NULL",
        "plain = 'a\\u0000'",
        "plain > CAST(x'ff' AS STRING)",
        "twice IN (0.0D, 0.1D)",
        "twice > 4.9E-324D",
        "day > DATE'-5000-01-01'",
        "big + 1 > 0",
    ):
        above = plan_of(frame.where(condition)).split("BatchScan")[0]
        assert "Filter" in above, condition


def test_aggregates_are_those_of_spark(spark, awkward):
    ordered = [name for name in COLUMNS if name not in ("bytes", "loose")]
    totals = [f"{function}({name})" for name in ordered for function in ("min", "max")]
    totals += [f"count({name})" for name in COLUMNS] + ["count(*)"]
    totals += ["sum(small)", "sum(big)", "sum(price)"]

    def outcome(push, condition, groups, wanted):
        read(spark, awkward, pushDownAggregate=push).createOrReplaceTempView("t")
        grouping = f"GROUP BY {', '.join(groups)}" if groups else ""
        frame = spark.sql(
            f"SELECT {', '.join(groups + wanted)} FROM t WHERE {condition} {grouping}"
        )
        spelled = frame.toDF(*(f"c{i}" for i in range(len(groups + wanted)))).selectExpr(
            "string(struct(*))"
        )
        # Either zero may be the least or the greatest.
        rows = sorted(text.replace(" -0.0,", " 0.0,") for (text,) in spelled.collect())
        assert ("Aggregate(" not in plan_of(spelled)) == push
        return frame.dtypes, rows

    few = ["count(*)", "count(DISTINCT blind)", "sum(price)", "min(plain)"]
    for case in (("id > 9", ["blind", "flag"], totals), ("id < 0", [], few), ("true", [], few)):
        assert outcome(True, *case) == outcome(False, *case)


def test_counts_and_limits_move_few_rows(spark, warehouse):
    warehouse.create_numbers(1000)
    frame = read(spark, warehouse, numPartitions=3)
    counted = frame.where("n > 3").groupBy().count()
    assert "PushedAggregates: [COUNT(*)]" in plan_of(counted)
    assert counted.first()[0] == warehouse.value("SELECT count(*) FROM t WHERE n > 3")
    assert read(spark, warehouse, pushDownAggregate=False).count() == 1000
    assert "PushedLimit: 5" in plan_of(frame.limit(5))
    assert len(frame.limit(5).collect()) == frame.limit(5).count() == 5


def test_sums_and_averages_do_not_overflow_where_sparks_would_not(spark, warehouse):
    rows = f"SELECT i, {2**31 - 1}, {2**62}, 0.1 FROM generate_series(1, 4) i"
    warehouse.create("id int, n int, big bigint, share real", rows)
    frame = read(spark, warehouse)
    assert tuple(frame.agg(f.sum("n"), f.sum("share")).first()) == (
        4 * (2**31 - 1),
        4 * 0.10000000149011612,
    )
    assert frame.agg(f.avg("big")).first()[0] == 2**62
    with pytest.raises(Exception, match=r"(?s)out of range.*pushDownAggregate=false"):
        frame.agg(f.sum("big")).first()
    spark.conf.set("spark.sql.ansi.enabled", "false")
    try:
        assert tuple(frame.agg(f.sum("big"), f.try_sum("big")).first()) == (0, None)
    finally:
        spark.conf.unset("spark.sql.ansi.enabled")


def test_many_groups_are_left_to_spark_unless_statistics_say_few(spark, warehouse):
    warehouse.run(
        "CREATE UNLOGGED TABLE t WITH (autovacuum_enabled = off) AS"
        " SELECT i % 3 AS n FROM generate_series(1, 1100000) i"
    )
    assert "PushedGroupBy" not in plan_of(read(spark, warehouse).groupBy("n").count())
    warehouse.run("ANALYZE t")
    assert "PushedGroupBy" in plan_of(read(spark, warehouse).groupBy("n").count())
