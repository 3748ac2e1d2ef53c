"""caravan backup and restore, beside pg_dump and pg_restore."""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench import THREADS, greenplum, report
from bench.copy import SERVER_SETTINGS
from bench.datasets import lineitem
from bench.race import (
    CARAVAN,
    CaravanError,
    Contender,
    Race,
    Result,
    caravan,
    run_race,
    shell_peer,
    time_caravan,
)
from bench.reader import Checksum
from bench.report import Target
from harness.greenplum import greenplum_cluster, greenplum_home
from harness.postgres import Database, Server, environment_bin, postgres_server

MEMORY_LIMIT_MIB = 512
OPENING_LIMIT_SECONDS = 1
LINEITEM_KEY = "l_orderkey,l_linenumber"
TPCH_KEYS = {
    "lineitem": LINEITEM_KEY,
    "orders": "o_orderkey",
    "partsupp": "ps_partkey,ps_suppkey",
    "part": "p_partkey",
    "customer": "c_custkey",
    "supplier": "s_suppkey",
    "nation": "n_nationkey",
    "region": "r_regionkey",
}


@dataclass
class Arena:
    options: argparse.Namespace
    source: Database
    target: Database
    folder: Path

    @property
    def store(self) -> Path:
        return self.folder / "store"

    def empty_target(self) -> None:
        server, _, name = self.target.url.rpartition("/")
        admin = Database(f"{server}/postgres")
        for sql in (f"DROP DATABASE {name}", f"CREATE DATABASE {name}", "CHECKPOINT"):
            admin.run(sql)

    def race(self, title: str, race: Race, targets: list[Target]) -> None:
        report.print_race(title, run_race(race, self.options.runs, self.options.only), targets)


@contextmanager
def open_arena(server: Server, options: argparse.Namespace) -> Iterator[Arena]:
    with (
        server.fresh_database() as source,
        server.fresh_database() as target,
        tempfile.TemporaryDirectory() as folder,
    ):
        yield Arena(options, source, target, Path(folder))


def checksum(database: Database, only: str = "%") -> Checksum:
    """Of every row of the tables in `public`, by the server's own text for it."""
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename LIKE %s"
    rows = content = 0
    with database.connect() as connection:
        for (table,) in connection.execute(tables, [only]).fetchall():
            query = f"SELECT count(*), coalesce(sum(hashtext(t::text)), 0) FROM {table} t"
            [(count, total)] = connection.execute(query).fetchall()
            rows, content = rows + count, content + int(total)
    return Checksum(rows, content)


def dump_and_restore(arena: Arena, title: str, backup_ratio: float, restore_ratio: float) -> None:
    """The backups are checked by restoring them."""
    output, dump, nothing = arena.folder / "output", arena.folder / "dump", Checksum(0, 0)
    jobs = f"--jobs={THREADS}"
    pg_dump, pg_restore = f"pg_dump -Fd -j{THREADS}", f"pg_restore -j{THREADS}"
    clear = partial(shutil.rmtree, ignore_errors=True)

    def keeping(contender: Contender, path: Path) -> Contender:
        def keep() -> None:
            clear(path)
            shutil.copytree(output, path)

        return replace(contender, afterwards=keep)

    backups = [
        keeping(caravan("backup", arena.source, output, jobs), arena.store),
        keeping(Contender(pg_dump, ["pg_dump", "-Fd", jobs, "-f", output, arena.source]), dump),
    ]
    race = Race(backups, partial(clear, output), lambda: nothing, nothing, output)
    arena.race(f"Backup of {title}", race, [Target(pg_dump, [pg_dump], backup_ratio)])

    restores = [caravan("restore", arena.store, arena.target, jobs)]
    if dump.exists():
        restores.append(Contender(pg_restore, ["pg_restore", jobs, "-d", arena.target, dump]))
    race = Race(
        restores, arena.empty_target, partial(checksum, arena.target), checksum(arena.source)
    )
    arena.race(f"Restore of {title}", race, [Target(pg_restore, [pg_restore], restore_ratio)])


def full(arena: Arena, keyed: bool = False) -> None:
    files, scale = arena.folder / "tpch", arena.options.scale
    generate = ["tpchgen-cli", "parquet", "--quiet", f"--scale-factor={scale}"]
    subprocess.run([*generate, f"--output-dir={files}"], check=True)
    for table, key in TPCH_KEYS.items():
        time_caravan("copy", files / f"{table}.parquet", arena.source, *["--key", key] * keyed)
    arena.source.run("VACUUM FREEZE ANALYZE")
    dump_and_restore(arena, f"TPC-H at scale {scale:g}{' with primary keys' * keyed}", 3, 1.5)


def small(arena: Arena) -> None:
    count = round(5000 * arena.options.scale)
    with arena.source.connect() as connection:
        for number in range(count):
            connection.execute(
                f"CREATE TABLE t{number} (id int PRIMARY KEY, name text, amount numeric(9,2));"
                f" INSERT INTO t{number} SELECT i, md5(i::text), i FROM generate_series(1, 10) i"
            )
    arena.source.run("VACUUM ANALYZE")
    dump_and_restore(arena, f"{count} small tables", 1, 1)


def load_lineitem(arena: Arena, *placement: str) -> None:
    file = lineitem(arena.options.scale).parquet
    rows = "SELECT *, 0 AS job FROM t"
    time_caravan("copy", file, arena.source, "--into=lineitem", "--query", rows, *placement)


def diff(arena: Arena, on_greenplum: bool = False) -> None:
    """Each ETL job changes one order in a hundred, all over the table."""
    source, job = arena.source, [0]
    if on_greenplum:
        load_lineitem(arena, "--with", greenplum.STORAGE, "--distributed-by=l_orderkey")
    else:
        load_lineitem(arena, "--key", LINEITEM_KEY)
        source.run("VACUUM FREEZE lineitem")
    source.run("CREATE SCHEMA etl; CREATE TABLE etl.diff (LIKE lineitem)")
    value = arena.folder / "value"
    columns = ", ".join(lineitem(1).columns).replace("l_quantity", "l_quantity + 1")

    def run_etl_job() -> None:
        job[0] += 1
        value.write_text(str(job[0]))
        source.run(
            f"INSERT INTO etl.diff SELECT {columns}, {job[0]} FROM lineitem"
            f" WHERE l_orderkey / 32 % 100 = {job[0]};"
            " DELETE FROM lineitem l USING etl.diff d WHERE (l.l_orderkey, l.l_linenumber)"
            f" = (d.l_orderkey, d.l_linenumber) AND d.job = {job[0]};"
            f" INSERT INTO lineitem SELECT * FROM etl.diff WHERE job = {job[0]}"
        )

    script = 'caravan backup "$1" "$2" --table lineitem {} && caravan restore "$2" "$3" {}'
    by_diff = (
        f'--diff-table etl.diff --diff-column job --diff-value "$(<"$4")" --key {LINEITEM_KEY}'
    )
    mine = shell_peer(CARAVAN, script.format(by_diff, ""), source, arena.store, arena.target, value)
    whole = arena.folder / "whole"

    def clear_whole() -> None:
        shutil.rmtree(whole, ignore_errors=True)
        arena.target.run("DROP SCHEMA IF EXISTS whole CASCADE")

    # Into a new table, which is the quickest way to take a whole one.
    name, elsewhere = "Full backup and restore", script.format("", "--into-schema whole")
    full_transfer = replace(
        shell_peer(name, elsewhere, source, whole, arena.target), beforehand=clear_whole
    )
    run_etl_job()
    subprocess.run(list(map(str, mine.command)), check=True, capture_output=True)
    race = Race(
        [replace(mine, beforehand=run_etl_job), full_transfer],
        lambda: source.run("CHECKPOINT"),
        partial(checksum, arena.target, "lineitem"),
        partial(checksum, source, "lineitem"),
    )
    title = f"A 1% diff of lineitem on {'Greenplum' if on_greenplum else 'PostgreSQL'}"
    arena.race(title, race, [Target("A full transfer", [name], 10)])


def memory(arena: Arena) -> None:
    source, store = arena.source, arena.store
    load_lineitem(arena, "--key", LINEITEM_KEY)
    results = {"First backup": time_caravan("backup", source, store)}
    source.run("UPDATE lineitem SET job = 1 WHERE l_orderkey % 10 = 1")
    results["Backup that compares, a tenth changed"] = time_caravan("backup", source, store)
    results["Restore of base and changes"] = time_caravan("restore", store, arena.target)
    results["Rebase"] = time_caravan("rebase", store)
    results["Verify"] = time_caravan("verify", store)
    if checksum(arena.target) != checksum(source):
        raise CaravanError("the restored rows are wrong")
    print_peaks(f"Memory, lineitem at scale {arena.options.scale:g}", results)


def print_peaks(title: str, results: dict[str, Result]) -> None:
    rows = [
        {
            "Work": work,
            "Wall, s": f"{result.wall:.2f}",
            "Peak, MiB": f"{result.peak_mib:.0f}",
            f"Within {MEMORY_LIMIT_MIB}": report.verdict(result.peak_mib <= MEMORY_LIMIT_MIB),
        }
        for work, result in results.items()
    ]
    report.print_table(title, rows)


def opening(arena: Arena) -> None:
    """The versions are real: a stream's, one for each transaction."""
    versions = round(100_000 * arena.options.scale)
    arena.source.run("CREATE TABLE t (id int PRIMARY KEY)")
    # Made in memory, since each commit waits for the disk.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        capture = ["replicate", arena.source, "--store", scratch, "--until-caught-up"]
        time_caravan(*capture)
        arena.source.run(
            f"DO $$ BEGIN SET synchronous_commit = off; FOR i IN 1..{versions} LOOP"
            " INSERT INTO t VALUES (i); COMMIT; END LOOP; END $$"
        )
        time_caravan(*capture, "--batch-rows=1", f"--max-chain={2 * versions}")
        time_caravan("replicate", arena.source, "--store", scratch, "--drop")
        shutil.copytree(scratch, arena.store)
    count = sum(1 for _ in (arena.store / "log").iterdir())
    rows = []
    for command in ("versions", "status"):
        runs = [time_caravan(command, arena.store).wall for _ in range(arena.options.runs)]
        verdict = report.verdict(max(runs) <= OPENING_LIMIT_SECONDS)
        rows.append({"Command": command, "Slowest, s": f"{max(runs):.2f}", "Result": verdict})
    report.print_table(f"Opening a store of {count} versions", rows)


ON_POSTGRES: dict[str, Callable[[Arena], None]] = {
    "full": full,
    "keyed": partial(full, keyed=True),
    "diff": diff,
    "small": small,
    "opening": opening,
    "memory": memory,
}


def add_options(parser: argparse.ArgumentParser) -> None:
    every = [*ON_POSTGRES, "greenplum"]
    parser.add_argument("--measure", nargs="+", choices=every, default=every)


def run(options: argparse.Namespace) -> None:
    for name in options.measure:
        if name in ON_POSTGRES:
            settings = SERVER_SETTINGS | ({"wal_level": "logical"} if name == "opening" else {})
            with (
                postgres_server(environment_bin(), settings) as server,
                open_arena(server, options) as arena,
            ):
                ON_POSTGRES[name](arena)
        elif home := greenplum_home():
            with (
                greenplum_cluster(home, segments=2, settings=greenplum.SERVER_SETTINGS) as cluster,
                open_arena(cluster, options) as arena,
            ):
                diff(arena, on_greenplum=True)
        else:
            print("\nNo Greenplum was measured; name its installation in GPHOME.")
