"""Limits, priorities and pauses, and the jobs that go by the clock."""

# ruff: noqa: F401, F811

import time

from backup_fixtures import Etl
from serve_fixtures import (
    assert_same,
    chain,
    change_queue,
    config,
    deliver,
    diff,
    job,
    jobs,
    locked,
    make_tables,
    paused,
    places,
    service,
    sessions_waiting,
    start,
    steps,
    wait_for_job,
)

from harness.postgres import wait_until

URGENT = '[[queue]]\nname = "urgent"\npriority = 5\ntables = ["hot*"]\n'


def lane(service, queue):
    [found] = [each for each in service.get("queues")["queues"] if each["name"] == queue]
    return found["lanes"][0] | {"paused": found["paused"]}


def test_a_limit_holds_and_changes_at_once(start, places, db):
    make_tables(db, *"abc")
    service = start(config(places, "[clusters.etl]\nbackup = 1"))
    with locked(db, *"abc"):
        events = [service.submit(name) for name in "abc"]
        wait_until(lambda: sessions_waiting(db) == 1)
        assert (lane(service, "etl")["running"], lane(service, "etl")["waiting"]) == (1, 2)
        change_queue(service, "etl", backup=2)
        wait_until(lambda: sessions_waiting(db) == 2)
        assert lane(service, "etl")["waiting"] == 1
    for event in events:
        service.wait(event)


def test_changes_outlast_a_restart_but_not_an_edit_of_the_same_queue(service, places):
    change_queue(service, "etl", backup=7, paused=True)
    change_queue(service, "standby", restore=9)
    service.stop()
    service.start()
    assert (lane(service, "etl")["limit"], lane(service, "etl")["paused"]) == (7, True)
    service.reload(config(places, "[clusters.etl]\nbackup = 3"))
    assert (lane(service, "etl")["limit"], lane(service, "etl")["paused"]) == (3, True)
    assert lane(service, "standby")["limit"] == 9
    assert [line["token"] for line in service.log("queue changed")] == ["operator"] * 2
    service.call("PATCH", "queues/etl", {"restore": 1}, status=400)


def test_an_urgent_queue_goes_first(start, places, db):
    make_tables(db, "a", "b", "c", "hot")
    service = start(config(places, "[clusters.etl]\nbackup = 1\n" + URGENT))
    with paused(service, "etl"):
        events = [service.submit(name) for name in ("a", "b", "hot")]
        events.append(service.submit("c", queue="urgent"))
    a, b, hot, c = (service.wait(event) for event in events)
    assert [hot["version"], c["version"], a["version"], b["version"]] == [1, 2, 3, 4]
    queues = [job(service, each["targets"][0]["job"])["queue"] for each in (a, hot, c)]
    assert queues == ["standby", "standby.urgent", "standby.urgent"]


def test_the_jobs_of_a_queue_that_is_removed_go_on(start, places, db):
    make_tables(db, "a", "hot")
    service = start(config(places, URGENT))
    change_queue(service, "etl.urgent", paused=True)
    event = service.submit("hot")
    deliver(service, "a")
    assert service.get(f"events/{event}")["state"] == "queued"
    service.reload(config(places))
    service.wait(event)


def test_locked_tables_hold_up_no_others(start, places, db, other_db):
    """One shares a run at the source, and one has the only turn at the target."""
    names = [f"t{i}" for i in range(4)]
    make_tables(db, *names)
    service = start(config(places, "[clusters.etl]\nbackup = 2\n[clusters.standby]\nrestore = 1"))
    deliver(service, *names)
    db.run("DELETE FROM t3 WHERE id = 1")
    with locked(db, "t0"), locked(other_db, "t3"):
        events = [service.submit("t3")]
        wait_until(lambda: sessions_waiting(other_db) == 1)
        with paused(service, "etl"):
            events += [service.submit(name) for name in names[:3]]
        service.wait(events[2])
        service.wait(events[3])
        # It has no error while it is trying again.
        error = wait_until(lambda: steps(service, events[0])["standby"]["error"])
        assert "waits for a lock" in error
        assert service.get(f"events/{events[1]}")["state"] != "done"
    for event in events:
        service.wait(event)
    assert_same(db, other_db, "t3")


def test_a_running_job_is_cancelled_and_retried(service, db, other_db):
    make_tables(db, "t")
    with locked(db, "t"):
        event = service.submit("t")
        wait_until(lambda: sessions_waiting(db) == 1)
        number = service.get(f"events/{event}")["backup"]["job"]
        service.call("POST", f"jobs/{number}/retry", status=409)
        service.call("POST", f"jobs/{number}/cancel")
        wait_for_job(service, number, "cancelled")
        wait_until(lambda: sessions_waiting(db) == 0)
    service.call("POST", f"jobs/{number}/retry")
    service.wait(event)
    assert_same(db, other_db, "t")
    service.call("POST", f"jobs/{number}/cancel", status=409)


def test_a_scheduled_backup_takes_all_tables_with_what_is_round_them(start, places, db, other_db):
    db.run("""
        CREATE SCHEMA dds; CREATE TABLE private (id int);
        CREATE FUNCTION dds.seven() RETURNS int LANGUAGE sql AS 'SELECT 7';
        CREATE TABLE dds.parent (id int PRIMARY KEY DEFAULT dds.seven());
        CREATE TABLE dds.child (id int REFERENCES dds.parent);
        CREATE TABLE dds.doomed (id int); CREATE TABLE dds.tmp (id int);
        CREATE VIEW dds.both AS SELECT * FROM dds.parent JOIN dds.child USING (id);
        CREATE SCHEMA secret; CREATE VIEW secret.v AS SELECT 1;
        INSERT INTO dds.parent VALUES (1); INSERT INTO dds.child VALUES (1)""")
    more = 'tables = ["dds.*"]\nexclude = ["dds.tmp"]\nschedule = "1s"'
    service = start(config(places, more=more))
    wait_until(lambda: other_db.value("SELECT to_regclass('dds.both')"), "the view")
    wait_until(lambda: other_db.value("SELECT count(*) FROM pg_constraint WHERE contype = 'f'"))
    db.run("INSERT INTO dds.parent VALUES (2); INSERT INTO dds.child VALUES (2)")
    db.run("DROP TABLE dds.doomed")
    wait_until(lambda: other_db.value("SELECT count(*) FROM dds.both") == 2, "the next backup")
    wait_until(lambda: service.get("tables/store/dds.doomed")["dropped"])
    assert other_db.value("INSERT INTO dds.parent DEFAULT VALUES RETURNING id") == 7
    for name in ("private", "dds.tmp", "secret.v"):
        assert other_db.value("SELECT to_regclass(%s)", [name]) is None


def window(from_now, hours):
    hour = time.gmtime().tm_hour + from_now
    return f'quiet_hours = "{hour % 24}:00-{(hour + hours) % 24}:00"'


def test_a_long_chain_is_rebased_in_the_quiet_hours(start, places, db, caravan):
    etl = Etl(db, None)
    store = "[stores.store]\nmax_chain = 2\n"
    service = start(config(places, store + window(6, 2), serve='check_every = "200ms"'))
    deliver(service, "main")
    for value in (2, 3, 4):
        etl.job(value, [value])
        service.wait(service.submit("main", diff=diff(value)))
    # Two more checks show that the clock has been looked at since.
    seen = len(jobs(service, kind="restore"))
    wait_until(lambda: len(jobs(service, kind="restore")) > seen + 1)
    assert jobs(service, kind="rebase") == []

    service.reload(config(places, store + window(-1, 3)))
    wait_until(lambda: chain(service, "main")[-1]["base"], "the new base")
    assert service.get("tables/store/main")["links"] == 0
    caravan("verify", "store", db, "--table", "main")


def test_a_second_store_follows_and_both_expire(start, places, db, caravan):
    db.run("CREATE TABLE t AS SELECT 0 AS n")
    store = '[stores.store]\ncopies = ["far"]\nkeep = "1s"\nexpire = "1s"'
    service = start(config(places | {"far": "far"}, store))
    deliver(service, "t")
    wait_until(lambda: caravan.json("status", "store")["targets"], "registration")
    with paused(service, "standby"):
        for _ in range(2):
            db.run("UPDATE t SET n = n + 1")
            event = service.submit("t")
            wait_until(lambda e=event: service.get(f"events/{e}")["copies"][0]["state"] == "done")
        caravan("verify", "far", db)
        wait_until(lambda: any("held back" in str(j["outcome"]) for j in jobs(service)), "expiry")
        assert caravan.json("versions", "store")["oldest"] == 1
    service.wait(event)
    wait_until(lambda: len(chain(service, "t")) == 1, "expiry")
    wait_until(lambda: caravan.json("versions", "far")["oldest"] >= 3, "the second expiry")
    assert service.stop() == 0
    caravan("verify", "far")
    caravan("verify", "store", db)


def test_versions_from_the_command_line_are_delivered(start, places, db, other_db, caravan):
    make_tables(db, "a", "b")
    caravan("backup", db, "store")
    service = start(config(places, more='tables = ["a"]'))
    wait_until(lambda: jobs(service, table="a", state="done"))
    db.run("DELETE FROM a WHERE id = 1")
    caravan("backup", db, "store")
    wait_until(lambda: other_db.value("SELECT count(*) FROM a") == 99)
    wait_until(lambda: len(chain(service, "a")) == 2)
    assert service.get("tables/store/b")["targets"] == []
    assert other_db.value("SELECT to_regclass('b')") is None
