"""The Python peers, used as an expert would: python -m bench.peers FUNCTION ARGUMENT...

Each imports only what it needs, and does so before its clock starts.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from bench import THREADS, ZSTD_LEVEL


@contextmanager
def timed() -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(time.perf_counter() - wall, time.process_time() - cpu)


def import_parquet() -> ModuleType:
    import pyarrow.dataset  # Otherwise imported on first use, while the clock runs.
    import pyarrow.parquet

    pyarrow.set_cpu_count(THREADS)
    return sys.modules["pyarrow.parquet"]


def connectorx_export(url: str, path: str, *queries: str) -> None:
    """One thread for each query. With ctid ranges, each reads only its own part of the table."""
    import connectorx

    parquet = import_parquet()
    with timed():
        batches = connectorx.read_sql(
            url, list(queries), return_type="arrow_stream", batch_size=122_880
        )
        with parquet.ParquetWriter(
            path, batches.schema, compression="zstd", compression_level=ZSTD_LEVEL
        ) as writer:
            for batch in batches:
                writer.write_batch(batch)


def adbc_export(url: str, table: str, path: str) -> None:
    from adbc_driver_postgresql import dbapi

    parquet = import_parquet()
    with timed(), dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM {table}")
        batches = cursor.fetch_record_batch()
        with parquet.ParquetWriter(
            path, batches.schema, compression="zstd", compression_level=ZSTD_LEVEL
        ) as writer:
            for batch in batches:
                writer.write_batch(batch)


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

    options = f"FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL {ZSTD_LEVEL}"
    run_duckdb(url, f"COPY pg.{table} TO {literal(path)} ({options})")


def duckdb_load(path: str, url: str, table: str) -> None:
    from bench.reader import literal

    run_duckdb(url, f"CREATE TABLE pg.{table} AS FROM read_parquet({literal(path)})")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
