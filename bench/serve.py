"""caravan serve: a night of events, the latency of one, and lists over a long history."""

import argparse
import random
import re
import statistics
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench import report
from bench.copy import SERVER_SETTINGS
from bench.race import CaravanError, time_caravan
from bench.store import checksum
from harness.postgres import Database, environment_bin, postgres_server, wait_until
from harness.service import Service, add_history, configuration, mirror, serving

MEASURES = ["night", "latency", "intake", "crowded", "lists"]
TARGETS = ["one", "two", "three"]
TABLE_ROWS, DIFF_ROWS = 2000, 20
OPEN_EVENTS = 16  # More would merge, and so make less work.
IDLE_SECONDS = 40
COLUMNS = "id int, amount numeric(12, 2), note text, stamp int"

Rows = list[dict[str, str]]


def row(work: str, figure: str, target: str = "", met: bool = True) -> dict[str, str]:
    print(f"{work}: {figure}", file=sys.stderr)
    verdict = report.verdict(met) if target else ""
    return {"Work": work, "Caravan": figure, "Target": target, "Result": verdict}


def resident_mib(service: Service) -> float:
    assert service.process is not None
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


class Warehouse:
    """Tables whose ETL jobs write diffs, and a service that mirrors them."""

    def __init__(self, service: Service, source: Database, targets: list[Database], tables: int):
        self.service, self.source, self.targets = service, source, targets
        self.session = source.connect()
        self.stamps = {f"t{i}": 1 for i in range(tables)}
        self.chance = random.Random(8)
        self.session.execute("SET synchronous_commit = off; CREATE SCHEMA diffs")
        for table in self.stamps:
            self.session.execute(f"""
                CREATE TABLE {table} ({COLUMNS}, PRIMARY KEY (id));
                CREATE TABLE diffs.{table} ({COLUMNS});
                INSERT INTO {table} SELECT i, i * 0.37, md5(i::text), 1
                FROM generate_series(1, {TABLE_ROWS}) i""")
        for event in [service.submit(table) for table in self.stamps]:
            service.wait(event, timeout=600)

    def run_job(self, with_diff: bool = True) -> tuple[str, dict[str, object]]:
        """Changes some table, and returns it with the rest of its event."""
        table = self.chance.choice(list(self.stamps))
        stamp = self.stamps[table] = self.stamps[table] + 1
        diffs = f"diffs.{table}"
        keys = self.chance.sample(range(1, TABLE_ROWS + 200), DIFF_ROWS)
        self.session.execute(f"""
            INSERT INTO {diffs} SELECT i, random() * 1000, md5(random()::text), {stamp}
            FROM unnest(ARRAY{keys}) i;
            DELETE FROM {table} WHERE id = ANY(ARRAY{keys});
            INSERT INTO {table} SELECT * FROM {diffs} WHERE stamp = {stamp}""")
        diff = {"table": diffs, "column": "stamp", "value": str(stamp), "previous": str(stamp - 1)}
        return table, {"diff": diff} if with_diff else {}

    def verify(self) -> None:
        wanted = checksum(self.source)
        if any(checksum(target) != wanted for target in self.targets):
            raise CaravanError("a target has other rows than the source")


@contextmanager
def open_warehouse(folder: Path, tables: int) -> Iterator[Warehouse]:
    with ExitStack() as stack:
        settings = SERVER_SETTINGS | {"max_locks_per_transaction": 256}
        source, *targets = [
            stack.enter_context(postgres_server(environment_bin(), settings)).database()
            for _ in range(len(TARGETS) + 1)
        ]
        places = {"etl": source, "store": "store", **dict(zip(TARGETS, targets, strict=True))}
        text = configuration(places, mirror(TARGETS, 'tables = ["public.*"]'))
        warehouse = Warehouse(stack.enter_context(serving(folder, text)), source, targets, tables)
        stack.callback(warehouse.session.close)
        yield warehouse


def measure_idle(service: Service, when: str) -> dict[str, str]:
    time.sleep(IDLE_SECONDS)
    idle = resident_mib(service)
    return row(f"Memory when idle, {when}", f"{idle:.0f} MiB", "under 100 MiB", idle < 100)


def measure_night(warehouse: Warehouse, scale: float) -> Rows:
    """One event in ten has no diff, so its table is read and compared."""
    service, events = warehouse.service, max(round(4000 * scale), 8)
    sent: deque[str] = deque()
    memory = []
    start = time.monotonic()
    for i in range(events):
        table, rest = warehouse.run_job(with_diff=i % 10 != 9)
        sent.append(service.submit(table, **rest))
        if len(sent) == OPEN_EVENTS:
            service.wait(sent.popleft())
        memory.append(resident_mib(service))
    for event in sent:
        service.wait(event)
    seconds = time.monotonic() - start
    warehouse.verify()
    quarters = [statistics.median(memory[i * events // 4 :][: events // 4]) for i in range(4)]
    return [
        row(
            f"{events:,} events over {len(warehouse.stamps)} tables to 3 targets, all verified",
            f"{seconds:.0f} s, {events / seconds:.0f} events a second",
        ),
        row(
            "Memory in each quarter of that night",
            f"{', '.join(f'{each:.0f}' for each in quarters)} MiB; peak {max(memory):.0f}",
            "flat: the last within 10% of the second",
            quarters[3] <= 1.1 * quarters[1],
        ),
        measure_idle(service, "after it"),
    ]


def measure_latency(warehouse: Warehouse, scale: float, where: str = "") -> Rows:
    """From before the POST until a query on each target finds the rows."""
    times = []
    with ExitStack() as stack:
        readers = [stack.enter_context(target.connect()) for target in warehouse.targets]
        for _ in range(max(round(200 * scale), 2)):
            table, rest = warehouse.run_job()
            query = f"SELECT 1 FROM {table} WHERE stamp = {warehouse.stamps[table]} LIMIT 1"
            start = time.monotonic()
            event = warehouse.service.submit(table, **rest)
            for reader in readers:
                while not reader.execute(query).fetchone():
                    if time.monotonic() - start > 60:
                        raise CaravanError(f"the rows of event {event} have not come")
                    time.sleep(0.005)
            times.append(time.monotonic() - start)
            warehouse.service.wait(event)
    p99 = statistics.quantiles(times, n=100, method="inclusive")[-1]
    figure = f"median {statistics.median(times):.2f} s, 99th percentile {p99:.2f} s"
    return [row(f"From a diff's event to every target{where}", figure, "2 s", p99 <= 2)]


def measure_intake(warehouse: Warehouse, scale: float) -> Rows:
    """The service works on the events meanwhile."""
    rows = []
    for clients in (1, 16):
        tables = warehouse.chance.choices(list(warehouse.stamps), k=max(round(3000 * scale), 16))
        start = time.monotonic()
        with ThreadPoolExecutor(clients) as pool:
            events = list(pool.map(warehouse.service.submit, tables))
        rate = len(events) / (time.monotonic() - start)
        work = f"Accepting events, {clients} at a time"
        rows.append(row(work, f"{rate:,.0f} a second", "500", rate >= 500))
        for event in events:
            warehouse.service.wait(event)
    return rows


def measure_crowded(warehouse: Warehouse, scale: float) -> Rows:
    """The same events, once the source and the store have 50,000 other tables."""
    service, tables = warehouse.service, round(5000 * scale)
    for schema in (f"crowd{i}" for i in range(10)):
        warehouse.session.execute(f"""CREATE SCHEMA {schema}; DO $$ BEGIN FOR i IN 1..{tables} LOOP
            EXECUTE 'CREATE TABLE {schema}.t' || i || ' (id int)'; END LOOP; END $$""")
        time_caravan("backup", warehouse.source, service.folder / "store", "--table", f"{schema}.*")
    wait_until(lambda: service.get("tables")["total"] == 10 * tables + len(warehouse.stamps))
    where = f"among {10 * tables:,} tables"
    return [*measure_latency(warehouse, scale, f", {where}"), measure_idle(service, where)]


def measure_lists(folder: Path, scale: float) -> Rows:
    nowhere = {name: f"postgresql://127.0.0.1:9/{name}" for name in ["etl", *TARGETS]}
    tables, jobs = round(50_000 * scale), round(1_000_000 * scale)
    paths = """overview?period=2592000 queues workers tables tables?limit=500 tables?search=t_4999
        tables?search=nothing tables?behind=true tables/store/dds.past_7 events?limit=500
        events?state=failed events?table=dds.past_7 events/past-10000000 jobs?limit=500
        jobs?after=10000100 jobs?state=failed jobs?state=cancelled&kind=restore jobs?place=two
        jobs?queue=etl&kind=restore jobs?table=dds.past_7&state=done"""
    with serving(folder, configuration(nowhere | {"store": "store"}, mirror(TARGETS))) as service:
        service.stop()
        add_history(folder / "caravan.db", TARGETS, tables, jobs)
        service.start()

        def slowest(path: str) -> float:
            times = []
            for _ in range(5):
                start = time.monotonic()
                status, body = service.request("GET", path)
                times.append(1000 * (time.monotonic() - start))
                if status != 200:
                    raise CaravanError(f"{path}: {body.decode()}")
            return max(times)

        times = {path: slowest(f"/api/v1/{path}") for path in paths.split()}
        times["/metrics"] = slowest("/metrics")
    print(*(f"{ms:5.0f} ms  {path}" for path, ms in times.items()), sep="\n", file=sys.stderr)
    worst = max(times, key=times.__getitem__)
    work = f"The slowest of {len(times)} lists, with {tables:,} tables and {jobs:,} past jobs"
    return [row(work, f"{times[worst]:.0f} ms, `{worst}`", "300 ms", times[worst] <= 300)]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--measure", nargs="+", choices=MEASURES, default=MEASURES)


def run(options: argparse.Namespace) -> None:
    at_work: dict[str, Callable[[Warehouse, float], Rows]] = {
        "night": measure_night,
        "latency": measure_latency,
        "intake": measure_intake,
        "crowded": measure_crowded,
    }
    chosen = [measure for name, measure in at_work.items() if name in options.measure]
    rows: Rows = []
    if chosen:
        tables = max(round(500 * options.scale), 4)
        with tempfile.TemporaryDirectory() as folder, open_warehouse(Path(folder), tables) as house:
            for measure in chosen:
                rows += measure(house, options.scale)
    if "lists" in options.measure:
        with tempfile.TemporaryDirectory() as folder:
            rows += measure_lists(Path(folder), options.scale)
    report.print_table("The service", rows)
