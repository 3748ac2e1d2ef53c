"""The Spark connector on PostgreSQL and the Greenplum in GPHOME, beside Spark's JDBC source."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from pyspark.sql import DataFrame, SparkSession

from bench import THREADS, copy, greenplum, report
from bench.datasets import Dataset, lineitem
from bench.race import CARAVAN, CaravanError
from harness.greenplum import greenplum_cluster, greenplum_home
from harness.maven import classpath
from harness.postgres import Database, environment_bin, postgres_server
from harness.spark import connector_jar, spark_session

DRIVER = "org.postgresql:postgresql:42.7.13"
DEFAULTS, TUNED, APPENDING = "JDBC", "JDBC, tuned", f"{CARAVAN}, into a table that exists"
BY_PAGES = f"{CARAVAN}, route=pages"
BY_HAND = "JDBC, cut by page or segment"
BATCH = "10000"  # Even at its defaults: without a fetch size, JDBC holds all the rows in memory.
WARM_UP_ROWS = 100_000


@dataclass(frozen=True)
class Server:
    name: str
    database: Database
    storage: str  # Follows the columns of a table.
    halves: Callable[[str], list[str]]  # The conditions that cut a table best for JDBC.
    write_shares: Mapping[str, float]  # Of the rows, for the peers that are too slow for all.
    targets: Mapping[str, Mapping[str, float]]  # By work and peer.
    has_pages: bool = False


def jdbc_url(database: Database, tuned: bool = False) -> str:
    place = database.url.replace("postgres@", "")
    return f"jdbc:{place}?user=postgres&reWriteBatchedInserts={tuned}"


@dataclass(frozen=True)
class Contender:
    name: str
    rows: int
    prepare: Callable[[], object]  # Not timed, and neither is the check.
    work: Callable[[], object]
    is_right: Callable[[], bool]


@contextmanager
def on_postgres() -> Iterator[Server]:
    with postgres_server(environment_bin(), copy.SERVER_SETTINGS) as server:
        database = server.database()

        def halves(table: str) -> list[str]:
            middle = database.value(f"SELECT pg_relation_size('{table}') / 8192 / 2")
            return [f"ctid < '({middle},0)'", f"ctid >= '({middle},0)'"]

        targets = {"read": {TUNED: 2.0, BY_HAND: 2.0}, "write": {TUNED: 2.5}}
        shares = {DEFAULTS: 1 / 6, TUNED: 1 / 4}
        yield Server("PostgreSQL", database, "", halves, shares, targets, has_pages=True)


@contextmanager
def on_greenplum(home: Path) -> Iterator[Server]:
    with greenplum_cluster(home, THREADS, settings=greenplum.SERVER_SETTINGS) as cluster:
        yield Server(
            "Greenplum",
            cluster.database(),
            f"WITH ({greenplum.STORAGE}) DISTRIBUTED BY (l_orderkey)",
            lambda _: [f"gp_segment_id = {segment}" for segment in range(THREADS)],
            {DEFAULTS: 1 / 300, TUNED: 1 / 24},
            {"read": {TUNED: 2.5, BY_HAND: 2.5, DEFAULTS: 4}, "write": {TUNED: 10, DEFAULTS: 50}},
        )


def readers(spark: SparkSession, server: Server, data: Dataset) -> list[Contender]:
    """Every value becomes one of Spark's rows, and is then thrown away."""
    table, properties = data.name, {"fetchsize": BATCH}
    server.database.run(f"DROP TABLE IF EXISTS {table}")
    data.load(server.database, f"{data.create_sql()} {server.storage}")
    last_key = server.database.value(f"SELECT max(l_orderkey) FROM {table}")
    frames: dict[str, Callable[[], DataFrame]] = {
        CARAVAN: lambda: spark.read.format("caravan").load(url=server.database.url, dbtable=table),
        DEFAULTS: lambda: spark.read.jdbc(jdbc_url(server.database), table, properties=properties),
        TUNED: lambda: spark.read.jdbc(
            jdbc_url(server.database),
            table,
            "l_orderkey",
            1,
            last_key,
            THREADS,
            properties=properties,
        ),
        BY_HAND: lambda: spark.read.jdbc(
            jdbc_url(server.database), table, predicates=server.halves(table), properties=properties
        ),
    }
    if server.has_pages:
        server.database.run("CREATE EXTENSION IF NOT EXISTS pageinspect")
        frames[BY_PAGES] = lambda: spark.read.format("caravan").load(
            url=server.database.url, dbtable=table, route="pages"
        )

    def checksum(frame: DataFrame) -> object:
        return frame.selectExpr("count(*)", "sum(hash(*))").first()

    source = spark.read.parquet(str(data.parquet))
    rows = source.count()
    # A check is another whole read, so the slow peers have one only on few rows.
    checked = (
        frames if rows <= WARM_UP_ROWS else [name for name in frames if name.startswith(CARAVAN)]
    )
    wrong = [name for name in checked if checksum(frames[name]()) != checksum(source)]

    def contender(name: str) -> Contender:
        def work() -> None:
            frames[name]().write.format("noop").mode("append").save()

        return Contender(name, rows, lambda: None, work, lambda: name not in wrong)

    return [contender(name) for name in frames]


def writers(spark: SparkSession, server: Server, data: Dataset) -> list[Contender]:
    """From Parquet, as two partitions."""
    database = server.database
    whole = spark.read.parquet(str(data.parquet))
    last_key = whole.selectExpr("max(l_orderkey)").collect()[0][0]
    sums = ["count(*)"] + [
        {"text": f"sum(length({name}))", "date": f"sum(extract(day FROM {name}))"}.get(
            type, f"sum({name})"
        )
        for name, type in data.columns.items()
    ]

    def contender(name: str) -> Contender:
        frame = whole.coalesce(THREADS)
        if share := server.write_shares.get(name):
            # The two ends of the file, so that the rest is skipped and both tasks have rows.
            each = last_key * share / 2
            ends = f"l_orderkey <= {int(each)}", f"l_orderkey > {int(last_key - each)}"
            frame = whole.where(ends[0]).coalesce(1).union(whole.where(ends[1]).coalesce(1))
        expected = tuple(frame.selectExpr(*sums).collect()[0])

        def prepare() -> None:
            database.run("DROP TABLE IF EXISTS written")
            if name == APPENDING:
                database.run(
                    f"{data.create_sql().replace(data.name, 'written', 1)} {server.storage}"
                )
            database.run("CHECKPOINT")

        def work() -> None:
            options = {
                "dbtable": "written",
                "createTableOptions": server.storage,
                "batchsize": BATCH,
            }
            source = "jdbc" if name in (DEFAULTS, TUNED) else "caravan"
            writer = frame.write.format(source).options(
                url=jdbc_url(database, name == TUNED), **options
            )
            writer.mode("append").save()

        def is_right() -> bool:
            return database.rows(f"SELECT {', '.join(sums)} FROM written") == [expected]

        return Contender(name, expected[0], prepare, work, is_right)

    return [contender(name) for name in (CARAVAN, APPENDING, DEFAULTS, TUNED)]


WORK = {"read": readers, "write": writers}


def race(contenders: Sequence[Contender], runs: int) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    for run in range(runs):
        first = run % len(contenders)  # Nobody always runs first.
        for contender in [*contenders[first:], *contenders[:first]]:
            contender.prepare()
            start = time.perf_counter()
            contender.work()
            seconds[contender.name].append(time.perf_counter() - start)
            print(f"  {contender.name}: {seconds[contender.name][-1]:.2f} s", file=sys.stderr)
            if not contender.is_right():
                raise CaravanError(f"{contender.name}: wrong rows")
    return seconds


def measure(spark: SparkSession, server: Server, work: str, options: argparse.Namespace) -> None:
    def chosen(data: Dataset) -> list[Contender]:
        return [
            contender
            for contender in WORK[work](spark, server, data)
            if options.only is None
            or contender.name == CARAVAN
            or any(word.lower() in contender.name.lower() for word in options.only)
        ]

    data = lineitem(options.scale)
    race(chosen(data.first(WARM_UP_ROWS)), runs=1)
    contenders = chosen(data)
    seconds = race(contenders, options.runs)
    rates = {each.name: each.rows / median(seconds[each.name]) for each in contenders}
    title = f"Spark: {work}, {server.name}"
    rows = [
        {
            "Contender": each.name,
            "Rows": f"{each.rows:,}",
            "Wall, s": f"{median(seconds[each.name]):.2f}",
            "Range": f"{min(seconds[each.name]):.2f}-{max(seconds[each.name]):.2f}",
            "Rows/s": f"{rates[each.name]:,.0f}",
        }
        for each in contenders
    ]
    report.print_table(title, rows)
    verdicts = [
        {
            "Contender": name,
            "Peer": peer,
            "Times its rows/s": f"{rate / rates[peer]:.2f}",
            "Needed": f"{needed:g}",
            "Result": report.verdict(rate / rates[peer] >= needed),
        }
        for name, rate in rates.items()
        for peer, needed in server.targets[work].items()
        if name.startswith(CARAVAN) and peer in rates
    ]
    report.print_table(f"{title}: targets", verdicts)


def add_options(parser: argparse.ArgumentParser) -> None:
    copy.add_choices(parser, work=[*WORK], server=["postgres", "greenplum"])


def session(memory: str = "4g") -> AbstractContextManager[SparkSession]:
    """With the connector and the JDBC driver."""
    settings = {
        "spark.jars": str(connector_jar()),
        "spark.driver.extraClassPath": classpath([DRIVER]),
        "spark.driver.memory": memory,
    }
    return spark_session(settings=settings, cores=THREADS)


def run(options: argparse.Namespace) -> None:
    with session() as spark:
        print(f"\nSpark {spark.version}, local[{THREADS}]; medians of {options.runs} runs.")
        servers = [on_postgres()] if "postgres" in options.server else []
        if "greenplum" in options.server and (home := greenplum_home()):
            servers.append(on_greenplum(home))
        elif "greenplum" in options.server:
            print("\nGreenplum was not measured: name its installation in GPHOME.")
        for starting in servers:
            with starting as server:
                for work in options.work:
                    measure(spark, server, work, options)
