"""Followers, their status and pauses, and faults."""

# ruff: noqa: F811

import json
import random
import signal
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from backup_fixtures import Etl
from restore_fixtures import by_table, contents, leftovers, pair  # noqa: F401

from harness.postgres import Database, wait_until
from harness.proxy import Proxy

TWO = """
    CREATE TABLE t (id int PRIMARY KEY, v text);
    INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 3000) i;
    CREATE TABLE u AS SELECT 1 AS n"""
CHANGE = "UPDATE t SET v = v || '!' WHERE id = 7; INSERT INTO u VALUES (2)"


def reported(caravan, *options):
    """The one registered target, which has no tables until there is one."""
    process = caravan.start("status", "store", "--json", *options)
    document = json.loads(process.communicate()[0])
    return next(iter(document["targets"]), {"tables": []})


def logged(caravan, text):
    wait_until(lambda: text in (caravan.folder / "follower.log").read_text(), text)


def through(proxy, database):
    return Database(database.url.replace(f":{proxy.target_port}/", f":{proxy.port}/"))


def test_follows_and_reports(pair, caravan):
    pair.save(TWO)
    follower = pair.follow()
    for number in range(3):
        version = pair.save(CHANGE + f"; CREATE TABLE new{number} AS SELECT 1 AS n")
        wait_until(lambda n=number: all(map(pair.is_equal, ["t", "u", f"new{n}"])))
    staging = "SELECT count(*) FROM pg_class WHERE relpersistence = 't' AND relkind = 'r'"
    assert pair.target.value(staging) == 1
    wait_until(lambda: by_table(reported(caravan), "applied").get("new2") == version)
    caravan("status", "store", "--max-lag", "1ms")
    follower.send_signal(signal.SIGTERM)
    assert follower.wait() == 0

    pair.save(CHANGE)
    first = time.monotonic()
    pair.save(CHANGE)
    waited = time.monotonic() - first
    assert by_table(pair.status("--max-lag", "1h"), "lag_seconds")["t"] >= waited
    assert by_table(pair.status("--max-lag", "1ms", code=3), "lag_seconds")["new0"] == 0
    assert "behind" in caravan("status", "store", "--max-lag", "1ms", code=3).stdout


def test_status_of_targets_that_lack_tables(pair, caravan):
    pair.save(TWO)
    assert by_table(pair.status("--max-lag", "1ms", code=3), "applied") == {"t": 0, "u": 0}
    pair.restore("--table", "t")
    assert by_table(pair.status("--max-lag", "1ms"), "applied") == {"t": 1}
    pair.restore()
    pair.save("CREATE TABLE more (n int)")
    pair.status("--max-lag", "1ms", code=3)
    assert "does not exist" in caravan("status", "store", f"{pair.target}_not", code=3).stdout


def test_pauses_all_targets_one_target_or_one_table(pair, caravan):
    pair.sync(TWO)
    pair.follow()
    wait_until(lambda: reported(caravan)["tables"])
    for scope in [[], [pair.target]]:
        caravan("pause", "store", *scope)
        pair.save(CHANGE)
        wait_until(lambda: by_table(reported(caravan), "state").get("t") == "paused")
        assert pair.status()["paused"] and not pair.is_equal("t")
        caravan("resume", "store", *scope)
        wait_until(lambda: pair.is_equal("t"))

        caravan("pause", "store", *scope, "--table", "t")
        pair.save(CHANGE)
        wait_until(lambda: pair.is_equal("u"))
        assert by_table(pair.status(), "state") == {"t": "paused", "u": "following"}
        assert not pair.is_equal("t")
        caravan("resume", "store", *scope, "--table", "t")
        wait_until(lambda: by_table(reported(caravan), "state").get("t") == "following")
        wait_until(lambda: pair.is_equal("t"))


def test_pause_windows_go_by_their_zone(pair, caravan):
    pair.save(TWO)
    now = datetime.now(ZoneInfo("Asia/Tokyo"))
    window = f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=1):%H:%M}"
    follower = pair.follow("--pause", f"{window} Asia/Tokyo")
    logged(caravan, "is paused for the window")
    assert not pair.is_equal("t")
    follower.kill()
    pair.follow("--pause", window)
    wait_until(lambda: pair.is_equal("t"))
    for bad in ["1-6", "01:00-01:00", "01:00-06:00 Mars/Olympus"]:
        assert "--pause" in pair.restore("--follow", "--pause", bad, code=2)["error"]


def test_a_follower_holds_a_table_until_it_is_resumed(pair, caravan):
    pair.sync(TWO)
    pair.follow("--repair")
    pair.target.run("INSERT INTO t VALUES (0, 'local'); DROP TABLE u")
    pair.save(CHANGE)
    wait_until(lambda: pair.is_equal("u"))
    wait_until(lambda: by_table(reported(caravan), "state").get("t") == "held")
    assert pair.target.value("DELETE FROM t WHERE id = 0 RETURNING v") == "local"
    caravan("resume", "store", pair.target)
    wait_until(lambda: pair.is_equal("t"))


def test_a_local_write_during_an_apply_is_not_overwritten(pair, caravan):
    pair.sync(TWO)
    pair.save(CHANGE)
    with pair.target.connect(autocommit=False) as writer:
        writer.execute("UPDATE t SET v = 'local' WHERE id = 7")
        restore = caravan.start("restore", "store", pair.target, "--table", "t")
        wait_until(lambda: pair.target.rows("SELECT 1 FROM pg_locks WHERE NOT granted"))
    assert restore.wait() == 1
    assert pair.target.value("SELECT v FROM t WHERE id = 7") == "local"


def test_promotion_stops_a_follower_in_the_middle_of_its_work(pair, caravan):
    pair.sync(TWO)
    before = contents(pair.target, "t")
    pair.save(CHANGE)
    with pair.target.connect(autocommit=False) as blocker:
        blocker.execute("LOCK t IN EXCLUSIVE MODE")
        follower = pair.follow("--table", "t")
        wait_until(lambda: pair.target.rows("SELECT 1 FROM pg_locks WHERE NOT granted"))
        caravan("restore", "lost", pair.target, "--promote", code=3)
    assert follower.wait() == 1
    assert contents(pair.target, "t") == before
    assert caravan.json("status", "store")["targets"] == []


def test_outlasts_an_outage_and_lost_commit_replies(pair, caravan, postgres):
    etl = Etl(pair.source, caravan)
    etl.plain()
    pair.restore()
    proxy = Proxy(postgres.port)
    try:
        pair.follow("--land-diffs", target=through(proxy, pair.target))
        with proxy.outage():
            wait_until(lambda: reported(caravan).get("error"))
            etl.job(2, [1])
            etl.send(2)
        wait_until(lambda: pair.is_equal("main"))
        for value in [3, 4]:
            proxy.heal()
            faults = [proxy.drop_reply(b"txid_status", times=99)] if value == 4 else []
            faults.append(proxy.drop_reply(b"COMMIT\0", times=2))
            etl.job(value, [value])
            etl.send(value)
            wait_until(lambda: pair.is_equal("main"))
            assert faults[-1].hits > 0
        pair.check("diffs")
    finally:
        proxy.close()


def test_two_appliers_and_random_kills(pair, caravan):
    """The diff table has no key and no marker, so it would show a diff that was applied twice."""
    dice = random.Random(4)
    etl = Etl(pair.source, caravan)
    pair.source.run(TWO)
    arguments = ["restore", "store", pair.target, "--land-diffs"]
    etl.plain("--table", "t", "--table", "u")
    start = time.monotonic()
    caravan("restore", "store", pair.target, "--into-schema", "trial")
    span = time.monotonic() - start
    for value in range(2, 10):
        etl.job(value, dice.sample(range(150), 5))
        assert etl.send(value, "--max-chain", 99)["committed"]
        pair.save(CHANGE, "--table", "t", "--table", "u")
        appliers = [caravan.start(*arguments) for _ in range(2)]
        time.sleep(dice.uniform(0, 1.5 * span))
        for applier in appliers[: dice.randint(0, 2)]:
            applier.kill()
        for applier in appliers:
            errors = applier.communicate()[1]
            assert applier.returncode in (0, -signal.SIGKILL), errors
    caravan(*arguments)
    pair.check("main", "diffs", "t", "u")
    caravan(*arguments, "--into-schema", "sweeps")
    assert not leftovers(pair.target)
