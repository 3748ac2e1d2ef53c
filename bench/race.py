"""Runs contenders at the same work, interleaved, and checks what each one produced."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from bench import stopwatch
from bench.reader import Checksum

CARAVAN = "Caravan"


class CaravanError(Exception):
    """Caravan failed, or its result was wrong. A peer that does so is only noted."""


@dataclass(frozen=True)
class Contender:
    name: str
    command: Sequence[object]
    # Prints its seconds and CPU seconds, so that an interpreter's start-up is not counted.
    times_itself: bool = False
    beforehand: Callable[[], None] | None = None  # Not timed.
    afterwards: Callable[[], None] | None = None  # Readies its result for the check; not timed.


def caravan(*arguments: object, name: str = CARAVAN) -> Contender:
    return Contender(name, ["caravan", *arguments])


def python_peer(name: str, function: str, *arguments: object) -> Contender:
    """A function of bench/peers.py."""
    return Contender(name, [sys.executable, "-m", "bench.peers", function, *arguments], True)


def shell_peer(name: str, script: str, *arguments: object) -> Contender:
    """A bash script of "$1", "$2"... Its CPU is that of all its processes, memory the largest's."""
    return Contender(name, ["bash", "-euo", "pipefail", "-c", script, name, *arguments])


@dataclass(frozen=True)
class Race:
    contenders: list[Contender]
    reset: Callable[[], None]  # Before every run.
    read_result: Callable[[], Checksum]  # After every run.
    expected: Checksum | Callable[[], Checksum]
    output: Path | None = None  # A file or folder whose size is worth reporting.
    coordinator_clock: Callable[[], float] | None = None  # Its CPU seconds so far.


@dataclass
class Result:
    """One contender's runs."""

    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    coordinator_seconds: list[float] = field(default_factory=list)
    peak_mib: float = 0
    output_bytes: int | None = None
    problem: str | None = None

    @property
    def wall(self) -> float:
        return median(self.seconds)

    @property
    def cpu(self) -> float:
        return median(self.cpu_seconds)

    @property
    def coordinator(self) -> float:
        return median(self.coordinator_seconds)


def run_once(race: Race, contender: Contender, result: Result) -> None:
    race.reset()
    if contender.beforehand:
        contender.beforehand()
    coordinator_start = race.coordinator_clock() if race.coordinator_clock else 0
    with tempfile.NamedTemporaryFile("r") as report:
        launcher = [sys.executable, "-I", "-S", stopwatch.__file__, report.name]
        process = subprocess.run(
            [*launcher, *map(str, contender.command)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if process.returncode != 0:
            print(process.stderr, file=sys.stderr)
            result.problem = "failed"
            return
        seconds, cpu_seconds, peak_mib = map(float, report.read().split())
    if race.coordinator_clock:
        result.coordinator_seconds.append(race.coordinator_clock() - coordinator_start)
    if contender.times_itself:
        seconds, cpu_seconds = map(float, process.stdout.split()[-2:])
    result.seconds.append(seconds)
    result.cpu_seconds.append(cpu_seconds)
    result.peak_mib = max(result.peak_mib, peak_mib)
    print(f"  {contender.name}: {seconds:.2f} s, {cpu_seconds:.2f} s of CPU", file=sys.stderr)

    if contender.afterwards:
        contender.afterwards()
    expected = race.expected() if callable(race.expected) else race.expected
    if (found := race.read_result()) != expected:
        print(f"  expected {expected}, found {found}", file=sys.stderr)
        result.problem = "wrong rows"
    if race.output:
        files = race.output.rglob("*") if race.output.is_dir() else [race.output]
        result.output_bytes = sum(file.stat().st_size for file in files if file.is_file())


def time_once(contender: Contender) -> Result:
    """One run with no peer, whose result the caller checks."""
    result, nothing = Result(), Checksum(0, 0)
    run_once(Race([], lambda: None, lambda: nothing, nothing), contender, result)
    return result


def time_caravan(*arguments: object) -> Result:
    contender = caravan(*arguments)
    result = time_once(contender)
    if result.problem:
        raise CaravanError(f"{' '.join(map(str, contender.command))}: {result.problem}")
    return result


def run_race(race: Race, runs: int, only: Sequence[str] | None = None) -> dict[str, Result]:
    """Results by name: for Caravan, and for the peers whose names hold a word of `only`."""
    contenders = [
        contender
        for contender in race.contenders
        if contender.name == CARAVAN
        or only is None
        or any(word.lower() in contender.name.lower() for word in only)
    ]
    results = {contender.name: Result() for contender in contenders}
    for run in range(runs):
        first = run % len(contenders)  # Nobody always runs first.
        for contender in contenders[first:] + contenders[:first]:
            result = results[contender.name]
            run_once(race, contender, result)
            if result.problem and contender.name.startswith(CARAVAN):
                raise CaravanError(f"{' '.join(map(str, contender.command))}: {result.problem}")
    return results
