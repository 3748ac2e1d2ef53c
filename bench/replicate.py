"""caravan replicate, beside native logical replication and Debezium."""

import argparse
import bisect
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import greenplum, report
from bench.copy import SERVER_SETTINGS
from bench.race import CARAVAN, CaravanError, Result, time_caravan
from bench.report import Target
from bench.store import checksum, print_peaks
from harness import debezium
from harness.greenplum import greenplum_cluster, greenplum_home
from harness.postgres import Database, Server, environment_bin, postgres_server, wait_until

# The workload does not wait for the disk, so that it is made quickly. Targets do.
SOURCE_SETTINGS = SERVER_SETTINGS | {"wal_level": "logical", "synchronous_commit": "off"}
ALONE, ON_GREENPLUM = f"{CARAVAN}, capture alone", f"{CARAVAN}, Greenplum target"
NATIVE, DEBEZIUM = "Native logical replication", "Debezium, discarding"
ON_GREENPLUM_TARGET = Target(
    "Greenplum within 2x of PostgreSQL", [CARAVAN], 0.5, contender=ON_GREENPLUM
)
PGBENCH_SCALE = 10
LAG_LIMIT_SECONDS = 3

# pgbench's own transaction, four changes each, run inside the server.
TRANSACTIONS = f"""
DO $$ DECLARE a int; t int; b int; d int; BEGIN FOR i IN 1..%d LOOP
  a = 1 + floor(random() * 100000 * {PGBENCH_SCALE}); d = floor(random() * 10001) - 5000;
  t = 1 + floor(random() * 10 * {PGBENCH_SCALE}); b = 1 + floor(random() * {PGBENCH_SCALE});
  UPDATE pgbench_accounts SET abalance = abalance + d WHERE aid = a;
  UPDATE pgbench_tellers SET tbalance = tbalance + d WHERE tid = t;
  UPDATE pgbench_branches SET bbalance = bbalance + d WHERE bid = b;
  INSERT INTO pgbench_history VALUES (t, b, a, d, clock_timestamp());
  COMMIT;
END LOOP; END $$"""

CatchUp = Callable[[], Result]


@dataclass
class Arena:
    options: argparse.Namespace
    source: Database
    postgres: Server
    greenplum: Server | None
    folder: Path
    stack: ExitStack

    def new_target(self, server: Server) -> Database:
        return self.stack.enter_context(server.fresh_database())

    def command(self, slot: str, *targets: Database) -> list[object]:
        """Takes the first snapshot, and returns the command that follows on."""
        names = ["--store", self.folder / slot, "--slot", slot, "--publication", slot]
        time_caravan("replicate", self.source, *targets, *names, "--until-caught-up")
        return ["replicate", self.source, *targets, *names]

    def caravan(self, slot: str, *targets: Database) -> CatchUp:
        command = self.command(slot, *targets)

        def catch_up() -> Result:
            result = time_caravan(*command, "--until-caught-up")
            for target in targets:
                self.check(target)
            return result

        return catch_up

    def on_each_target(self) -> dict[str, CatchUp]:
        contenders = {CARAVAN: self.caravan("postgres", self.new_target(self.postgres))}
        if self.greenplum:
            contenders[ON_GREENPLUM] = self.caravan("greenplum", self.new_target(self.greenplum))
        return contenders

    def check(self, target: Database) -> None:
        if checksum(target) != checksum(self.source):
            raise CaravanError(f"{target} has wrong rows")

    def wants(self, peer: str) -> bool:
        only = self.options.only
        return only is None or any(word.lower() in peer.lower() for word in only)

    def race(self, workload: str, contenders: Mapping[str, CatchUp]) -> dict[str, Result]:
        """Each has a slot of its own, and so catches up on the very same changes."""
        results, names = {name: Result() for name in contenders}, list(contenders)
        for run in range(self.options.runs):
            self.source.run(workload)
            for name in names[run % len(names) :] + names[: run % len(names)]:
                for database in (self.source, self.postgres.database()):
                    database.run("CHECKPOINT")
                one, total = contenders[name](), results[name]
                total.seconds += one.seconds
                total.cpu_seconds += one.cpu_seconds
                total.peak_mib = max(total.peak_mib, one.peak_mib)
        return results


@contextmanager
def open_arena(options: argparse.Namespace, with_greenplum: bool) -> Iterator[Arena]:
    with ExitStack() as stack:
        enter, home = stack.enter_context, greenplum_home() if with_greenplum else None
        source = enter(postgres_server(environment_bin(), SOURCE_SETTINGS)).database()
        postgres = enter(postgres_server(environment_bin(), SERVER_SETTINGS))
        cluster = (
            enter(greenplum_cluster(home, segments=2, settings=greenplum.SERVER_SETTINGS))
            if home
            else None
        )
        yield Arena(
            options, source, postgres, cluster, Path(enter(tempfile.TemporaryDirectory())), stack
        )


def make_pgbench_tables(database: Database, steps: str = "dtgvp") -> None:
    command = ["pgbench", "-i", f"-I{steps}", f"-s{PGBENCH_SCALE}", database.url]
    subprocess.run(command, check=True, capture_output=True)
    database.run("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")


def native(arena: Arena) -> CatchUp:
    """Timed from when its worker has started."""
    source, target = arena.source, arena.new_target(arena.postgres)
    make_pgbench_tables(target, "dtp")
    target.run(f"CREATE SUBSCRIPTION native CONNECTION '{source}' PUBLICATION peers WITH (binary)")
    arena.stack.callback(target.run, "DROP SUBSCRIPTION native")
    ready = "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"
    wait_until(lambda: target.value(ready), "the first copy", 300)
    target.run("ALTER SUBSCRIPTION native DISABLE")
    target.run("VACUUM ANALYZE")
    sums = "SELECT array_agg(bbalance ORDER BY bid) FROM pgbench_branches"

    def catch_up() -> Result:
        wanted = source.value(sums)
        with target.connect() as session:
            session.execute("ALTER SUBSCRIPTION native ENABLE")
            started = "SELECT 1 FROM pg_stat_subscription WHERE pid IS NOT NULL"
            wait_until(lambda: session.execute(started).fetchall())
            start = time.perf_counter()
            wait_until(lambda: session.execute(sums).fetchall() == [(wanted,)], NATIVE, 600)
            seconds = time.perf_counter() - start
            session.execute("ALTER SUBSCRIPTION native DISABLE")
        arena.check(target)
        return Result([seconds], [0])

    return catch_up


def discarding(arena: Arena, changes: int) -> CatchUp:
    """Timed from its first change, which leaves out the start of the JVM and the connector."""
    arena.source.run("SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')")

    def catch_up() -> Result:
        drained = debezium.drain(arena.source, "debezium", "peers", changes)
        idle = "SELECT NOT active FROM pg_replication_slots WHERE slot_name = 'debezium'"
        wait_until(lambda: arena.source.value(idle))
        arena.source.run("SELECT pg_replication_slot_advance('debezium', pg_current_wal_lsn())")
        return Result([drained.streaming], [0])

    return catch_up


def pgbench(arena: Arena) -> None:
    transactions = round(250_000 * arena.options.scale)
    make_pgbench_tables(arena.source)
    arena.source.run("CREATE PUBLICATION peers FOR ALL TABLES")
    contenders = arena.on_each_target() | {ALONE: arena.caravan("alone")}
    if arena.wants(NATIVE):
        contenders[NATIVE] = native(arena)
    if arena.wants(DEBEZIUM):
        contenders[DEBEZIUM] = discarding(arena, 4 * transactions)
    targets = [
        Target(NATIVE, [NATIVE], 2),
        Target(DEBEZIUM, [DEBEZIUM], 2, contender=ALONE),
        ON_GREENPLUM_TARGET,
    ]
    results = arena.race(TRANSACTIONS % transactions, contenders)
    report.print_race(f"Catching up on {4 * transactions} pgbench changes", results, targets)


def bulk(arena: Arena) -> None:
    rows = round(1_000_000 * arena.options.scale)
    kinds = [
        "(i::bigint * {0} * 7919) % 100003",
        "md5((i + {0})::text)",
        "(i % 9973 * 0.{0})::numeric(12,2)",
    ]
    columns = [f"{kinds[n % 3].format(n)} AS c{n}" for n in range(30)]
    arena.source.run(
        f"CREATE TABLE wide AS SELECT i AS id, {', '.join(columns)}"
        f" FROM generate_series(1, {rows}) i; ALTER TABLE wide ADD PRIMARY KEY (id)"
    )
    results = arena.race("UPDATE wide SET c0 = c0 + 1", arena.on_each_target())
    report.print_race(f"One UPDATE of {rows} rows of 31 columns", results, [ON_GREENPLUM_TARGET])


def lag(arena: Arena) -> None:
    """For each transaction, from its own clock reading to the first look that shows it."""
    source, target = arena.source, arena.new_target(arena.postgres)
    make_pgbench_tables(source)
    command = ["caravan", *map(str, arena.command("lag", target)), "--batch-every=1s", "--quiet"]
    seconds = max(round(40 * arena.options.scale), 3)
    load = ["pgbench", "-n", "-c4", "-Mprepared", "-R2000", f"-T{seconds}", source.url]
    times = "SELECT extract(epoch FROM mtime)::float FROM pgbench_history ORDER BY 1"
    looks, counts = [], [0]
    with subprocess.Popen(command) as replicate, target.connect() as session:
        try:
            with subprocess.Popen(load, stdout=subprocess.DEVNULL) as workload:
                while workload.poll() is None or counts[-1] < len(source.rows(times)):
                    if replicate.poll() is not None:
                        raise CaravanError("replicate stopped")
                    counts.append(
                        session.execute("SELECT count(*) FROM pgbench_history").fetchall()[0][0]
                    )
                    looks.append(time.time())
                    time.sleep(0.1)
        finally:
            replicate.terminate()
    arena.check(target)
    made = enumerate(source.rows(times), start=1)
    lags = sorted(looks[bisect.bisect_left(counts, n) - 1] - at for n, (at,) in made)
    p99 = lags[len(lags) * 99 // 100]
    row = {
        "Transactions a second": f"{len(lags) / seconds:.0f}",
        "Median, s": f"{lags[len(lags) // 2]:.2f}",
        "99th percentile, s": f"{p99:.2f}",
        f"Within {LAG_LIMIT_SECONDS}": report.verdict(p99 <= LAG_LIMIT_SECONDS),
    }
    report.print_table("Lag with --batch-every 1s", [row])


def memory(arena: Arena) -> None:
    rows = round(5_000_000 * arena.options.scale)
    arena.source.run("CREATE TABLE large (id int PRIMARY KEY, body text)")
    catch_up = arena.caravan("memory", arena.new_target(arena.postgres))
    arena.source.run(
        f"INSERT INTO large SELECT i, repeat(md5(i::text), 32) FROM generate_series(1, {rows}) i"
    )
    print_peaks("Memory", {f"One transaction of {rows * 1024 / 1e9:.1f} GB": catch_up()})


MEASURES = {"pgbench": pgbench, "bulk": bulk, "lag": lag, "memory": memory}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--measure", nargs="+", choices=MEASURES, default=list(MEASURES))


def run(options: argparse.Namespace) -> None:
    for name in options.measure:
        with open_arena(options, with_greenplum=name in ("pgbench", "bulk")) as arena:
            MEASURES[name](arena)
