"""Throw-away Citus clusters on loopback."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.postgres import HOST, TEST_SETTINGS, Database, Server, postgres_server

CITUS_SETTINGS = {
    "shared_preload_libraries": "citus",
    "wal_level": "logical",  # Shards move by logical replication.
    "wal_retrieve_retry_interval": "50ms",  # Otherwise each of its workers starts 5 s late.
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


def real_planner(database: Database) -> Callable[[Mapping[str, Any]], list[dict[str, Any]]]:
    """Citus's own planner, at its default thresholds, through the entry that its tests use.

    It takes a cluster as `caravan rebalance` reads one, with no base cost and under 2**31 bytes in
    a shard, and gives moves as that prints them.
    """
    database.run(
        "CREATE FUNCTION real_planner(json[], json[], float4, int, bool, float4) RETURNS json[]"
        " LANGUAGE C STRICT AS 'citus', 'shard_placement_rebalance_array'"
    )

    def plan(cluster: Mapping[str, Any]) -> list[dict[str, Any]]:
        nodes = [{"node_name": n["name"], "capacity": n["capacity"]} for n in cluster["nodes"]]
        group = None
        shards = []
        for shard in sorted(cluster["shards"], key=lambda shard: shard["group"]):
            placement = {"shardid": shard["id"], "nodename": shard["node"], "cost": shard["bytes"]}
            shards.append(placement | {"next_colocation": group not in (None, shard["group"])})
            group = shard["group"]
        moves = database.value(
            "SELECT to_json(real_planner(%s::json[], %s::json[], 0.1, 1000000, false, 0.5))",
            [[json.dumps(each) for each in part] for part in (nodes, shards)],
        )
        return [
            {"shard": m["shardid"], "from": m["sourcename"], "to": m["targetname"]} for m in moves
        ]

    return plan
