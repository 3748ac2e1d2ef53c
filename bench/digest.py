"""caravan digest on logs that real servers wrote, repeated to 300 MB each."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psycopg
import pyarrow as pa

from bench import report
from bench.race import CaravanError, time_caravan
from harness import tpcds
from harness.greenplum import greenplum_cluster, greenplum_home
from harness.logs import LOGGING, POSTGRES_LOGGING, Recording
from harness.postgres import Database, environment_bin, postgres_server

BYTES = 300e6
TARGET = 100e6  # Bytes a second.
EVERY_STATEMENT = "SET log_min_duration_statement = 0"


@dataclass(frozen=True)
class Log:
    name: str
    ending: str
    text: bytes
    calls: int


def short_statements(database: Database) -> int:
    """As an application sends them, half with parameters. Returns their number."""
    with database.connect() as connection:
        connection.execute(EVERY_STATEMENT)
        for i in range(500):
            connection.execute("SELECT i_brand, i_class FROM item WHERE i_item_sk = %s", [i])
            connection.execute(f"INSERT INTO reason VALUES ({i}, 'AAAA{i}', 'It''s too large')")
    return 1000


def long_statements(database: Database) -> int:
    """The queries of TPC-DS, on empty tables. Nearly all of such a log is SQL."""
    with database.connect() as connection:
        connection.execute(EVERY_STATEMENT)
        for sql in tpcds.queries().values():
            with suppress(psycopg.Error):
                connection.execute(sql)
    return 99


WORKLOADS: dict[str, Callable[[Database], int]] = {
    "short statements": short_statements,
    "TPC-DS queries": long_statements,
}


def record(database: Database, start: Callable[[], Recording], names: dict[str, str]) -> list[Log]:
    for sql in tpcds.schema():
        database.run(sql)
    logs = []
    for workload, send in WORKLOADS.items():
        recording = start()
        calls = send(database) + 1
        for ending, text in recording.finish().items():
            logs.append(Log(f"{names[ending]}, {workload}", ending, text, calls))
    return logs


def real_logs() -> list[Log]:
    with postgres_server(environment_bin(), POSTGRES_LOGGING) as server:
        names = {"csv": "csvlog", "json": "jsonlog"}
        logs = record(server.database(), lambda: Recording(server, server.data, (*names,)), names)
    if home := greenplum_home():
        with greenplum_cluster(home, 1, settings=LOGGING) as cluster:
            data = cluster.coordinator.data
            names = {"csv": "Greenplum"}
            logs += record(cluster.database(), lambda: Recording(cluster, data, ("csv",)), names)
    return logs


def endless_shapes(log: Log, copies: int) -> Iterator[bytes]:
    """Every INSERT names another table."""
    first, *others = log.text.split(b"INTO reason")
    for copy in range(copies):
        yield first + b"".join(b"INTO t%d_%d%s" % (copy, i, rest) for i, rest in enumerate(others))


def measure(
    name: str, file: Path, pieces: Iterable[bytes], calls: int, runs: int
) -> dict[str, str]:
    with file.open("wb") as output:
        output.writelines(pieces)
    found = json.loads(subprocess.check_output(["caravan", "digest", file, "--json", "--quiet"]))
    if found["total"]["calls"] != calls or found["damaged"]:
        raise CaravanError(f"{name}: found {found['total']['calls']} calls of {calls}")
    results = [time_caravan("digest", file) for _ in range(runs)]
    speed = found["bytes"] / median(result.wall for result in results)
    file.unlink()
    return {
        "Log": name,
        "MB": f"{found['bytes'] / 1e6:.0f}",
        "Records": f"{found['records']:,}",
        "MB/s": f"{speed / 1e6:.0f}",
        "Peak, MiB": f"{max(result.peak_mib for result in results):.0f}",
        f"{TARGET / 1e6:.0f} MB/s": report.verdict(speed >= TARGET),
    }


def add_options(_parser: argparse.ArgumentParser) -> None:
    pass


def run(options: argparse.Namespace) -> None:
    logs = real_logs()
    rows = []
    with tempfile.TemporaryDirectory() as folder:

        def copies_of(log: Log) -> int:
            return max(round(BYTES * float(options.scale) / len(log.text)), 1)

        def add(name: str, ending: str, pieces: Iterable[bytes], calls: int) -> None:
            rows.append(measure(name, Path(folder, f"log.{ending}"), pieces, calls, options.runs))

        for log in logs:
            add(log.name, log.ending, [log.text] * copies_of(log), log.calls * copies_of(log))
        for log in [log for log in logs if log.name.startswith("csvlog")]:
            for codec, ending in (("gzip", "gz"), ("zstd", "zst")):
                # Each copy is packed by itself, so the repetition makes unpacking no easier.
                frames = [pa.compress(log.text, codec, asbytes=True)] * copies_of(log)
                add(f"{log.name}, {codec}", f"csv.{ending}", frames, log.calls * len(frames))
        for times in (1, 4):
            copies = copies_of(logs[0]) * times
            name = f"csvlog, {copies * 500:,} distinct shapes"
            add(name, "csv", endless_shapes(logs[0], copies), logs[0].calls * copies)
    report.print_table(f"Digest, medians of {options.runs} runs; sizes are unpacked", rows)
