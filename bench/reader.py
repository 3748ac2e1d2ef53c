"""DuckDB as the independent reader: one checksum for a Parquet file and for a table."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import duckdb

from bench import THREADS
from harness.postgres import Database


class Checksum(NamedTuple):
    rows: int
    content: int  # Does not depend on the order of the rows.


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def connect() -> duckdb.DuckDBPyConnection:
    """A DuckDB with the postgres extension loaded."""
    connection = duckdb.connect(config={"threads": THREADS, "autoinstall_known_extensions": False})
    folder = files("duckdb_extension_postgres_scanner") / "extensions" / f"v{duckdb.__version__}"
    connection.execute(f"LOAD {literal(folder / 'postgres_scanner.duckdb_extension')}")
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def execute(statement: str) -> None:
    with connect() as connection:
        connection.execute(statement)


def attach(connection: duckdb.DuckDBPyConnection, url: str) -> None:
    connection.execute(f"ATTACH {literal(url)} AS pg (TYPE postgres)")


def checksum(relation: str, columns: Mapping[str, str], url: str | None = None) -> Checksum:
    """Contenders choose different types for the same values, so cast to those of `columns`."""
    values = [
        f"json({name}::text)" if type == "jsonb" else f"{name}::{type}"
        for name, type in columns.items()
    ]
    with connect() as connection:
        if url:
            attach(connection, url)
        query = f"SELECT count(*), sum(hash({', '.join(values)})) FROM {relation}"
        return Checksum(*connection.execute(query).fetchall()[0])


def parquet_checksum(path: Path, columns: Mapping[str, str]) -> Checksum:
    return checksum(f"read_parquet({literal(path)})", columns)


def table_checksum(url: str, table: str, columns: Mapping[str, str]) -> Checksum:
    """As a query, since DuckDB's own scan of page ranges does not work on a cluster."""
    # DuckDB would turn a numeric without a scale into a double, and not always the nearest.
    select_list = Database(url).value(
        "SELECT string_agg(attname || CASE WHEN format_type(atttypid, atttypmod) = 'numeric'"
        " THEN '::text' ELSE '' END, ', ') FROM pg_attribute"
        " WHERE attrelid = %s::regclass AND attnum > 0",
        [table],
    )
    return checksum(f"postgres_query('pg', 'SELECT {select_list} FROM {table}')", columns, url)
