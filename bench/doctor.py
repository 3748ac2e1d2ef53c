"""Times caravan doctor on many tables."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench import report
from harness.citus import citus_bin, citus_cluster
from harness.greenplum import greenplum_cluster, greenplum_home
from harness.postgres import Database, environment_bin, postgres_server

TABLES = {"postgres": 10_000, "greenplum": 10_000, "citus": 10_000}
TARGET_SECONDS = 10
DISTRIBUTE = "SELECT create_distributed_table(%s, 'id', shard_count => 8)"
DISTRIBUTED_SHARE = 8  # One in so many, since Citus is slow to make them.
COLUMNS = "g AS id, g % 3 AS kind, now() AS made, g / 7.0::float8 AS amount"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--server", nargs="+", choices=TABLES, default=list(TABLES))


@contextmanager
def database_on(kind: str) -> Iterator[Database | None]:
    """None if that kind of server is not installed."""
    if kind == "postgres":
        with postgres_server(environment_bin()) as server:
            yield server.database()
    elif kind == "greenplum" and (home := greenplum_home()):
        with greenplum_cluster(home) as greenplum:
            yield greenplum.database()
    elif kind == "citus" and (programs := citus_bin()):
        with citus_cluster(programs) as citus, citus.fresh_database() as database:
            yield database
    else:
        yield None


def make_tables(database: Database, kind: str, count: int) -> None:
    """Each has a few rows on every segment or in every shard, and statistics."""
    spread = "DISTRIBUTED BY (id)" if kind == "greenplum" else ""
    with database.connect() as session:
        for first in range(0, count, 100):
            with session.transaction():
                for n in range(first, min(first + 100, count)):
                    rows = f"SELECT {COLUMNS} FROM generate_series(1, 50) g"
                    if kind == "citus" and n % DISTRIBUTED_SHARE == 0:
                        session.execute(f"CREATE TABLE t{n} AS {rows} LIMIT 0")
                        session.execute(DISTRIBUTE, [f"t{n}"])
                        session.execute(f"INSERT INTO t{n} {rows}")
                    else:
                        session.execute(f"CREATE TABLE t{n} AS {rows} {spread}")
                    if kind != "greenplum":  # Which analyses a new table by itself.
                        session.execute(f"ANALYZE t{n}")


def examine(database: Database, *options: str) -> tuple[float, str]:
    """The seconds that the whole process takes, and its slowest check."""
    start = time.perf_counter()
    command = ["caravan", "doctor", database.url, "--json", "--quiet", *options]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
    seconds = time.perf_counter() - start
    checks = json.loads(output)["checks"]
    if failed := [check for check in checks if check["status"] == "failed"]:
        sys.exit(f"error: some checks did not run: {failed}")
    slowest = max(checks, key=lambda check: check["seconds"])
    return seconds, f"{slowest['check']}, {slowest['seconds']:.2f} s"


def run(options: argparse.Namespace) -> None:
    rows = []
    for kind in options.server:
        count = round(TABLES[kind] * options.scale)
        with database_on(kind) as database:
            if database is None:
                continue
            print(f"making {count:,} tables on {kind}", file=sys.stderr)
            make_tables(database, kind, count)
            for judged, flags in (("none", []), ("all", ["--min-size", "1"])):
                runs = [examine(database, *flags) for _ in range(options.runs)]
                wall = statistics.median(seconds for seconds, _ in runs)
                rows.append(
                    {
                        "Server": kind,
                        "Tables": f"{count:,}",
                        "Over --min-size": judged,
                        "Wall, s": f"{wall:.2f}",
                        "Slowest check": runs[-1][1],
                        f"Under {TARGET_SECONDS} s": report.verdict(wall < TARGET_SECONDS),
                    }
                )
    report.print_table("caravan doctor", rows)
