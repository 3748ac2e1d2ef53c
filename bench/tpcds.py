"""The 99 queries of TPC-DS on PostgreSQL, Greenplum and Citus, and the rewrites of advise."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from bench import tpcds_report
from bench.race import CaravanError
from harness import tpcds
from harness.citus import citus_bin, citus_cluster
from harness.greenplum import greenplum_cluster, greenplum_home
from harness.postgres import TEST_SETTINGS, Database, environment_bin, postgres_server

NODES = 2
CORRELATED = (1, 6, 30, 32, 81, 92)  # These have an aggregate subquery, correlated by equality.

# A sale and its return share an item, so they are joined in place. Other tables are on every node.
BY_ITEM = {
    "store_sales": "ss_item_sk",
    "store_returns": "sr_item_sk",
    "catalog_sales": "cs_item_sk",
    "catalog_returns": "cr_item_sk",
    "web_sales": "ws_item_sk",
    "web_returns": "wr_item_sk",
    "inventory": "inv_item_sk",
}
# The specification's primary keys. That of any other table is its first column.
REST_OF_KEY = {
    "store_sales": "ss_ticket_number",
    "store_returns": "sr_ticket_number",
    "catalog_sales": "cs_order_number",
    "catalog_returns": "cr_order_number",
    "web_sales": "ws_order_number",
    "web_returns": "wr_order_number",
    "inventory": "inv_date_sk, inv_warehouse_sk",
}

# For every server. A cluster's data is halved between two, so each gets half the buffers.
SETTINGS = {**TEST_SETTINGS, "work_mem": "128MB", "autovacuum": "off", "shared_buffers": "1GB"}
POSTGRES = {**SETTINGS, "shared_buffers": "2GB", "jit": "off", "max_wal_size": "8GB"}
GREENPLUM = {**SETTINGS, "statement_mem": "512MB", "checkpoint_segments": 64}
CITUS = {
    **SETTINGS,
    "jit": "off",
    "max_wal_size": "8GB",
    "citus.enable_repartition_joins": "on",
    "citus.shard_count": NODES,  # One for each core, as Greenplum has segments.
    "citus.max_intermediate_result_size": -1,
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(runs=1)
    parser.add_argument("--timeout", type=float, default=60, help="seconds (default: 60)")
    parser.add_argument("--queries", type=int, nargs="*", metavar="N", help="default: all")
    parser.add_argument(
        "--advise-timeout",
        type=float,
        default=600,
        help="seconds for query 1 beside its rewrite; 0 leaves rewrites out (default: 600)",
    )
    parser.add_argument(
        "--databases", nargs="+", metavar="URL", help="load these, in place of throw-away servers"
    )
    parser.add_argument(
        "--results", type=Path, metavar="DIR", help="keep each result here, and skip those it has"
    )
    parser.add_argument("--layouts", action="store_true", help="count refusals in other schemas")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the times")


def caravan(*arguments: object) -> Any:
    """Its JSON. Exit code 3 is a result too."""
    command = ["caravan", *map(str, arguments), "--json", "--quiet"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode not in (0, 3):
        raise CaravanError(process.stderr)
    return json.loads(process.stdout)


def kind_of(database: Database) -> str:
    if database.rows("SELECT FROM pg_class WHERE relname = 'gp_segment_configuration'"):
        return "Greenplum"
    is_citus = database.rows("SELECT FROM pg_extension WHERE extname = 'citus'")
    return "Citus" if is_citus else "PostgreSQL"


@contextmanager
def throw_away_databases(only: Sequence[str] | None) -> Iterator[list[Database]]:
    def is_wanted(name: str) -> bool:
        return only is None or name in map(str.lower, only)

    with ExitStack() as running:
        databases = []
        if is_wanted("postgresql"):
            server = running.enter_context(postgres_server(environment_bin(), POSTGRES))
            databases.append(server.database())
        if is_wanted("greenplum") and (home := greenplum_home()):
            greenplum = running.enter_context(greenplum_cluster(home, NODES, settings=GREENPLUM))
            databases.append(greenplum.database())
        if is_wanted("citus") and (bin_folder := citus_bin()):
            citus = running.enter_context(citus_cluster(bin_folder, NODES, CITUS))
            databases.append(running.enter_context(citus.fresh_database()))
        yield databases


def load(database: Database, scale: float) -> None:
    """Leaves alone the tables that are there."""
    kind = kind_of(database)
    for name, file in tpcds.tables(scale).items():
        if database.rows("SELECT FROM pg_class WHERE relname = %s", [name]):
            continue
        print(f"loading {name} into {kind}", file=sys.stderr)
        placement = ["--distributed-by", BY_ITEM[name]] if name in BY_ITEM else ["--reference"]
        caravan(
            "copy", file, database, "--into", name, *([] if kind == "PostgreSQL" else placement)
        )
        first = "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum = 1"
        if name in BY_ITEM:
            key = f"{BY_ITEM[name]}, {REST_OF_KEY[name]}"
        else:
            key = database.value(first, [name])
        database.run(f"ALTER TABLE {name} ADD PRIMARY KEY ({key})")
        database.run(f"VACUUM ANALYZE {name}")


def describe(database: Database) -> str:
    kind = kind_of(database)
    version: str = database.value("SELECT version()")
    if kind == "Greenplum":
        planner = "GPORCA" if database.value("SHOW optimizer") == "on" else "the Postgres planner"
        return f"Greenplum {version.partition('(')[2].split()[2]} with {planner}"
    postgres = " ".join(version.split()[:2])
    if kind == "Citus":
        return f"Citus {database.value('SHOW citus.version')} on {postgres}"
    return postgres


def kept(file: Path, *command: object) -> Any:
    """The command's result, which is taken from the file if that is there."""
    if not file.exists():
        print(f"running {file.stem}", file=sys.stderr)
        file.write_text(json.dumps(caravan(*command)))
    return json.loads(file.read_text())


def advise(
    databases: Sequence[Database], folder: Path, number: int, options: argparse.Namespace
) -> list[Any]:
    """A report for each database. Where the original cannot be run, the rewrite's rows are compared
    with those on a database where it can."""
    timeout = ["--timeout", f"{options.advise_timeout if number == 1 else options.timeout:g}s"]
    check = [folder / f"{number}.sql", "--check", *timeout]
    reports = [
        kept(folder / f"advise-{number}-{kind_of(each)}.json", "advise", each, *check)
        for each in databases
    ]
    if confirmed := [each for each in reports if each["check"] and each["check"]["same_rows"]]:
        rewrite = folder / f"rewrite-{number}.sql"
        rewrite.write_text(confirmed[0]["rewrite"])
        once = ["--queries", rewrite, "--runs", 1, *timeout]
        [query] = kept(rewrite.with_suffix(".json"), "bench", *databases, *once)["queries"]
        for each, result in zip(reports, query["results"], strict=True):
            if result["status"] == "ok" and each["check"] and each["check"]["same_rows"] is None:
                each["check"]["same_rows"] = query["agree"]
    return reports


def try_layouts(citus: Database, folder: Path) -> dict[str, list[str]]:
    """The queries that Citus refuses with other schemas and settings. Empty tables tell that."""
    queries = folder / "queries"
    queries.mkdir(exist_ok=True)
    for number, sql in tpcds.queries().items():
        (queries / f"{number}.sql").write_text(sql)
    refused = {}
    for layout, references in (("Reference tables", True), ("Every table distributed", False)):
        scratch = Database(
            f"{citus}{'&' if '?' in citus.url else '?'}options=-csearch_path%3Dlayout"
        )
        citus.run("CREATE SCHEMA layout")
        try:
            for sql in tpcds.schema():
                scratch.run(sql)
                name, first = re.findall(r"\w+", sql)[2:4]
                if references and name not in BY_ITEM:
                    scratch.run("SELECT create_reference_table(%s)", [name])
                else:
                    key = BY_ITEM.get(name, first)
                    scratch.run("SELECT create_distributed_table(%s, %s)", [name, key])
            for repartition in ("on", "off"):
                url = f"{scratch}%20-ccitus.enable_repartition_joins%3D{repartition}"
                file = folder / f"layout-{references}-{repartition}.json"
                result = kept(file, "bench", url, "--queries", queries, "--runs", 1)
                refused[f"{layout}, repartition joins {repartition}"] = [
                    each["name"] for each in result["queries"] if each["results"][0]["error"]
                ]
        finally:
            citus.run("DROP SCHEMA layout CASCADE")
    return refused


def run(options: argparse.Namespace) -> None:
    with ExitStack() as cleanup:
        folder = options.results or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        databases = [Database(url) for url in options.databases or []]
        databases = databases or cleanup.enter_context(throw_away_databases(options.only))
        for database in databases:
            load(database, options.scale)
        print(f"\nTPC-DS at scale {options.scale:g} on {'; '.join(map(describe, databases))}.")

        for number, sql in tpcds.queries().items():
            (folder / f"{number}.sql").write_text(sql)
        limits = ["--timeout", f"{options.timeout:g}s", "--runs", options.runs]
        results = [
            kept(
                folder / f"{n}.json", "bench", *databases, "--queries", folder / f"{n}.sql", *limits
            )
            for n in (range(1, 100) if options.queries is None else options.queries)
        ]
        if results:
            tpcds_report.print_study(results)
        if results and options.chart:
            options.chart.write_text(tpcds_report.chart(results))

        if options.advise_timeout > 0:
            advice = {n: advise(databases, folder, n, options) for n in CORRELATED}
            tpcds_report.print_advice(advice)
        for database in databases:
            if kind_of(database) == "Citus" and options.layouts:
                tpcds_report.print_layouts(try_layouts(database, folder))
