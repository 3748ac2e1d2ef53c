"""GoldenGate's JSON formatter. The messages follow Oracle's manual; no GoldenGate wrote them."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from kafka_fixtures import broker, new_topic, operation

__all__ = ["broker", "new_topic"]


@pytest.fixture
def topic(new_topic):
    return new_topic(format="goldengate")


@pytest.fixture
def base(other_db):
    other_db.run("CREATE SCHEMA shop; CREATE TABLE shop.t (id int PRIMARY KEY, a text, b text)")
    other_db.run("INSERT INTO shop.t VALUES (1, 'a1', 'b1'), (2, 'a2', 'b2')")
    return other_db


def move(pos, old, new):
    return operation("U", pos, {"ID": old}, {"ID": new})


def test_compressed_updates_leave_other_columns_alone(topic, base):
    topic.send(
        operation("U", 1, {"ID": 1}, {"ID": 1, "A": None}),
        operation("U", 2, {"ID": 2, "B": "b2"}, {"B": "new"}),
        operation("U", 3, None, {"ID": 2, "A": None, "A_isMissing": True}),
        move(4, 2, 3),
        operation("I", 5, None, {"ID": 4, "A": "a4"}),
    )
    topic.sync(base=base)
    assert topic.rows(table="shop.t") == [(1, None, "b1"), (3, "a2", "new"), (4, "a4", None)]
    topic.send(
        operation("D", 6, {"ID": "1"}), operation("T", 7), operation("I", 8, None, {"ID": 5})
    )
    topic.sync(base=base)
    assert topic.rows(table="shop.t") == [(5, None, None)]


def test_the_base_may_be_the_target_itself(topic):
    topic.db.run("CREATE TABLE t (id int PRIMARY KEY, a text); INSERT INTO t VALUES (1, 'a')")
    topic.send(move(1, 1, 2))
    topic.sync(base=topic.db)
    assert topic.rows() == [(2, "a")]
    topic.db.run("INSERT INTO t VALUES (7, 'local')")
    topic.send(move(2, 2, 3))
    assert "written to locally" in topic.sync(base=topic.db, code=1)
    assert topic.rows() == [(2, "a"), (7, "local")]


def test_a_base_that_has_changed_since_its_copy_is_not_overwritten(topic, caravan):
    topic.db.run("CREATE TABLE t (id int PRIMARY KEY, a text); INSERT INTO t VALUES (1, 'a')")
    topic.send(move(1, 1, 2))
    capture = [topic.url, "--store", "store", "--format", "goldengate", "--until-caught-up"]
    caravan("replicate", *capture, "--base", topic.db)
    topic.db.run("INSERT INTO t VALUES (7, 'local')")
    assert "differs from the store" in topic.sync(base=topic.db, code=1)
    assert topic.rows() == [(1, "a"), (7, "local")]
    topic.sync("--mode", "replace", base=topic.db)
    assert topic.rows() == [(2, "a")]


def test_a_swap_that_the_base_may_have_seen_needs_its_position(topic, base, tmp_path):
    topic.send(move(1, 1, 3), move(2, 2, 1), move(3, 3, 2))
    assert "--base-position start" in topic.sync(base=base, code=1)
    (tmp_path / "store").rename(tmp_path / "old")
    topic.sync("--base-position", "start", base=base)
    assert topic.rows(table="shop.t") == [(1, "a2", "b2"), (2, "a1", "b1")]


def test_positions_past_64_bits_drop_replays_and_what_the_base_has(topic, base):
    far = 10**30
    later = move(far + 1, 1, 3)
    topic.send(operation("D", far - 1, {"ID": 2}), operation("D", far, {"ID": 1}), later, later)
    topic.send(operation("I", far + 2, None, {"ID": 1, "A": "again"}), later)
    topic.sync("--base-position", far, "--batch-rows", 1, base=base)
    assert topic.rows("id, a", "shop.t") == [(1, "again"), (2, "a2"), (3, "a1")]


def test_a_key_change_is_ordered_against_other_partitions(new_topic, base):
    topic = new_topic(2, format="goldengate")
    topic.send(operation("U", 1, None, {"ID": 1, "A": "x"}), partition=1)
    topic.send(operation("I", 4, None, {"ID": 1, "A": "y"}), partition=1)
    topic.send(move(3, 1, 3), partition=0)
    topic.sync(base=base)
    assert topic.rows("id, a", "shop.t") == [(1, "y"), (2, "a2"), (3, "x")]


def test_strings_become_the_bases_numbers_dates_and_bytes(topic, other_db):
    other_db.run("""CREATE TABLE t (id numeric(38) PRIMARY KEY, price numeric(8,2), day date,
                                    at timestamp, zoned timestamptz, raw bytea)""")
    values = {
        "ID": "9" * 38,
        "PRICE": 17520.5,
        "DAY": "1994-09-30:00:00:00",
        "AT": "1994-09-30:15:33:00.123456000",
        "ZONED": "1994-09-30:15:33:00.000000000 +02:00",
        "RAW": "AAE=",
    }
    topic.send(operation("I", 1, None, values, table="PDB.SHOP.T"))
    topic.sync(base=other_db)
    at, zoned = datetime(1994, 9, 30, 15, 33, 0, 123456), datetime(1994, 9, 30, 13, 33, tzinfo=UTC)
    assert topic.rows() == [(10**38 - 1, Decimal("17520.5"), date(1994, 9, 30), at, zoned, b"\0\1")]

    faults = {"DAY": "1994-09-30:15:33:00", "ZONED": "1994-09-30:15:33:00", "PRICE": 0.125}
    skips = []
    for offset, (name, value) in enumerate(faults.items(), 1):
        topic.send(operation("I", 1 + offset, None, values | {name: value}, table="PDB.SHOP.T"))
        assert f'offset {offset}: column "{name.lower()}"' in topic.sync(
            *skips, base=other_db, code=1
        )
        skips += ["--skip", f"{topic.name}:0:{offset}"]


def test_codes_and_keys_can_be_given(topic):
    topic.send(operation("INS", 1, None, {"ID": 1, "A": "a", "Mixed": True}, keys=None))
    assert "is no known op_type" in topic.sync(code=1)
    codes = ["--setting", "gg.handler.kafka.format.insertOpKey=INS"]
    assert "--key" in topic.sync(*codes, code=1)
    topic.send(operation("U", 2, None, {"ID": 1, "NEW": 5}, keys=None))
    topic.sync(*codes, "--key", "shop.t=id")
    assert topic.rows('id, a, "Mixed", new', "shop.t") == [(1, "a", True, 5)]


def test_a_partial_row_is_never_inserted(topic, base):
    topic.send(operation("U", 1, None, {"ID": 7, "A": "no such row"}))
    topic.sync(base=base, code=1)
    assert (
        topic.db.value("SELECT to_regclass('shop.t')") is None
        or len(topic.rows("*", "shop.t")) == 2
    )
