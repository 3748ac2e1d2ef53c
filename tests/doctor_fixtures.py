"""What the tests of doctor and guard share: sessions in trouble, and ways to read findings."""

import json
import os
import signal
import threading
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest

from harness.postgres import TEST_SETTINGS, Database, environment_bin, postgres_server, wait_until

SLEEP = "SELECT pg_sleep(600)"
AWKWARD = '"Odd; ""name"" <b>\'"'  # Needs quoting in SQL, in a shell and in HTML.


class Client:
    """A session whose last statement is left running."""

    def __init__(self, database, *statements, **options):
        self.connection = psycopg.connect(database.url, autocommit=True, **options)
        self.admin = Database(f"postgresql://postgres@{database.url.split('@')[1]}")
        self.pid = self.connection.info.backend_pid
        for sql in statements:
            self.connection.execute(sql)

    def start(self, sql):
        self.connection.pgconn.send_query(sql.encode())
        wait_until(lambda: self.state() == "active", "the query to start")
        return self

    def state(self):
        """None once the session is gone."""
        rows = self.admin.rows("SELECT state FROM pg_stat_activity WHERE pid = %s", [self.pid])
        return rows[0][0] if rows else None

    def error(self):
        """Waits for the running statement to end, and returns the server's message."""
        wait_until(lambda: self.state() != "active", "the query to end")
        return b"".join(
            r.error_message for r in iter(self.connection.pgconn.get_result, None)
        ).decode()

    def close(self):
        self.admin.run(f"SELECT pg_terminate_backend({self.pid})")
        self.connection.close()
        wait_until(lambda: self.state() is None, "the session to end")


@dataclass
class Site:
    """A database on one kind of server. What a test makes through this is removed afterwards."""

    kind: str
    server: object
    db: Database
    cleanup: ExitStack

    @property
    def name(self):
        return self.db.url.rsplit("/", 1)[1]

    def client(self, *statements, db=None, **options):
        client = Client(db or self.db, *statements, **options)
        self.cleanup.callback(client.close)
        return client

    def table(self, name, select, key="id", options=""):
        """Makes it from a query, distributed by `key` on a cluster."""
        spread = f"DISTRIBUTED BY ({key})" if self.kind == "greenplum" else ""
        self.db.run(f"CREATE TABLE {name} {options} AS {select} LIMIT 0 {spread}")
        self.cleanup.callback(self.db.run, f"DROP TABLE IF EXISTS {name}")
        if self.kind == "citus":
            self.db.run("SELECT create_distributed_table(%s, %s, shard_count => 4)", [name, key])
        self.db.run(f"INSERT INTO {name} {select}")

    def role(self, options=""):
        """A new role's name, and this database as that role."""
        name = f"role_{uuid.uuid4().hex[:8]}"
        self.db.run(f"CREATE ROLE {name} LOGIN {options}")
        self.cleanup.callback(self.db.run, f"DROP ROLE {name}")
        return name, self.server.database(self.name, name)

    def wait_for_waiters(self, count):
        view = "citus_locks" if self.kind == "citus" else "pg_locks"
        sql = f"SELECT count(*) FROM {view} WHERE NOT granted"
        wait_until(lambda: self.db.value(sql) >= count, "a wait for a lock")

    def spiller(self, count=30_000):
        """A query that sorts on disk on every node, and then sleeps."""
        self.table("spilled", rows(count))
        self.db.run(
            "CREATE OR REPLACE FUNCTION nap(int) RETURNS int IMMUTABLE LANGUAGE plpgsql"
            " AS 'BEGIN PERFORM pg_sleep(600); RETURN 1; END';"
            # Files have times in whole seconds, and guard passes over those of a query's first.
            " CREATE OR REPLACE FUNCTION late(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS"
            " $$BEGIN PERFORM pg_sleep_until(statement_timestamp() + '1s'); RETURN $1; END$$"
        )
        setting = "statement_mem = '1MB'" if self.kind == "greenplum" else "work_mem = '64kB'"
        client = self.client("BEGIN")
        if self.kind == "citus":
            client.connection.execute("SET LOCAL citus.propagate_set_commands = local")
        client.connection.execute(f"SET LOCAL {setting}")
        return client.start(
            "SELECT nap(place::int) FROM (SELECT row_number() OVER"
            " (PARTITION BY id ORDER BY late(id), note) AS place FROM spilled) sorted"
        )

    def exporter(self, table="exported", sql="COPY {} TO STDOUT"):
        """An export whose client reads nothing."""
        self.table(table, "SELECT g AS id, repeat('x', 1000000) FROM generate_series(1, 40) g")
        return self.client().start(sql.format(table))


@contextmanager
def open_site(kind, server, database):
    with ExitStack() as cleanup:
        yield Site(kind, server, database, cleanup)


@pytest.fixture(scope="session")
def patient():
    """A PostgreSQL whose faults are only those that a test plants."""
    settings = {**TEST_SETTINGS, "max_prepared_transactions": 5, "wal_level": "logical"}
    with postgres_server(environment_bin(), {**settings, "autovacuum": "off"}) as server:
        yield server


@pytest.fixture
def site(patient):
    with patient.fresh_database() as database, open_site("postgres", patient, database) as opened:
        yield opened


@contextmanager
def throttled(postmaster):
    """Lets the new sessions of a server that the harness started run a twentieth of the time."""
    children = Path(f"/proc/{postmaster}/task/{postmaster}/children")
    old, done = set(children.read_text().split()), threading.Event()

    def throttle():
        while not done.is_set():
            pids = set(children.read_text().split()) - old
            for how, seconds in ((signal.SIGSTOP, 0.02), (signal.SIGCONT, 0.001)):
                for pid in pids:
                    with suppress(ProcessLookupError):
                        os.kill(int(pid), how)
                done.wait(seconds)

    thread = threading.Thread(target=throttle)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def rows(count, columns="g AS id"):
    """Some 130 bytes a row."""
    return f"SELECT {columns}, repeat(md5(g::text), 3) AS note FROM generate_series(1, {count}) g"


class Doctor:
    def __init__(self, caravan):
        self.caravan = caravan

    def report(self, database, *options):
        """The JSON document, having checked it against the exit code."""
        process = self.caravan.start("doctor", database, "--json", *options)
        stdout, stderr = process.communicate(timeout=300)
        assert process.returncode in (0, 3), stderr
        report = json.loads(stdout)
        ranks = [["critical", "warning", "info"].index(f["severity"]) for f in report["findings"]]
        assert ranks == sorted(ranks)
        assert (process.returncode == 3) == any(rank < 2 for rank in ranks)
        assert all(f["object"] and f["evidence"] and f["fix"] for f in report["findings"])
        return report

    def __call__(self, database, check, *options):
        """One check's findings by object. The check must have run."""
        report = self.report(database, "--only", check, *options)
        assert report["checks"][0]["status"] != "failed", report["checks"]
        return {f["object"]: f for f in report["findings"] if f["check"] == check}

    def until(self, database, check, wanted, *options):
        """The finding on `wanted`. A server's counters take a moment to show a change."""
        return wait_until(lambda: self(database, check, *options).get(wanted), f"{check} {wanted}")

    def statuses(self, database, *options):
        return {c["check"]: c for c in self.report(database, *options)["checks"]}


@pytest.fixture
def doctor(caravan):
    return Doctor(caravan)


def apply_fix(database, finding):
    """Runs the SQL one statement at a time, as psql would."""
    for statement in finding["fix"].split(";\n"):
        database.run(statement)


def warnings(report):
    return [f for f in report["findings"] if f["severity"] != "info"]
