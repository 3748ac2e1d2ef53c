"""The jobs that are timed on each shape: a table `t`, with a key `id` and a row number `n`."""

import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import boto3
from pyspark.sql import DataFrame, SparkSession

from bench import THREADS, spark
from bench.copy import PSQL
from bench.race import (
    CaravanError,
    Contender,
    Result,
    python_peer,
    shell_peer,
    time_caravan,
    time_once,
)
from harness.postgres import Database, Server
from harness.service import configuration, mirror, serving

BUCKET = "shapes"
FORMATS = ["parquet", "csv", "jsonl"]
CHECKSUM = "SELECT count(*), sum(hash_record(t)) FROM t"


@dataclass
class Timing:
    ours: Result
    peer: Result | None = None
    floor: Result | None = None


def time_call(work: Callable[[], object]) -> Result:
    start = time.perf_counter()
    work()
    return Result([time.perf_counter() - start])


@dataclass
class Round:
    """One shape at one size."""

    server: Server
    source: Database
    folder: Path
    is_distant: bool
    formats: Sequence[str]
    with_peers: bool
    stack: ExitStack
    timings: dict[str, Timing] = field(default_factory=dict)

    @property
    def place(self) -> str:
        """For Caravan's files and stores."""
        return f"s3://{BUCKET}/{self.folder.name}" if self.is_distant else str(self.folder)

    @cached_property
    def checksum(self) -> object:
        return self.source.rows(CHECKSUM)

    def change(self) -> None:
        self.source.run("UPDATE t SET n = n + 1 WHERE n % 100 = 1")
        vars(self).pop("checksum", None)

    def check(self, database: Database) -> None:
        if database.rows(CHECKSUM) != self.checksum:
            raise CaravanError("wrong rows")

    @contextmanager
    def target(self) -> Iterator[Database]:
        """An empty database, which must end up with the source's rows."""
        with self.server.fresh_database() as database:
            yield database
            self.check(database)

    @cached_property
    def twin(self) -> Database:
        """Has the source's table, and between loads no rows."""
        database = self.stack.enter_context(self.server.fresh_database())
        script = f'pg_dump -s "$1" | {PSQL} -1 "$2" >/dev/null'
        subprocess.run(["bash", "-c", script, "-", self.source.url, database.url], check=True)
        return database

    def load_twin(self, load: Callable[[], Result]) -> Result:
        twin = self.twin
        result = load()
        if not result.problem:
            self.check(twin)
        twin.run("TRUNCATE t")
        return result

    def with_transfer(self, result: Result, path: Path, direction: str) -> Result:
        """As if a peer's work overlapped perfectly with moving its files, by boto3's threads."""
        if not self.is_distant or result.problem:
            return result
        s3 = boto3.client("s3")
        s3.head_bucket(Bucket=BUCKET)

        def move(direction: str) -> None:
            for file in sorted(path.iterdir()) if path.is_dir() else [path]:
                names = {"Filename": str(file), "Bucket": BUCKET, "Key": f"peers{file}"}
                getattr(s3, f"{direction}_file")(**names)

        if direction == "download":
            move("upload")
        return Result([max(result.wall, time_call(partial(move, direction)).wall)])

    def time_writer(self, peer: Contender, path: Path) -> Result:
        return self.with_transfer(time_once(peer), path, "upload")

    def time_loader(self, peer: Contender, path: Path) -> Result:
        return self.with_transfer(self.load_twin(partial(time_once, peer)), path, "download")


def files(round: Round) -> None:
    """psql's CSV is the floor for every format, and DuckDB the peer for the others."""
    source, floors = round.source, None
    if round.with_peers:
        text = round.folder / "psql.csv"
        out = f'{PSQL} "$1" -c "COPY (TABLE t) TO STDOUT CSV" >"$2"'
        back = f'{PSQL} "$1" -c "COPY t FROM STDIN CSV" -c "ANALYZE t" <"$2"'
        floors = (
            round.time_writer(shell_peer("psql", out, source, text), text),
            round.time_loader(shell_peer("psql", back, round.twin, text), text),
        )
    for suffix in round.formats:
        path, theirs = f"{round.place}/t.{suffix}", round.folder / f"duckdb.{suffix}"
        to = Timing(time_caravan("copy", source, path, "--table", "t"))
        append = partial(time_caravan, "copy", path, round.twin, "--into", "t", "--mode", "append")
        load = Timing(round.load_twin(append))
        round.timings |= {f"To {suffix}": to, f"From {suffix}": load}
        if not floors:
            continue
        to.floor, load.floor = to.peer, load.peer = floors
        if suffix != "csv":
            writer = python_peer("DuckDB", "duckdb_export", source, "t", theirs)
            loader = python_peer("DuckDB", "duckdb_append", theirs, round.twin, "t")
            to.peer = round.time_writer(writer, theirs)
            load.peer = None if to.peer.problem else round.time_loader(loader, theirs)


def tables(round: Round) -> None:
    source = round.source
    with round.target() as ours:
        both = [source, ours, "--table", "t"]
        copy = round.timings["Table to table"] = Timing(time_caravan("copy", *both))
        round.timings["Verify"] = Timing(time_caravan("verify", *both))
        changes = ["--mode", "merge", "--where", "n % 10 = 1"]
        round.timings["Merge of a tenth"] = Timing(time_caravan("copy", *both, *changes))
    if round.with_peers:
        with round.target() as theirs:
            script = f'pg_dump "$1" | {PSQL} "$2" -f - -c "ANALYZE public.t"'
            copy.peer = time_once(shell_peer("pg_dump | psql", script, source, theirs))


def store(round: Round) -> None:
    source, path, dump = round.source, f"{round.place}/store", round.folder / "dump"
    backup = round.timings["Backup"] = Timing(time_caravan("backup", source, path))
    with round.target() as ours:
        restore = round.timings["Restore"] = Timing(time_caravan("restore", path, ours))
        if round.with_peers:
            command = ["pg_dump", "-Fd", f"--jobs={THREADS}", "-f", dump, source]
            backup.peer = round.time_writer(Contender("pg_dump", command), dump)
            with round.target() as theirs:
                script = f'pg_restore -j{THREADS} -d "$1" "$2"; {PSQL} "$1" -c "ANALYZE t"'
                result = time_once(shell_peer("pg_restore", script, theirs, dump))
            restore.peer = round.with_transfer(result, dump, "download")
        round.change()
        round.timings["Backup of 1% changed"] = Timing(time_caravan("backup", source, path))
        round.timings["Its restore"] = Timing(time_caravan("restore", path, ours))


def replicate(round: Round) -> None:
    with round.target() as ours:
        options = ["--store", f"{round.place}/stream", "--slot", "shapes", "--until-caught-up"]
        catch_up = partial(time_caravan, "replicate", round.source, ours, *options)
        round.timings["Replicate, from nothing"] = Timing(catch_up())
        round.change()
        round.timings["Replicate 1% changed"] = Timing(catch_up())
    round.source.run("SELECT pg_drop_replication_slot('shapes')")


def service(round: Round) -> None:
    with round.target() as ours:
        places = {"etl": round.source, "store": f"{round.place}/served", "standby": ours}
        with serving(round.folder, configuration(places, mirror(["standby"]))) as running:

            def deliver() -> None:
                running.wait(running.submit("t"), timeout=600)

            round.timings["An event, from nothing"] = Timing(time_call(deliver))
            round.change()
            round.timings["An event, 1% changed"] = Timing(time_call(deliver))


def frames(round: Round) -> None:
    """JDBC has two ranges of `n`, and rewrites its inserts."""
    session, last = SparkSession.active(), round.source.value("SELECT max(n) FROM t")
    ranges = {"partitionColumn": "n", "lowerBound": 1, "upperBound": last, "numPartitions": THREADS}
    # A batch of the largest rows would not fit in memory.
    batch = 1 if last < 100 else int(spark.BATCH)
    path, twin = str(round.folder / "frame"), round.twin

    def read(source: str, **options: Any) -> DataFrame:
        reader = session.read.format(source).options(dbtable="t", **options)
        return reader.load(url=spark.jdbc_url(round.source))

    def time_read(source: str, **options: Any) -> Result:
        return time_call(lambda: read(source, **options).write.format("noop").mode("append").save())

    def time_write(source: str, url: str) -> Result:
        rows = session.read.parquet(path).repartition(THREADS)
        writer = rows.write.format(source).mode("append")
        save = partial(writer.save, url=url, dbtable="t", batchsize=batch)
        return round.load_twin(partial(time_call, save))

    session.conf.set("spark.sql.parquet.columnarReaderBatchSize", min(batch, 4096))
    read("caravan").write.parquet(path)
    reads = round.timings["Spark reads"] = Timing(time_read("caravan"))
    writes = round.timings["Spark writes"] = Timing(time_write("caravan", twin.url))
    if round.with_peers:
        reads.peer = time_read("jdbc", fetchsize=batch, **ranges)
        url = f"{spark.jdbc_url(twin, tuned=True)}&stringtype=unspecified"
        writes.peer = time_write("jdbc", url)


WORK = {work.__name__: work for work in (files, tables, store, replicate, service, frames)}
