"""Outages, failures, signals and the webhook."""

# ruff: noqa: F401, F811

import json
import random
import shutil
import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from backup_fixtures import STAMP, Etl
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
    outcome,
    places,
    service,
    sessions_waiting,
    start,
    steps,
    target,
)
from storage_fixtures import s3_place

from harness.postgres import HOST, wait_until
from harness.proxy import proxy_to


@pytest.fixture
def proxy(postgres):
    with proxy_to(postgres.port) as proxy:
        proxy.route = lambda db: str(db).replace(f":{postgres.port}/", f":{proxy.port}/")
        yield proxy


@pytest.fixture
def webhook(monkeypatch):
    """Keeps the alerts that it gets, after refusing the first."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.calls += 1
            if server.calls > 1:
                server.alerts.append(alert)
            self.send_response(204 if server.calls > 1 else 503)
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer((HOST, 0), Handler) as server:
        server.calls, server.alerts = 0, []
        server.setting = f'webhook = "http://{HOST}:{server.server_port}/hunter2"\n'
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def test_a_target_that_is_down_delays_no_other_and_catches_up(
    start, places, postgres, db, other_db, proxy, webhook
):
    make_tables(db, "a", "b")
    with postgres.fresh_database() as far:
        serve = webhook.setting + 'attempts = 1\nmax_lag = "1s"'
        far_places = places | {"far": proxy.route(far)}
        service = start(config(far_places, serve=serve, targets=["far", "standby"]))
        deliver(service, "a")
        with proxy.outage():
            events = []
            for table in "abab":
                db.run(f"UPDATE {table} SET note = note || '!' WHERE id = 1")
                events.append(service.submit(table))
                wait_until(lambda: steps(service, events[-1])["standby"]["state"] == "done")
            assert_same(db, other_db, "a", "b")
            wait_until(lambda: "cannot connect" in str(target(service, "far")["error"]))
            wait_until(lambda: [a for a in webhook.alerts if a["kind"] == "lag"], "the alert")
            assert target(service, "far")["waiting"] == 2
        for event in events:
            service.wait(event)
        assert_same(db, far, "a", "b")

    def told():
        return sorted(each["kind"] for each in webhook.alerts if each["place"] == "far")

    wait_until(lambda: told()[-2:] == ["recovered"] * 2)
    assert told().count("failure") == 1 and "hunter2" not in str(service.log())


def test_events_wait_for_a_source_that_is_down(start, db, other_db, proxy):
    make_tables(db, "t")
    service = start(config({"etl": proxy.route(db), "standby": other_db}, serve="attempts = 1"))
    with proxy.outage():
        event = service.submit("t")
        wait_until(lambda: service.get(f"events/{event}")["backup"]["error"])
        assert target(service)["waiting"] == 1
    service.wait(event)


def test_an_idle_session_that_was_cut_costs_no_attempt(start, db, other_db, proxy):
    make_tables(db, "t")
    service = start(config({"etl": db, "standby": proxy.route(other_db)}, serve="attempts = 1"))
    deliver(service, "t")
    proxy.cut_all()
    db.run("DELETE FROM t WHERE id = 1")
    deliver(service, "t")
    assert_same(db, other_db, "t")


def test_a_store_on_s3_may_go_and_come_back(start, places, db, other_db, s3_place):
    etl = Etl(db, None)
    text = config(places | {"store": s3_place}, serve="attempts = 2")
    service = start(text, env={"CARAVAN_STORAGE_TIMEOUT": "1s"})
    deliver(service, "main")
    with s3_place.proxy.outage():
        etl.job(2, [1])
        event = service.submit("main", diff=diff(2))
        wait_until(lambda: service.log("store cannot be used"))
    assert outcome(service, event).startswith("changes")
    assert_same(db, other_db, "main")


def test_retries_end_in_a_failure_that_shows(start, places, db, other_db, webhook):
    service = start(config(places, serve=webhook.setting + "attempts = 3"))
    event = service.submit("t")
    failed = service.wait(event, "failed")
    number = failed["backup"]["job"]
    assert failed["error"] == "there is no table public.t" and job(service, number)["attempts"] == 3
    overview = service.get("overview")
    assert (overview["failed_jobs"], overview["failed_events"], overview["tables"]) == (1, 1, 0)
    assert target(service)["lag_seconds"] == 0
    [alert] = wait_until(lambda: webhook.alerts)
    assert (alert["kind"], alert["job"], alert["table"]) == ("failure", number, "public.t")
    metrics = service.request("GET", "/metrics")[1].decode()
    assert 'caravan_job_failures_total{kind="backup",place="etl"} 1' in metrics

    make_tables(db, "t")
    service.call("POST", f"jobs/{number}/retry")
    service.wait(event)
    assert_same(db, other_db, "t")
    assert service.get("overview")["failed_jobs"] == 0


def test_a_job_backs_off_until_it_is_told_not_to(start, places, db):
    service = start(config(places).replace('"20ms"', '"1h"'))
    event = service.submit("t")
    number = service.get(f"events/{event}")["backup"]["job"]
    assert wait_until(lambda: job(service, number)["retry_at"]) > job(service, number)["started"]
    make_tables(db, "t")
    service.call("POST", f"jobs/{number}/retry")
    service.wait(event)


def test_sigterm_puts_running_jobs_back(service, db, other_db):
    make_tables(db, "t")
    with locked(db, "t"):
        event = service.submit("t")
        wait_until(lambda: sessions_waiting(db) == 1)
        assert service.stop() == 0
        assert service.log()[-1]["message"] == "stopped"
    service.start()
    assert job(service, service.wait(event)["backup"]["job"])["attempts"] == 1
    assert_same(db, other_db, "t")


def test_after_kill_9_every_event_completes_once(start, places, db, other_db, caravan):
    """Diff rows land on the target too, where one that was applied twice would show."""
    tables = [f"t{i}" for i in range(4)]
    for name in tables:
        db.run(f"""CREATE TABLE {name} AS SELECT i AS id, 0 AS {STAMP}
                   FROM generate_series(1, 50) i;
                   CREATE TABLE {name}_diffs (LIKE {name})""")
    service = start(config(places, "[clusters.standby]\nland_diffs = true"))
    deliver(service, *tables)
    chance = random.Random(8)
    events = []
    for value in range(1, 13):
        for name in tables:
            key = chance.randrange(60)
            db.run(f"""INSERT INTO {name}_diffs VALUES ({key}, {value});
                       DELETE FROM {name} WHERE id = {key};
                       INSERT INTO {name} VALUES ({key}, {value})""")
            events.append(service.submit(name, diff=diff(value, table=f"{name}_diffs")))
        threading.Event().wait(chance.random() * 0.25)  # So that it dies at any stage.
        service.stop(signal.SIGKILL)
        service.start()
    for event in events:
        service.wait(event)
    assert_same(db, other_db, *tables, *(f"{name}_diffs" for name in tables))
    for name in tables:
        wait_until(lambda name=name: len(chain(service, name)) == 13)
    assert caravan.json("versions", "store")["latest"] == 52
    assert jobs(service, state="failed") == []


def test_a_lost_state_file_costs_no_reload(service, db, other_db, tmp_path):
    make_tables(db, "t")
    deliver(service, "t")
    service.stop()
    (tmp_path / "caravan.db").unlink()
    service.start()
    [caught_up] = wait_until(lambda: jobs(service, table="t", state="done"))
    assert (caught_up["outcome"], caught_up["rows"]) == ("up to date", 0)


def test_a_state_file_of_format_1_goes_on(start, places, db, other_db, tmp_path):
    """The fixture is never made again. It was left by kill -9, with `etl` paused."""
    shutil.copy(Path(__file__).parent / "fixtures" / "state-1.db", tmp_path / "caravan.db")
    make_tables(db, "done", "waiting", "failed")
    service = start(config(places | {"store": "new"}, serve='history = "100y"'))
    states = {each["id"]: each["state"] for each in service.get("events")["events"]}
    assert states == {"done": "done", "failed": "failed", "waiting": "queued"}
    assert service.get("events/waiting")["diff"]["key"] == ["id"]
    assert change_queue(service, "etl", paused=False)["lanes"][0]["limit"] == 3
    service.call("POST", f"jobs/{service.get('events/failed')['backup']['job']}/retry")
    for event in ("waiting", "failed", service.submit("done")):
        service.wait(event)
    assert_same(db, other_db, "done", "waiting", "failed")


def test_a_store_that_is_missing_at_the_start_is_waited_for(service, db, caravan, tmp_path):
    make_tables(db, "t")
    deliver(service, "t")
    wait_until(lambda: caravan.json("status", "store")["targets"], "the store to be known")
    service.stop()
    (tmp_path / "store").rename(tmp_path / "unmounted")
    service.start()
    event = service.submit("t")
    wait_until(lambda: "is not there" in str(service.get(f"events/{event}")["backup"]["error"]))
    assert not (tmp_path / "store").exists()
    (tmp_path / "unmounted").rename(tmp_path / "store")
    service.wait(event)


def test_the_webhook_gets_no_value_of_any_row(start, places, db, other_db, webhook):
    make_tables(db, "t")
    service = start(config(places, serve=webhook.setting + "attempts = 1"))
    deliver(service, "t")
    other_db.run("CREATE UNIQUE INDEX ON t (note)")
    db.run("UPDATE t SET note = 'card 4111' WHERE id < 3")
    assert "card 4111" in service.wait(service.submit("t"), "failed")["error"]
    [alert] = wait_until(lambda: webhook.alerts)
    assert "public.t" in alert["text"] and "4111" not in alert["text"] and "card" not in str(alert)


def test_a_failed_event_can_be_dismissed_and_is_forgotten_in_time(start, places, db, other_db):
    etl = Etl(db, None)
    service = start(config(places, serve="attempts = 1"))
    deliver(service, "main")
    number = service.wait(service.submit("mistyped"), "failed")["backup"]["job"]
    service.call("POST", f"jobs/{number}/cancel")
    assert service.get("overview")["failed_events"] == 0

    change_queue(service, "etl", paused=True)
    db.run("DELETE FROM main WHERE id > 50")
    skipped = service.get(f"events/{service.submit('main')}")["backup"]["job"]
    service.call("POST", f"jobs/{skipped}/cancel")
    change_queue(service, "etl", paused=False)
    service.stop()
    service.write(config(places, serve='history = "1s"'))
    service.start()
    wait_until(lambda: [each["id"] for each in jobs(service)] == [skipped])
    assert service.get("events")["events"] == []
    service.reload(config(places))
    etl.job(2, [1])
    service.wait(service.submit("main", diff=diff(2)))
    assert_same(db, other_db, "main")
