"""Helpers for the tests of `caravan restore`."""

import random
import uuid
from collections import Counter
from contextlib import contextmanager

import pytest

from harness.postgres import TEST_SETTINGS, environment_bin, postgres_server

TOASTED = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 200))"


def contents(database, table, columns="*"):
    """The rows, each with how often it is there."""
    with database.connect() as connection:
        connection.execute("SET extra_float_digits = 3")
        return Counter(repr(row) for row in connection.execute(f"SELECT {columns} FROM {table}"))


def by_table(document, key):
    return {each["table"].removeprefix("public."): each[key] for each in document["tables"]}


def oid(database, table):
    return database.value("SELECT %s::regclass::oid", [table])


def leftovers(database):
    """Hidden and staging tables."""
    return database.rows(
        "SELECT relname FROM pg_class WHERE relname ~ '^_caravan_' AND relpersistence <> 't'"
    )


@contextmanager
def plain_role(server, database):
    """The database as a role that may create things in it, and nothing more."""
    role = f"role_{uuid.uuid4().hex[:8]}"
    name = database.value("SELECT current_database()")
    database.run(
        f"CREATE ROLE {role} LOGIN; GRANT CREATE ON DATABASE {name} TO {role};"
        f"GRANT ALL ON SCHEMA public TO {role}"
    )
    yield server.database(name, role)


class Pair:
    """A source, its store, and a target."""

    def __init__(self, caravan, source, target):
        self.caravan, self.source, self.target = caravan, source, target

    def save(self, sql=None, *options):
        """Runs `sql` at the source, and stores the outcome."""
        if sql:
            self.source.run(sql)
        return self.caravan.json("backup", self.source, "store", *options)["version"]

    def restore(self, *options, code=0):
        return self.caravan.json("restore", "store", self.target, *options, code=code)

    def sync(self, sql=None, *options):
        """Returns what was done to each table."""
        self.save(sql)
        return by_table(self.restore(*options), "action")

    def status(self, *options, code=0):
        [target] = self.caravan.json("status", "store", self.target, *options, code=code)["targets"]
        return target

    def follow(self, *options, target=None):
        with (self.caravan.folder / "follower.log").open("a") as log:
            arguments = ["restore", "store", target or self.target, "--follow", *options]
            return self.caravan.start(*arguments, stderr=log)

    def is_equal(self, table, columns="*"):
        if self.target.value(f"SELECT to_regclass('{table}')") is None:
            return False
        return contents(self.target, table, columns) == contents(self.source, table, columns)

    def check(self, *tables, columns="*"):
        for table in tables:
            assert contents(self.target, table, columns) == contents(self.source, table, columns)


class Stream(Pair):
    """The same, with changes from logical decoding."""

    def save(self, sql=None, *options):
        if sql:
            self.source.run(sql)
        arguments = ["replicate", self.source, "--store", "store", "--until-caught-up", *options]
        return self.caravan.json(*arguments)["version"]


@pytest.fixture(scope="session")
def decoding_server():
    settings = {**TEST_SETTINGS, "wal_level": "logical", "max_replication_slots": 50}
    with postgres_server(environment_bin(), {**settings, "synchronous_commit": "on"}) as server:
        yield server


@pytest.fixture
def decoded(decoding_server):
    with decoding_server.fresh_database() as database:
        yield database


@pytest.fixture
def pair(caravan, db, other_db):
    return Pair(caravan, db, other_db)


@pytest.fixture
def stream(caravan, decoded, other_db):
    return Stream(caravan, decoded, other_db)


class Workload:
    """Random changes of every kind, to a table with a key and one without."""

    TABLES = ("keyed", "keyless")

    def __init__(self, source, seed):
        self.source = source
        self.random = random.Random(seed)
        source.run(f"""
            CREATE TYPE mood AS ENUM ('low', 'high');
            CREATE DOMAIN counted AS int NOT NULL CHECK (VALUE >= 0);
            CREATE TABLE keyed (id int PRIMARY KEY, place int NOT NULL, n counted, m mood,
                                big text);
            ALTER TABLE keyed ALTER big SET STORAGE EXTERNAL;
            INSERT INTO keyed SELECT i, i % 5, i, 'low', i || {TOASTED}
            FROM generate_series(1, 30) i;
            CREATE TABLE keyless (place int NOT NULL, x float8, j json, s text, m mood);
            ALTER TABLE keyless REPLICA IDENTITY FULL""")
        for _ in range(15):
            source.run(self.add_keyless())

    def add_keyless(self):
        pick = self.random.choice
        values = (
            pick("12"),
            pick(["NULL", "0.1::float8 + 0.2", "0.3", "'NaN'"]),
            pick(["NULL", """'{"a": 1}'""", """'{"a":1}'"""]),
            pick(["NULL", "''"]),
            pick(["NULL", "'high'"]),
        )
        row = f"({', '.join(values)})"
        return f"INSERT INTO keyless VALUES {', '.join([row] * self.random.randint(1, 3))}"

    def statement(self):
        a, b = self.random.sample(range(1, 45), 2)
        free = f"NOT EXISTS (SELECT 1 FROM keyed WHERE id = {b})"
        one = f"ctid IN (SELECT ctid FROM keyless ORDER BY s, x OFFSET {a % 20} LIMIT {b % 3 + 1})"
        return self.random.choice(
            [
                f"INSERT INTO keyed SELECT {b}, {a % 5}, 0, NULL, {TOASTED} WHERE {free}",
                f"UPDATE keyed SET n = n + 1, m = 'high' WHERE id BETWEEN {a} AND {a + 3}",
                f"UPDATE keyed SET place = {b % 5} WHERE id = {a}",
                f"UPDATE keyed SET big = NULL WHERE id = {a}",
                f"UPDATE keyed SET id = {b} WHERE id = {a} AND {free}",
                f"UPDATE keyed SET id = 0 WHERE id = {a}; UPDATE keyed SET id = {a} WHERE id = {b};"
                f"UPDATE keyed SET id = {b} WHERE id = 0",
                f"DELETE FROM keyed WHERE id = {a}",
                self.add_keyless(),
                f"DELETE FROM keyless WHERE {one}",
                f"UPDATE keyless SET place = 3 - place WHERE {one}",
            ]
        )

    def run(self, statements):
        with self.source.connect() as connection:
            for _ in range(statements):
                connection.execute(self.statement())


def follow_workload(stream, seed, prepare=lambda: None):
    """Each round must be applied as changes, some of them folded from two versions."""
    workload = Workload(stream.source, seed)
    stream.save()
    prepare()
    stream.restore()
    for number in range(3):
        for _ in range(1 + number % 2):
            workload.run(40)
            stream.save()
        assert set(by_table(stream.restore(), "action").values()) == {"apply"}
        stream.check("keyless")
        stream.check("keyed", columns="id, place, n, m, big")
    stream.source.run("TRUNCATE keyless, keyed")
    workload.run(30)
    assert set(stream.sync().values()) == {"apply"}
    stream.check("keyless")
    stream.check("keyed", columns="id, place, n, m, big")
    assert not leftovers(stream.target)
