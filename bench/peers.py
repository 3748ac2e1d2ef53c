"""The Python peers, used as an expert would: python -m bench.peers FUNCTION ARGUMENT...

Each imports only what it needs, and does so before its clock starts.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from bench import THREADS, ZSTD_LEVEL

PARQUET_OPTIONS = f"FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL {ZSTD_LEVEL}"


@contextmanager
def timed() -> Iterator[None]:
    """The CPU time includes that of the children that end meanwhile."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    yield
    print(time.perf_counter() - wall, sum(os.times()[:4]) - cpu)


def import_parquet() -> ModuleType:
    import pyarrow.dataset  # Otherwise imported on first use, while the clock runs.
    import pyarrow.parquet

    pyarrow.set_cpu_count(THREADS)
    return sys.modules["pyarrow.parquet"]


def write_batches(parquet: Any, batches: Any, path: str) -> None:
    with parquet.ParquetWriter(
        path, batches.schema, compression="zstd", compression_level=ZSTD_LEVEL
    ) as writer:
        for batch in batches:
            writer.write_batch(batch)


def connectorx_export(url: str, path: str, *queries: str) -> None:
    """One thread for each query. With ctid ranges, each reads only its own part of the table."""
    import connectorx

    parquet = import_parquet()
    with timed():
        batches = connectorx.read_sql(
            url, list(queries), return_type="arrow_stream", batch_size=122_880
        )
        write_batches(parquet, batches, path)


def adbc_export(url: str, table: str, path: str) -> None:
    from adbc_driver_postgresql import dbapi

    parquet = import_parquet()
    with timed(), dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM {table}")
        batches = cursor.fetch_record_batch()
        write_batches(parquet, batches, path)


def adbc_load(path: str, url: str, table: str) -> None:
    import pyarrow.dataset
    from adbc_driver_postgresql import dbapi

    import_parquet()
    with timed(), dbapi.connect(url) as connection, connection.cursor() as cursor:
        # A scanner decodes ahead on other threads while the driver sends.
        cursor.adbc_ingest(table, pyarrow.dataset.dataset(path).scanner().to_reader())
        connection.commit()


def run_duckdb(url: str, statement: str) -> None:
    from bench import reader

    with reader.connect() as connection:
        connection.execute("SET preserve_insertion_order = false")
        with timed():
            reader.attach(connection, url)
            connection.execute(statement)


def duckdb_export(url: str, table: str, path: str) -> None:
    from bench.reader import literal

    options = PARQUET_OPTIONS if path.endswith(".parquet") else "FORMAT json"
    run_duckdb(url, f"COPY pg.{table} TO {literal(path)} ({options})")


def duckdb_append(path: str, url: str, table: str) -> None:
    from bench.reader import literal

    load = f"COPY pg.{table} FROM {literal(path)} (FORMAT parquet)"
    if not path.endswith(".parquet"):
        with Path(path).open("rb") as lines:
            longest = 2 * len(next(lines))
        load = f"COPY pg.{table} FROM {literal(path)} (FORMAT json)"
        if longest > 16 << 20:  # COPY's limit, which it has no option for.
            rows = f"read_json({literal(path)}, maximum_object_size = {longest})"
            load = f"INSERT INTO pg.{table} BY NAME FROM {rows}"
    run_duckdb(url, f"{load}; CALL postgres_execute('pg', 'ANALYZE {table}')")


def duckdb_load(path: str, url: str, table: str) -> None:
    from bench.reader import literal

    run_duckdb(url, f"CREATE TABLE pg.{table} AS FROM read_parquet({literal(path)})")


def duckdb_fill(path: str, url: str, table: str, before: str, after: str) -> None:
    """Loads a table that the server's own SQL makes and finishes."""
    from bench.reader import literal

    on_server = "CALL postgres_execute('pg', {}); CALL pg_clear_cache();".format
    insert = f"INSERT INTO pg.{table} FROM read_parquet({literal(path)});"
    run_duckdb(url, on_server(literal(before)) + insert + (after and on_server(literal(after))))


def with_gpfdist(url: str, folder: str, options: str, before: str, sql: str, after: str) -> None:
    """Runs `sql`, in which GPFDIST stands for the address of a stock gpfdist that serves `folder`.

    `before` and `after` are for DuckDB. gpfdist is up before the clock starts.
    """
    import socket

    from bench import reader
    from harness.postgres import HOST, Database, free_port, wait_until

    home, port = Path(os.environ["GPHOME"]), free_port()
    command = [f"{home}/bin/gpfdist", "-b", HOST, "-p", str(port), "-d", folder, *options.split()]

    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    libraries = {"LD_LIBRARY_PATH": str(home / "lib")}
    with (
        reader.connect() as duckdb,
        subprocess.Popen(command, env=libraries, stdout=subprocess.DEVNULL) as gpfdist,
    ):
        try:
            duckdb.execute("SET preserve_insertion_order = false")
            wait_until(is_listening, "gpfdist")
            with timed():
                duckdb.execute(before)
                Database(url).run(sql.replace("GPFDIST", f"gpfdist://{HOST}:{port}"))
                duckdb.execute(after)
                gpfdist.kill()
                gpfdist.wait()
        finally:
            gpfdist.kill()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
