"""JSON lines files."""

from datetime import date
from decimal import Decimal

import pytest


@pytest.fixture
def load(caravan, db, tmp_path):
    def run(text, *options, code=0):
        (tmp_path / "in.jsonl").write_bytes(text.encode())
        return caravan("copy", "in.jsonl", db, "--into", "t", *options, code=code)

    return run


def test_values_keep_their_digits_and_their_kind(load, db):
    load(
        '\ufeff{"n": 1, "big": 123456789012345678901234.50, "zip": "12", "day": "2024-01-02"}\r\n'
        "\r\n"
        '{"ok": true, "zip": "\\u00e9\\n", "n": 2, "big": null, "doc": {"a": [1.10, "}"]} }'
    )
    assert db.rows("select n, big, zip, day, ok, doc::text from t order by n") == [
        (1, Decimal("123456789012345678901234.50"), "12", date(2024, 1, 2), None, None),
        (2, None, "é\n", None, True, '{"a": [1.10, "}"]}'),
    ]


def test_a_json_column_gets_the_text_as_it_stands(load, db):
    db.run("create table t (n int, v json)")
    values = ["null", '"a\\n"', '{"k": 1,  "k": 1e400}', "[ ]"]
    lines = [f'{{"v": {value} , "n": {n}}}' for n, value in enumerate(values)]
    load("\n".join([*lines, '{"n": 9}']), "--mode", "append")
    assert db.value("select array_agg(v::text order by n) from t") == [*values, None]


def test_arrays_go_into_array_columns(load, db):
    db.run("create table t (a text[], b int[], c jsonb[])")
    load('{"a": ["x,\\"", null, "NULL", ""], "b": [[1], [2]], "c": [[1], "s"]}', "--mode", "append")
    assert db.rows("table t") == [(['x,"', None, "NULL", ""], [[1], [2]], [[1], "s"])]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": 1, "a": 2}', 'the key "a" is there twice'),
        ('{"a": 1', "not valid JSON"),
        ('{"a": [1,]}', "not valid JSON"),
        ('{"a": {"b": tru}}', "not valid JSON"),
        ('{"a": 01}', "not valid JSON"),
        ('{"a": "\\ud800"}', "not valid JSON"),
        ('{"a": 1} {"a": 2}', "more follows"),
        ("7", "not a JSON object"),
        ('{"a": ' + "[" * 100_000 + "]" * 100_000 + "}", "nested deeper"),
    ],
    ids=range(9),
)
def test_a_bad_line_is_named(load, line, message):
    error = load('{"a": 1}\n\n' + line, code=1).stderr
    assert "in.jsonl, line 3" in error
    assert message in error


def test_a_late_key_is_never_dropped(load, db):
    text = '{"a": 1234567890}\n' * 150_000 + '{"a": 1, "b": "x"}\n'
    assert 'line 150001: the key "b" is not in the first rows' in load(text, code=1).stderr
    load(text, "--columns", "a,b")
    assert db.rows("select * from t where b is not null") == [(1, "x")]


def test_an_array_of_objects_gets_a_clear_message(load):
    assert "a JSON array, not JSON lines" in load('[\n{"a": 1}\n]', code=1).stderr
