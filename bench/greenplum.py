"""caravan copy to and from the Greenplum in GPHOME, beside stock gpfdist."""

import argparse
from pathlib import Path

from bench.cluster import (
    NODES,
    TEXT_OPTIONS,
    ClusterArena,
    add_cluster_options,
    coordinator_targets,
    measure,
)
from bench.copy import PSQL, Work
from bench.race import Contender, Race, python_peer, shell_peer
from bench.reader import literal
from bench.report import Target
from harness.greenplum import greenplum_cluster, greenplum_home

# By default the server would ANALYZE some loads by itself, and not others.
SERVER_SETTINGS = {
    "gp_autostats_mode": "none",
    "checkpoint_segments": 64,
    "checkpoint_timeout": "1h",
}
STORAGE = "appendonly=true, orientation=column, compresstype=zstd"
STOCK, TUNED, BARE = "gpfdist", "gpfdist, tuned", "Bare COPY ON SEGMENT"
# gpfdist's options, and the session's. No row is longer than the default block of 32 KB.
TUNING = {STOCK: ("", ""), TUNED: ("-m 1048576", "SET writable_external_table_bufsize = '1MB';")}
AND_DUCKDB = " + DuckDB"


class GreenplumArena(ClusterArena):
    ROUTES = ("gpfdist", "segments")

    def create_sql(self, from_file: bool = False) -> str:
        return f"{super().create_sql(from_file)} WITH ({STORAGE}) DISTRIBUTED BY ({self.key})"

    def load_arguments(self, file: Path) -> list[object]:
        return [*super().load_arguments(file), "--with", STORAGE]

    def load_sql(self, fill: str) -> str:
        return f"{self.create_sql(from_file=True)}; {fill}; {self.finish_sql}"

    def external_load_sql(self, file: Path, format: str) -> str:
        table = self.data.name
        return self.load_sql(
            f"CREATE EXTERNAL TEMP TABLE file (LIKE {table})"
            f" LOCATION ('GPFDIST/{file.name}') FORMAT {format};"
            f" INSERT INTO {table} SELECT * FROM file"
        )

    def bare_load(self) -> Contender:
        """From files that hold each segment's own rows."""
        files = f"{literal(self.folder / 'split<SEGID>.txt')} ON SEGMENT"
        self.source.run(f"SET extra_float_digits = 3; COPY {self.data.name} TO {files}")
        sql = self.load_sql(f"COPY {self.data.name} FROM {files}")
        return shell_peer(BARE, f'{PSQL} "$1" -c "$2"', self.target, sql)


def gpfdists(
    url: object, folder: Path, sql: str, before: str = "", after: str = ""
) -> list[Contender]:
    """At its defaults and tuned. `before` and `after` are for DuckDB."""
    suffix = AND_DUCKDB if before or after else ""
    return [
        python_peer(
            name + suffix, "with_gpfdist", url, folder, options, before, settings + sql, after
        )
        for name, (options, settings) in TUNING.items()
    ]


def export(arena: GreenplumArena) -> Race:
    table = arena.data.name
    sql = (
        f"SET extra_float_digits = 3; CREATE WRITABLE EXTERNAL TEMP TABLE file (LIKE {table})"
        f" LOCATION ('GPFDIST/{arena.text.name}') FORMAT 'TEXT' DISTRIBUTED BY ({arena.key});"
        f" INSERT INTO file SELECT * FROM {table}"
    )
    peers = gpfdists(arena.source, arena.folder, sql, after=arena.text_to_parquet_sql())
    caravans = arena.caravans(arena.export_arguments())
    return arena.race_to_file([*caravans, *peers, arena.plain_copy_out()])


def load(arena: GreenplumArena) -> Race:
    options = TEXT_OPTIONS.replace(" = ", " ")
    rows = f"FROM {literal(arena.data.parquet)}"
    to_text = f"COPY ({rows}) TO {literal(arena.text)} (FORMAT csv, {options})"
    sql = arena.external_load_sql(arena.text, "'TEXT'")
    peers = gpfdists(arena.target, arena.folder, sql, before=to_text)
    caravans = arena.caravans(arena.load_arguments(arena.data.parquet))
    return arena.race_to_table([*caravans, *peers, arena.bare_load(), arena.plain_copy_in()])


def load_csv(arena: GreenplumArena) -> Race:
    csv = arena.data.csv
    peers = gpfdists(arena.target, csv.parent, arena.external_load_sql(csv, "'CSV' (HEADER)"))
    return arena.race_to_table([*arena.caravans(arena.load_arguments(csv)), *peers])


WORK = {
    "export": Work(
        "Greenplum to Parquet",
        export,
        [
            Target("2x gpfdist and DuckDB", [STOCK + AND_DUCKDB], 2),
            Target("1.6x tuned gpfdist and DuckDB", [TUNED + AND_DUCKDB], 1.6),
            *coordinator_targets(GreenplumArena.ROUTES),
        ],
    ),
    "load": Work(
        "Parquet to Greenplum",
        load,
        [
            Target("1.5x DuckDB and gpfdist", [STOCK + AND_DUCKDB], 1.5),
            Target("Within 20% of bare COPY ON SEGMENT", [BARE], 1 / 1.2),
            *coordinator_targets(GreenplumArena.ROUTES),
        ],
    ),
    "csv": Work("CSV to Greenplum", load_csv, [Target("No slower than tuned gpfdist", [TUNED], 1)]),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    add_cluster_options(parser, WORK)


def run(options: argparse.Namespace) -> None:
    if not (home := greenplum_home()):
        print("\nGreenplum was not measured: name its installation in GPHOME.")
        return
    with greenplum_cluster(home, NODES, settings=SERVER_SETTINGS) as cluster:
        version = cluster.database().value("SELECT substring(version(), 'Greenplum[^0-9]*[0-9.]+')")
        print(f"\n{version} with {NODES} segments; tables are {STORAGE}.")
        measure(cluster, GreenplumArena, WORK, options)
