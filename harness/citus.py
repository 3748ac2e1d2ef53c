"""Throw-away Citus clusters on loopback."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.postgres import HOST, TEST_SETTINGS, Database, Server, postgres_server

CITUS_SETTINGS = {
    "shared_preload_libraries": "citus",
    "wal_level": "logical",  # Shards move by logical replication.
    "max_prepared_transactions": 200,
    "max_worker_processes": 32,  # Each database has a maintenance daemon.
    "citus.local_hostname": HOST,
    "citus.node_conninfo": "sslmode=disable",
    "citus.enable_statistics_collection": "off",
}


def citus_bin() -> Path | None:
    """The programs of the PostgreSQL that CITUS_PG_CONFIG names, if any."""
    if not (pg_config := os.environ.get("CITUS_PG_CONFIG")):
        return None
    return Path(subprocess.check_output([pg_config, "--bindir"], text=True).strip())


@dataclass(frozen=True)
class CitusCluster(Server):
    """A running cluster. As a Server, it is the coordinator."""

    workers: Sequence[Server]

    @contextmanager
    def fresh_database(self, options: str = "") -> Iterator[Database]:
        """An empty database on every node, with the extension and the nodes registered."""
        with ExitStack() as cleanup:
            # The coordinator's goes first in the end, and with it its connections to the workers.
            on_workers = cleanup.enter_context(ExitStack())
            database = cleanup.enter_context(super().fresh_database(options))
            name = database.value("SELECT current_database()")
            database.run("CREATE EXTENSION citus")
            database.run("SELECT citus_set_coordinator_host(%s, %s)", [HOST, self.port])
            for worker in self.workers:
                worker.database().run(f"CREATE DATABASE {name} {options}")
                on_workers.callback(worker.database().run, f"DROP DATABASE {name} WITH (FORCE)")
                worker.database(name).run("CREATE EXTENSION citus")
                database.run("SELECT citus_add_node(%s, %s)", [HOST, worker.port])
            yield database

    def on_workers(self, database: Database) -> list[Database]:
        """The same database, on each worker."""
        name = database.value("SELECT current_database()")
        return [worker.database(name) for worker in self.workers]

    def coordinator_pid(self) -> int:
        """The postmaster's."""
        return int(self.database().value("SELECT pg_read_file('postmaster.pid')").split()[0])


@contextmanager
def citus_cluster(
    bin_folder: Path, workers: int = 2, settings: Mapping[str, object] = TEST_SETTINGS
) -> Iterator[CitusCluster]:
    """Starts a new cluster from the programs in `bin_folder`; afterwards nothing is left of it."""
    with ExitStack() as running:
        coordinator, *others = (
            running.enter_context(postgres_server(bin_folder, {**CITUS_SETTINGS, **settings}))
            for _ in range(1 + workers)
        )
        yield CitusCluster(coordinator.port, others)
