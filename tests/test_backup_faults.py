"""A backup that is killed, raced, or run while the source changes."""

import json
import random
import time

from backup_fixtures import kinds, live, stored

from harness.postgres import wait_until

WAITING = """SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock'"""
SLOWLY = ["--max-rate", "100k"]


def create(db, *names, rows=2000):
    for name in names:
        db.run(f"CREATE TABLE {name} (id int PRIMARY KEY, amount int)")
        db.run(f"INSERT INTO {name} SELECT i, 0 FROM generate_series(1, {rows}) i")


def finish(process, code=0):
    stdout, stderr = process.communicate(timeout=120)
    assert process.returncode == code, stderr
    return json.loads(stdout)


def test_a_kill_at_any_moment_leaves_the_old_version_or_the_new(db, caravan):
    chance = random.Random(4)
    create(db, "a", "b")
    started = time.monotonic()
    caravan("backup", db, "store")
    seconds = time.monotonic() - started
    known = live(db, "a"), live(db, "b")
    for turn in range(12):
        some = f"id % {chance.choice([1, 50])} = 0"
        db.run(
            f"UPDATE a SET amount = {turn + 1} WHERE {some};"
            f"UPDATE b SET amount = {-turn - 1} WHERE {some}"
        )
        process = caravan.start("backup", db, "store", "--max-chain", 1)
        time.sleep(chance.uniform(0.3, 1.3) * seconds)
        process.kill()
        process.communicate()
        found = stored(caravan, "a"), stored(caravan, "b")
        assert found in (known, (live(db, "a"), live(db, "b"))), turn
        known = found
    caravan("backup", db, "store")
    assert (stored(caravan, "a"), stored(caravan, "b")) == (live(db, "a"), live(db, "b"))
    caravan("verify", "store")


def test_the_slower_of_two_writers_commits_only_what_the_other_did_not(db, caravan):
    create(db, "both_take", "one_takes")
    caravan("backup", db, "store")
    with db.connect(autocommit=False) as holder:
        holder.execute("UPDATE one_takes SET amount = 1; LOCK one_takes")
        slower = caravan.start("backup", db, "store", "--json", "--full")
        wait_until(lambda: db.value(WAITING) == 1)
        caravan("backup", db, "store", "--table", "both_take", "--full")
    document = finish(slower, code=1)
    assert kinds(document) == {"both_take": "failed", "one_takes": "snapshot"}
    assert document["version"] == 3 and "another writer" in document["error"]
    assert stored(caravan, "one_takes") == live(db, "one_takes")
    caravan("verify", "store")


def test_first_backups_at_once_share_one_new_store(db, caravan):
    names = ["a", "b", "c", "d"]
    create(db, *names)
    processes = [caravan.start("backup", db, "store", "--table", name, "--json") for name in names]
    assert sorted(finish(process)["version"] for process in processes) == [1, 2, 3, 4]
    caravan("verify", "store")


def test_tables_that_are_swapped_or_dropped_before_their_lock_are_listed_again(db, caravan):
    create(db, "a", "gone")
    with db.connect(autocommit=False) as job:
        job.execute(
            "ALTER TABLE a RENAME TO old; CREATE TABLE a AS SELECT 1 AS id; DROP TABLE gone"
        )
        process = caravan.start("backup", db, "store", "--json")
        wait_until(lambda: db.value(WAITING) == 1)
    assert kinds(finish(process)).keys() == {"a", "old"}
    assert stored(caravan, "a") == live(db, "a")


def leader(db):
    """The session of a backup that has begun to read."""
    sql = """SELECT pid FROM pg_stat_activity WHERE datname = current_database()
        AND query LIKE 'COPY%' AND application_name = 'caravan' ORDER BY backend_start"""
    return wait_until(lambda: db.rows(sql))[0][0]


def test_all_tables_show_one_moment(db, caravan):
    create(db, "a", "b", "c", rows=5000)
    before = live(db, "c")
    process = caravan.start("backup", db, "store", "--json", "--jobs", 2, *SLOWLY)
    leader(db)
    db.run("DELETE FROM c")
    finish(process)
    assert stored(caravan, "c") == before


def test_nothing_is_committed_once_the_locks_are_lost(db, caravan):
    create(db, "a", "b", rows=20000)
    process = caravan.start("backup", db, "store", "--json", "--jobs", 2, *SLOWLY)
    db.run("SELECT pg_terminate_backend(%s)", [leader(db)])
    assert "error" in finish(process, code=1)
    assert caravan.json("backup", db, "store")["version"] == 1
