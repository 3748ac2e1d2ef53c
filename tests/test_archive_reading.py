"""An archive at rest: what other programs read of it, and what `copy` reads and skips."""

# ruff: noqa: F401, F811

import csv
import io
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import archive_readers as readers
import pyarrow.parquet as pq
import pytest
from archive_fixtures import make_topic, topic
from kafka_fixtures import broker
from storage_fixtures import any_place

from harness.spark import DELTA, DELTA_SETTINGS, spark_session

BY_USER = ["--time-field", "at", "--sort-by", "user_id"]
START = datetime(2020, 1, 1, 12, 0, 0, 999, UTC)


def event(n, day, **more):
    at = START + timedelta(days=day, microseconds=n)
    return {"n": n, "user_id": n * 7 % 10, "at": at.isoformat(), "ok": n % 2 == 0, **more}


def copied(caravan, place, *options):
    """The sorted values of n, and the figures."""
    out = caravan.folder / "out.csv"
    report = caravan.json("copy", place, out, "--mode", "replace", *options)
    with out.open() as lines:
        return sorted(int(row["n"]) for row in csv.DictReader(lines)), report["archive"]


def test_every_reader_agrees_after_checkpoints_sealing_and_expiry(make_topic, caravan):
    topic = make_topic(2)
    folder = topic.place.folder
    topic.send(*(event(n, n % 3) for n in range(30)), partition=None)
    topic.archive(*BY_USER, "--seal")
    readers.set_properties(folder, checkpointInterval=2, logRetentionDuration="interval 0 seconds")
    # New columns, in a late row's day too.
    topic.send(*(event(n, n % 4, city="é" * (n - 29), price=n / 4) for n in range(30, 70)))
    topic.archive(*BY_USER, "--seal")
    assert caravan.json("expire", folder, "--keep", keep_from(1), "--apply")["rows"] == 20
    topic.send(*(event(n, 5) for n in range(70, 75)), partition=1)
    topic.archive(*BY_USER)
    assert not (folder / "_delta_log" / f"{0:020}.json").exists()

    sealed = [n for n in range(70) if n % (3 if n < 30 else 4)]
    conditions = {
        "1 = 1": lambda n: True,
        "user_id = 3": lambda n: n * 7 % 10 == 3,
        "city = 'éé'": lambda n: n == 31,
        f"city = '{'é' * 40}'": lambda n: n == 69,
        "city IS NULL": lambda n: not 30 <= n < 70,
        "price > 17": lambda n: n == 69,
        "ok": lambda n: n % 2 == 0,
        "t.at > '2020-01-04 12:00:00.001065'": lambda n: n == 67 or n >= 70,
    }
    with spark_session([DELTA], DELTA_SETTINGS) as spark:
        spark.read.format("delta").load(str(folder)).createTempView("t")
        for condition, holds in conditions.items():
            sql = f"SELECT n FROM t WHERE {condition} ORDER BY n"
            closed = [(n,) for n in sealed if holds(n)]
            every = closed + [(n,) for n in range(70, 75) if holds(n)]
            assert [tuple(row) for row in spark.sql(sql).collect()] == every, condition
            assert readers.delta_rs(folder, sql) == every, condition
            assert readers.duckdb_delta(folder, sql) == every, condition
            assert readers.duckdb_glob(folder, sql) == closed, condition
            assert [(n,) for n in copied(caravan, folder, "--where", condition)[0]] == every
            ddl = caravan(*topic.command("--print-ddl", "clickhouse")).stdout
            named = sql.replace("FROM t", f"FROM {topic.name} AS t")
            assert readers.clickhouse("SET session_timezone = 'UTC'", ddl, named) == closed
    # A reader that takes its columns from one file.
    sql, closed = "SELECT n FROM t ORDER BY n", [(n,) for n in sealed]
    assert readers.duckdb_glob(folder, sql, by_name=False) == closed
    assert readers.clickhouse_glob(folder, sql) == closed
    assert caravan.json("verify", folder)["rows"] == len(sealed) + 5


def keep_from(day):
    """The --keep that keeps this day and none before it, also if midnight is about to pass."""
    return f"{int((datetime.now(UTC) - START - timedelta(days=day)).total_seconds())}s"


def test_one_users_rows_need_a_small_share_of_the_bytes(make_topic, any_place, caravan):
    topic = make_topic(place=any_place)
    chance = random.Random(1)
    users = [2 * chance.randrange(5000) for _ in range(40_000)]
    topic.send(
        *(event(n, 0, user_id=u, text=chance.randbytes(300).hex()) for n, u in enumerate(users)),
        event(-1, 1, user_id=20_000),
    )
    topic.archive(*BY_USER, "--seal")

    rows, scan = copied(caravan, any_place, "--where", f"user_id = {users[0]}")
    assert rows == [n for n, user in enumerate(users) if user == users[0]]
    assert (scan["files"], scan["files_opened"], scan["files_skipped"]) == (2, 1, 1)
    assert scan["bytes_read"] < 0.02 * scan["bytes"]
    # Between the bounds, so only the Bloom filter can tell.
    rows, scan = copied(caravan, any_place, "--where", "user_id IN (4001, 4003)")
    assert (rows, scan["files_opened"], scan["files_skipped"]) == ([], 1, 2)
    rows, scan = copied(caravan, any_place, "--where", "t.at >= '2020-01-02'")
    assert (rows, scan["files_opened"]) == ([-1], 1)
    assert copied(caravan, any_place)[0] == list(range(-1, len(users)))
    assert caravan.json("verify", any_place)["ok"]

    file = io.BytesIO(any_place.read(topic.shelf.closed()[0]))
    assert pq.read_table(file)["user_id"].to_pylist() == sorted(users)


def test_no_condition_loses_a_row(topic, caravan):
    names = ["", "007", "7", "a\\x41", "Zoë", "z" * 70, None]
    topic.send(*(event(n, n % 2, name=names[n % 7]) for n in range(70)), key=b"k")
    topic.archive("--time-field", "at", "--sort-by", "name,user_id", "--seal")
    for condition in [
        "name = ''",
        "name = 'a\\x41'",
        f"name = '{'z' * 70}'",
        "name = 'zoë' COLLATE NOCASE",
        "name IN ('7', NULL)",
        "name = 'none' OR user_id = 3",
        "name = 'none' OR name IS NULL",
        "NOT name = '7'",
        "name NOT IN ('7', '007')",
        "user_id = 3.0 AND name > 'Z'",
        "user_id = '3'",
        "3 = user_id OR user_id IN (4, 99999999999)",
        "_day = '2020-01-02' AND _key = 'k'",
        "t.at = '2020-01-02 12:00:00.001068Z'",
    ]:
        sql = f"SELECT n FROM (FROM t OFFSET 0) AS t WHERE {condition} ORDER BY n"
        expected = [n for (n,) in readers.duckdb_delta(topic.place, sql)]
        assert expected
        assert copied(caravan, topic.place, "--where", condition)[0] == expected, condition


def test_into_a_table_and_by_a_query(topic, caravan, db):
    topic.send(event(1, 0), key=b"\x00\xff")
    topic.archive(*BY_USER, "--seal")
    topic.send(event(2, 1, city="Oslo"))
    topic.archive(*BY_USER)
    said = caravan("copy", topic.place, db, "--into", "found", "--where", "n > 0").stdout
    assert "skipped 0 of the archive's 2 files" in said
    assert db.rows("SELECT n, at, city, _key, _day::text FROM found ORDER BY n") == [
        (1, START + timedelta(microseconds=1), None, b"\x00\xff", "2020-01-01"),
        (2, START + timedelta(days=1, microseconds=2), "Oslo", None, "2020-01-02"),
    ]
    assert copied(
        caravan, topic.place, "--query", "SELECT count(*) n FROM t WHERE _day > '2000-01-01'"
    )[0] == [2]
    cities = caravan("copy", topic.place, "-", "--format", "csv", "--columns", "city").stdout
    assert sorted(cities.splitlines()) == ["", "Oslo", "city"]


def test_format_1_stays_readable(caravan):
    folder = Path(__file__).parent / "fixtures" / "archive-1"
    checked = caravan.json("verify", folder)
    assert (checked["rows"], checked["expired_rows"], checked["ok"]) == (5, 2, True)
    assert [(p["first"], p["next"]) for p in checked["partitions"]] == [(0, 6), (0, 1)]
    assert copied(caravan, folder)[0] == [1, 2, 4, 5, 6]
    assert copied(caravan, folder, "--where", "user_id = 7")[0] == [1]
