"""caravan rebalance beside the planner of the Citus in CITUS_PG_CONFIG, on seeded clusters."""

import argparse
import json
import random
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any

from bench.race import CaravanError, time_caravan
from bench.report import print_table, verdict
from harness.citus import citus_bin, citus_cluster, real_planner

Cluster = Mapping[str, Any]
Moves = Sequence[Mapping[str, Any]]

WITHIN = 1.1 + 1e-9  # The threshold.
EVEN = 0.1  # The sigma of the log of a shard's size.
MOST_SECONDS = 2


@dataclass(frozen=True)
class Case:
    nodes: int
    new_nodes: int
    groups: int
    skew: float
    balance: str = "groups"
    shards: int = 64  # In each group.

    def __str__(self) -> str:
        nodes = f"{self.nodes} nodes" + (f" + {self.new_nodes}" if self.new_nodes else "")
        words = [nodes, "even" if self.skew == EVEN else "skewed"]
        words += [f"{self.groups:,} groups"] * (self.groups > 1)
        return ", ".join(words + ["`--balance total`"] * (self.balance == "total"))

    def cluster(self, seed: int) -> Cluster:
        """Shards are dealt to the old nodes in turn, as Citus does."""
        dice = random.Random(f"{self.nodes} {self.groups} {seed}")
        return {
            "nodes": [{"name": f"w{n}", "capacity": 1} for n in range(self.nodes + self.new_nodes)],
            "shards": [
                {
                    "id": id + 1,
                    "node": f"w{id % self.shards % self.nodes}",
                    "group": id // self.shards,
                    "bytes": 1 + int(10_000 * dice.lognormvariate(0, self.skew)),
                }
                for id in range(self.groups * self.shards)
            ],
        }


@dataclass(frozen=True)
class Outcome:
    moves: int
    bytes: int
    fullest: float  # Over the mean, as are the next two.
    fullest_by_group: Mapping[int, float]
    largest_shard: float


def outcome_of(cluster: Cluster, moves: Moves) -> Outcome:
    """Makes the moves, and trusts nothing else that a planner says."""
    shards = {shard["id"]: dict(shard) for shard in cluster["shards"]}
    for move in moves:
        if shards[move["shard"]]["node"] != move["from"]:
            raise CaravanError(f"the shard is not there: {move}")
        shards[move["shard"]]["node"] = move["to"]
    totals: Counter[str] = Counter()
    groups: dict[int, Counter[str]] = {}
    for shard in shards.values():
        totals[shard["node"]] += shard["bytes"]
        groups.setdefault(shard["group"], Counter())[shard["node"]] += shard["bytes"]

    def fullest(loads: Counter[str]) -> float:
        return max(loads.values()) * len(cluster["nodes"]) / loads.total()

    return Outcome(
        len(moves),
        sum(shards[move["shard"]]["bytes"] for move in moves),
        fullest(totals),
        {group: fullest(loads) for group, loads in groups.items()},
        max(s["bytes"] for s in shards.values()) * len(cluster["nodes"]) / totals.total(),
    )


def caravans_plan(cluster: Cluster, balance: str) -> Moves:
    command = ["caravan", "rebalance", "-", "--base-cost", "0", "--balance", balance, "--json"]
    moves: Moves = json.loads(subprocess.check_output(command, input=json.dumps(cluster).encode()))[
        "moves"
    ]
    return moves


@dataclass(frozen=True)
class Duel:
    case: Case
    ours: Outcome
    theirs: Outcome

    def is_as_even(self) -> bool:
        pairs = [(self.ours.fullest, self.theirs.fullest)]
        pairs += zip(
            self.ours.fullest_by_group.values(), self.theirs.fullest_by_group.values(), strict=True
        )
        return all(ours <= max(theirs + 1e-9, WITHIN) for ours, theirs in pairs)


def bytes_ratio(duels: Sequence[Duel]) -> float:
    return sum(duel.ours.bytes for duel in duels) / sum(duel.theirs.bytes for duel in duels)


def case_row(duels: Sequence[Duel]) -> dict[str, str]:
    def both(figure: str, digits: int) -> str:
        sides = [[duel.ours for duel in duels], [duel.theirs for duel in duels]]
        return " / ".join(f"{mean(getattr(o, figure) for o in side):.{digits}f}" for side in sides)

    return {
        "Case": str(duels[0].case),
        "Bytes, Caravan / Citus": f"{bytes_ratio(duels):.2f}",
        "Moves, Caravan / Citus": both("moves", 0),
        "Fullest node, Caravan / Citus": both("fullest", 2),
    }


def target_rows(duels: Sequence[Duel]) -> Iterator[dict[str, str]]:
    def row(target: str, measured: str, met: bool) -> dict[str, str]:
        return {"Target": target, "Measured": measured, "Result": verdict(met)}

    def every(target: str, results: Sequence[bool]) -> dict[str, str]:
        return row(target, f"{sum(results)} of {len(results)}", all(results))

    def at_most(target: str, chosen: Sequence[Duel], share: float) -> dict[str, str]:
        ratio = bytes_ratio(chosen)
        return row(f"{target}: at most {share} of Citus's bytes", f"{ratio:.2f}", ratio <= share)

    default = [duel for duel in duels if duel.case.balance == "groups"]
    total = [duel for duel in duels if duel.case.balance == "total"]
    yield every(
        "Totals and groups no fuller than Citus's, or within 10%",
        [duel.is_as_even() for duel in default],
    )
    yield at_most(
        "Skewed, one group",
        [d for d in default if d.case.groups == 1 and d.case.skew != EVEN],
        0.85,
    )
    yield at_most("`--balance total`", total, 0.4)
    yield every(
        "`--balance total`: within 10%, unless one shard is larger",
        [duel.ours.fullest <= WITHIN for duel in total if duel.ours.largest_shard <= WITHIN],
    )


def compare(citus_plan: Callable[[Cluster], Moves], options: argparse.Namespace) -> None:
    skew = options.skew
    cases = [Case(4, 1, 1, EVEN), Case(4, 1, 1, skew), Case(8, 0, 1, skew), Case(8, 0, 6, skew)]
    cases += [Case(8, 2, 6, skew), Case(8, 0, 6, skew, "total")]
    seeds = range(options.seed, options.seed + max(round(40 * options.scale), 1))
    by_case = [
        [
            Duel(
                case,
                outcome_of(cluster, caravans_plan(cluster, case.balance)),
                outcome_of(cluster, citus_plan(cluster)),
            )
            for cluster in map(case.cluster, seeds)
        ]
        for case in cases
    ]
    print_table(f"Plans for {len(seeds)} clusters a row", [case_row(duels) for duels in by_case])
    print_table("Plans: targets", list(target_rows([d for duels in by_case for d in duels])))


def time_large(options: argparse.Namespace) -> None:
    rows = []
    shards = max(round(100_000 * options.scale), 1000)
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        for groups, budget in [(1, 0), (10, 0), (100, 0), (1000, 0), (100, 0.03)]:
            case = Case(90, 10, groups, options.skew, shards=shards // groups)
            cluster = case.cluster(options.seed)
            Path(file.name).write_text(json.dumps(cluster))
            arguments = ["rebalance", file.name, "--base-cost", "0", "--json"]
            if budget:
                all_bytes = sum(shard["bytes"] for shard in cluster["shards"])
                arguments += ["--max-move", str(int(budget * all_bytes))]
            moves = json.loads(subprocess.check_output(["caravan", *arguments]))["moves"]
            results = [time_caravan(*arguments) for _ in range(options.runs)]
            seconds = median(result.wall for result in results)
            rows.append(
                {
                    "Case": str(case) + f", `--max-move` {budget:.0%}" * bool(budget),
                    "Fullest node": f"{outcome_of(cluster, moves).fullest:.2f}",
                    "Wall, s": f"{seconds:.2f}",
                    "Peak, MiB": f"{max(result.peak_mib for result in results):.0f}",
                    f"In {MOST_SECONDS} s": verdict(seconds <= MOST_SECONDS),
                }
            )
    print_table(f"The whole command on {shards:,} shard groups", rows)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--measure", nargs="+", choices=["plans", "speed"], default=["plans", "speed"]
    )
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster (default: 0)")
    parser.add_argument("--skew", type=float, default=1.2, help="sigma of log size (default: 1.2)")


def run(options: argparse.Namespace) -> None:
    if "speed" in options.measure:
        time_large(options)
    if "plans" not in options.measure:
        return
    if not (bin_folder := citus_bin()):
        print("\nCitus's planner was not measured: name its pg_config in CITUS_PG_CONFIG.")
        return
    with citus_cluster(bin_folder, workers=0) as citus, citus.fresh_database() as database:
        print(f"\nCitus {database.value('SHOW citus.version')}.")
        compare(real_planner(database), options)
