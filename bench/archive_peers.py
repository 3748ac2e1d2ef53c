"""Spark and ClickHouse as archivers: `python -m bench.archive_peers NAME ARG...`.

Each reads a topic to its end, keeps all messages or those with a legal hold, and writes them as
Parquet by day, with the columns that Caravan writes. It prints its seconds and CPU seconds, from
the moment that its engine is up.
"""

import os
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bench import THREADS, ZSTD_LEVEL
from bench.report import CLOCK_TICK
from harness.maven import classpath

WARM_UP = "warm-up"  # A short topic of like messages.
PARTITIONS = 8

# Each field's type in Spark and in ClickHouse.
TEXT, FEW, LONG = ("string", "String"), ("string", "LowCardinality(String)"), ("long", "Int64")
FIELDS = {
    "event_id": TEXT,
    "user_id": LONG,
    "session": TEXT,
    "created_at": ("timestamp", "DateTime64(6, 'UTC')"),
    "kind": FEW,
    "legal_hold": ("boolean", "Bool"),
    "amount": ("double", "Float64"),
    "quantity": LONG,
    "country": FEW,
    "ip": TEXT,
    "url": TEXT,
    "agent": FEW,
    "device": (
        "struct<os: string, version: long, mobile: boolean>",
        "Tuple(os String, version Int64, mobile Bool)",
    ),
    "tags": ("array<string>", "Array(String)"),
    "comment": TEXT,
}


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) * CLOCK_TICK


def print_times(work: Callable[[], None], pid: int) -> None:
    start, cpu_start = time.perf_counter(), cpu_seconds(pid)
    work()
    print(time.perf_counter() - start, cpu_seconds(pid) - cpu_start, flush=True)


def spark_jars() -> str:
    """What the Kafka source needs, but for what Spark brings."""
    jars = classpath([f"org.apache.spark:spark-sql-kafka-0-10_2.13:{version('pyspark')}"])
    wanted = ("kafka", "commons-pool2")
    return os.pathsep.join(
        j for j in jars.split(os.pathsep) if any(w in Path(j).name for w in wanted)
    )


def spark(brokers: str, topic: str, condition: str, output: str, _rows: str) -> None:
    from harness.spark import spark_session

    settings = {
        "spark.driver.memory": "4g",
        "spark.driver.extraClassPath": spark_jars(),
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.sql.parquet.compression.codec": "zstd",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.hadoop.parquet.compression.codec.zstd.level": str(ZSTD_LEVEL),
    }
    schema = ", ".join(f"{name} {types[0]}" for name, types in FIELDS.items())
    origin = [
        f"`{name}` AS _{name}"
        for name in ("topic", "partition", "offset", "timestamp", "key", "headers")
    ]

    def archive(source: str, folder: str) -> None:
        with tempfile.TemporaryDirectory() as checkpoints:
            query = (
                session.readStream.format("kafka")
                .option("kafka.bootstrap.servers", brokers)
                .option("kafka.isolation.level", "read_committed")
                .option("kafka.max.poll.records", 10_000)
                .option("kafka.max.partition.fetch.bytes", 8 << 20)
                .option("kafka.receive.buffer.bytes", -1)
                .options(subscribe=source, startingOffsets="earliest", includeHeaders=True)
                .load()
                .selectExpr(*origin, f"from_json(CAST(value AS string), '{schema}') AS m")
                .selectExpr(
                    *(each.split()[-1] for each in origin), "m.*", "to_date(m.created_at) AS day"
                )
                .where(condition)
                .writeStream.partitionBy("day")
                .trigger(availableNow=True)
                .start(folder, format="parquet", checkpointLocation=checkpoints)
            )
            query.awaitTermination()

    with spark_session(settings=settings, cores=THREADS) as session:
        with tempfile.TemporaryDirectory() as scratch:
            archive(WARM_UP, scratch)
        java: Any = session._jvm
        print_times(lambda: archive(topic, output), java.java.lang.ProcessHandle.current().pid())


def clickhouse(brokers: str, topic: str, condition: str, output: str, rows: str) -> None:
    """The Kafka engine, read block by block: a view cannot feed files that are partitioned."""
    from chdb.session import Session

    session: Any = Session()  # type: ignore[no-untyped-call]
    columns = ", ".join(f"{name} {types[1]}" for name, types in FIELDS.items())
    session.query(
        f"SET max_threads = {THREADS}, stream_like_engine_allow_direct_select = 1,"
        " date_time_input_format = 'best_effort',"
        " output_format_parquet_compression_method = 'zstd',"
        f" output_format_compression_level = {ZSTD_LEVEL}"
    )

    def archive() -> None:
        session.query(
            f"CREATE TABLE source ({columns})"
            f" ENGINE = Kafka('{brokers}', '{topic}', '{uuid.uuid4()}', 'JSONEachRow')"
            f" SETTINGS kafka_num_consumers = {THREADS}, kafka_commit_on_select = 1,"
            " kafka_max_block_size = 250000, kafka_poll_timeout_ms = 50"
        )
        written = block = 0
        while written < int(rows):
            block += 1
            session.query(
                f"INSERT INTO FUNCTION file('{output}/day={{_partition_id}}/{block}.parquet')"
                " PARTITION BY toDate(created_at) SELECT _topic, _partition, _offset,"
                " _timestamp_ms AS _timestamp, _key, _headers.name AS _header_names,"
                f" _headers.value AS _header_values, * FROM source WHERE {condition}"
            )
            if any(Path(output).glob(f"*/{block}.parquet")):
                written += int(
                    str(session.query(f"SELECT count() FROM file('{output}/*/{block}.parquet')"))
                )

    print_times(archive, os.getpid())
    session.close()


if __name__ == "__main__":
    {"spark": spark, "clickhouse": clickhouse}[sys.argv[1]](*sys.argv[2:])
