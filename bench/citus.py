"""caravan copy to and from the Citus in CITUS_PG_CONFIG, beside DuckDB through the coordinator."""

import argparse

from bench.cluster import NODES, ClusterArena, add_cluster_options, coordinator_targets, measure
from bench.copy import SERVER_SETTINGS, Work
from bench.race import Race, python_peer
from bench.report import Target
from harness.citus import citus_bin, citus_cluster


class CitusArena(ClusterArena):
    ROUTES = ("shards",)

    def create_sql(self, from_file: bool = False) -> str:
        distribute = f"PERFORM create_distributed_table('{self.data.name}', '{self.key}')"
        return f"{super().create_sql(from_file)}; DO $$ BEGIN {distribute}; END $$"

    def reset(self) -> None:
        super().reset()
        self.target.run("SELECT run_command_on_workers('CHECKPOINT')")


def export(arena: CitusArena) -> Race:
    duckdb = python_peer("DuckDB", "duckdb_export", arena.source, arena.data.name, arena.output)
    caravans = arena.caravans(arena.export_arguments())
    return arena.race_to_file([*caravans, duckdb, arena.plain_copy_out()])


def load(arena: CitusArena) -> Race:
    data, steps = arena.data, [arena.create_sql(from_file=True), arena.finish_sql]
    duckdb = python_peer("DuckDB", "duckdb_fill", data.parquet, arena.target, data.name, *steps)
    caravans = arena.caravans(arena.load_arguments(data.parquet))
    return arena.race_to_table([*caravans, duckdb, arena.plain_copy_in()])


TARGETS = [Target("2x DuckDB", ["DuckDB"], 2), *coordinator_targets(CitusArena.ROUTES)]
WORK = {
    "export": Work("Citus to Parquet", export, TARGETS),
    "load": Work("Parquet to a new Citus table", load, TARGETS),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    add_cluster_options(parser, WORK)


def run(options: argparse.Namespace) -> None:
    if not (bin_folder := citus_bin()):
        print("\nCitus was not measured: name its pg_config in CITUS_PG_CONFIG.")
        return
    with citus_cluster(bin_folder, NODES, SERVER_SETTINGS) as cluster:
        version = cluster.database().value("SHOW citus.version")
        print(f"\nCitus {version} with {NODES} workers.")
        measure(cluster, CitusArena, WORK, options)
