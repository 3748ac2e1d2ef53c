"""Throw-away PostgreSQL servers, and the pieces that clusters of them are built from."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import psycopg

HOST = "127.0.0.1"
SUPERUSER = "postgres"

# For servers whose data need not survive a crash of the machine.
TEST_SETTINGS = {"fsync": "off", "full_page_writes": "off", "synchronous_commit": "off"}
# For a source of `caravan replicate`.
LOGICAL_SETTINGS = {"wal_level": "logical", "max_replication_slots": 20, "max_wal_senders": 20}

Command = Sequence[str | Path]
Parameters = Sequence[Any] | Mapping[str, Any] | None
T = TypeVar("T")


def wait_until(condition: Callable[[], T], what: str = "the condition", timeout: float = 60) -> T:
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return result


def free_port() -> int:
    """A loopback port on which nothing listens just now."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def server_user() -> pwd.struct_passwd:
    """Who servers run as: the current user, or `nobody` in place of root, whom they refuse."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())


def as_server_user(command: Command) -> list[str]:
    """Wraps a command to run as `server_user()`, and to quit if the thread that starts it dies."""
    wrapper = ["setpriv", "--pdeathsig=QUIT"]
    if os.geteuid() == 0:
        user = server_user()
        wrapper += [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
    return wrapper + [str(word) for word in command]


def run_as_server_user(command: Command, env: Mapping[str, str] | None = None) -> str:
    """Runs a command to its end and returns its stdout. `env` adds to the environment."""
    result = subprocess.run(
        as_server_user(command),
        cwd="/",
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        raise RuntimeError(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


@contextmanager
def server_folder() -> Iterator[Path]:
    """A temporary folder that belongs to `server_user()`."""
    with tempfile.TemporaryDirectory(prefix="caravan-") as folder:
        shutil.chown(folder, user=server_user().pw_uid)
        yield Path(folder)


@dataclass(frozen=True)
class Database:
    """One database. Each call uses a connection of its own, and commits."""

    url: str

    def __str__(self) -> str:
        return self.url

    def connect(self, autocommit: bool = True) -> psycopg.Connection[tuple[Any, ...]]:
        return psycopg.connect(self.url, autocommit=autocommit)

    def run(self, sql: str, parameters: Parameters = None) -> None:
        """Runs one statement, or several in one transaction if there are no parameters."""
        with self.connect() as connection:
            connection.execute(sql, parameters)

    def rows(self, sql: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
        with self.connect() as connection:
            return connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, parameters: Parameters = None) -> Any:
        """The result of a query that gives one row of one column."""
        [(value,)] = self.rows(sql, parameters)
        return value


@dataclass(frozen=True)
class Server:
    """A running server on loopback that trusts every connection."""

    port: int

    def database(self, name: str = "postgres", user: str = SUPERUSER) -> Database:
        return Database(f"postgresql://{user}@{HOST}:{self.port}/{name}")

    def is_ready(self) -> bool:
        try:
            self.database().connect().close()
        except psycopg.OperationalError:
            return False
        return True

    @contextmanager
    def fresh_database(self, options: str = "") -> Iterator[Database]:
        """An empty database, dropped afterwards. `options` are those of CREATE DATABASE."""
        name = f"db_{uuid.uuid4().hex[:12]}"
        admin = self.database()
        admin.run(f"CREATE DATABASE {name} {options}")
        try:
            yield self.database(name)
        finally:
            wait_until(lambda: self._try_to_drop(name), f"{name} to be unused")

    def _try_to_drop(self, name: str) -> bool:
        # Not WITH (FORCE), which Greenplum lacks.
        admin = self.database()
        admin.run(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name]
        )
        try:
            admin.run(f"DROP DATABASE {name}")
        except psycopg.errors.ObjectInUse:  # The sender of a slot is not waited for.
            return False
        return True


@dataclass(frozen=True)
class OwnServer(Server):
    """A server that can be stopped and started again, from a thread that outlives it."""

    bin_folder: Path
    data: Path
    _running: list[subprocess.Popen[bytes]] = field(default_factory=list, compare=False)

    @property
    def log(self) -> Path:
        return self.data.with_name("log")

    def start(self) -> None:
        command: Command = [self.bin_folder / "postgres", "-D", self.data, "-p", str(self.port)]
        with self.log.open("a") as output:
            process = subprocess.Popen(
                as_server_user(command),
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C is for the caller, who then stops it in order.
            )
        self._running.append(process)
        wait_until(lambda: process.poll() is not None or self.is_ready(), "PostgreSQL")
        if process.poll() is not None:
            raise RuntimeError(f"PostgreSQL did not start:\n{self.log.read_text()}")

    def stop(self, crash: bool = False) -> None:
        """Shuts down in order, which waits for those who read its log; or as in a crash."""
        while self._running:
            self._running[0].send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._running[0].wait(timeout=120)
            self._running.pop()

    def restart(self, crash: bool = False) -> None:
        self.stop(crash)
        self.start()


def environment_bin() -> Path:
    """The programs of the PostgreSQL in environment.yml."""
    if "CARAVAN_PG_BIN" not in os.environ:
        raise RuntimeError("CARAVAN_PG_BIN is not set; start this through ./run")
    return Path(os.environ["CARAVAN_PG_BIN"])


def init_data_folder(bin_folder: Path, data: Path, settings: Mapping[str, object]) -> None:
    """Runs initdb, and adds `settings` to postgresql.conf."""
    options = ["--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", f"--username={SUPERUSER}"]
    # -N, because the long form is spelled differently in old versions, skips fsync.
    run_as_server_user([bin_folder / "initdb", "-N", *options, data])
    with (data / "postgresql.conf").open("a") as conf:
        conf.writelines(f"{name} = '{value}'\n" for name, value in settings.items())


@contextmanager
def postgres_server(
    bin_folder: Path, settings: Mapping[str, object] = TEST_SETTINGS
) -> Iterator[OwnServer]:
    """Starts a new server from the programs in `bin_folder`; afterwards nothing is left of it."""
    with server_folder() as folder:
        server = OwnServer(free_port(), bin_folder, folder / "data")
        local = {"listen_addresses": HOST, "unix_socket_directories": "", "timezone": "UTC"}
        init_data_folder(bin_folder, server.data, {**local, **settings})
        try:
            server.start()
            yield server
        finally:
            server.stop(crash=True)
