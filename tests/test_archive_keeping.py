"""Sealing by size and age, and `verify`, `status` and `expire` on an archive."""

# ruff: noqa: F401, F811

import json
import random
import re
import shutil
import time
from pathlib import Path

import archive_readers as readers
import pytest
from archive_fixtures import DAY, JAN_1, make_topic, topic
from kafka_fixtures import broker
from storage_fixtures import any_place

from bench.race import time_caravan
from harness.postgres import wait_until


def days_ago(days):
    return int(time.time() * 1000) - days * DAY


def commit(folder, *actions):
    """Adds a version by hand."""
    last = max(int(path.name[:20]) for path in (folder / "_delta_log").glob("*.json"))
    lines = "".join(json.dumps(action) + "\n" for action in actions)
    (folder / "_delta_log" / f"{last + 1:020}.json").write_text(lines)


@pytest.fixture
def small(tmp_path):
    """A copy of the format-1 archive, which has a checkpoint and sealed and fresh files."""
    return shutil.copytree(Path(__file__).parent / "fixtures" / "archive-1", tmp_path / "small")


def problems(caravan, folder):
    return "\n".join(caravan.json("verify", folder, code=3)["problems"])


def last_commit(folder):
    path = max((folder / "_delta_log").glob("*.json"))
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_running_archiver_seals_by_age_and_deletes_what_it_replaced(topic):
    topic.send({"n": 1})
    process = topic.start("--seal-every", "1s")
    wait_until(topic.shelf.closed, "a sealed file", timeout=120)
    topic.stop(process)
    fresh = topic.place.folder / "fresh"
    assert list(fresh.iterdir())
    readers.set_properties(topic.place, deletedFileRetentionDuration="interval 0 seconds")
    topic.archive("--seal")
    assert not list(fresh.glob("*"))
    assert readers.duckdb_glob(topic.place, "SELECT n FROM t") == [(1,)]


def test_a_day_is_sealed_once_it_is_large_enough(topic):
    noise = random.Random(1).randbytes(60_000).hex()
    topic.send({"text": noise})
    topic.archive("--seal-size", "100k")
    assert topic.shelf.closed() == []
    topic.send({"text": noise})
    topic.archive("--seal-size", "100k")
    assert readers.duckdb_glob(topic.place, "SELECT text FROM t") == [(noise,)] * 2


@pytest.mark.parametrize("order", [[], ["--sort-by", "n"]], ids=["unsorted", "sorted"])
def test_damaged_fresh_files_hold_back_no_others(topic, caravan, order):
    for n in range(4):
        topic.send({"n": n})
        topic.archive(*order)
    _, changed, missing, _ = sorted((topic.place.folder / "fresh").iterdir())
    kept = {path: path.read_bytes() for path in (changed, missing)}
    changed.write_bytes(kept[changed][::-1])
    missing.unlink()

    def sealed():
        return [n for (n,) in readers.duckdb_glob(topic.place, "SELECT n FROM t ORDER BY n")]

    assert re.search("is damaged|is missing", topic.refusal("--seal"))
    assert sealed() == [0, 3]
    changed.write_bytes(kept[changed])
    assert f"{missing.name} is missing" in topic.refusal("--seal")
    assert sealed() == [0, 1, 3]
    missing.write_bytes(kept[missing])
    topic.archive("--seal")
    assert sealed() == [0, 1, 2, 3]
    assert caravan.json("verify", topic.place)["rows"] == 4


def test_verify_finds_a_changed_byte_and_a_missing_file(small, caravan):
    first, second = sorted(small.glob("closed/*/*"))[:2]
    data = bytearray(first.read_bytes())
    data[len(data) // 2] ^= 1
    first.write_bytes(data)
    second.unlink()
    found = problems(caravan, small)
    assert f"{first.name} is damaged: its checksum is wrong" in found
    assert f"{second.name} is missing" in found
    assert (
        "is missing"
        in caravan("copy", small, "out.csv", "--where", "_day > '2020-01-02'", code=1).stderr
    )
    assert not (caravan.folder / "out.csv").exists()


def test_verify_finds_what_a_glob_would_double(small, caravan):
    file = next(small.glob("closed/*/*"))
    shutil.copy(file, file.with_name("copy.parquet"))
    assert "copy.parquet is not in the log" in problems(caravan, small)


def test_verify_finds_a_commit_made_twice(small, caravan):
    commit(small, *last_commit(small))
    assert "partition 1: offsets 0 to 0 are covered twice" in problems(caravan, small)


def test_verify_finds_skipped_offsets(small, caravan):
    commit(small, {"txn": {"appId": "caravan.partition.0.next", "version": 9}})
    assert "partition 0: offsets 6 to 8 are covered by no commit" in problems(caravan, small)


def test_verify_finds_rows_that_another_program_removed(small, caravan):
    (path,) = [action["add"]["path"] for action in last_commit(small) if "add" in action]
    commit(small, {"remove": {"path": path, "dataChange": True}})
    assert "7 were archived and 2 have expired, and the files hold 4" in problems(caravan, small)


def test_a_hole_in_the_log_is_damage(small, caravan):
    commit(small, {"commitInfo": {}})
    sorted((small / "_delta_log").glob("*.json"))[-2].unlink()
    assert ".json is missing" in problems(caravan, small)
    assert ".json is missing" in caravan("expire", small, "--keep", "1d", "--apply", code=1).stderr


def test_a_damaged_checkpoint_is_reported_and_passed_over(small, caravan):
    max((small / "_delta_log").glob("*.parquet")).write_bytes(b"PAR1")
    assert "checkpoint.parquet is damaged" in problems(caravan, small)
    assert caravan.json("copy", small, "out.csv")["rows"] == 5


@pytest.mark.parametrize(
    "command", [["verify"], ["status"], ["expire", "--keep=1d"], ["copy", "x.csv"]]
)
def test_a_newer_format_is_refused(small, caravan, command):
    metadata = {
        "id": readers.DeltaTable(str(small)).metadata().id,
        "schemaString": "",
        "partitionColumns": [],
    }
    commit(small, {"metaData": {**metadata, "configuration": {"caravan.format": "2"}}})
    assert "use a newer Caravan" in caravan(command[0], small, *command[1:], code=1).stderr


def test_table_features_that_it_lacks_are_refused(small, caravan):
    commit(small, {"protocol": {"minReaderVersion": 1, "minWriterVersion": 4}})
    assert caravan.json("verify", small)["ok"]
    assert "writer version 4" in caravan("expire", small, "--keep=1d", "--apply", code=1).stderr
    assert len(list(small.glob("closed/*/*"))) == 2
    commit(small, {"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}})
    assert "reader version 2" in caravan("copy", small, "out.csv", code=1).stderr


@pytest.mark.parametrize("info", [{"timestamp": "noon", "txnId": 7, "operation": []}, "text"])
def test_another_writers_commit_may_describe_itself_in_any_way(small, caravan, info):
    commit(small, {"commitInfo": info})
    assert caravan.json("verify", small)["ok"]


def test_an_append_only_table_does_not_expire(topic, caravan):
    sealed_commit(topic)
    (metadata,) = topic.shelf.actions("metaData")[-1:]
    metadata["configuration"]["delta.appendOnly"] = "TRUE"
    commit(topic.place.folder, {"metaData": metadata})
    assert "appendOnly" in caravan("expire", topic.place, "--keep=1d", "--apply", code=1).stderr
    assert topic.shelf.closed()


def test_copy_never_writes_over_an_archive(small, caravan):
    (caravan.folder / "in.csv").write_text("a\n1\n")
    for mode in ["replace", "recreate", "append"]:
        caravan("copy", "in.csv", f"{small}/", "--mode", mode, "--format", "parquet", code=1)
    assert caravan.json("verify", small)["ok"]


def test_expire_deletes_whole_days(make_topic, any_place, caravan):
    topic = make_topic(place=any_place)
    for age in [40, 30, 2]:
        topic.send({"age": age}, timestamp=days_ago(age))
    topic.archive("--seal")
    topic.send({"age": 50}, timestamp=days_ago(50))
    topic.archive()
    before = any_place.files()
    assert caravan.json("expire", any_place, "--keep", "31d")["rows"] == 2
    assert any_place.files() == before

    assert caravan.json("expire", any_place, "--keep", "31d", "--apply")["rows"] == 2
    left = [name for name in any_place.files() if name.startswith(("closed/", "fresh/"))]
    assert {age for name in left for age in topic.shelf.read(name)["age"].to_pylist()} == {30, 2}
    checked = caravan.json("verify", any_place)
    assert (checked["rows"], checked["expired_rows"]) == (2, 2)
    topic.archive()
    assert topic.shelf.column("age") == [30, 2]


def test_min_keep_holds_whatever_the_time_field_claims(topic, caravan):
    options = ["--time-field", "at", "--seal"]
    topic.send({"n": 1, "at": "2001-01-01T00:00:00Z"}, timestamp=days_ago(1200))
    topic.send({"n": 2, "at": "2001-01-02T00:00:00Z"}, timestamp=days_ago(1000))
    topic.send({"n": 3, "at": "2001-01-03T00:00:00Z"}, timestamp=1)
    topic.archive(*options, "--min-keep", "3y")
    topic.archive(*options)
    assert "cannot be shortened" in topic.refusal(*options, "--min-keep", "2y")
    assert (
        "--min-keep 3y"
        in caravan("expire", topic.place, "--keep", "1000d", "--apply", code=1).stderr
    )
    expiry = caravan.json("expire", topic.place, "--keep", "3y", "--apply")
    assert (expiry["rows"], expiry["held_rows"]) == (1, 2)
    assert readers.duckdb_glob(topic.place, "SELECT n FROM t ORDER BY n") == [(2,), (3,)]


def test_status_shows_the_lag_and_verify_a_gap(make_topic, caravan):
    topic = make_topic(2)
    topic.send({"n": 1}, {"n": 2}, partition=None)
    topic.archive()
    status = caravan.json("status", topic.place, "--max-lag", "1ms")
    assert (status["lag"], status["asked_kafka"], status["fresh"]["rows"]) == (0, True, 2)

    topic.send({"n": 3}, {"n": 4}, {"n": 5}, partition=1)
    status = caravan.json("status", topic.place, "--max-lag", "1ms", code=3)
    assert [partition["lag"] for partition in status["partitions"]] == [0, 3]
    assert "3 offsets" in caravan("status", topic.place, topic.url).stdout

    topic.delete_before(3, partition=1)
    assert "Kafka has deleted offsets 1 to 2" in caravan("status", topic.place, code=3).stdout
    topic.archive("--accept-gaps")
    assert caravan.json("status", topic.place)["partitions"][1]["gaps"] == [{"from": 1, "to": 3}]
    assert "partition 1: offsets 1 to 2 are a gap" in problems(caravan, topic.place)


def test_status_without_brokers_says_what_an_archiver_last_saw(small, caravan):
    status = caravan.json("status", small, "kafka://127.0.0.1:9/events")
    assert (status["asked_kafka"], status["lag"]) == (False, 0)
    assert "Kafka did not answer" in status["notes"][0]


@pytest.mark.parametrize("keep", ["18m", "1y6m"])
def test_months_are_not_taken_for_minutes(topic, caravan, keep):
    topic.send({"n": 1}, timestamp=days_ago(100))
    assert "minutes or months" in topic.refusal("--min-keep", keep, code=2)
    topic.archive()
    refusal = caravan("expire", topic.place, "--keep", keep, "--apply", code=2)
    assert "minutes or months" in refusal.stderr
    assert caravan.json("expire", topic.place, "--keep", keep + "o")["rows"] == 0
    assert caravan.json("expire", topic.place, "--keep", "18min")["rows"] == 1


def sealed_commit(topic):
    topic.send({"n": 5}, {"n": 7})
    topic.archive("--seal")
    return max((topic.place.folder / "_delta_log").glob("*.json"))


def test_verify_finds_wrong_statistics_and_a_wrong_day_in_the_log(topic, caravan):
    path = sealed_commit(topic)
    text = path.read_text()
    path.write_text(text.replace('\\"n\\":7', '\\"n\\":6'))
    assert 'wrong statistics for column "n"' in problems(caravan, topic.place)
    path.write_text(text.replace('"_day":"2026', '"_day":"2006'))
    assert "on 2006-01-01" in problems(caravan, topic.place)
    assert "damaged" in caravan("expire", topic.place, "--keep", "15y", "--apply", code=1).stderr
    assert topic.shelf.closed()


def test_verify_reads_a_sealed_file_whose_commit_is_yet_to_come(topic, caravan):
    sealed_commit(topic).unlink()
    caravan("verify", topic.place)
    (path,) = (topic.place.folder / "closed").rglob("*.parquet")
    path.write_bytes(path.read_bytes()[:100])
    assert "delete it, and it is sealed again" in problems(caravan, topic.place)
    path.unlink()
    assert topic.archive("--seal")["sealed"]["rows"] == 2
    caravan("verify", topic.place)


def test_status_finds_a_sealing_that_never_ends(topic, caravan):
    sealed_commit(topic).unlink()
    caravan("status", topic.place)
    path = max((topic.place.folder / "_delta_log").glob("*.json"))
    path.write_text(re.sub(r'"planned":"\d+"', f'"planned":"{days_ago(1)}"', path.read_text()))
    assert "has not ended" in caravan("status", topic.place, code=3).stdout


def test_sort_columns_are_found_whatever_their_case_and_a_missing_one_is_named(topic, caravan):
    topic.send({"user_id": 2}, {"user_id": 1})
    process = topic.start("--sort-by", "typo,User_id", "--seal-every", "1s")
    topic.wait_for_log(process, 'not sorted by "typo"')
    topic.stop(process)
    assert topic.shelf.read(topic.shelf.closed()[0])["user_id"].to_pylist() == [1, 2]
    assert 'not sorted by "typo"' in caravan("status", topic.place).stdout


@pytest.mark.parametrize("order", [[], ["--sort-by", "n"]], ids=["unsorted", "sorted"])
def test_narrow_rows_are_sealed_within_the_memory_after_the_schema_has_grown(topic, order):
    for _ in range(2):
        topic.send(*({"n": n * 7919 % 100_003} for n in range(75_000)))
    topic.archive()
    topic.send({f"f{i}": i for i in range(290)}, timestamp=JAN_1 + DAY)
    topic.archive("--schema", declared(topic, {f"f{i}": "bigint" for i in range(290)}))
    assert time_caravan(*topic.command("--until-caught-up", "--seal", *order)).peak_mib < 512
    assert topic.caravan.json("status", topic.place)["closed"]["rows"] == 150_001


def declared(topic, types):
    path = topic.caravan.folder / "schema.json"
    path.write_text(json.dumps(types))
    return path


@pytest.mark.parametrize(
    ("interval", "is_kept"),
    [("0 days 0 hours", False), ("interval 0 days 1 hour", True), ("0 fortnights", True)],
)
def test_the_retention_of_replaced_files_is_read_whole(topic, interval, is_kept):
    sealed_commit(topic)
    (metadata,) = topic.shelf.actions("metaData")[-1:]
    metadata["configuration"]["delta.deletedFileRetentionDuration"] = interval
    commit(topic.place.folder, {"metaData": metadata})
    topic.archive()
    assert any((topic.place.folder / "fresh").glob("*")) == is_kept
