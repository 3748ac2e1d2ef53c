"""Kafka as a target, and both directions through crashes."""

import json
import random
import signal

import pytest
from kafka_fixtures import broker, new_name, new_topic, operation, row

from harness.postgres import TEST_SETTINGS, environment_bin, postgres_server, wait_until

__all__ = ["broker", "new_topic"]


@pytest.fixture(scope="module")
def logical():
    with postgres_server(environment_bin(), {**TEST_SETTINGS, "wal_level": "logical"}) as server:
        yield server


@pytest.fixture
def source(logical):
    name = new_name()
    logical.database().run(f"CREATE DATABASE {name}")
    return logical.database(name)


def events(broker, topic):
    """The payloads of each key and value; None for what is null."""
    return [
        tuple(part and json.loads(part)["payload"] for part in (message.key(), message.value()))
        for message in broker.read(topic)
    ]


def compacted(broker, topic):
    """What a consumer has that knows only keys and tombstones."""
    last = {message.key(): message.value() for message in broker.read(topic)}
    rows = [json.loads(value)["payload"]["after"] for value in last.values() if value]
    return sorted(tuple(each.values()) for each in rows)


def send(caravan, source, url, **options):
    return caravan("replicate", source, url, "--store", "out", "--until-caught-up", **options)


def read_back(caravan, url, target):
    caravan("replicate", url, target, "--format", "debezium", "--store", "in", "--until-caught-up")


def contents(db, table):
    return sorted(db.rows(f"SELECT t::text FROM {table} t"))


def test_net_changes_are_keyed_and_shaped_as_debeziums(caravan, broker, source):
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')"
    )
    topic = new_name()
    send(caravan, source, broker.url(topic))
    source.run("""INSERT INTO t VALUES (3, 'c'), (4, 'd'); UPDATE t SET v = v || '!' WHERE id <> 2;
                  DELETE FROM t WHERE id IN (2, 4)""")
    for _ in range(2):
        send(caravan, source, broker.url(topic))
    seen = [
        (key["id"], value and (value["op"], value["before"], value["after"]))
        for key, value in events(broker, topic)
    ]
    assert sorted(seen, key=lambda each: each[0]) == [
        (1, ("r", None, row(1, "a"))),
        (1, ("u", None, row(1, "a!"))),
        (2, ("r", None, row(2, "b"))),
        (2, ("d", row(2, None), None)),
        (2, None),
        (3, ("c", None, row(3, "c!"))),
    ]


def test_what_is_written_reads_back_as_equal_tables(caravan, broker, source, db):
    source.run(r"""
        CREATE TABLE t (id int PRIMARY KEY, flag bool, single real, twice float8, free numeric,
            day date, at timestamp(3), zoned timestamptz, clock time, span interval, raw bytea,
            doc jsonb, "Net Mask" inet, grid int[], padded char(3), long text);
        ALTER TABLE t ALTER long SET STORAGE external;
        INSERT INTO t VALUES
          (1, true, 0.1, '-0', 'NaN', 'infinity', '-infinity', '0044-03-15 01:02:03.5+00 BC',
           '24:00', '1 mon -2 days', '\x00ff', '{"a": 1.10}', '10.0.0.0/8', '{{1,2},{3,NULL}}', 'a',
           repeat('x', 9000)),
          (2, false, 'NaN', '-Infinity', 1e50, '0001-01-01 BC', '1969-12-31 23:59:59.999',
           '12345-01-01', '00:00:00.000001', '0', '', 'null', NULL, '{}', NULL, repeat('y', 9000));
        INSERT INTO t (id, long) VALUES (3, '__debezium_unavailable_value');
        CREATE TABLE heap (a int, b text);
        ALTER TABLE heap REPLICA IDENTITY FULL;
        INSERT INTO heap VALUES (1, 'a'), (1, 'a'), (2, NULL)""")
    prefix = new_name()
    broker.create_topic(f"{prefix}.public.t", 3)
    url = broker.url(f"{prefix}.*")
    for statement in [
        "SELECT",
        """UPDATE t SET id = -id WHERE id < 3; UPDATE t SET id = 3 + id WHERE id < 0;
           INSERT INTO heap VALUES (3, 'c'), (3, 'c'); DELETE FROM heap WHERE a = 2""",
        "ALTER TABLE t ADD extra int; INSERT INTO t (id, extra) VALUES (4, 4)",
        """ALTER TABLE t RENAME flag TO banner; ALTER TABLE t ADD more int DEFAULT 5;
           DELETE FROM t WHERE id = 3; TRUNCATE heap; INSERT INTO heap VALUES (9, 'z')""",
    ]:
        source.run(statement)
        send(caravan, source, url)
        read_back(caravan, url, db)
        for table in ("t", "heap"):
            columns = f"""SELECT string_agg(quote_ident(attname), ',') FROM pg_attribute
                          WHERE attrelid = '{table}'::regclass AND attnum > 0"""
            rows = f"(SELECT {source.value(columns)} FROM {table})"
            assert contents(db, rows) == contents(source, rows), statement


def test_a_truncate_or_a_new_snapshot_deletes_the_keys_that_are_gone(caravan, broker, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 9)")
    topic = broker.create_topic(new_name(), 3, **{"cleanup.policy": "compact"})
    for statement in [
        "SELECT",
        "TRUNCATE t; INSERT INTO t VALUES (2), (20)",
        "ALTER TABLE t ALTER id TYPE bigint USING id + 18",
        "TRUNCATE t",
    ]:
        source.run(statement)
        send(caravan, source, broker.url(topic))
        assert compacted(broker, topic) == source.rows("SELECT * FROM t ORDER BY 1")


def test_compressed_updates_go_on_as_whole_rows(caravan, broker, new_topic):
    topic, out = new_topic(format="goldengate"), new_name()
    topic.db = broker.url(out)
    for message in [
        operation("I", 1, None, {"ID": 1, "A": "a", "B": "b"}),
        operation("U", 2, {"ID": 1}, {"ID": 2, "B": "c"}),
    ]:
        topic.send(message)
        topic.sync()
    assert compacted(broker, out) == [("2", "a", "c")]


def test_a_backup_is_restored_to_a_topic_but_not_over_another_stores(caravan, broker, db):
    db.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    topic = new_name()
    caravan("backup", db, "one")
    caravan("restore", "one", broker.url(topic))
    caravan("backup", db, "two")
    assert "from another store" in caravan("restore", "two", broker.url(topic), code=1).stderr
    assert len(events(broker, topic)) == 1


def test_a_row_that_kafka_refuses_publishes_nothing_of_its_transaction(caravan, broker, source):
    source.run("""CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT id,
                    string_agg(md5(g::text), '') FROM generate_series(1, 2) id,
                    generate_series(1, id * 900 - 899) g GROUP BY id""")
    topic = broker.create_topic(new_name(), **{"max.message.bytes": "10000"})
    assert "too large" in send(caravan, source, broker.url(topic), code=1).stderr
    assert events(broker, topic) == []


def test_a_second_applier_fences_the_first(caravan, broker, source, tmp_path):
    source.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    topic = broker.create_topic(new_name())
    capture = ["replicate", source, "--store", "out", "--until-caught-up"]
    caravan(*capture)
    with (tmp_path / "log").open("w") as log:
        first = caravan.start("restore", "out", broker.url(topic), "--follow", stderr=log)
    wait_until(lambda: events(broker, topic))
    first.send_signal(signal.SIGSTOP)
    source.run("INSERT INTO t VALUES (2)")
    caravan(*capture)
    caravan("restore", "out", broker.url(topic))
    first.send_signal(signal.SIGCONT)
    wait_until(lambda: "taken over" in (tmp_path / "log").read_text())
    assert [key["id"] for key, _ in events(broker, topic)] == [1, 2]


def test_kills_and_a_broker_restart_neither_lose_nor_double(caravan, broker, source, db):
    """Through Kafka and out again. Rows with no key would show a change that was made twice."""
    source.run("""CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE log (n int);
                  ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO t VALUES (0, 0)""")
    prefix = new_name()
    broker.create_topic(f"{prefix}.public.t", 3)
    url = broker.url(f"{prefix}.*")
    send(caravan, source, url)
    pace = ["--batch-every", "50ms", "--quiet"]
    commands = [
        ["replicate", source, url, "--store", "out", *pace],
        ["replicate", url, db, "--format", "debezium", "--store", "in", *pace],
    ]
    running = [caravan.start(*command) for command in commands]
    dice = random.Random(5)

    def has_arrived():
        for process in running:
            assert process.poll() is None, process.stderr.read()
        if db.value("SELECT to_regclass('t') IS NULL OR to_regclass('log') IS NULL"):
            return False
        return all(contents(db, table) == contents(source, table) for table in ("t", "log"))

    for step in range(12):
        for n in range(10):
            source.run(f"""INSERT INTO log VALUES ({step}); SELECT pg_sleep({dice.random() / 20});
                INSERT INTO t VALUES ({dice.randrange(40)}, {n})
                    ON CONFLICT (id) DO UPDATE SET n = {n};
                DELETE FROM t WHERE id = {dice.randrange(40)}""")
        if step == 5:
            wait_until(has_arrived, timeout=120)
            broker.kill()
        elif step == 6:
            broker.start()
            wait_until(has_arrived, timeout=180)
        else:
            victim = step % 2
            running[victim].kill()
            running[victim].wait()
            running[victim] = caravan.start(*commands[victim])
    wait_until(has_arrived, timeout=180)
    assert sum(value["op"] != "t" for _, value in events(broker, f"{prefix}.public.log")) == 120
