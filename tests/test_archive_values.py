"""Which messages `caravan archive` keeps, and what becomes of their values."""

# ruff: noqa: F811

import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from archive_fixtures import DAY, JAN_1, broker, make_topic, topic  # noqa: F401


def exact(text):
    return json.loads(text, parse_float=Decimal)


def test_fields_become_typed_columns(topic):
    message = {"id": 1, "price": 10, "ok": True, "name": 'Zoë "Z"\n', "born": "1990-02-03"}
    message |= {"at": "2026-01-01T12:00:00.5+02:00", "local": "2026-01-01 12:00:00"}
    message |= {"user": {"id": 7, "geo": {"lat": 1.5}}, "tags": ["a", {"b": 1}], "none": None}
    topic.send(message, {"price": 10.25}, key="k")
    report = topic.archive()
    assert (report["messages"], report["rows"], report["with_rest"]) == (2, 2, 0)
    assert topic.shelf.types() == {
        "id": "long", "price": "double", "ok": "boolean", "name": "string", "born": "date",
        "at": "timestamp", "local": "string", "user__id": "long", "user__geo__lat": "double",
        "tags": "string",
    }  # fmt: skip
    assert topic.shelf.rows()[0] == {
        "_topic": topic.name, "_partition": 0, "_offset": 0, "_key": b"k", "_headers": None,
        "_timestamp": datetime(2026, 1, 1, tzinfo=UTC), "_tombstone": False, "_raw": None,
        "_rest": None, "_day": "2026-01-01", "id": 1, "price": 10.0, "ok": True,
        "name": 'Zoë "Z"\n', "born": date(1990, 2, 3), "local": "2026-01-01 12:00:00",
        "at": datetime(2026, 1, 1, 10, 0, 0, 500_000, tzinfo=UTC), "user__id": 7,
        "user__geo__lat": 1.5, "tags": '["a",{"b":1}]',
    }  # fmt: skip


def test_matches_are_anded_and_a_missing_field_does_not_match(topic):
    kept = [
        '{"a":{"b":"x"},"n":1}',
        '{"n":1.0,"a":{"b":"\\u0078"}}',
        '{"\\u0061.b":"x","n":"1"}',
        '{"a":{"b":"y"},"n":1,"a":{"b":"x"}}',
        '{"a":{"b":"x"},"n":1,"big":123456789012345678901234567890,"half":"\\ud800"}',
    ]
    dropped = [
        '{"a":{"b":"x"},"n":2}',
        '{"a":{"b":"x"}}',
        '{"a":{"b":"X"},"n":1}',
        '{"a":[{"b":"x"}],"n":1}',
        '{"c":{"a":{"b":"x"}},"n":1}',
        '{"a":{"b":"x"},"n":1.0000000000000000000001}',
        '{"big":1e999,"half":"\\ud800"}',
        "{}",
    ]
    topic.send(*kept, *dropped)
    options = ["--match", "a.b=x", "--match", "n=1"]
    assert topic.archive(*options)["messages"] == len(kept + dropped)
    assert topic.shelf.column("_offset") == list(range(len(kept)))
    assert topic.archive(*options)["messages"] == 0, "offsets pass filtered messages too"


def test_what_cannot_be_parsed_is_kept_raw(topic):
    tails = [b"", b"tru}", b"01}", b"1.}", b"-}", b"NaN}", b'"\xff"}', b'"\\x"}', b'"\\u12"}']
    tails += [b'"a\nb"}', b"1,}", b"1}}", b"1} {}", b"[1,]}", b"[1}", b'"a":1}', b"[1 2]}", b"}"]
    tails += [b"[" * 5000 + b"]" * 5000 + b"}", b"1\0}", b'{"a"}}', b"1e}"]
    broken = [b'{"keep":false,"x":' + tail for tail in tails] + [b"", b" ", b"[1]", b"7", b"\0\1"]
    topic.send(*broken, {"keep": False})
    assert topic.archive("--match", "keep=true")["unparsed"] == len(broken)
    assert topic.shelf.column("_raw") == broken


def test_damaged_messages_are_judged_as_python_judges_them(topic):
    chance = random.Random(1)
    whole = b'{"a":[1,-2.5e+3,{"b":null}],"c":{"d":"e\\n\\u00e9","f":{}}, "g":true,"h":[]}'
    messages = []
    for _ in range(20_000):
        message = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            at, new = chance.randrange(len(message)), chance.choice(b'{}[]",:\\ 01e.-tu\xc3')
            message[at : at + chance.randint(0, 2)] = [new] * chance.randint(0, 1)
        messages.append(bytes(message))

    def is_object(message):
        try:
            return isinstance(json.loads(message.decode()), dict)
        except ValueError:
            return False

    topic.send(*messages)
    topic.archive("--match", "keep=true")
    assert topic.shelf.column("_raw") == [each for each in messages if not is_object(each)]


MISFITS = [
    '{"n":9223372036854775808}',
    '{"n":1.5}',
    '{"n":"1"}',
    '{"n":{"deep":[1, 2]}}',
    '{"x":0.12345678901234567890123}',
    '{"x":9007199254740993}',
    '{"x":1e999}',
    '{"x":1e-999}',
    '{"s":5}',
    '{"s":"\\ud83d alone"}',
    '{"\\udc00":1}',
    '{"t":"2026-01-01T00:00:00.123456789Z"}',
    '{"t":"2026-02-30T00:00:00Z"}',
    '{"o":{"k":"text"}}',
    '{"o":7}',
    '{"o":{}}',
    '{"N":2}',
    '{"É":2}',
    '{"_offset":-1,"_day":"x"}',
]


def test_what_does_not_fit_goes_to_rest_as_it_was_written(topic):
    topic.send({"n": 1, "x": 0.5, "s": "a", "t": "2026-01-01T00:00:00Z", "o": {"k": 1}, "é": 1})
    topic.archive()
    types = topic.shelf.types()
    topic.send(*MISFITS, '{"n":1,"s":"a","n":2,"n":null}')
    assert topic.archive()["with_rest"] == len(MISFITS) + 1
    assert topic.shelf.types() == types
    _, *misfits, repeated = topic.shelf.rows()
    assert [row["_rest"] for row in misfits] == MISFITS
    assert {row[name] for row in misfits for name in types} == {None}
    assert (repeated["n"], repeated["_rest"]) == (1, '{"n":2,"n":null}')


def test_random_messages_can_be_rebuilt(topic):
    chance = random.Random(2)
    scalars = ["1", "-7", "2.50", "1e3", "0.1", "1" * 25, "0." + "3" * 25, "true", '""', '"é\\t"']

    def value(depth):
        if depth < 6 and chance.random() < 0.3:
            keys = chance.sample(
                ["a", "A", "b c", "b_c", "b.c", "b", "c", ""], chance.randint(0, 4)
            )
            return "{" + ", ".join(f'"{key}" : {value(depth + 1)}' for key in keys) + " }"
        return f"[{value(depth + 1)}]" if chance.random() < 0.1 else chance.choice(scalars)

    messages = [
        f'{{"k{chance.randrange(i // 500 + 1)}":{value(0)},"o":{{"p":{value(1)}}}}}'
        for i in range(12_000)
    ]
    for start in range(0, len(messages), 6000):
        topic.send(*messages[start : start + 6000])
        topic.archive()
    fields = json.loads(topic.shelf.actions("metaData")[-1]["schemaString"])["fields"]
    columns = {f["name"]: f["metadata"] for f in fields if "caravan.path" in f["metadata"]}
    for message, row in zip(messages, topic.shelf.rows(), strict=True):
        rebuilt = exact(row["_rest"] or "{}")
        for name, metadata in columns.items():
            if (cell := row[name]) is not None:
                *parents, key = json.loads(metadata["caravan.path"])
                inner = rebuilt
                for parent in parents:
                    inner = inner.setdefault(parent, {})
                inner[key] = exact(cell if "caravan.json" in metadata else json.dumps(cell))
        assert rebuilt == exact(message)


def test_new_fields_become_columns_with_safe_names(topic):
    topic.send(*[{"id": i} for i in range(7000)], {"id": 7000, "unit price (€)": 2, "a,b": "c"})
    topic.archive()
    topic.send({"later": True})
    topic.archive()
    assert list(topic.shelf.types()) == ["id", "unit_price__€_", "a_b", "later"]
    assert topic.shelf.column("a_b") == [None] * 7000 + ["c", None]


def test_columns_are_capped_and_the_commonest_get_them(topic):
    topic.send(*[{f"k{i}": i, "id": i} for i in range(10)])
    topic.archive("--max-columns", 2)
    assert list(topic.shelf.types()) == ["k0", "id"]
    assert topic.shelf.column("_rest") == [None] + [f'{{"k{i}":{i}}}' for i in range(1, 10)]


def test_maps_do_not_become_columns(topic):
    topic.send(*[{"id": i, f"k{i}": 1, "seen": {f"u{i}": i}} for i in range(500)])
    topic.archive()
    assert topic.shelf.types() == {"id": "long", "seen": "string"}
    last = topic.shelf.rows()[-1]
    assert (last["seen"], last["_rest"]) == ('{"u499":499}', '{"k499":1}')


def test_schema_declares_types(topic, tmp_path):
    schema = {"price": "numeric(30, 2)", "user": "json", "user.id": "bigint", "n": "double"}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    topic.send('{"price":1234567890123456789012.5,"user":{"id":1,"x":2},"n":1,"new":1}')
    topic.send('{"price":0.001}', '{"price":' + "9" * 80 + "}", '{"price":-1.500}')
    topic.archive("--schema", "schema.json")
    assert list(topic.shelf.types().values()) == [
        "decimal(30,2)",
        "string",
        "long",
        "double",
        "long",
    ]
    first, fine, huge, negative = topic.shelf.rows()
    assert first["price"] == Decimal("1234567890123456789012.50")
    assert (first["user"], first["user__id"], first["_rest"]) == ('{"id":1,"x":2}', 1, None)
    assert (fine["_rest"], huge["price"], negative["price"]) == ('{"price":0.001}', None, -1.5)

    (tmp_path / "schema.json").write_text('{"n": "text"}')
    assert 'already has column "n"' in topic.refusal("--schema", "schema.json")
    (tmp_path / "schema.json").write_text('{"n": "money"}')
    assert 'unknown type "money"' in topic.refusal("--schema", "schema.json", code=2)


@pytest.mark.parametrize("format", ["json", "raw"])
def test_every_part_of_a_message_is_kept(topic, format):
    headers = [("h", b"1"), ("h", b""), ("h", None), ("bin", b"\xff")]
    topic.send(None, key=b"", headers=headers)
    topic.send(b"", key=b"\xff\0")
    topic.send(b"{}")
    topic.archive("--format", format)
    rows = topic.shelf.rows()
    assert [(row["_key"], row["_tombstone"], row["_raw"]) for row in rows] == [
        (b"", True, None),
        (b"\xff\0", False, b""),
        (None, False, b"{}" if format == "raw" else None),
    ]
    assert json.loads(rows[0]["_headers"]) == [
        {"key": "h", "value": "1"},
        {"key": "h", "value": ""},
        {"key": "h", "value": None},
        {"key": "bin", "value_base64": "/w=="},
    ]


def test_headers_that_the_library_cannot_read_are_not_dropped(topic):
    topic.send({"n": 0}, headers=[("h", None)] * 100_001)
    assert "partition 0, offset 0 are malformed, or more than 100,000" in topic.refusal()


def test_every_compression_is_read(topic, broker):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        topic.producer = broker.producer(**{"compression.type": codec})
        topic.send({"text": codec * 1000})
    topic.archive()
    assert topic.shelf.column("text") == [codec * 1000 for codec in codecs]


def test_headers_filter_raw_messages(topic):
    topic.send(b"\0a", headers=[("hold", b"no"), ("hold", b"yes=1")])
    topic.send(b"\0b", headers=[("hold", b"no")])
    topic.send(b"\0c")
    topic.archive("--format", "raw", "--match-header", "hold=yes=1")
    assert topic.shelf.column("_raw") == [b"\0a"]


def test_the_day_is_that_of_the_time_field_else_of_kafka(topic):
    days = {
        '"2020-05-06T23:30:00-01:00"': "2020-05-07",
        '"2020-05-06 23:59:59.999999999"': "2020-05-06",
        '"1969-12-31"': "1969-12-31",
        "1588809599": "2020-05-06",
        "1588809599.9": "2020-05-06",
        "1588809600000": "2020-05-07",
        '"1588809600000000"': "2020-05-07",
        "1588809599999999999": "2020-05-06",
        '"../../soon"': "2025-12-31",
        "null": "2025-12-31",
        "1e300": "2025-12-31",
    }
    topic.send(*[f'{{"at":{{"t":{time}}}}}' for time in days], "junk", timestamp=JAN_1 - DAY)
    topic.archive("--time-field", "at.t")
    assert topic.shelf.column("_day") == [*days.values(), "2025-12-31"]


def test_late_rows_join_a_day_that_was_sealed(topic):
    for number in range(2):
        topic.send({"user": {"id": 2}, "n": number}, {"user": {"id": 1}, "n": number})
        assert topic.archive("--seal", "--sort-by", "user.id")["sealed"]["rows"] == 2
    files = [topic.shelf.read(name)["user__id"].to_pylist() for name in topic.shelf.closed()]
    assert files == [[1, 2], [1, 2]]
    assert topic.shelf.column("_day") == ["2026-01-01"] * 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--match", "a"], "takes NAME=VALUE"),
        (["--format", "raw", "--match", "a=1"], "--match-header"),
        (["--schema", "missing.json"], "cannot read"),
        (["--from", "yesterday-ish"], "yesterday-ish"),
    ],
)
def test_wrong_usage_writes_nothing(caravan, options, words):
    said = caravan("archive", "kafka://127.0.0.1:1/t", "archive", *options, code=2).stderr
    assert words in said
    assert not (caravan.folder / "archive").exists()
