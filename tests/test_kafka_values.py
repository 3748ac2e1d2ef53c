"""The values and columns of Debezium's messages, written by hand, through a real broker."""

import base64
import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest
from kafka_fixtures import (
    ID,
    TEXT,
    UNAVAILABLE,
    broker,
    change,
    encode,
    field,
    new_topic,
    row,
)

__all__ = ["broker", "new_topic"]

DECIMAL = "org.apache.kafka.connect.data.Decimal"


def big_endian(number):
    return base64.b64encode(number.to_bytes(number.bit_length() // 8 + 1, signed=True)).decode()


def test_decimals_have_any_length_and_their_own_scale(new_topic):
    topic = new_topic()
    numbers = [0, -1, 128, -129, 2**63, -(10**60) - 7]
    for id, number in enumerate(numbers):
        fields = [
            ID,
            field("fixed", "bytes", DECIMAL, parameters={"scale": str(id)}),
            field("free", "struct", "io.debezium.data.VariableScaleDecimal"),
        ]
        free = {"scale": id - 2, "value": big_endian(number)}
        topic.send(
            change("c", id + 1, {"id": id, "fixed": big_endian(number), "free": free}, fields)
        )
    topic.sync()
    assert topic.rows() == [
        (id, Decimal(f"{number}e{-id}"), Decimal(f"{number}e{2 - id}"))
        for id, number in enumerate(numbers)
    ]


def test_refuses_a_decimal_or_a_time_whose_scale_is_unknown(new_topic, other_db):
    other_db.run("CREATE TABLE t (id int PRIMARY KEY, n numeric(12,2), at timestamp(3))")
    topic = new_topic()
    topic.send(change("c", 1, {"id": 1, "n": "1234", "at": 1500}, None))
    said = topic.sync(base=other_db, code=1)
    assert f'topic {topic.name}, partition 0, offset 0: column "n"' in said
    assert "decimal.handling.mode" in said
    decimals = ["--setting", "decimal.handling.mode=precise"]
    assert "time.precision.mode" in topic.sync(*decimals, base=other_db, code=1)
    topic.sync(*decimals, "--setting", "time.precision.mode=adaptive", base=other_db)
    unscaled = int.from_bytes(base64.b64decode("1234"), signed=True)
    assert topic.rows() == [(1, Decimal(unscaled) / 100, datetime(1970, 1, 1, 0, 0, 1, 500000))]


def test_times_take_their_unit_from_the_schema(new_topic):
    names = ["Timestamp", "MicroTimestamp", "NanoTimestamp", "Date", "Time", "MicroDuration"]
    fields = [ID, *(field(name, "int64", f"io.debezium.time.{name}") for name in names)]
    values = dict.fromkeys(names, -1000) | {"Time": 1000}
    topic = new_topic()
    topic.send(change("c", 1, {"id": 1, **values}, fields))
    topic.sync()
    before = [datetime(1970, 1, 1) - timedelta(microseconds=n) for n in (10**6, 10**3, 1)]
    assert topic.rows() == [(1, *before, date(1967, 4, 7), time(0, 0, 1), -timedelta(0, 0, 1000))]

    topic.send(change("c", 2, {"id": 2, **values, "NanoTimestamp": 1}, fields))
    assert "rounded" in topic.sync(code=1)
    topic.send(change("c", 3, {"id": 3, **values, "MicroDuration": 10**13}, fields))
    skip = ["--skip", f"{topic.name}:0:1"]
    assert "interval.handling.mode" in topic.sync(*skip, code=1)
    topic.sync(*skip, "--accept", "flat-intervals")
    assert topic.rows('id, "MicroDuration"')[1:] == [(3, timedelta(seconds=10**7))]


def test_a_placeholder_of_the_users_own_keeps_the_old_value(new_topic):
    fields = [ID, TEXT, field("b", "bytes"), field("a", "array", items={"type": "int32"})]
    topic = new_topic()
    topic.send(change("c", 1, {"id": 1, "v": UNAVAILABLE, "b": "AAE=", "a": [1, None]}, fields))
    setting = ["--setting", "unavailable.value.placeholder=??"]
    topic.sync(*setting)
    topic.send(change("u", 2, {"id": 1, "v": "??", "b": "Pz8=", "a": [63, 63]}, fields))
    topic.sync(*setting)
    assert topic.rows() == [(1, UNAVAILABLE, b"\0\1", [1, None])]


def test_a_null_array_that_may_be_an_unchanged_one_stops(new_topic):
    fields = [ID, field("a", "array", items={"type": "double"})]
    topic = new_topic()
    topic.send(*(change(op, n, {"id": 1, "a": None}, fields) for n, op in enumerate("cu", 1)))
    assert "REPLICA IDENTITY FULL" in topic.sync(code=1)
    topic.sync("--accept", "null-arrays")
    assert topic.rows() == [(1, None)]
    topic.send(({"id": 1}, {"id": 1, "a": None}))
    assert "--accept null-arrays" in topic.sync(code=1)


def test_a_null_is_kept_whatever_the_default(new_topic):
    topic = new_topic()
    topic.send(change("c", 1, row(1, None), [ID, field("v", "string", default="none")]))
    assert "replace.null.with.default" in topic.sync()
    assert topic.rows() == [(1, None)]


def test_new_fields_become_columns_and_types_widen(new_topic):
    topic = new_topic()
    topic.send(change("c", 1, row(1, "a")))
    topic.sync()
    added = [field("n", "int32", default=7), field("m", "int32", default=8, optional=False)]
    wide = change("c", 3, row(2**40, "c") | {"n": 1, "m": 2}, [field("id", "int64"), TEXT, *added])
    topic.send(change("c", 2, row(2, "b")), wide)
    topic.sync()
    assert topic.rows() == [(1, "a", 7, 8), (2, "b", 7, 8), (2**40, "c", 1, 2)]


def test_a_new_column_with_a_computed_default_needs_a_copy(new_topic, other_db, caravan):
    topic = new_topic()
    topic.send(change("c", 1, row(1, "a")))
    topic.sync()
    today = field("day", "int32", "io.debezium.time.Date", default=0)
    topic.send(change("c", 2, row(2, "b") | {"day": 2}, [ID, TEXT, today]))
    assert "caravan resync" in topic.sync(code=1)
    other_db.run("CREATE TABLE t (id int PRIMARY KEY, v text, day date)")
    other_db.run("INSERT INTO t VALUES (1, 'a', '1970-01-02')")
    caravan("resync", "store", "--table", "t")
    topic.sync(base=other_db)
    assert topic.rows("id, day") == [(1, date(1970, 1, 2)), (2, date(1970, 1, 3))]

    other_db.run("ALTER TABLE t ADD n serial")
    fields = [ID, TEXT, today, field("n", "int32", default=0)]
    topic.send(change("c", 3, row(3, "c") | {"day": 3, "n": 2}, fields))
    assert 'column "n" is new and has a default' in topic.sync(base=other_db, code=1)


@pytest.mark.parametrize("has_base", [False, True])
def test_a_column_that_is_dropped_and_added_again_stops(new_topic, other_db, has_base):
    other_db.run("CREATE TABLE t (id int PRIMARY KEY, v text)")
    base = other_db if has_base else "empty"
    topic = new_topic()
    topic.send(change("c", 1, row(1, "old")), change("c", 2, {"id": 2}, [ID]))
    topic.sync(base=base)
    other_db.run("ALTER TABLE t DROP v, ADD v text")
    topic.send(change("c", 3, row(3, "new")))
    assert "dropped and added again" in topic.sync(base=base, code=1)


def test_a_type_that_a_message_names_is_never_run_as_sql(new_topic):
    hostile = field("v", "string", parameters={"caravan.type": "text, extra int"})
    topic = new_topic()
    topic.send(change("c", 1, row(1, "a"), [ID, hostile]))
    topic.sync()
    assert topic.rows() == [(1, "a")]


def test_json_with_spaces_and_long_numbers_is_read_as_digits(new_topic):
    topic = new_topic()
    key, value = change("c", 1, {"id": 1, "n": "N", "j": {"a": ["N"]}}, None)
    digits = "123456789012345678901234567890.000000000000000000001"
    topic.send((encode(key), json.dumps(value, indent=1).replace('"N"', digits)))
    assert "neither a base nor schemas" in topic.sync()
    assert topic.rows("n::text, j::text") == [(digits, f'{{"a": [{digits}]}}')]
