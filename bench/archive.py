"""`caravan archive` beside Spark Structured Streaming, ClickHouse and a consumer that discards."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench import THREADS
from bench.archive_messages import Sent, checksum_sql, events_sql, send
from bench.archive_peers import PARTITIONS, WARM_UP
from bench.race import CARAVAN, CaravanError, Contender, Race, Result, caravan, run_once
from bench.reader import Checksum, connect, literal
from bench.report import Target, print_table, result_rows, target_rows, verdict
from harness.kafka import Broker, kafka_broker

MESSAGES = 5_000_000
DAYS = 30
MEASURES = ["tenth", "all", "lookup", "memory"]
SPARK, CLICKHOUSE, FLOOR = "Spark", "ClickHouse", "librdkafka, discarding"
# The defaults pause for a second whenever the queue is full, and larger fetches miss the cache.
FLOOR_TUNING = [
    "fetch.max.bytes",
    4 << 20,
    "fetch.queue.backoff.ms",
    1,
    "queued.max.messages.kbytes",
    32 << 10,
]
TARGETS = [
    Target("2x the faster of Spark and ClickHouse", [SPARK, CLICKHOUSE], 2),
    Target("70% of a consumer that discards everything", [FLOOR], 0.7),
]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--measure", nargs="+", choices=MEASURES, default=MEASURES)
    parser.add_argument(
        "--compression", choices=["none", "lz4", "zstd"], default="none", help="of the topic"
    )


@dataclass(frozen=True)
class Bench:
    broker: Broker
    output: Path
    options: argparse.Namespace

    @property
    def count(self) -> int:
        return max(int(MESSAGES * self.options.scale), 1000)

    def fill(self, topic: str, count: int, partitions: int = PARTITIONS, days: int = DAYS) -> Sent:
        print(f"sending {count:,} messages to topic {topic}", file=sys.stderr)
        events = events_sql(count, days, scattered=days > DAYS)
        return send(self.broker, topic, partitions, events, self.options.compression)

    def archiver(self, topic: str, *more: object) -> Contender:
        options = ["--time-field", "created_at", "--until-caught-up", "--jobs", THREADS, *more]
        return caravan("archive", self.broker.url(topic), self.output, *options)

    def reset(self) -> None:
        shutil.rmtree(self.output, ignore_errors=True)

    def files(self) -> list[Path]:
        """Of a Delta table, the live ones."""
        if not (self.output / "_delta_log").exists():
            return sorted(self.output.rglob("*.parquet"))
        from deltalake import DeltaTable

        return [Path(uri) for uri in DeltaTable(self.output).file_uris()]

    def checksum(self) -> Checksum:
        is_flat = (self.output / "_delta_log").exists()
        sums = (
            checksum_sql("device__", "tags::json::text[]")
            if is_flat
            else checksum_sql("device.", "tags")
        )
        files = ", ".join(map(literal, self.files()))
        with connect() as connection:
            return Checksum(
                *connection.execute(f"SELECT {sums} FROM read_parquet([{files}])").fetchall()[0]
            )

    def time(self, contender: Contender, expected: Checksum, result: Result) -> None:
        if contender.name == FLOOR:  # It fails unless it has counted every message.
            run_once(Race([], self.reset, lambda: expected, expected), contender, result)
            return
        run_once(Race([], self.reset, self.checksum, expected), contender, result)
        if result.problem and contender.name == CARAVAN:
            raise CaravanError(f"{' '.join(map(str, contender.command))}: {result.problem}")
        result.output_bytes = sum(path.stat().st_size for path in self.files())

    def race(self, contenders: list[Contender], expected: Checksum) -> dict[str, Result]:
        """In turns. A peer that takes twice as long as the other runs only once."""
        only = [word.lower() for word in self.options.only or [""]]
        contenders = [
            c for c in contenders if c.name == CARAVAN or any(w in c.name.lower() for w in only)
        ]
        results = {contender.name: Result() for contender in contenders}
        for run in range(self.options.runs):
            first = run % len(contenders)
            for contender in contenders[first:] + contenders[:first]:
                peers = {
                    n: r.wall for n, r in results.items() if n in (SPARK, CLICKHOUSE) and r.seconds
                }
                if peers.get(contender.name, 0) <= 2 * min(peers.values(), default=0):
                    self.time(contender, expected, results[contender.name])
        return results


def measure_speed(bench: Bench, sent: Sent, keeps_all: bool) -> None:
    condition = "true" if keeps_all else "legal_hold"
    expected = sent.checksums[condition]
    job = [bench.broker.address, "events", condition, bench.output, expected.rows]
    contenders = [bench.archiver("events", *([] if keeps_all else ["--match", "legal_hold=true"]))]
    for name in (CLICKHOUSE, SPARK):
        command = [sys.executable, "-m", "bench.archive_peers", name.lower(), *job]
        contenders.append(Contender(name, command, times_itself=True))
    if not keeps_all:
        floor = ["discard", bench.broker.address, "events", PARTITIONS, bench.count, *FLOOR_TUNING]
        contenders.append(Contender(FLOOR, floor))
    results = bench.race(contenders, expected)

    rows = result_rows(results)
    for row, result in zip(rows, results.values(), strict=True):
        if result.seconds:
            row["Messages a second"] = f"{bench.count / result.wall:,.0f}"
        if result.output_bytes:
            row["JSON / files"] = f"{sent.json_bytes[condition] / result.output_bytes:.1f}"
        if row["Contender"] == SPARK:
            row["Peak, MiB"] = ""  # Its JVM is not waited for, and so not measured.
    targets = target_rows(results, TARGETS)
    own, *sizes = (result.output_bytes for result in results.values() if result.output_bytes)
    if sizes:
        ratio = min(sizes) / own
        targets.append(
            {
                "Target": "Files no larger than the peers'",
                "Peer / Caravan": f"{ratio:.2f}",
                "Needed": "1.00",
                "Result": verdict(ratio >= 1),
            }
        )
    title = f"{bench.count:,} messages of {sent.json_bytes['true'] / bench.count:.0f} bytes, "
    print_table(title + ("all kept" if keeps_all else "one in ten kept"), rows)
    print_table("Targets", targets)


def measure_lookup(bench: Bench, sent: Sent) -> None:
    result = Result()
    bench.time(
        bench.archiver("events", "--seal", "--sort-by", "user_id"), sent.checksums["true"], result
    )
    files = f"read_parquet({literal(bench.output / 'closed/**/*.parquet')})"
    with connect() as connection:
        query = f"SELECT user_id, count(*) FROM {files} GROUP BY 1 ORDER BY hash(user_id) LIMIT 5"
        users = connection.execute(query).fetchall()
    rows = []
    for user, count in users:
        found = bench.output.with_name(f"user-{user}.csv")
        command = ["caravan", "copy", str(bench.output), str(found), "--json"]
        command += ["--where", f"user_id = {user}"]
        report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        if report["rows"] != count:
            raise CaravanError(f"found {report['rows']} rows of user {user}, not {count}")
        read, whole = map(
            int, re.findall(r"read (\d+) of its (\d+) bytes", str(report["notes"]))[0]
        )
        row = {"User": str(user), "Rows": str(count), "Seconds": f"{report['seconds']:.2f}"}
        rows.append(
            row | {"Bytes read": f"{read / whole:.2%}", "Under 2%": verdict(read < whole / 50)}
        )
    print_table("All kept, sealed and sorted by user", result_rows({CARAVAN: result}))
    print_table("One user's rows from it", rows)


def measure_memory(bench: Bench) -> None:
    sent = bench.fill("backfill", bench.count, partitions=200, days=1000)
    rows = []
    for name, more in (
        ("Backfill", []),
        ("Backfill and --seal", ["--seal", "--sort-by", "user_id"]),
    ):
        result = Result()
        bench.time(bench.archiver("backfill", *more), sent.checksums["true"], result)
        row = result_rows({name: result})[0] | {"Files": str(len(bench.files()))}
        rows.append(row | {"Within 512 MiB": verdict(result.peak_mib <= 512)})
    print_table("200 partitions, and 1,000 days in no order", rows)


def run(options: argparse.Namespace) -> None:
    subprocess.run(
        [str(Path(__file__).parent.parent / "run"), "build", "release", "discard"], check=True
    )
    with (
        kafka_broker(["-Xmx1g", "-XX:+UseParallelGC"]) as broker,
        tempfile.TemporaryDirectory() as folder,
    ):
        bench = Bench(broker, Path(folder) / "output", options)
        # The broker's first group and its first fetches are slow, for whoever comes first.
        warm_up = bench.fill(WARM_UP, min(bench.count, 100_000))
        bench.time(bench.archiver(WARM_UP), warm_up.checksums["true"], Result())
        if set(options.measure) != {"memory"}:
            sent = bench.fill("events", bench.count)
            for measure in ("tenth", "all"):
                if measure in options.measure:
                    measure_speed(bench, sent, keeps_all=measure == "all")
            if "lookup" in options.measure:
                measure_lookup(bench, sent)
        if "memory" in options.measure:
            measure_memory(bench)
