"""Debezium's PostgreSQL connector, in its embedded engine."""

import fcntl
import hashlib
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from psycopg.conninfo import conninfo_to_dict

from harness.kafka import LIGHT_JVM, Broker, java
from harness.maven import classpath
from harness.postgres import Database

VERSION = "3.7.1.Final"
ARTIFACTS = [
    f"io.debezium:debezium-{module}:{VERSION}"
    for module in ("api", "embedded", "connector-postgres")
]


def _engines() -> list[str]:
    """The JVM's arguments that run Engines.java, which is compiled once and cached."""
    source = Path(__file__).with_name("Engines.java")
    jars = classpath(ARTIFACTS)
    digest = hashlib.sha256(source.read_bytes() + jars.encode()).hexdigest()[:12]
    classes = Path(os.environ["CARAVAN_CACHE"]) / "maven" / f"engines-{digest}"
    classes.mkdir(exist_ok=True)
    with (classes / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (classes / "Engines.class").exists():
            subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", classes, source], check=True)
    return ["-cp", f"{classes}{os.pathsep}{jars}", "Engines"]


def _write_properties(folder: Path, name: str, db: Database, own: Mapping[str, object]) -> Path:
    place = conninfo_to_dict(db.url)
    settings = {
        "name": name,
        "topic.prefix": name,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage": "org.apache.kafka.connect.storage.FileOffsetBackingStore",
        "offset.storage.file.filename": folder / f"{name}.offsets",
        "database.hostname": place["host"],
        "database.port": place["port"],
        "database.user": place["user"],
        "database.dbname": place["dbname"],
        "plugin.name": "pgoutput",
        "slot.name": name,
        "publication.autocreate.mode": "disabled",
        **own,
    }
    file = folder / f"{name}.properties"
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return file


@contextmanager
def debezium(
    db: Database, publication: str, broker: Broker, connectors: Mapping[str, Mapping[str, object]]
) -> Iterator[Callable[[], None]]:
    """Runs connectors into the broker, in one JVM. Each name is a topic prefix and a slot.

    Yields a function that raises if they have failed.
    """
    common = {"publication.name": publication, "poll.interval.ms": 100}
    with TemporaryDirectory(prefix="caravan-") as folder:
        files = [
            _write_properties(Path(folder), name, db, {**common, **settings})
            for name, settings in connectors.items()
        ]
        log = Path(folder) / "log"
        with log.open("w") as output:
            process = subprocess.Popen(
                java(*LIGHT_JVM, *_engines(), "relay", broker.address, *files),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

        def check() -> None:
            if process.poll() is not None:
                raise RuntimeError(f"Debezium failed:\n{log.read_text()}")

        try:
            yield check
        finally:
            process.kill()
            process.wait()


@dataclass(frozen=True)
class Drained:
    streaming: float  # Seconds from its first batch of changes to its last.
    whole: float  # With the start of the JVM and the connector.


def drain(db: Database, slot: str, publication: str, changes: int, timeout: float = 900) -> Drained:
    """Reads that many changes from an existing pgoutput slot, and discards them."""
    settings = {
        "slot.name": slot,
        "publication.name": publication,
        "snapshot.mode": "no_data",
        "skipped.operations": "none",
        "tombstones.on.delete": "false",
        "extended.headers.enabled": "false",
        "max.batch.size": 16384,
        "max.queue.size": 131072,
        "poll.interval.ms": 10,
    }
    with TemporaryDirectory(prefix="caravan-") as folder:
        file = _write_properties(Path(folder), "drain", db, settings)
        jvm = ["-Xms2g", "-Xmx2g", "-XX:+UseParallelGC"]
        command = java(*jvm, *_engines(), "discard", str(changes), file)
        start = time.monotonic()
        run = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)
        whole = time.monotonic() - start
    if run.returncode != 0:
        raise RuntimeError(f"Debezium failed:\n{run.stdout}{run.stderr}")
    return Drained(float(run.stdout.split()[-1]), whole)
