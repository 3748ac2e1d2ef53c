"""TPC-DS data and queries, from DuckDB's tpcds extension."""

import os
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import duckdb


def connect(database: Path | str = ":memory:") -> duckdb.DuckDBPyConnection:
    """A DuckDB with the extension loaded."""
    connection = duckdb.connect(database, config={"autoinstall_known_extensions": False})
    folder = files("duckdb_extension_tpcds") / "extensions" / f"v{duckdb.__version__}"
    connection.load_extension(str(folder / "tpcds.duckdb_extension"))
    connection.execute("SET enable_progress_bar = false")
    return connection


def queries() -> dict[int, str]:
    """All 99, by number."""
    with connect() as connection:
        return dict(connection.execute("SELECT query_nr, query FROM tpcds_queries()").fetchall())


def schema() -> list[str]:
    """A CREATE TABLE for each table, which PostgreSQL takes too."""
    with connect() as connection:
        connection.execute("CALL dsdgen(sf = 0)")
        return [sql for (sql,) in connection.execute("SELECT sql FROM duckdb_tables()").fetchall()]


def tables(scale: float) -> dict[str, Path]:
    """A Parquet file for each table. They are made on first use, and kept in the cache."""
    cache = Path(os.environ["CARAVAN_CACHE"]) / "bench"
    folder = cache / f"tpcds-{duckdb.__version__}-{scale:g}"
    if not folder.exists():
        print(f"making {folder}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch, connect() as connection:
            made = Path(scratch) / "tables"
            made.mkdir()
            connection.execute(f"CALL dsdgen(sf = {scale})")
            for (name,) in connection.execute("SHOW TABLES").fetchall():
                connection.table(name).write_parquet(str(made / f"{name}.parquet"))
            made.rename(folder)
    return {file.stem: file for file in sorted(folder.glob("*.parquet"))}
