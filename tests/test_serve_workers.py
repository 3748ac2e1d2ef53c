"""Streams, archives, guards and doctors under supervision."""

# ruff: noqa: F401, F811

import psycopg
import pytest
from archive_fixtures import Shelf
from kafka_fixtures import broker, change, new_topic
from replicate_fixtures import logical, source
from serve_fixtures import QUICK, assert_same, make_tables, start, target
from storage_fixtures import DiskPlace

from harness.postgres import wait_until
from harness.service import configuration

REPLICATE = '[[replicate]]\nsource = "shop"\nstore = "journal"\nbatch_every = "100ms"\n'


def worker(service, kind):
    [found] = [each for each in service.get("workers")["workers"] if each["kind"] == kind]
    return found


def count(db, table="t"):
    try:
        return db.value(f"SELECT count(*) FROM {table}")
    except psycopg.errors.UndefinedTable:
        return None


def metrics(service):
    return service.request("GET", "/metrics")[1].decode()


def test_a_stream_is_restarted_until_it_can_run_and_then_left_alone(start, source, db, other_db):
    places = {"shop": source, "journal": "journal", "one": db, "two": other_db}
    text = configuration(places, REPLICATE + 'tables = ["t"]\ntargets = ["one"]', QUICK)
    service = start(text)
    wait_until(lambda: worker(service, "replicate")["restarts"] >= 2)
    assert "t" in worker(service, "replicate")["error"]
    make_tables(source, "t")
    wait_until(lambda: count(db) == 100)
    source.run("DELETE FROM t WHERE id > 90")
    wait_until(lambda: count(db) == 90)
    wait_until(lambda: 'caravan_retained_wal_bytes{kind="replicate"' in metrics(service))
    wait_until(lambda: service.get("tables")["total"] == 1)
    wait_until(lambda: service.get("tables/journal/t")["targets"][0:1])
    wait_until(lambda: service.get("tables/journal/t")["targets"][0]["state"] == "following")
    assert target(service, "one")["error"] is None

    since = worker(service, "replicate")["since"]
    service.reload(text + '[[doctor]]\ncluster = "one"\nonly = ["inactive-slot"]')
    assert worker(service, "replicate")["since"] == since
    service.reload(text.replace('["one"]', '["one", "two"]'))
    source.run("DELETE FROM t WHERE id > 80")
    wait_until(lambda: count(db) == count(other_db) == 80)
    assert service.stop() == 0
    assert_same(source, other_db, "t")


def test_a_topic_is_archived_and_replicated(start, new_topic, db, tmp_path):
    clicks, changes = new_topic(), new_topic()
    clicks.send(*({"n": i, "user": {"plan": ["free", "paid"][i % 2]}} for i in range(10)))
    changes.send(*(change("c", i, {"id": i, "v": "x"}) for i in (1, 2, 3)))
    places = {"clicks": clicks.url, "kept": "kept", "shop": changes.url, "journal": "journal"}
    entries = f"""{REPLICATE}targets = ["one"]\nformat = "debezium"\nbase = "empty"
        [[archive]]\nsource = "clicks"\narchive = "kept"\nbatch_every = "100ms"
        match = {{ "user.plan" = "paid" }}
        [stores.kept]\nkeep = "3y"\nexpire = "1s"
    """
    service = start(configuration(places | {"one": db}, entries, QUICK))
    wait_until(lambda: count(db) == 3)
    wait_until(lambda: worker(service, "archive")["lag_messages"] == 0)
    assert Shelf(DiskPlace(tmp_path / "kept")).column("n") == [1, 3, 5, 7, 9]
    wait_until(lambda: "deleted 0 days" in str(service.get("jobs", kind="expire")))
    assert service.stop() == 0


def test_findings_come_and_go(start, db):
    entry = """[[doctor]]\ncluster = "dwh"\nschedule = "1s"\nidle_for = "10ms"
               only = ["idle-in-transaction"]"""
    service = start(configuration({"dwh": db}, entry))

    def findings():
        return [f for f in service.get("findings")["findings"] if f["severity"] != "info"]

    with db.connect(autocommit=False) as idle:
        idle.execute("SELECT txid_current()")
        [finding] = wait_until(findings)
        assert (finding["place"], finding["check"]) == ("dwh", "idle-in-transaction")
        assert 'caravan_doctor_findings{check="idle-in-transaction"' in metrics(service).replace(
            'place="dwh",', ""
        )
        wait_until(lambda: findings()[0]["evidence"] != finding["evidence"], "the next run")
        assert findings()[0]["since"] == finding["since"]
    wait_until(lambda: not findings())


@pytest.mark.parametrize("applies", [False, True])
def test_a_guard_acts_only_if_it_is_told_to(start, db, tmp_path, applies):
    (tmp_path / "rules.toml").write_text("""[[rule]]\nname = "idle"\napplications = ["lazy"]
        idle_in_transaction = "10ms"\naction = "terminate"\n""")
    entry = '[[guard]]\ncluster = "dwh"\nrules = "rules.toml"\nevery = "100ms"\n'
    service = start(configuration({"dwh": db}, entry + ("apply = true" if applies else "")))
    idle = psycopg.connect(db.url, application_name="lazy")
    pid = idle.execute("SELECT pg_backend_pid()").fetchone()[0]
    [action] = wait_until(lambda: service.get("guard-actions")["actions"])
    assert (action["pid"], action["rule"], action["applied"]) == (pid, "idle", applies)
    alive = "SELECT count(*) FROM pg_stat_activity WHERE pid = %s"
    wait_until(lambda: db.value(alive, [pid]) == (not applies))
    assert "caravan_guard_actions_total{" in metrics(service)
    idle.close()
