"""Every job on tables of awkward shapes, at two sizes, beside PostgreSQL's own tools."""

import argparse
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import boto3
from pyspark.sql import DataFrame, SparkSession

from bench import THREADS, report, spark
from bench.copy import PSQL, SERVER_SETTINGS, add_choices
from bench.race import CaravanError, Contender, Result, caravan, shell_peer, time_once
from bench.store import checksum
from harness.minio import minio_server
from harness.postgres import (
    HOST,
    LOGICAL_SETTINGS,
    Database,
    Server,
    environment_bin,
    postgres_server,
)
from harness.proxy import proxy_to
from harness.service import configuration, mirror, serving

LATENCY_SECONDS = 0.05
GROWTH = 10
SETTINGS = {**SERVER_SETTINGS, **LOGICAL_SETTINGS, "max_locks_per_transaction": 1024}


def table(columns: str, key: str = "i") -> Callable[[int], list[str]]:
    """Every shape is a table `t`, with a key `id` and a number `n` that counts its rows."""
    return lambda rows: [
        f"CREATE TABLE t AS SELECT {key} id, i n, {columns} FROM generate_series(1, {rows}) i",
        "ALTER TABLE t ADD PRIMARY KEY (id)",
    ]


def partitioned(count: int) -> list[str]:
    return [
        "CREATE TABLE t (id int PRIMARY KEY, n int, a text) PARTITION BY RANGE (id)",
        *(
            f"CREATE TABLE p{i} PARTITION OF t FOR VALUES FROM ({i * 20}) TO ({i * 20 + 20})"
            for i in range(count)
        ),
        f"INSERT INTO t SELECT i, i + 1, md5(i::text) FROM generate_series(0, {count * 20 - 1}) i",
    ]


PLAIN = "md5(i::text) AS a, (i / 7.0)::numeric(12, 2) AS b, to_timestamp(i) AS c"
# 100 MB of text that does not compress to nothing.
HUGE = "(SELECT repeat(string_agg(md5(i || '-' || j), ''), 100) FROM generate_series(1, 31250) j)"
# The SQL for a size, and the larger of the two sizes.
SHAPES: dict[str, tuple[Callable[[int], list[str]], int]] = {
    "tiny": (table(PLAIN), 100),
    "columns": (table(", ".join(f"i % {c + 2} AS c{c}" for c in range(998))), 20_000),
    "values": (table(f"{HUGE} AS a"), 10),
    "nulls": (
        table(", ".join(f"CASE i % 100 WHEN {c} THEN i::text END AS c{c}" for c in range(100))),
        500_000,
    ),
    "partitions": (partitioned, 10_000),
    "uuid": (table(PLAIN, "md5(i::text)::uuid"), 1_000_000),
    "text": (table(PLAIN, "'customer/' || md5(i::text)"), 1_000_000),
}


Work = Callable[[], object]


def time_call(work: Work) -> Result:
    start = time.perf_counter()
    work()
    return Result([time.perf_counter() - start])


@dataclass
class Round:
    """One shape at one size. Each step times a job, and then the peer if there is one."""

    server: Server
    source: Database
    folder: Path
    place: str  # For Caravan's files and stores.
    results: dict[str, tuple[Result, Result | None]] = field(default_factory=dict)

    def step(self, job: str, ours: Contender, peer: Contender | None = None) -> None:
        result = time_once(ours)
        if result.problem:
            raise CaravanError(f"{job}: {result.problem}")
        self.results[job] = result, time_once(peer) if peer else None

    def clock(self, job: str, ours: Work, peer: Work | None = None) -> None:
        """For what is not a process of its own."""
        self.results[job] = time_call(ours), time_call(peer) if peer else None

    @contextmanager
    def target(self, with_table: bool = False) -> Iterator[Database]:
        """An empty database, which must end up with the source's rows."""
        with self.server.fresh_database() as database:
            if with_table:
                script = f'pg_dump -s "$1" | {PSQL} -1 "$2"'
                time_once(shell_peer("its table", script, self.source, database))
            yield database
            if checksum(database, "t") != checksum(self.source, "t"):
                raise CaravanError("wrong rows")

    def change(self) -> None:
        self.source.run("UPDATE t SET n = n + 1 WHERE n % 100 = 1")


def files(round: Round) -> None:
    source, text = round.source, round.folder / "t.text"
    out = shell_peer("psql", f'{PSQL} "$1" -c "COPY (TABLE t) TO STDOUT" >"$2"', source, text)
    for suffix in ("parquet", "csv", "jsonl"):
        path = f"{round.place}/t.{suffix}"
        round.step(f"To {suffix}", caravan("copy", source, path, "--table", "t"), out)
        with round.target(with_table=True) as ours, round.target(with_table=True) as theirs:
            script = f'{PSQL} "$1" -c "COPY t FROM STDIN" -c "ANALYZE t" <"$2"'
            load = shell_peer("psql", script, theirs, text)
            job = caravan("copy", path, ours, "--into", "t", "--mode", "append")
            round.step(f"From {suffix}", job, load)


def tables(round: Round) -> None:
    source = round.source
    with round.target() as ours, round.target() as theirs:
        pipe = shell_peer("pg_dump | psql", f'pg_dump "$1" | {PSQL} "$2"', source, theirs)
        round.step("Table to table", caravan("copy", source, ours, "--table", "t"), pipe)
        round.step("Verify", caravan("verify", source, ours, "--table", "t"))
        round.step("Merge", caravan("copy", source, ours, "--table", "t", "--mode", "merge"))


def store(round: Round) -> None:
    source, path, dump = round.source, f"{round.place}/store", round.folder / "dump"
    jobs = f"--jobs={THREADS}"
    backup = caravan("backup", source, path)
    round.step("Backup", backup, Contender("pg_dump", ["pg_dump", "-Fd", jobs, "-f", dump, source]))
    with round.target() as ours:
        restore = caravan("restore", path, ours)
        with round.target() as theirs:
            peer = Contender("pg_restore", ["pg_restore", jobs, "-d", theirs, dump])
            round.step("Restore", restore, peer)
        round.change()
        round.step("Backup of 1% changed", backup)
        round.step("Its restore", restore)


def replicate(round: Round) -> None:
    with round.target() as ours:
        options = ["--store", f"{round.place}/stream", "--slot", "shapes", "--until-caught-up"]
        catch_up = caravan("replicate", round.source, ours, *options)
        round.step("Replicate, from nothing", catch_up)
        round.change()
        round.step("Replicate 1% changed", catch_up)
    round.source.run("SELECT pg_drop_replication_slot('shapes')")


def service(round: Round) -> None:
    with round.target() as ours:
        places = {"etl": round.source, "store": f"{round.place}/served", "standby": ours}
        with serving(round.folder, configuration(places, mirror(["standby"]))) as running:

            def deliver() -> None:
                running.wait(running.submit("t"), timeout=600)

            round.clock("An event, from nothing", deliver)
            round.change()
            round.clock("An event, 1% changed", deliver)


def frames(round: Round) -> None:
    """JDBC has two ranges of `n`, and rewrites its inserts."""
    session, last = SparkSession.active(), round.source.value("SELECT max(n) FROM t")
    ranges = {"partitionColumn": "n", "lowerBound": 1, "upperBound": last, "numPartitions": THREADS}
    # A batch of the largest rows would not fit in memory.
    batch = 1 if last < 100 else spark.BATCH

    def read(source: str, **options: Any) -> DataFrame:
        reader = session.read.format(source).options(dbtable="t", **options)
        return reader.load(url=spark.jdbc_url(round.source))

    def discard(frame: DataFrame) -> None:
        frame.write.format("noop").mode("append").save()

    round.clock(
        "Spark reads",
        lambda: discard(read("caravan")),
        lambda: discard(read("jdbc", fetchsize=batch, **ranges)),
    )
    path = str(round.folder / "frame")
    read("caravan").write.parquet(path)

    def write(source: str, database: Database) -> None:
        writer = session.read.parquet(path).repartition(THREADS).write.format(source).mode("append")
        url = f"{spark.jdbc_url(database, tuned=True)}&stringtype=unspecified"
        writer.save(url=database.url if source == "caravan" else url, dbtable="t", batchsize=batch)

    with round.target(with_table=True) as ours, round.target(with_table=True) as theirs:
        round.clock("Spark writes", lambda: write("caravan", ours), lambda: write("jdbc", theirs))


WORK = {work.__name__: work for work in (files, tables, store, replicate, service, frames)}


@contextmanager
def distant_bucket() -> Iterator[str]:
    with minio_server() as minio, proxy_to(minio.port) as proxy:
        os.environ.update(
            AWS_EC2_METADATA_DISABLED="true",
            AWS_ENDPOINT_URL=f"http://{HOST}:{proxy.port}",
            AWS_ACCESS_KEY_ID=minio.key,
            AWS_SECRET_ACCESS_KEY=minio.secret,
            AWS_REGION=minio.region,
        )
        boto3.client("s3", region_name=minio.region).create_bucket(Bucket="shapes")
        proxy.latency = LATENCY_SECONDS
        yield "s3://shapes"


def measure(server: Server, sql: list[str], bucket: str, options: argparse.Namespace) -> Round:
    with server.fresh_database() as source, tempfile.TemporaryDirectory() as folder:
        with source.connect() as connection:
            for statement in [*sql, "VACUUM ANALYZE"]:
                connection.execute(statement)
        round = Round(
            server, source, Path(folder), f"{bucket}/{uuid.uuid4()}" if bucket else folder
        )
        for work in options.work:
            WORK[work](round)
        return round


def row(job: str, small: Result, large: Result, peer: Result | None) -> dict[str, str]:
    cells = {
        "Job": job,
        "A tenth, s": f"{small.wall:.2f}",
        "All, s": f"{large.wall:.2f}",
    }
    if large.peak_mib:
        cells["Peak, MiB"] = f"{small.peak_mib:.0f}; {large.peak_mib:.0f}"
    if peer and not peer.problem:
        cells |= {"Peer, s": f"{peer.wall:.2f}", "Ratio": f"{peer.wall / large.wall:.2f}"}
    return cells


def add_options(parser: argparse.ArgumentParser) -> None:
    add_choices(parser, shape=[*SHAPES], work=[*WORK])
    parser.add_argument("--distant", action="store_true", help="use S3, with 50 ms of delay")


def run(options: argparse.Namespace) -> None:
    with postgres_server(environment_bin(), SETTINGS) as server, ExitStack() as stack:
        bucket = stack.enter_context(distant_bucket()) if options.distant else ""
        if "frames" in options.work:
            stack.enter_context(spark.session())
        for name in options.shape:
            sql, size = SHAPES[name]
            size = max(int(size * options.scale), 1)
            small, large = (
                measure(server, sql(each), bucket, options).results
                for each in (max(size // GROWTH, 1), size)
            )
            rows = [row(job, small[job][0], *large[job]) for job in large]
            report.print_table(f"{name}: {size:,}", rows)
