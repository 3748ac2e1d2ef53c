# ruff: noqa: F811
"""A store on a disk, S3 and HDFS, also while the storage fails."""

import json
import signal

import pytest
from storage_fixtures import any_place, hdfs_place, remote_place, s3_place  # noqa: F401

from harness.postgres import wait_until

ROWS = "SELECT * FROM t ORDER BY id"
IMPATIENT = ["--storage-timeout", "2s"]


@pytest.fixture(autouse=True)
def table(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, note text);
              INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 5000) g""")


def change(db, number):
    db.run(f"UPDATE t SET note = 'new' WHERE id = {number}; DELETE FROM t WHERE id = {number + 99}")


def finish(process, code=0):
    output, said = process.communicate(timeout=120)
    assert process.returncode == code, said
    return output


def commits(place):
    return [name for name in place.files() if name.startswith("log/")]


def commit_request(place, version):
    """What the request that makes a version holds, and no other does."""
    name = f"log/{version:020}.json"
    if place.kind == "s3":
        return f"PUT /{place.bucket}/{place.prefix}{name}".encode()
    return f"{name}&renameoptions".encode()


def data_write(place):
    if place.kind == "s3":
        return f"PUT /{place.bucket}/{place.prefix}data/".encode()
    return f"destination={place.path}/data/".encode()


def test_a_stores_whole_life(any_place, caravan, db, other_db):
    first = db.rows(ROWS)
    assert caravan.json("backup", db, any_place)["version"] == 1
    caravan("copy", any_place, "site")
    change(db, 1)
    assert caravan.json("backup", db, any_place)["version"] == 2
    caravan("restore", any_place, other_db, "--version", 1, "--into", "old", "--table", "t")
    assert other_db.rows("SELECT * FROM old ORDER BY id") == first
    caravan("restore", any_place, other_db)
    assert other_db.rows(ROWS) == db.rows(ROWS)
    caravan("verify", any_place, other_db, "--table", "t")

    caravan("copy", any_place, "site")
    caravan("verify", "site")
    assert caravan.json("copy", "site", "t.csv", "--table", "t")["rows"] == 4999

    old = {name for name in any_place.files() if name.endswith(".parquet")}
    caravan("backup", db, any_place, "--full")
    caravan("expire", any_place, "--keep", "0s", "--apply")
    assert old
    assert not old & set(any_place.files())
    caravan("verify", any_place)
    assert any_place.unfinished() == []


def test_a_long_chain_is_read_in_order(s3_place, caravan, db, other_db):
    history = []
    for number in range(1, 37):
        change(db, number)
        history.append(db.rows(ROWS))
        caravan("backup", db, s3_place)
    for version in (20, 36):
        caravan("restore", s3_place, other_db, "--version", version)
        assert other_db.rows(ROWS) == history[version - 1]


def test_a_second_site_goes_from_s3_to_hdfs(s3_place, hdfs_place, caravan, db, other_db):
    for number in (1, 2):
        change(db, number)
        caravan("backup", db, s3_place)
        caravan("copy", s3_place, hdfs_place)
    assert commits(hdfs_place) == commits(s3_place)
    caravan("restore", hdfs_place, other_db)
    assert other_db.rows(ROWS) == db.rows(ROWS)


def test_damage_is_named_before_the_target_is_touched(remote_place, caravan, db, other_db):
    caravan("backup", db, remote_place)
    name = next(name for name in remote_place.files() if name.endswith(".parquet"))
    whole = remote_place.read(name)
    remote_place.write(name, whole[:100] + bytes([whole[100] ^ 1]) + whole[101:])
    checked = caravan("verify", remote_place, code=3)
    assert name in checked.stdout + checked.stderr
    remote_place.remove(name)
    restored = caravan("restore", remote_place, other_db, code=1)
    assert name in restored.stdout + restored.stderr
    assert other_db.value("SELECT to_regclass('t')") is None


def test_a_lost_commit_reply_makes_one_version(remote_place, caravan, db):
    fault = remote_place.proxy.drop_reply(commit_request(remote_place, 1), after=5)
    assert caravan.json("backup", db, remote_place)["version"] == 1
    assert fault.hits == 1
    assert len(commits(remote_place)) == 1


def test_a_commit_in_doubt_keeps_its_files(remote_place, caravan, db, other_db):
    caravan("backup", db, remote_place)
    change(db, 1)
    proxy, request = remote_place.proxy, commit_request(remote_place, 2)
    proxy.drop_reply(request, times=1000)
    backup = caravan.start("backup", db, remote_place, *IMPATIENT)
    wait_until(lambda: len(commits(remote_place)) == 2)
    with proxy.outage():
        finish(backup, 1)
    proxy.heal()
    caravan("verify", remote_place)
    caravan("restore", remote_place, other_db)
    assert other_db.rows(ROWS) == db.rows(ROWS)


def interrupt(place, caravan, request, *command):
    """Runs a command, with an outage from the moment at which it sends `request`."""
    fault = place.proxy.hang(request)
    process = caravan.start(*command)
    wait_until(lambda: fault.hits or process.poll() is not None)
    assert fault.hits
    before = place.proxy.refused
    with place.proxy.outage():
        wait_until(lambda: place.proxy.refused >= before + 3)
    return finish(process)


def test_backup_and_restore_outwait_an_outage(remote_place, caravan, db, other_db):
    interrupt(remote_place, caravan, data_write(remote_place), "backup", db, remote_place)
    interrupt(remote_place, caravan, b".parquet", "restore", remote_place, other_db)
    assert other_db.rows(ROWS) == db.rows(ROWS)
    assert remote_place.unfinished() == []


def test_a_long_outage_changes_nothing(remote_place, caravan, db, other_db):
    caravan("backup", db, remote_place)
    caravan("restore", remote_place, other_db)
    before = db.rows(ROWS)
    change(db, 1)
    remote_place.proxy.cut(data_write(remote_place), times=1000)
    caravan("backup", db, remote_place, *IMPATIENT, code=1)
    assert len(commits(remote_place)) == 1
    remote_place.proxy.heal()
    caravan("backup", db, remote_place)

    remote_place.proxy.cut(b".parquet", times=1000)
    caravan("restore", remote_place, other_db, *IMPATIENT, code=1)
    assert other_db.rows(ROWS) == before
    remote_place.proxy.heal()
    caravan("restore", remote_place, other_db)
    assert other_db.rows(ROWS) == db.rows(ROWS)


def test_a_follower_outlives_a_long_outage(remote_place, caravan, db, other_db):
    caravan("backup", db, remote_place)
    proxy = remote_place.proxy
    follower = caravan.start("restore", remote_place, other_db, "--follow", *IMPATIENT)
    wait_until(lambda: other_db.value("SELECT to_regclass('t')"))
    with proxy.outage():
        assert any("gave up" in line for line in follower.stderr)
    change(db, 1)
    caravan("backup", db, remote_place)
    wait_until(lambda: other_db.rows(ROWS) == db.rows(ROWS))
    follower.send_signal(signal.SIGTERM)
    finish(follower)


def test_writers_that_race_for_a_version_both_commit(remote_place, caravan, db, other_db):
    db.run("CREATE TABLE u AS SELECT 1 AS id")
    fault = remote_place.proxy.hang(commit_request(remote_place, 1))
    slow = caravan.start("backup", db, remote_place, "--table", "t", "--json")
    wait_until(lambda: fault.hits)
    assert caravan.json("backup", db, remote_place, "--table", "u")["version"] == 1
    remote_place.proxy.cut_all()
    assert json.loads(finish(slow))["version"] == 2
    caravan("restore", remote_place, other_db)
    caravan("verify", db, other_db)


def test_many_writers_make_one_store(any_place, caravan, db):
    names = [f"t{number}" for number in range(4)]
    db.run(";".join(f"CREATE TABLE {name} AS SELECT 1 AS id" for name in names))
    writers = [caravan.start("backup", db, any_place, "--table", name, "--json") for name in names]
    assert sorted(json.loads(finish(writer))["version"] for writer in writers) == [1, 2, 3, 4]
    caravan("verify", any_place)
