"""What the service makes of events: diffs, snapshots, order and merging."""

# ruff: noqa: F401, F811

from concurrent.futures import ThreadPoolExecutor

import pytest
from backup_fixtures import Etl
from serve_fixtures import (
    assert_same,
    chain,
    config,
    deliver,
    diff,
    job,
    jobs,
    make_tables,
    outcome,
    paused,
    places,
    service,
    start,
    steps,
    target,
)

from harness.postgres import wait_until


@pytest.fixture
def etl(service, db):
    """Its table has been delivered once."""
    etl = Etl(db, None)
    deliver(service, "main")
    return etl


def test_an_event_is_done_once_every_target_has_it(start, places, postgres, db, other_db, caravan):
    make_tables(db, "t")
    with postgres.fresh_database() as third:
        service = start(config(places | {"third": third}, targets=["standby", "third"]))
        with paused(service, "third"):
            event = service.submit("t")
            wait_until(lambda: steps(service, event)["standby"]["state"] == "done")
            assert service.get(f"events/{event}")["state"] == "running"
            assert steps(service, event)["third"]["state"] == "queued"
            assert (target(service)["waiting"], target(service, "third")["waiting"]) == (0, 1)
            assert target(service, "third")["lag_seconds"] > target(service)["lag_seconds"] == 0
        assert service.wait(event)["version"] == 1
        for database in (other_db, third):
            assert_same(db, database, "t")
            caravan("verify", "store", database)
    [point] = [each for each in service.get("overview")["throughput"] if each["backup_rows"]]
    assert point["backup_rows"] == 100
    assert sum(each["restore_rows"] for each in service.get("overview")["throughput"]) == 200


def test_the_same_id_is_one_event(service, db):
    make_tables(db, "t", "u")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda table: service.submit(table, id="once"), ["t", "PUBLIC.T"] * 8))
    service.wait("once")
    service.submit("t", id="once")
    assert [each["events"] for each in jobs(service, kind="backup")] == [1]
    other = {"id": "once", "source": "etl", "table": "u"}
    assert "says something else" in service.call("POST", "events", other, status=409)["error"]


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"source": "standby"}, "not the source of any [[mirror]]"),
        ({"table": "other.t"}, "no [[mirror]] of etl covers other.t"),
        ({"table": "dds.tmp_1"}, "covers dds.tmp_1"),
        ({"table": "dds.*"}, "is a pattern"),
        ({"table": "dds." + "x" * 64}, "longer than 63 bytes"),
        ({"id": "x" * 257}, "longer than 256 bytes"),
        ({"queue": "nope"}, "no [[queue]]"),
        ({"diff": {"table": "d", "column": "c"}}, "diff.value must not be empty"),
        ({"partitions": ['"open']}, "unclosed quote"),
    ],
)
def test_an_event_that_no_run_could_use_is_refused(start, event, message):
    nowhere = {"etl": "postgresql://127.0.0.1:9/a", "standby": "postgresql://127.0.0.1:9/b"}
    service = start(config(nowhere, more='tables = ["dds.*"]\nexclude = ["dds.tmp_*"]'))
    body = {"id": "1", "source": "etl", "table": "dds.t", **event}
    assert message in service.call("POST", "events", body, status=400)["error"]
    assert jobs(service) == []


def test_a_diff_moves_just_its_rows(service, etl, db, other_db):
    etl.job(2, [1, 2, 500])
    event = service.wait(service.submit("main", diff=diff(2, previous="1", rows=3)))
    assert job(service, event["backup"]["job"])["outcome"] == 'changes: the diff "2"'
    assert job(service, event["targets"][0]["job"])["outcome"] == "apply"
    links = [(each["kind"], each["rows"], each["diff_value"]) for each in chain(service, "main")]
    assert links == [("snapshot", 200, None), ("changes", 3, "2")]
    assert_same(db, other_db, "main")


def test_waiting_diffs_share_a_job_and_keep_their_order(service, etl, db, other_db):
    with paused(service, "etl"):
        events = []
        for value in range(2, 7):
            etl.job(value, [1, value])
            events.append(service.submit("main", diff=diff(value, previous=str(value - 1))))
    done = [service.wait(event) for event in events]
    assert len({(each["backup"]["job"], each["targets"][0]["job"]) for each in done}) == 1
    assert [each["diff_value"] for each in chain(service, "main")] == [None, *"23456"]
    assert_same(db, other_db, "main")


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        ({}, "snapshot"),
        ({"diff": {"valid": False}}, "snapshot"),
        ({"diff": diff(3, valid=False)}, "snapshot: the job calls its diff invalid"),
    ],
)
def test_one_snapshot_stands_for_all_that_wait(service, etl, db, other_db, second, reason):
    with paused(service, "etl"):
        etl.job(2, [1])
        first = service.submit("main", diff=diff(2))
        db.run("DELETE FROM main WHERE id > 50")
        service.submit("main", **second)
        etl.job(4, [2])
        service.submit("main", diff=diff(4))
    assert outcome(service, first).startswith(reason)
    assert [each["kind"] for each in chain(service, "main")] == ["snapshot", "snapshot"]
    assert_same(db, other_db, "main")
    etl.job(5, [3])
    assert outcome(service, service.submit("main", diff=diff(5))).startswith("changes")


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({"previous": "2"}, "a gap"),
        ({"key": []}, "has no primary key"),
        ({"delete_filter": "1 = 1; DROP TABLE main"}, "read whole"),
        ({"table": "missing"}, "snapshot"),
        ({"column": "missing"}, "snapshot"),
    ],
)
def test_a_diff_that_cannot_be_used_leads_to_a_snapshot(service, etl, db, other_db, more, reason):
    etl.job(2, [1], diff=False)
    etl.job(3, [2])
    assert reason in outcome(service, service.submit("main", diff=diff(3, **more)))
    assert_same(db, other_db, "main")


def test_a_late_diff_changes_nothing(service, etl, db, other_db):
    etl.job(2, [1])
    etl.job(3, [1])
    assert "a gap" in outcome(service, service.submit("main", diff=diff(3)))
    assert outcome(service, service.submit("main", diff=diff(2))).startswith("unchanged")
    assert_same(db, other_db, "main")


def test_a_change_whose_job_was_cancelled_goes_with_the_next(service, etl, db, other_db):
    with paused(service, "etl"):
        db.run("DELETE FROM main WHERE id > 50")
        first = service.submit("main")
        number = service.get(f"events/{first}")["backup"]["job"]
        service.call("POST", f"jobs/{number}/cancel")
        assert "cancelled" in service.wait(first, "failed")["error"]
    etl.job(2, [1])
    service.wait(service.submit("main", diff=diff(2)))
    assert_same(db, other_db, "main")
    service.wait(first)
    assert job(service, number)["state"] == "cancelled"
    assert "taken over" in service.call("POST", f"jobs/{number}/retry", status=409)["error"]


def test_waiting_partitions_are_read_together_and_alone(service, db, other_db):
    db.run("CREATE TABLE p (id int, note text) PARTITION BY LIST (id)")
    for i in range(4):
        db.run(f"CREATE TABLE p{i} PARTITION OF p FOR VALUES IN ({i}); INSERT INTO p VALUES ({i})")
    deliver(service, "p")
    db.run("UPDATE p SET note = 'new' WHERE id < 2")
    with paused(service, "etl"):
        events = [service.submit("p", partitions=[name]) for name in ("p0", "public.p1")]
    assert job(service, service.wait(events[0])["backup"]["job"])["rows"] == 2
    assert_same(db, other_db, "p")


def test_a_table_that_becomes_a_partition_is_dropped_from_the_store(service, db):
    db.run("CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE TABLE p1 AS SELECT 1 AS id")
    deliver(service, "p1")
    db.run("ALTER TABLE p ATTACH PARTITION p1 FOR VALUES IN (1)")
    event = service.submit("p")
    wait_until(lambda: service.get("tables/store/p1")["dropped"])
    assert service.get(f"events/{event}")["backup"]["error"] is None


def test_a_table_that_is_dropped_and_made_again_is_followed(service, db, other_db):
    make_tables(db, "t")
    deliver(service, "t")
    db.run("DROP TABLE t")
    assert outcome(service, service.submit("t")).startswith("dropped")
    assert other_db.value("SELECT count(*) FROM t") == 100
    db.run("CREATE TABLE t AS SELECT 'another' AS shape")
    deliver(service, "t")
    assert_same(db, other_db, "t")


def test_odd_names_stay_names(service, db, other_db):
    name = '"Sales.EU"."it\'s * <b>; --"'
    db.run('CREATE SCHEMA "Sales.EU"')
    make_tables(db, name, '"Sales.EU"."it\'s a <b>; --"')
    deliver(service, name)
    assert_same(db, other_db, name)
    assert [each["table"] for each in service.get("tables", search="IT'S")["tables"]] == [name]
    assert len(jobs(service, table=name)) == 2


def test_many_small_tables_share_runs_and_a_missing_one_fails_alone(service, db, other_db):
    names = [f"t{i}" for i in range(24)]
    make_tables(db, *names)
    deliver(service, *names)
    for name in names:
        db.run(f"UPDATE {name} SET note = 'new' WHERE id = 1")
    db.run("ALTER TABLE t0 RENAME TO old; CREATE VIEW t0 AS SELECT 1")
    with paused(service, "etl"):
        events = [service.submit(name) for name in names]
    assert "is a view" in service.wait(events[0], "failed")["error"]
    assert len({service.wait(event)["version"] for event in events[1:]}) < 12
    assert_same(db, other_db, *names[1:])


def test_lists_go_by_pages(service, db):
    make_tables(db, *"abcde", rows=1)
    deliver(service, *"abcde")

    def pages(path, **query):
        items, page = [], {"next": ""}
        while page["next"] is not None:
            page = service.get(path, limit=2, after=page["next"], **query)
            items += page[path]
        return items

    assert [each["table"][-1] for each in pages("tables")] == [*"abcde"]
    assert [each["table"][-1] for each in pages("events", state="done")] == [*"edcba"]
    assert [each["id"] for each in pages("jobs")] == list(range(10, 0, -1))
    assert len(pages("jobs", kind="restore", place="standby", state="done")) == 5
    assert len(pages("events", table="c")) == 1
    assert pages("jobs", state="failed") == pages("tables", behind="true") == []


def test_old_records_go_but_not_those_of_open_events(start, places, db):
    make_tables(db, "a", "b")
    service = start(config(places, serve='history = "1s"'))
    deliver(service, "a")
    with paused(service, "standby"):
        waiting = service.submit("b")
        wait_until(lambda: {each["table"] for each in jobs(service)} == {"public.b"})
        wait_until(lambda: len(jobs(service)) == 2)
        assert [each["id"] for each in service.get("events")["events"]] == [waiting]
    wait_until(lambda: jobs(service) == [])
    assert service.get("events")["events"] == []
