"""Random DML and DDL at a source, and random faults between it and a target.

CARAVAN_TORTURE_SEED and CARAVAN_TORTURE_SECONDS make another or a longer run. The seed fixes what
each thread does, but not how they interleave.
"""

import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
from replicate_fixtures import TOASTED, Mirror, contents

from harness.postgres import Database
from harness.proxy import proxy_to

SEED = int(os.environ.get("CARAVAN_TORTURE_SEED", "1"))
SECONDS = float(os.environ.get("CARAVAN_TORTURE_SECONDS", "10"))
ACCOUNTS = 200
TOTAL = 100 * ACCOUNTS

SCHEMA = f"""
    CREATE TYPE mood AS ENUM ('ok');
    CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, m mood, big text);
    INSERT INTO accounts SELECT i, 100, 'ok', CASE WHEN i % 10 = 0 THEN {TOASTED} END
    FROM generate_series(1, {ACCOUNTS}) i;
    CREATE TABLE ledger (amount int NOT NULL, kind int);
    ALTER TABLE ledger REPLICA IDENTITY FULL;
    CREATE TABLE events (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
    CREATE TABLE events_0 PARTITION OF events FOR VALUES FROM (0) TO (100);
    CREATE TABLE scratch (id int PRIMARY KEY, v varchar(40))"""
SUM = "SELECT (SELECT sum(balance) FROM accounts) + (SELECT coalesce(sum(amount), 0) FROM ledger)"
COLUMNS = """
    SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = %s::regclass AND attname ~ '^c[0-9]' ORDER BY attnum"""
TABLES = """
    SELECT relname::text FROM pg_class WHERE relnamespace = 'public'::regnamespace
    AND relkind IN ('r', 'p') AND NOT relispartition ORDER BY oid"""


def change_rows(session, dice):
    a, b = dice.sample(range(1, ACCOUNTS + 1), 2)
    amount = dice.randint(-3, 3)
    key = dice.randrange(300)
    pay = f"""UPDATE accounts SET balance = balance - {amount} WHERE id = {a};
              INSERT INTO ledger (amount, kind) VALUES ({amount}, {dice.choice(["1", "NULL"])})"""
    choices = {
        pay: 8,
        f"{pay}; SAVEPOINT s; DELETE FROM accounts; ROLLBACK TO s": 1,
        f"""WITH gone AS (DELETE FROM ledger WHERE ctid IN (SELECT ctid FROM ledger LIMIT 6)
                          RETURNING amount)
            UPDATE accounts SET balance = balance + (SELECT coalesce(sum(amount), 0) FROM gone)
            WHERE id = {a}""": 2,
        "UPDATE ledger SET kind = 2 WHERE ctid = (SELECT ctid FROM ledger LIMIT 1)": 1,
        f"""UPDATE accounts SET id = -{a} WHERE id = {a};
            UPDATE accounts SET id = {a} WHERE id = {b};
            UPDATE accounts SET id = {b} WHERE id = -{a}""": 3,
        f"UPDATE accounts SET big = {TOASTED}, m = enum_last(m) WHERE id = {a}": 1,
        f"""INSERT INTO events (id, v) VALUES ({key}, md5(random()::text))
            ON CONFLICT (id) DO UPDATE SET v = excluded.v""": 4,
        f"UPDATE events SET id = {dice.randrange(300)} WHERE id = {key}": 1,
        f"DELETE FROM events WHERE id = {key}": 1,
        f"INSERT INTO scratch (id, v) VALUES ({key}, 'v') ON CONFLICT DO NOTHING": 2,
    }
    [sql] = dice.choices(list(choices), list(choices.values()))
    # Writers take turns, so that each finds the accounts that it names.
    session.execute(f"SELECT pg_advisory_xact_lock(1); {sql}")
    time.sleep(0.005)


def change_tables(session, dice, number):
    table = dice.choice(["accounts", "ledger", "events", "scratch"])
    column, kind = dice.choice(session.execute(COLUMNS, [table]).fetchall() or [("none", "")])
    extra = dice.choice([name for (name,) in session.execute(TABLES)][4:] or ["none"])
    part = dice.randint(1, 2)
    bounds = f"FOR VALUES FROM ({part}00) TO ({part + 1}00)"
    alter = f"ALTER TABLE {table}"
    choices = [
        f"{alter} ADD c{number} varchar(10) DEFAULT '{number}'",
        f"{alter} ADD c{number} int; UPDATE {table} SET c{number} = 1 WHERE random() < 0.1",
        f"{alter} ADD c{number} int DEFAULT random() * 100",
        f"{alter} RENAME {column} TO c{number}",
        f"{alter} ALTER {column} TYPE {'bigint' if 'int' in kind else 'text'}",
        f"{alter} DROP {column}",
        f"ALTER TYPE mood ADD VALUE 'm{number}'",
        f"VACUUM FULL {table}",
        "TRUNCATE scratch",
        f"CREATE TABLE x{number} (id int PRIMARY KEY); INSERT INTO x{number} VALUES (1), (2)",
        f"INSERT INTO {extra} VALUES ({number + 2}); ALTER TABLE {extra} RENAME TO x{number}",
        f"DROP TABLE {extra}",
        f"CREATE TABLE events_{part} PARTITION OF events {bounds}",
        f"""CREATE TABLE events_{part} (LIKE events); INSERT INTO events_{part} VALUES ({part}50);
            ALTER TABLE events ATTACH PARTITION events_{part} {bounds}""",
        f"DROP TABLE events_{part}",
        "TRUNCATE events_0",
    ]
    time.sleep(dice.uniform(0.1, 0.9))
    session.execute(dice.choice(choices))


class Torture:
    """`look` is the SQL that comes before each look at the sum, in the same transaction."""

    def __init__(self, caravan, server, target, restart_target=None, look="SELECT 1"):
        self.caravan = caravan
        self.server = server
        self.source = server.database()
        self.target = target
        self.restart_target = restart_target
        self.look_sql = look
        self.done = threading.Event()
        self.sums = []

    def repeat(self, database, step):
        """Statements may fail: one finds no column, or the server is restarting."""
        while not self.done.wait(0.05):
            with suppress(psycopg.OperationalError), database.connect() as session:
                while not self.done.is_set() and not session.closed:
                    with suppress(psycopg.Error):
                        step(session)

    def look(self, session):
        time.sleep(0.03)
        with session.transaction():
            session.execute(self.look_sql)
            self.sums.append(session.execute(SUM).fetchone()[0])

    def run(self, *options):
        self.source.run(SCHEMA)
        port = int(psycopg.conninfo.conninfo_to_dict(self.target.url)["port"])
        with proxy_to(self.server.port) as before, proxy_to(port) as after:
            source = Database(self.source.url.replace(f":{self.server.port}/", f":{before.port}/"))
            target = Database(self.target.url.replace(f":{port}/", f":{after.port}/"))
            with Mirror(self.caravan, source, target) as mirror, ThreadPoolExecutor() as pool:
                mirror.options = ["--apply-drops", "--max-chain", 20, *options]
                numbers = itertools.count(1)
                dice = [random.Random(f"{SEED}/{i}") for i in range(4)]
                work = [
                    pool.submit(self.repeat, self.source, lambda s: change_rows(s, dice[0])),
                    pool.submit(self.repeat, self.source, lambda s: change_rows(s, dice[1])),
                    pool.submit(
                        self.repeat, self.source, lambda s: change_tables(s, dice[2], next(numbers))
                    ),
                    pool.submit(self.repeat, self.target, self.look),
                ]
                try:
                    self.strike(mirror, [before, after], dice[3])
                finally:
                    self.done.set()
                for thread in work:
                    thread.result()
                mirror.kill()
                mirror.sync()
                self.check(mirror)

    def strike(self, mirror, proxies, dice):
        def kill():
            mirror.kill()
            mirror.start(every=dice.choice(["20ms", "300ms"]))

        def resync():
            self.caravan("resync", mirror.store, "--table", dice.choice(["accounts", "ledger"]))

        faults = [kill, kill, kill, resync, *(proxy.cut_all for proxy in proxies)]
        faults.append(lambda: self.server.restart(crash=dice.random() < 0.7))
        if self.restart_target:
            faults.append(self.restart_target)
        mirror.start()
        mirror.wait(lambda: self.sums, "the first copy")
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            for fault in dice.sample(faults, len(faults)):
                # A run that cannot even reach its source at the start ends with an error.
                mirror.wait_for_log("capturing")
                time.sleep(dice.uniform(0, 1.5))
                fault()

    def check(self, mirror):
        assert set(self.sums) == {TOTAL} == {self.source.value(SUM)}
        tables = [name for (name,) in self.source.rows(TABLES)]
        for table in tables:
            assert contents(self.target, table) == contents(self.source, table), table
        self.caravan("verify", self.source, self.target)
        self.caravan("verify", mirror.store)
        self.caravan("verify", mirror.store, self.target)
