"""What the benchmarks on Greenplum and on Citus share."""

import argparse
import json
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, TypeVar

from bench import THREADS, reader, report
from bench.copy import MEMORY_LIMIT_MIB, PSQL, Arena, Work, add_choices, print_results, race_all
from bench.datasets import DATASETS
from bench.peers import PARQUET_OPTIONS
from bench.race import CARAVAN, Contender, Race, Result, caravan, shell_peer
from bench.reader import literal
from bench.report import Target
from harness.citus import CitusCluster
from harness.greenplum import GreenplumCluster
from harness.postgres import server_folder

NODES = 2
PLAIN_COPY = "COPY through the coordinator"
# Greenplum handles its TEXT faster than CSV. The data sets hold nothing that needs escaping.
TEXT_OPTIONS = r"delim = '\t', quote = '', escape = '', nullstr = '\N', header = false"


def cpu_seconds(postmaster: int) -> float:
    """What a server's processes have used so far, those that have ended included."""

    def ticks_by_process() -> dict[int, int]:
        ticks = {}
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(FileNotFoundError, ProcessLookupError):
                pid, fields = int(stat.parent.name), stat.read_text().rpartition(")")[2].split()
                if postmaster in (pid, int(fields[1])):
                    ticks[pid] = sum(map(int, fields[11:15]))
        return ticks

    # A child that ends meanwhile would count twice, or not at all.
    before, ticks = ticks_by_process(), ticks_by_process()
    while before.keys() != ticks.keys() or before[postmaster] != ticks[postmaster]:
        before, ticks = ticks, ticks_by_process()
    return sum(ticks.values()) * report.CLOCK_TICK


def forced(route: str) -> str:
    return f"{CARAVAN} --route {route}"


def coordinator_targets(routes: Sequence[str]) -> list[Target]:
    text = "Under 5% of the coordinator's CPU in a COPY"
    return [
        Target(f"{text}: {name}", [PLAIN_COPY], 20, of="coordinator", contender=name)
        for name in [CARAVAN, *map(forced, routes)]
    ]


@dataclass
class ClusterArena(Arena):
    """Every table is hashed by its first column. The servers can read and write `folder`."""

    cluster: GreenplumCluster | CitusCluster
    peers_analyze: bool

    ROUTES: ClassVar[Sequence[str]]  # The parallel ones.

    @property
    def key(self) -> str:
        return next(iter(self.data.columns))

    @property
    def finish_sql(self) -> str:
        return f"ANALYZE {self.data.name}" if self.peers_analyze else ""

    def load_arguments(self, file: Path) -> list[object]:
        return [file, self.target, "--into", self.data.name, "--distributed-by", self.key]

    def export_arguments(self) -> list[object]:
        return [self.source, self.output, "--table", self.data.name]

    def caravans(self, arguments: list[object]) -> list[Contender]:
        """On the route of its choice, and on each other parallel one."""
        self.reset()
        copy = ["copy", *arguments, "--jobs", THREADS]
        plan = subprocess.check_output(["caravan", *map(str, copy), "--dry-run", "--json"])
        others = [route for route in self.ROUTES if route != json.loads(plan)["route"]]
        return [caravan(*copy), *(caravan(*copy, "--route", r, name=forced(r)) for r in others)]

    def plain_copy_in(self) -> Contender:
        copy = f"COPY {self.data.name} FROM STDIN (FORMAT csv, HEADER)"
        script = f'{PSQL} -1 "$1" -c "$2" -c "$3" -c "$4" <"$5"'
        steps = [self.create_sql(from_file=True), copy, self.finish_sql]
        return shell_peer(PLAIN_COPY, script, self.target, *steps, self.data.csv)

    def plain_copy_out(self) -> Contender:
        """Only as far as a text file; the rest of the way is not timed."""
        copy = f"COPY {self.data.name} TO STDOUT"
        script = f'{PSQL} "$1" -c "SET extra_float_digits = 3" -c "$2" >"$3"'
        contender = shell_peer(PLAIN_COPY, script, self.source, copy, self.text)
        return replace(contender, afterwards=lambda: reader.execute(self.text_to_parquet_sql()))

    @property
    def text(self) -> Path:
        return self.folder / "rows.txt"

    def text_to_parquet_sql(self) -> str:
        """For DuckDB."""
        options = f"columns = {self.data.file_columns}, auto_detect = false, {TEXT_OPTIONS}"
        rows = f"FROM read_csv({literal(self.text)}, {options})"
        return f"COPY ({rows}) TO {literal(self.output)} ({PARQUET_OPTIONS})"

    def reset(self) -> None:
        self.text.unlink(missing_ok=True)
        super().reset()

    def race_to_table(self, contenders: list[Contender]) -> Race:
        return self.watched(super().race_to_table(contenders))

    def race_to_file(self, contenders: list[Contender]) -> Race:
        # Greenplum 6 misreads the last bit of a few floats in the CSV that fills the source.
        held = reader.table_checksum(self.source.url, self.data.name, self.data.columns)
        return self.watched(replace(super().race_to_file(contenders), expected=held))

    def watched(self, race: Race) -> Race:
        postmaster = self.cluster.coordinator_pid()
        return replace(race, coordinator_clock=lambda: cpu_seconds(postmaster))


def memory_rows(title: str, data: str, results: Mapping[str, Result]) -> list[dict[str, str]]:
    peak = max(result.peak_mib for name, result in results.items() if name.startswith(CARAVAN))
    met = report.verdict(peak <= MEMORY_LIMIT_MIB + NODES)
    return [{"Work": title, "Data": data, "Peak, MiB": f"{peak:.0f}", "Result": met}]


C = TypeVar("C", bound=ClusterArena)


def add_cluster_options(parser: argparse.ArgumentParser, works: Mapping[str, Work[C]]) -> None:
    add_choices(parser, work=[*works], data=["lineitem", "wide"])
    parser.add_argument("--analyze", action="store_true", help="peers ANALYZE too, as Caravan does")


def measure(
    cluster: GreenplumCluster | CitusCluster,
    new_arena: Callable[..., C],
    works: Mapping[str, Work[C]],
    options: argparse.Namespace,
) -> None:
    print(
        f"{THREADS} threads each; medians of {options.runs} runs. A load creates its table and"
        f" fills it; {'all' if options.analyze else 'only Caravan must'} then ANALYZE it."
    )
    verdicts, memory = [], []
    for name in options.data:
        data = DATASETS[name](options.scale)
        with (
            cluster.fresh_database() as source,
            cluster.fresh_database() as target,
            server_folder() as folder,
        ):
            arena = new_arena(data, source, target, folder, True, cluster, options.analyze)
            for work, results in race_all(arena, works, options, options.runs):
                verdicts += print_results(work, data, results)
                memory += memory_rows(work.title, name, results)
    report.print_table("Against the targets", verdicts)
    report.print_table(f"Memory, against {MEMORY_LIMIT_MIB} MiB and 1 MiB a node", memory)
