"""Apache Spark in one local JVM, with extra jars from Maven."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from pyspark.sql import SparkSession

from harness.maven import classpath
from harness.postgres import HOST

DELTA = "io.delta:delta-spark_4.2_2.13:4.4.1"
DELTA_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}


@contextmanager
def spark_session(
    artifacts: Sequence[str] = (), settings: Mapping[str, str] | None = None, cores: int = 1
) -> Iterator[SparkSession]:
    """Once in a process, since later sessions would get the first one's JVM and class path."""
    os.environ.update(SPARK_LOCAL_IP=HOST, PYSPARK_PYTHON=sys.executable)
    with TemporaryDirectory(prefix="caravan-") as folder:
        builder = SparkSession.builder.master(f"local[{cores}]")
        defaults = {
            "spark.jars": classpath(artifacts).replace(os.pathsep, ",") if artifacts else "",
            "spark.driver.host": HOST,
            "spark.local.dir": folder,
            "spark.sql.warehouse.dir": f"{folder}/warehouse",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.shuffle.partitions": str(cores),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
        }
        for name, value in {**defaults, **(settings or {})}.items():
            builder = builder.config(name, value)
        session = builder.getOrCreate()
        try:
            yield session
        finally:
            session.stop()
