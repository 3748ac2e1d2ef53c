"""Throw-away Greenplum 6 clusters on loopback, made without ssh or the management scripts."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from harness.postgres import (
    HOST,
    SUPERUSER,
    TEST_SETTINGS,
    Database,
    Server,
    as_server_user,
    free_port,
    init_data_folder,
    run_as_server_user,
    server_folder,
    wait_until,
)

COORDINATOR = -1  # Its content id.

LOCAL_SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "gp_interconnect_address_type": "unicast",
    "timezone": "UTC",
    "logging_collector": "off",
}


def greenplum_home() -> Path | None:
    """The installation that GPHOME names, if any."""
    return Path(os.environ["GPHOME"]) if os.environ.get("GPHOME") else None


@dataclass
class Node:
    """One server of a cluster: the coordinator, a primary or a mirror."""

    dbid: int
    content: int
    port: int
    data: Path
    process: subprocess.Popen[bytes] | None = None

    @property
    def log(self) -> Path:
        return self.data.with_suffix(".log")

    @property
    def pid(self) -> int:
        """The postmaster's."""
        if self.process is None:
            raise RuntimeError(f"{self.data.name} is not running")
        return self.process.pid

    def utility_database(self) -> Database:
        """A connection to this node alone."""
        return Database(f"{Server(self.port).database()}?options=-c%20gp_session_role%3Dutility")

    def start(self, home: Path, *options: str) -> None:
        identity = ["-D", str(self.data), "-p", str(self.port), f"--gp_contentid={self.content}"]
        # The coordinator names no host when it connects to itself, and no user when it probes.
        libpq_defaults = {"PGHOST": HOST, "PGUSER": SUPERUSER}
        with self.log.open("a") as output:
            self.process = subprocess.Popen(
                as_server_user([home / "bin" / "postgres", *identity, *options]),
                cwd="/",
                env={"PATH": os.environ["PATH"], **libpq_defaults, **_libraries(home)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def wait_for(self, database: Database) -> None:
        """Waits until `database`, which is on this node, takes connections."""

        def is_ready() -> bool:
            if self.process is None or self.process.poll() is not None:
                raise RuntimeError(f"{self.data.name} did not start:\n{self.log.read_text()}")
            try:
                database.connect().close()
            except psycopg.OperationalError:
                return False
            return True

        wait_until(is_ready, self.data.name)

    def stop(self, how: signal.Signals = signal.SIGQUIT) -> None:
        """SIGQUIT is as good as a crash; SIGINT shuts down cleanly."""
        if self.process is not None:
            self.process.send_signal(how)
            self.process.wait()
            self.process = None


@dataclass(frozen=True)
class GreenplumCluster(Server):
    """A running cluster. As a Server, it is the coordinator."""

    home: Path
    coordinator: Node
    primaries: Sequence[Node]  # By content id, in the roles that they started with.
    mirrors: Sequence[Node]

    @property
    def url(self) -> str:
        return self.database().url

    def coordinator_pid(self) -> int:
        """The postmaster's."""
        return self.coordinator.pid

    def fail_over(self, content: int) -> None:
        """Crashes one primary, and waits until its mirror answers queries in its place."""
        admin, mirror = self.database(), self.mirrors[content]
        self.primaries[content].stop()

        def is_promoted() -> bool:
            admin.run("SELECT gp_request_fts_probe_scan()")
            role = "SELECT role FROM gp_segment_configuration WHERE dbid = %s"
            return bool(admin.value(role, [mirror.dbid]) == "p")

        wait_until(is_promoted, "the failover")
        mirror.wait_for(mirror.utility_database())

    def install_gpfdists_certificates(self) -> Path:
        """Gives every segment a client certificate from a new authority.

        Returns the server's folder, which holds server.crt, server.key and root.crt.
        """
        folder = self.coordinator.data.parent / "gpfdists"
        if folder.exists():
            return folder
        run_as_server_user(["mkdir", folder])
        _make_certificate(folder, "root")
        for name in ("server", "client"):
            signer = ["-CA", str(folder / "root.crt"), "-CAkey", str(folder / "root.key")]
            uses = ["basicConstraints=CA:FALSE", f"subjectAltName=IP:{HOST}"]
            _make_certificate(folder, name, *signer, "-addext", uses[0], "-addext", uses[1])
        files = [folder / name for name in ("client.crt", "client.key", "root.crt")]
        for node in [*self.primaries, *self.mirrors]:
            run_as_server_user(["install", "-D", "-m600", "-t", node.data / "gpfdists", *files])
        return folder


@contextmanager
def greenplum_cluster(
    home: Path,
    segments: int = 2,
    mirrors: bool = False,
    settings: Mapping[str, object] = TEST_SETTINGS,
) -> Iterator[GreenplumCluster]:
    """Starts a new cluster from the installation in `home`; afterwards nothing is left of it."""
    with server_folder() as folder, ExitStack() as running:
        nodes: list[Node] = []

        def new_node(name: str, content: int) -> Node:
            port = free_port()
            while any(node.port == port for node in nodes):
                port = free_port()
            nodes.append(Node(len(nodes) + 1, content, port, folder / name))
            running.callback(nodes[-1].stop)
            return nodes[-1]

        coordinator = new_node("coordinator", COORDINATOR)
        primaries = [new_node(f"primary{i}", i) for i in range(segments)]
        standbys = [new_node(f"mirror{i}", i) for i in range(segments if mirrors else 0)]

        _create_data_folders(home, coordinator, primaries, settings)
        for node in primaries:
            node.start(home)
        _register(home, coordinator, [coordinator, *primaries], standbys)
        for node in primaries:
            node.wait_for(node.utility_database())
        for node in standbys:
            _clone(home, primaries[node.content], node)
            node.start(home)

        cluster = GreenplumCluster(coordinator.port, home, coordinator, primaries, standbys)
        coordinator.start(home, "-E")
        coordinator.wait_for(cluster.database())
        if mirrors:
            wait_until(lambda: _mirrors_are_in_sync(cluster.database()), "the mirrors")
        yield cluster


def _libraries(home: Path) -> dict[str, str]:
    return {"LD_LIBRARY_PATH": str(home / "lib")}


def _create_data_folders(
    home: Path, coordinator: Node, primaries: Sequence[Node], settings: Mapping[str, object]
) -> None:
    init_data_folder(home / "bin", coordinator.data, {**LOCAL_SETTINGS, **settings})
    with (coordinator.data / "pg_hba.conf").open("a") as rules:
        rules.write(f"host replication {SUPERUSER} {HOST}/32 trust\n")
    for node in primaries:
        run_as_server_user(["cp", "-a", coordinator.data, node.data])
    for node in [coordinator, *primaries]:
        identity = node.data / "internal.auto.conf"
        identity.write_text(f"gp_dbid = {node.dbid}\n")
        shutil.chown(identity, user=node.data.stat().st_uid)


def _register(
    home: Path, coordinator: Node, primaries: Sequence[Node], mirrors: Sequence[Node]
) -> None:
    """Fills gp_segment_configuration, which only a coordinator that runs alone can do."""
    coordinator.start(home, "--gp_role=utility")
    database = coordinator.utility_database()
    coordinator.wait_for(database)
    for role, nodes in (("p", primaries), ("m", mirrors)):
        for node in nodes:
            database.run(
                f"SELECT gp_add_segment({node.dbid}::int2, ({node.content})::int2,"
                f" '{role}', '{role}', 'n', 'u', {node.port}, '{HOST}', '{HOST}', %s)",
                [str(node.data)],
            )
    coordinator.stop(signal.SIGINT)


def _clone(home: Path, primary: Node, mirror: Node) -> None:
    source = [f"--host={HOST}", f"--port={primary.port}", f"--username={SUPERUSER}"]
    stream = ["--xlog-method=stream", "--slot=internal_wal_replication_slot", "--checkpoint=fast"]
    target = ["--write-recovery-conf", f"--target-gp-dbid={mirror.dbid}", f"--pgdata={mirror.data}"]
    program = home / "bin" / "pg_basebackup"
    run_as_server_user([program, *source, *stream, *target], _libraries(home))


def _mirrors_are_in_sync(admin: Database) -> bool:
    admin.run("SELECT gp_request_fts_probe_scan()")
    return not admin.rows("SELECT FROM gp_segment_configuration WHERE content >= 0 AND mode <> 's'")


def _make_certificate(folder: Path, name: str, *options: str) -> None:
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
    files = ["-keyout", str(folder / f"{name}.key"), "-out", str(folder / f"{name}.crt")]
    run_as_server_user(["openssl", "req", "-x509", "-subj", f"/CN={name}", *key, *files, *options])
