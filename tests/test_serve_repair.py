"""Self-repair, what is left for a person, and going back to a version."""

# ruff: noqa: F401, F811

import pytest
from backup_fixtures import Etl
from serve_fixtures import (
    assert_same,
    chain,
    config,
    deliver,
    diff,
    jobs,
    make_tables,
    paused,
    places,
    service,
    start,
    steps,
    target,
    wait_for_job,
)

from harness.postgres import wait_until


def standing(service, table="t"):
    [only] = service.get(f"tables/store/{table}")["targets"]
    return only


def restore(service, version, table="t"):
    order = {"target": "standby", "version": version}
    return wait_for_job(service, service.call("POST", f"tables/store/{table}/restore", order)["id"])


@pytest.mark.parametrize("harm", ["DROP TABLE t", "ALTER TABLE t DROP COLUMN note"])
def test_an_event_mends_its_table(service, db, other_db, harm):
    make_tables(db, "t")
    deliver(service, "t")
    other_db.run(harm)
    deliver(service, "t")
    assert_same(db, other_db, "t")


def test_a_check_mends_tables_that_have_no_event(start, places, db, other_db):
    make_tables(db, "gone", "altered", "sound")
    service = start(config(places, serve='check_every = "200ms"'))
    deliver(service, "gone", "altered", "sound")
    other_db.run("DROP TABLE gone; ALTER TABLE altered DROP COLUMN note")

    def repaired():
        return {j["table"] for j in jobs(service, state="done") if j["cause"] == "repair"}

    wait_until(lambda: repaired() == {"public.gone", "public.altered"})
    assert_same(db, other_db, "gone", "altered")
    assert len(jobs(service, table="sound")) == 2


def test_local_writes_are_kept_until_a_person_says_otherwise(service, db, other_db):
    make_tables(db, "t")
    deliver(service, "t")
    other_db.run("INSERT INTO t VALUES (0, 'the only copy')")
    db.run("DELETE FROM t WHERE id = 5")
    event = service.submit("t")
    failed = service.wait(event, "failed")
    assert "standby: public.t is held: it has been written to locally" in failed["error"]
    assert other_db.value("SELECT count(*) FROM t") == 101
    assert (standing(service)["state"], target(service)["failed"]) == ("held", 1)

    restore(service, failed["version"])
    service.wait(event)
    assert_same(db, other_db, "t")
    assert (standing(service)["state"], service.get("overview")["failed_jobs"]) == ("following", 0)


@pytest.mark.parametrize("adopts", [False, True])
def test_a_table_that_was_there_before_is_not_overwritten(start, places, db, other_db, adopts):
    for database in (db, other_db):
        make_tables(database, "same", "other")
    other_db.run("DELETE FROM other WHERE id = 1")
    service = start(config(places, f"[clusters.standby]\nadopt = {str(adopts).lower()}"))
    service.wait(service.submit("same"), "done" if adopts else "failed")
    assert "is held" in service.wait(service.submit("other"), "failed")["error"]
    assert other_db.value("SELECT count(*) FROM other") == 99


@pytest.mark.parametrize("harm", ["remove", "garble"])
def test_a_broken_chain_queues_a_snapshot(service, db, other_db, tmp_path, harm):
    etl = Etl(db, None)
    deliver(service, "main")
    before = set(tmp_path.glob("store/data/**/*.parquet"))
    with paused(service, "standby"):
        etl.job(2, [1])
        event = service.submit("main", diff=diff(2))
        wait_until(lambda: steps(service, event)["standby"]["job"])
        [file] = set(tmp_path.glob("store/data/**/*.parquet")) - before
        file.unlink() if harm == "remove" else file.write_bytes(file.read_bytes()[::-1])
    service.wait(event)
    assert_same(db, other_db, "main")
    assert [each["kind"] for each in chain(service, "main")] == ["snapshot", "changes", "snapshot"]
    assert [each["cause"] for each in jobs(service, kind="backup")] == ["event", "event", "repair"]


def test_a_table_stays_at_a_chosen_version_until_it_is_resumed(service, db, other_db):
    db.run("CREATE TABLE t AS SELECT 1 AS n")
    for _ in range(2):
        deliver(service, "t")
        db.run("UPDATE t SET n = n + 1")
    restore(service, 1)
    assert other_db.value("SELECT n FROM t") == 1
    assert (standing(service)["state"], standing(service)["applied"]) == ("pinned", 1)

    event = service.submit("t")
    wait_until(lambda: steps(service, event)["standby"]["error"] == "public.t is pinned")
    assert other_db.value("SELECT n FROM t") == 1
    restore(service, 2)
    assert other_db.value("SELECT n FROM t") == 2
    service.call("POST", "tables/store/t/resume", {"target": "standby"})
    service.wait(event)
    assert other_db.value("SELECT n FROM t") == 3

    for order, status in [({"version": 99}, 404), ({"target": "etl"}, 400)]:
        body = {"target": "standby", "version": 1, **order}
        service.call("POST", "tables/store/t/restore", body, status=status)


def test_a_target_that_was_behind_also_stays_at_a_chosen_version(service, db, other_db):
    db.run("CREATE TABLE t AS SELECT 1 AS n")
    for _ in range(2):
        deliver(service, "t")
        db.run("UPDATE t SET n = n + 1")
    other_db.run("DROP TABLE t")
    restore(service, 1)
    event = service.submit("t")
    wait_until(lambda: steps(service, event)["standby"]["error"])
    assert other_db.value("SELECT n FROM t") == 1


@pytest.mark.parametrize("whom", ["all", "one"])
def test_a_pause_from_the_command_line_holds(service, db, other_db, caravan, whom):
    make_tables(db, "t")
    deliver(service, "t")
    arguments = ["store"] if whom == "all" else ["store", other_db]
    caravan("pause", *arguments)
    db.run("DELETE FROM t WHERE id = 1")
    event = service.submit("t")
    wait_until(lambda: steps(service, event)["standby"]["error"] == "public.t is paused")
    assert other_db.value("SELECT count(*) FROM t") == 100
    caravan("resume", *arguments)
    service.wait(event)


def test_a_promoted_target_is_left_alone(service, db, other_db, caravan):
    make_tables(db, "t")
    deliver(service, "t")
    caravan("restore", "store", other_db, "--promote")
    db.run("DELETE FROM t")
    event = service.submit("t")
    wait_until(lambda: "promoted" in str(target(service)["error"]))
    assert steps(service, event)["standby"]["state"] != "done"
    assert other_db.value("SELECT count(*) FROM t") == 100


@pytest.mark.parametrize("pinned_first", [True, False])
def test_a_pin_outlasts_the_table_being_made_again(start, places, db, other_db, pinned_first):
    make_tables(db, "t")
    service = start(config(places, serve='check_every = "200ms"'))
    deliver(service, "t")
    db.run("DELETE FROM t WHERE id > 1")
    deliver(service, "t")
    if pinned_first:
        restore(service, 1)
    db.run("DROP TABLE t")
    dropped = service.submit("t")
    wait_until(lambda: steps(service, dropped)["standby"]["job"])
    make_tables(db, "t", rows=3)
    if not pinned_first:
        deliver(service, "t")
        restore(service, 1)
    event = service.submit("t")
    wait_until(lambda: "public.t is p" in str(steps(service, event)["standby"]["error"]))
    checks = len(jobs(service, state="done"))
    wait_until(lambda: len(jobs(service, state="done")) > checks + 1)
    assert (other_db.value("SELECT count(*) FROM t"), standing(service)["applied"]) == (100, 1)
    service.call("POST", "tables/store/t/resume", {"target": "standby"})
    service.wait(event)
    assert_same(db, other_db, "t")


@pytest.mark.parametrize("command", ["promote", "pause"])
def test_an_order_does_not_pass_over_what_came_after_it(service, db, other_db, caravan, command):
    db.run("CREATE TABLE t AS SELECT 1 AS n")
    for _ in range(2):
        deliver(service, "t")
        db.run("UPDATE t SET n = n + 1")
    with paused(service, "standby"):
        order = service.call("POST", "tables/store/t/restore", {"target": "standby", "version": 1})
        caravan(*(["pause"] if command == "pause" else ["restore", "--promote"]), "store", other_db)
    assert command in wait_for_job(service, order["id"], "failed")["error"]
    assert other_db.value("SELECT n FROM t") == 2
