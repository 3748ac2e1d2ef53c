"""Apache Spark in one local JVM, with extra jars from Maven; and Spark 3.5 on Java 8."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark import SparkContext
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
    """In a JVM of its own. PySpark can have just one, so any earlier session ends."""
    _end_jvm()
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
            if SparkContext._active_spark_context is session.sparkContext:
                _end_jvm()


def _end_jvm() -> None:
    if session := SparkSession._instantiatedSession:
        session.stop()
    if gateway := SparkContext._gateway:
        gateway.shutdown()
        gateway.proc.communicate()  # It ends with its input.
        SparkContext._gateway = SparkContext._jvm = None


def connector_jar() -> Path:
    if "CARAVAN_SPARK_JAR" not in os.environ:
        raise RuntimeError("CARAVAN_SPARK_JAR is not set; start this through ./run")
    return Path(os.environ["CARAVAN_SPARK_JAR"])


def java_8() -> Path:
    """The oldest Java that Spark 3.5 runs on, installed on first use. It has a javac beside it."""
    script = 'root=$1; source "$root/tools/environments.sh"; enter_environment harness/java8'
    checkout = Path(__file__).resolve().parent.parent
    found = subprocess.check_output(["bash", "-ec", f"{script}; type -P java", "bash", checkout])
    return Path(found.decode().strip())
