"""Results as Markdown."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from bench.race import CARAVAN, Result

CLOCK_TICK = 1 / os.sysconf("SC_CLK_TCK")  # A server's CPU time comes in these steps.


@dataclass(frozen=True)
class Target:
    """The best of `peers` must take at least `ratio` times what Caravan takes."""

    text: str
    peers: Sequence[str]
    ratio: float
    of: Literal["wall", "cpu", "coordinator"] = "wall"
    contender: str = CARAVAN


def machine() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    packages = ["duckdb", "connectorx", "adbc-driver-postgresql", "pyarrow"]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory:.0f} GiB, shared by client"
        f" and server. {', '.join(f'{name} {version(name)}' for name in packages)}."
    )


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def print_table(title: str, rows: Sequence[Mapping[str, str]]) -> None:
    """Prints nothing if there are no rows. A row may lack some columns."""
    if not rows:
        return
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    print(f"\n### {title}\n")
    for cells in lines:
        print("|", " | ".join(cell.replace("|", r"\|") for cell in cells), "|", flush=True)


def print_race(title: str, results: Mapping[str, Result], targets: Sequence[Target]) -> None:
    print_table(title, result_rows(results))
    print_table(f"{title}: targets", target_rows(results, targets))


def result_rows(results: Mapping[str, Result]) -> list[dict[str, str]]:
    rows = []
    for name, result in results.items():
        row = {"Contender": name}
        if result.seconds:
            row["Wall, s"] = f"{result.wall:.2f}"
            row["Range"] = f"{min(result.seconds):.2f}-{max(result.seconds):.2f}"
            row["Client CPU, s"] = f"{result.cpu:.2f}"
            if result.coordinator_seconds:
                row["Coordinator CPU, s"] = f"{result.coordinator:.2f}"
            row["Peak, MiB"] = f"{result.peak_mib:.0f}"
        if result.output_bytes is not None:
            row["File, MB"] = f"{result.output_bytes / 1e6:.1f}"
        rows.append(row | {"Check": result.problem or "right"})
    return rows


def target_rows(results: Mapping[str, Result], targets: Sequence[Target]) -> list[dict[str, str]]:
    """Leaves out a target unless all of its peers ran."""
    rows = []
    for target in targets:
        names = [target.contender, *target.peers]
        if all(name in results and results[name].seconds for name in names):
            best = min(getattr(results[peer], target.of) for peer in target.peers)
            ratio = best / max(getattr(results[target.contender], target.of), CLOCK_TICK)
            rows.append(
                {
                    "Target": target.text,
                    "Peer / Caravan": f"{ratio:.2f}",
                    "Needed": f"{target.ratio:.2f}",
                    "Result": verdict(ratio >= target.ratio),
                }
            )
    return rows
