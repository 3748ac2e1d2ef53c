"""Every job on tables of awkward shapes, at two sizes, beside its floor and a peer."""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import boto3

from bench import report, spark
from bench.copy import SERVER_SETTINGS, add_choices
from bench.race import Result
from bench.shape_jobs import BUCKET, FORMATS, WORK, Round, Timing
from harness.minio import minio_server
from harness.postgres import HOST, LOGICAL_SETTINGS, Server, environment_bin, postgres_server
from harness.proxy import proxy_to

LATENCY_SECONDS = 0.05
GROWTH = 10
SETTINGS = {**SERVER_SETTINGS, **LOGICAL_SETTINGS, "max_locks_per_transaction": 1024}


def table(columns: str, key: str = "i") -> Callable[[int], list[str]]:
    return lambda rows: [
        f"CREATE TABLE t AS SELECT {key} id, i n, {columns} FROM generate_series(1, {rows}) i",
        "ALTER TABLE t ADD PRIMARY KEY (id)",
    ]


def partitioned(count: int) -> list[str]:
    """In two levels, since adding a partition costs the server time for each of its siblings."""
    rows, siblings = 20, 100

    def partition(name: str, parent: str, first: int, size: int) -> str:
        bounds = f"FROM ({first * rows}) TO ({(first + size) * rows})"
        return f"CREATE TABLE {name} PARTITION OF {parent} FOR VALUES {bounds}"

    cut = " PARTITION BY RANGE (id)"
    return [
        "CREATE TABLE t (id int PRIMARY KEY, n int, a text)" + cut,
        *(partition(f"g{i}", "t", i, siblings) + cut for i in range(0, count, siblings)),
        *(partition(f"p{i}", f"g{i - i % siblings}", i, 1) for i in range(count)),
        f"INSERT INTO t SELECT i - 1, i, md5(i::text) FROM generate_series(1, {count * rows}) i",
    ]


PLAIN = "md5(i::text) AS a, (i / 7.0)::numeric(12, 2) AS b, to_timestamp(i) AS c"
# 100 MB of text that does not compress to nothing.
HUGE = "(SELECT repeat(string_agg(md5(i || '-' || j), ''), 100) FROM generate_series(1, 31250) j)"
# The SQL for a size, and the larger of the two sizes.
SHAPES: dict[str, tuple[Callable[[int], list[str]], int]] = {
    "tiny": (table(PLAIN), 100),
    "long": (table("i::text AS a"), 60_000_000),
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


@contextmanager
def distant_bucket() -> Iterator[None]:
    with minio_server() as minio, proxy_to(minio.port) as proxy:
        os.environ.update(
            AWS_EC2_METADATA_DISABLED="true",
            AWS_ENDPOINT_URL=f"http://{HOST}:{proxy.port}",
            AWS_ACCESS_KEY_ID=minio.key,
            AWS_SECRET_ACCESS_KEY=minio.secret,
            AWS_REGION=minio.region,
        )
        boto3.client("s3", region_name=minio.region).create_bucket(Bucket=BUCKET)
        proxy.latency = LATENCY_SECONDS
        yield


def measure(
    server: Server, sql: list[str], options: argparse.Namespace, with_peers: bool
) -> dict[str, Timing]:
    with ExitStack() as stack:
        source = stack.enter_context(server.fresh_database())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with source.connect() as connection:
            for statement in [*sql, "VACUUM ANALYZE"]:
                connection.execute(statement)
        round = Round(server, source, folder, options.distant, options.format, with_peers, stack)
        for work in options.work:
            WORK[work](round)
        return round.timings


def row(job: str, small: Result, large: Timing) -> dict[str, str]:
    ours = large.ours
    cells = {"Job": job, "A tenth, s": f"{small.wall:.2f}", "All, s": f"{ours.wall:.2f}"}
    if ours.peak_mib:
        cells["Peak, MiB"] = f"{small.peak_mib:.0f}; {ours.peak_mib:.0f}"
    for name, other in (("Floor", large.floor), ("Peer", large.peer)):
        if other:
            cells[f"{name} over Caravan"] = other.problem or f"{other.wall / ours.wall:.2f}"
    return cells


def add_options(parser: argparse.ArgumentParser) -> None:
    add_choices(parser, shape=[*SHAPES], work=[*WORK], format=FORMATS)
    parser.add_argument("--distant", action="store_true", help="use S3, with 50 ms of delay")


def run(options: argparse.Namespace) -> None:
    with postgres_server(environment_bin(), SETTINGS) as server, ExitStack() as stack:
        if options.distant:
            stack.enter_context(distant_bucket())
        if "frames" in options.work:
            stack.enter_context(spark.session("12g"))  # Spark copies a huge value many times.
        for name in options.shape:
            sql, size = SHAPES[name]
            size = max(int(size * options.scale), 1)
            small = measure(server, sql(max(size // GROWTH, 1)), options, with_peers=False)
            large = measure(server, sql(size), options, with_peers=options.only != ["caravan"])
            rows = [row(job, small[job].ours, timing) for job, timing in large.items()]
            report.print_table(f"{name}: {size:,}", rows)
