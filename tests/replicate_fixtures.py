"""Sources with logical decoding, and a replicate between one and a target."""

import itertools
import json
import os
import signal
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from harness.postgres import (
    LOGICAL_SETTINGS,
    TEST_SETTINGS,
    environment_bin,
    postgres_server,
    wait_until,
)

SETTINGS = {**TEST_SETTINGS, **LOGICAL_SETTINGS, "max_prepared_transactions": 2}
# Too long and too random to stay in its row.
TOASTED = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 300))"


def source_bin():
    """CARAVAN_SOURCE_BIN names another PostgreSQL to replicate from."""
    return Path(os.environ.get("CARAVAN_SOURCE_BIN", environment_bin()))


@pytest.fixture(scope="session")
def logical():
    with postgres_server(source_bin(), SETTINGS) as server:
        yield server


@pytest.fixture
def own_server():
    """A source for one test alone, which may restart it."""
    with postgres_server(source_bin(), {**SETTINGS, "synchronous_commit": "on"}) as server:
        yield server


@pytest.fixture
def source(logical):
    with logical.fresh_database() as database:
        yield database


@pytest.fixture
def mirror(caravan, source, db):
    with Mirror(caravan, source, db) as mirror:
        yield mirror


def contents(database, table, columns="*"):
    """The rows as text, each with how often it is there."""
    rows = database.rows(f"SELECT t::text FROM (SELECT {columns} FROM {table}) t")
    return Counter(row for (row,) in rows)


def slots(database):
    return database.rows(
        "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
    )


def published(database):
    rows = database.rows("SELECT prrelid::regclass::text FROM pg_publication_rel")
    return {name for (name,) in rows}


class Mirror:
    """`options` go to each run."""

    def __init__(self, caravan, source, target):
        self.caravan = caravan
        self.source = source
        self.target = target
        self.store = caravan.folder / "store"
        self.options = []
        self.process = None
        self.log = None
        self._numbers = itertools.count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.kill()
            print(self.log.read_text())

    def command(self, *options):
        places = [self.source, self.target] if self.target else [self.source]
        return ["replicate", *places, "--store", self.store, *self.options, *options]

    def sync(self, *options, code=0):
        """Catches up, and returns the JSON with the log under `log`."""
        run = self.caravan(*self.command("--until-caught-up", "--json", *options), code=code)
        return {**json.loads(run.stdout), "log": run.stderr}

    def refusal(self, *options):
        return self.sync(*options, code=1)["log"]

    def start(self, *options, every="50ms"):
        self.log = self.caravan.folder / f"replicate-{next(self._numbers)}.log"
        with self.log.open("w") as output:
            command = self.command("--batch-every", every, *options)
            self.process = self.caravan.start(*command, stdout=output, stderr=output)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(timeout=60) == 0, self.log.read_text()

    @contextmanager
    def running(self, *options, **more):
        self.start(*options, **more)
        yield
        self.stop()

    def wait(self, condition, what):
        """Waits for something that the running replicate should bring about."""

        def holds():
            assert self.process.poll() is None, self.log.read_text()
            try:
                return condition()
            except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn):
                return False

        return wait_until(holds, what)

    def wait_for_log(self, text):
        self.wait(lambda: text in self.log.read_text(), f"the log to say {text!r}")

    def wait_for(self, *tables, columns="*"):
        for table in tables:
            wanted = contents(self.source, table, columns)
            self.wait(lambda t=table, w=wanted: contents(self.target, t, columns) == w, table)

    def assert_same(self, *tables, columns="*"):
        """On the target, and in the store when it is read with no database."""
        for table in tables:
            wanted = contents(self.source, table, columns)
            assert contents(self.target, table, columns) == wanted, table
        for table in tables:
            chosen = [] if columns == "*" else ["--columns", columns]
            file = self.caravan.folder / f"{next(self._numbers)}.csv"
            self.caravan("copy", self.store, file, "--table", table)
            self.caravan("verify", self.source, file, "--table", table, *chosen)

    def versions(self):
        return self.caravan.json("versions", self.store, "--last", 100000)["versions"]

    def snapshots(self):
        """How often each table was copied, by the name that it had then."""
        entries = [entry for version in self.versions() for entry in version["tables"]]
        return Counter(entry["table"] for entry in entries if entry["kind"] == "snapshot")
