"""caravan copy between PostgreSQL, Parquet and CSV."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Generic, TypeVar

from bench import THREADS, reader, report
from bench.datasets import DATASETS, Dataset, lineitem
from bench.race import CARAVAN, Contender, Race, Result, caravan, python_peer, run_race, shell_peer
from bench.report import Target
from harness.postgres import Database, Server, environment_bin, postgres_server

# As in production, commits are durable and WAL is written. Background work waits for its turn.
SERVER_SETTINGS = {
    "shared_buffers": "2GB",
    "maintenance_work_mem": "512MB",
    "max_wal_size": "8GB",
    "checkpoint_timeout": "1h",
    "autovacuum": "off",
}
MEMORY_LIMIT_MIB = 256
LATENCY_LIMIT_MS = 150
PSQL = "psql -Xq -vON_ERROR_STOP=1"


@dataclass
class Arena:
    """One data set, a database to read it from, and a database and a folder to write it to."""

    data: Dataset
    empty_source: Database
    target: Database
    folder: Path
    with_peers: bool

    @cached_property
    def source(self) -> Database:
        self.data.load(self.empty_source, self.create_sql())
        return self.empty_source

    def create_sql(self, from_file: bool = False) -> str:
        return self.data.create_sql(from_file)

    def slices(self, select_list: str = "*") -> list[str]:
        """Queries that share the source table's pages equally among the threads."""
        table = self.data.name
        pages = self.source.value("SELECT relpages FROM pg_class WHERE relname = %s", [table])
        step = pages // THREADS + 1
        return [
            f"SELECT {select_list} FROM {table}"
            f" WHERE ctid >= '({start},0)' AND ctid < '({start + step},0)'"
            for start in range(0, step * THREADS, step)
        ]

    def binary_files(self) -> list[Path]:
        """The rows in the server's own binary format, already split among the threads."""

        def write(part: int, path: Path) -> None:
            copy = f"COPY ({self.slices(self.data.select_list)[part]}) TO STDOUT (FORMAT binary)"
            with path.open("wb") as file:
                subprocess.run(
                    [*PSQL.split(), self.source.url, "-c", copy], stdout=file, check=True
                )

        return [
            self.data.cached_file(f"{part + 1}-of-{THREADS}.copy", partial(write, part))
            for part in range(THREADS)
        ]

    def contenders(
        self, copy: list[object], peers: Callable[[], list[Contender]]
    ) -> list[Contender]:
        """Alone, Caravan runs on its defaults."""
        if not self.with_peers:
            return [caravan("copy", *copy)]
        return [caravan("copy", *copy, "--jobs", THREADS), *peers()]

    def race_to_table(self, contenders: list[Contender]) -> Race:
        data, target = self.data, self.target
        read_result = partial(reader.table_checksum, target.url, data.name, data.columns)
        return Race(contenders, self.reset, read_result, data.checksum)

    def race_to_file(self, contenders: list[Contender]) -> Race:
        read_result = partial(reader.parquet_checksum, self.output, self.data.columns)
        return Race(contenders, self.reset, read_result, self.data.checksum, self.output)

    @property
    def output(self) -> Path:
        return self.folder / "output.parquet"

    def reset(self) -> None:
        self.output.unlink(missing_ok=True)
        self.target.run(f"DROP TABLE IF EXISTS {self.data.name}")
        self.target.run("CHECKPOINT")


@contextmanager
def open_arena(server: Server, data: Dataset, with_peers: bool = False) -> Iterator[Arena]:
    with (
        server.fresh_database() as source,
        server.fresh_database() as target,
        tempfile.TemporaryDirectory() as folder,
    ):
        yield Arena(data, source, target, Path(folder), with_peers)


def export(arena: Arena) -> Race:
    data, source, output = arena.data, arena.source, arena.output
    contenders = arena.contenders(
        [source, output, "--table", data.name],
        lambda: [
            python_peer("DuckDB", "duckdb_export", source, data.name, output),
            python_peer("ConnectorX", "connectorx_export", source, output, *arena.slices()),
            python_peer("ADBC", "adbc_export", source, data.name, output),
        ],
    )
    return arena.race_to_file(contenders)


def load(arena: Arena) -> Race:
    data, target = arena.data, arena.target
    create = data.create_sql(from_file=True)
    bare = f"""
        {PSQL} "$1" -c "$2"
        for file in "${{@:4}}"; do
          {PSQL} "$1" -c "COPY $3 FROM STDIN (FORMAT binary)" <"$file" &
        done
        wait"""
    contenders = arena.contenders(
        [data.parquet, target, "--into", data.name],
        lambda: [
            python_peer("DuckDB", "duckdb_load", data.parquet, target, data.name),
            python_peer("ADBC", "adbc_load", data.parquet, target, data.name),
            shell_peer("Bare COPY", bare, target, create, data.name, *arena.binary_files()),
        ],
    )
    return arena.race_to_table(contenders)


def load_csv(arena: Arena) -> Race:
    data, target = arena.data, arena.target
    create = data.create_sql(from_file=True)
    script = rf"""{PSQL} -1 "$1" -c "$2" -c "\copy $3 FROM pstdin (FORMAT csv, HEADER)" <"$4" """
    contenders = arena.contenders(
        [data.csv, target, "--into", data.name],
        lambda: [shell_peer(r"psql \copy", script, target, create, data.name, data.csv)],
    )
    return arena.race_to_table(contenders)


def copy_table(arena: Arena) -> Race:
    table, source, target = arena.data.name, arena.source, arena.target
    script = f'pg_dump "$1" --table="$3" | {PSQL} -1 -f - "$2"'
    contenders = arena.contenders(
        [source, target, "--table", table],
        lambda: [shell_peer("pg_dump | psql", script, source, target, table)],
    )
    return arena.race_to_table(contenders)


A = TypeVar("A", bound=Arena)


@dataclass(frozen=True)
class Work(Generic[A]):
    title: str
    race: Callable[[A], Race]
    targets: list[Target]


WORK = {
    "export": Work(
        "PostgreSQL to Parquet",
        export,
        [
            Target("2x ConnectorX", ["ConnectorX"], 2),
            Target("2x ADBC", ["ADBC"], 2),
            Target("1.25x DuckDB", ["DuckDB"], 1.25),
            Target("Half of DuckDB's client CPU", ["DuckDB"], 2, of="cpu"),
        ],
    ),
    "load": Work(
        "Parquet to a new table",
        load,
        [
            Target("1.3x the faster of DuckDB and ADBC", ["DuckDB", "ADBC"], 1.3),
            Target("Within 15% of bare binary COPY", ["Bare COPY"], 1 / 1.15),
        ],
    ),
    "csv": Work("CSV to a new table", load_csv, [Target(r"1.5x \copy", [r"psql \copy"], 1.5)]),
    "table": Work("Table to table", copy_table, [Target("1.5x pg_dump", ["pg_dump | psql"], 1.5)]),
}


def race_all(
    arena: A, works: Mapping[str, Work[A]], options: argparse.Namespace, runs: int
) -> Iterator[tuple[Work[A], dict[str, Result]]]:
    for work in (works[name] for name in options.work):
        rows = arena.data.checksum.rows
        print(f"{work.title}: {arena.data.name}, {rows:,} rows", file=sys.stderr)
        yield work, run_race(work.race(arena), runs, options.only)


def run_alone(
    server: Server, data: Dataset, options: argparse.Namespace, runs: int
) -> dict[str, Result]:
    """Caravan's results, by the title of the work."""
    with open_arena(server, data) as arena:
        return {
            work.title: results[CARAVAN] for work, results in race_all(arena, WORK, options, runs)
        }


def print_results(work: Work[A], data: Dataset, results: dict[str, Result]) -> list[dict[str, str]]:
    """Returns the rows for the table of targets."""
    title = f"{work.title}: {data.name}, {data.checksum.rows:,} rows"
    report.print_table(title, report.result_rows(results))
    rows = report.target_rows(results, work.targets)
    return [{"Work": work.title, "Data": data.name} | row for row in rows]


def measure_speed(server: Server, options: argparse.Namespace) -> None:
    verdicts = []
    for name in options.data:
        with open_arena(server, DATASETS[name](options.scale), with_peers=True) as arena:
            for work, results in race_all(arena, WORK, options, options.runs):
                verdicts += print_results(work, arena.data, results)
    report.print_table("Against the targets", verdicts)


def measure_memory(server: Server, options: argparse.Namespace) -> None:
    rows = []
    for name in options.data:
        data = DATASETS[name](options.scale)
        small = run_alone(server, data, options, runs=1)
        large = run_alone(server, data.repeated(10), options, runs=1)
        for title in small:
            peak, tenfold_peak = small[title].peak_mib, large[title].peak_mib
            rows.append(
                {
                    "Work": title,
                    "Data": name,
                    "Peak, MiB": f"{peak:.0f}",
                    "At ten times the rows": f"{tenfold_peak:.0f}",
                    "Result": report.verdict(max(peak, tenfold_peak) <= MEMORY_LIMIT_MIB),
                }
            )
    report.print_table(f"Memory by default, against {MEMORY_LIMIT_MIB} MiB", rows)


def measure_latency(server: Server, options: argparse.Namespace) -> None:
    results = run_alone(server, lineitem(0.01).first(10), options, runs=3 * options.runs)
    rows = [
        {
            "Work": title,
            "Wall, ms": f"{result.wall * 1000:.0f}",
            "Result": report.verdict(result.wall * 1000 <= LATENCY_LIMIT_MS),
        }
        for title, result in results.items()
    ]
    report.print_table(f"A 10-row table, against {LATENCY_LIMIT_MS} ms", rows)


MEASURES = {"speed": measure_speed, "memory": measure_memory, "latency": measure_latency}


def add_choices(parser: argparse.ArgumentParser, **options: list[str]) -> None:
    for name, all in options.items():
        parser.add_argument(f"--{name}", nargs="+", choices=all, default=all, help="default: all")


def add_options(parser: argparse.ArgumentParser) -> None:
    add_choices(parser, measure=[*MEASURES], work=[*WORK], data=[*DATASETS])


def run(options: argparse.Namespace) -> None:
    with postgres_server(environment_bin(), SERVER_SETTINGS) as server:
        version = server.database().value("SHOW server_version")
        print(f"\nPostgreSQL {version}. {THREADS} threads each; medians of {options.runs} runs.")
        for name in options.measure:
            MEASURES[name](server, options)
