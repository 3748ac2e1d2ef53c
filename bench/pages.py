"""`caravan copy --route pages` to Parquet, beside the COPY route and DuckDB."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench import THREADS, report
from bench.cluster import cpu_seconds
from bench.copy import SERVER_SETTINGS, open_arena
from bench.datasets import DATASETS
from bench.race import caravan, python_peer, run_race
from bench.report import Target
from harness.postgres import environment_bin, postgres_server

TARGETS = [
    Target("2x DuckDB", ["DuckDB"], 2),
    Target("A third of its server CPU", ["DuckDB"], 3, of="coordinator"),
]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", nargs="+", choices=DATASETS, default=["lineitem"])


def run(options: argparse.Namespace) -> None:
    with postgres_server(environment_bin(), SERVER_SETTINGS) as server:
        folder = Path(server.database().value("SHOW data_directory"))
        postmaster = int((folder / "postmaster.pid").read_text().split()[0])
        for name in options.data:
            with open_arena(server, DATASETS[name](options.scale)) as arena:
                source, output = arena.source, arena.output
                source.run("CREATE EXTENSION pageinspect")
                copy = ["copy", source, output, "--table", name, "--jobs", THREADS]
                contenders = [
                    caravan(*copy, "--route", "pages"),
                    caravan(*copy, name="Caravan, by COPY"),
                    python_peer("DuckDB", "duckdb_export", source, name, output),
                ]
                clock = partial(cpu_seconds, postmaster)
                race = replace(arena.race_to_file(contenders), coordinator_clock=clock)
                results = run_race(race, options.runs, options.only)
                report.print_race(f"{name} to Parquet", results, TARGETS)
