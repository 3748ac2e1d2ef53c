"""Tables and a chart of the TPC-DS study, from what caravan bench said of each query."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from statistics import geometric_mean
from typing import Any

from bench import report

COLOURS = ["#3d82d6", "#e08a1e", "#2a9d8f", "#9467bd"]
TEXT = "#7d8896"  # Can be read on white and on black.
REWRITE_TARGET = 20


def listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"


def print_study(results: Sequence[Any]) -> None:
    names = [database["name"] for database in results[0]["databases"]]
    queries = [result["queries"][0] for result in results]
    limits = sorted({(result["runs"], result["timeout"]) for result in results})
    print("; ".join(f"Runs: {runs}. Timeout: {timeout:g} s." for runs, timeout in limits))
    common = [q for q in queries if all(r["status"] == "ok" for r in q["results"])]

    totals, failures = [], defaultdict(list)
    for i, name in enumerate(names):
        having = defaultdict(list)
        for query in queries:
            outcome = query["results"][i]
            having[outcome["status"]].append(query["name"])
            if outcome["status"] == "failed":
                failures[name, outcome["error"].partition("\n")[0]].append(query["name"])
        times = [query["results"][i]["seconds"] for query in common]
        wins = [q for q in common if q["results"][i] is min(q["results"], key=seconds)]
        totals.append(
            {
                "System": name,
                "Answered": str(len(having["ok"])),
                "Refused": str(len(having["failed"])),
                "Timed out": f"{len(having['timeout'])}: {listed(having['timeout'])}",
                "Total, s": f"{sum(times):.1f}",
                "Geometric mean, s": f"{geometric_mean(times):.2f}" if times else "",
                "Fastest on": str(len(wins)),
            }
        )
    report.print_table(
        f"All queries, with the times of the {len(common)} that all answered", totals
    )
    report.print_table(
        "Refusals",
        [
            {"System": name, "Error": error, "Queries": listed(q)}
            for (name, error), q in failures.items()
        ],
    )
    print(f"\nThe rows agree on {sum(query['agree'] is True for query in queries)} queries.")
    report.print_table(
        "Different rows",
        [{"Query": q["name"], "Difference": q["difference"]} for q in queries if q["difference"]],
    )
    report.print_table(
        "Seconds",
        [{"Query": q["name"]} | {r["database"]: cell(r) for r in q["results"]} for q in queries],
    )


def seconds(outcome: Any) -> float:
    return float(outcome["seconds"])


def cell(outcome: Any) -> str:
    return f"{seconds(outcome):.2f}" if outcome["status"] == "ok" else str(outcome["status"])


def time_of(run: Any) -> str:
    if run["error"]:
        return "refused"
    return f"over {run['seconds']:g}" if run["timed_out"] else f"{run['seconds']:.2f}"


def print_advice(advice: Mapping[int, Sequence[Any]]) -> None:
    rows = []
    for number, reports in advice.items():
        for each in reports:
            row = {"Query": str(number), "System": each["kind"]}
            check = each["check"] or {"speedup": None, "same_rows": None}
            if each["check"]:
                bound = "over " if check["original"]["timed_out"] else ""
                row["Original, s"] = time_of(check["original"])
                row["Rewrite, s"] = time_of(check["rewrite"])
                row["Times faster"] = f"{bound}{check['speedup']:.1f}" if check["speedup"] else ""
            row["Rows"] = {True: "same", False: "**different**", None: "not compared"}[
                check["same_rows"]
            ]
            if number == 1 and each["kind"] != "Greenplum":
                met = (check["speedup"] or 0) >= REWRITE_TARGET and check["same_rows"] is not False
                row[f"{REWRITE_TARGET} times"] = report.verdict(met)
            rows.append(row)
    report.print_table("Correlated subqueries and their rewrites", rows)


def print_layouts(refused: Mapping[str, Sequence[str]]) -> None:
    report.print_table(
        "What Citus refuses, by schema",
        [
            {"Schema": name, "Refused": str(len(q)), "Queries": listed(q)}
            for name, q in refused.items()
        ],
    )


def chart(results: Sequence[Any]) -> str:
    """A dot for each query and system, on a logarithmic scale, in panels of 50 queries."""
    names = [database["name"] for database in results[0]["databases"]]
    timeout = max(result["timeout"] for result in results)
    least, left, step, top, scale, panel = 0.01, 70, 17, 50, 190, 290
    shapes = []

    def text(x: float, y: float, words: str, anchor: str = "middle") -> None:
        shapes.append(
            f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'
        )

    def dot(x: float, y: float, system: int, filled: bool = True) -> None:
        colour = COLOURS[system % len(COLOURS)]
        paint = (
            f'fill="{colour}"' if filled else f'fill="none" stroke="{colour}" stroke-width="1.5"'
        )
        shapes.append(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{3.5 if filled else 3}" {paint}/>')

    def height(time: float) -> float:
        return 40 + scale * math.log(timeout / max(time, least)) / math.log(timeout / least)

    for system, name in enumerate(names):
        dot(left + 130 * system, 18, system)
        text(left + 130 * system + 10, 22, name, "start")
    levels = {"refused": 0.0, f"over {timeout:g} s": 20.0}
    levels |= {f"{10.0**n:g} s": height(10.0**n) for n in range(-2, 4) if 10.0**n < timeout}
    for place, result in enumerate(results):
        x, y = left + 10 + step * (place % 50), top + panel * (place // 50)
        for label, level in levels.items() if place % 50 == 0 else []:
            text(left - 8, y + level + 4, label, "end")
            shapes.append(
                f'<path d="M{left} {y + level:.0f}h{50 * step}" stroke="{TEXT}" opacity=".35"/>'
            )
        if place % 2 == 0:
            band = f'x="{x - step / 2}" y="{y - 10}" width="{step}" height="{scale + 55}"'
            shapes.append(f'<rect {band} fill="{TEXT}" opacity=".08"/>')
        query = result["queries"][0]
        text(x, y + scale + 60, query["name"])
        for system, outcome in enumerate(query["results"]):
            is_ok = outcome["status"] == "ok"
            level = height(seconds(outcome)) if is_ok else 20 * (outcome["status"] == "timeout")
            dot(x + 4 * (system - (len(names) - 1) / 2), y + level, system, is_ok)

    size = f"{left + 50 * step + 10} {top + panel * math.ceil(len(results) / 50) - 20}"
    style = f'font-family="sans-serif" font-size="11" fill="{TEXT}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size}" {style}>'
    return "\n".join([head, "<title>The time of each TPC-DS query</title>", *shapes, "</svg>\n"])
