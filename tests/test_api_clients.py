"""caravan submit and caravan jobs."""

# ruff: noqa: F401, F811

import re
import signal

import pytest
from api_fixtures import AWKWARD, READ_ONLY, site, table_path

from harness.postgres import wait_until
from harness.service import TOKEN

CLOSED = "http://127.0.0.1:9"


@pytest.fixture(autouse=True)
def environment(site, monkeypatch):
    monkeypatch.setenv("CARAVAN_URL", site.url)
    monkeypatch.setenv("CARAVAN_TOKEN", TOKEN)


def test_waits_until_the_target_has_the_rows(site, caravan):
    site.etl.run("INSERT INTO dds.orders VALUES (1, 1)")
    lines = caravan("submit", "etl", "dds.orders", "--id", "a/1", "--wait").stdout.splitlines()
    assert site.delivered() == [1]
    assert lines[0] == "event a/1 of dds.orders is done, in version 1"
    assert lines[-1].split()[:3] == ["restore", "standby", "done"]


def test_sends_every_field(site, caravan):
    site.api.pause("etl")
    event = caravan.json(
        *("submit", "--source", "@etl", "--table", "dds.orders", "--key", "id,run"),
        *("--diff-table", "dds.d", "--diff-column", "run", "--diff-value", 2, "--diff-previous", 1),
        *("--diff-rows", 0, "--delete-filter", "run > 0", "--diff-invalid"),
    )
    assert event["state"] == "queued"
    assert event["diff"] == {
        "table": "dds.d",
        "column": "run",
        "value": "2",
        "previous": "1",
        "valid": False,
        "key": ["id", "run"],
        "delete_filter": "run > 0",
        "rows": 0,
    }
    other = caravan.json(
        "submit", "etl", "dds.orders", "--partition", "dds.a", "--partition", "dds.b"
    )
    assert other["partitions"] == ["dds.a", "dds.b"]
    assert other["id"] != event["id"]


def test_exit_codes_tell_failure_from_delay_and_misuse(site, caravan):
    failed = caravan("submit", "etl", "dds.missing", "--id", "x", "--wait", code=1).stderr
    assert "event x of dds.missing has failed" in failed
    assert "run caravan jobs retry 1\n" in failed
    assert caravan.json("submit", "etl", "dds.missing", "--id", "x", code=1)["state"] == "failed"
    assert "no [[mirror]] of etl covers" in caravan("submit", "etl", "other.t", code=2).stderr
    site.api.pause("etl")
    late = caravan.json("submit", "etl", "dds.orders", "--wait", "--timeout", "100ms", code=3)
    assert late["state"] == "queued"


def test_says_what_it_is_waiting_for(site, caravan):
    first = site.add_order(1)["version"]
    site.add_order(2)
    path = table_path("dds.orders")
    order = site.api.post(f"{path}/restore", {"target": "standby", "version": first}, 202)
    site.job_reaches(order["id"], "done")
    client = caravan.start("submit", "etl", "dds.orders", "--wait", "--timeout", "1m")
    assert re.search("standby: .*pinned", client.stderr.readline())
    site.api.post(f"{path}/resume", {"target": "standby"}, 202)
    assert client.wait(timeout=120) == 0


def test_outwaits_a_restart_before_and_after_it_is_accepted(site, caravan):
    site.api.pause("etl")
    site.keep_port()
    site.service.stop()
    client = caravan.start("submit", "etl", "dds.orders", "--wait", "--timeout", "5m")
    assert "trying again" in client.stderr.readline()
    site.service.start()
    wait_until(lambda: site.api.get("events")["events"])
    site.service.stop(signal.SIGKILL)
    assert "trying again" in client.stderr.readline()
    site.service.start()
    site.api.pause("etl", False)
    assert client.wait(timeout=120) == 0
    assert [event["state"] for event in site.api.get("events")["events"]] == ["done"]


def test_lists_retries_and_cancels(site, caravan):
    awkward, other = site.fail(AWKWARD), site.fail()
    listing = caravan("jobs", "--state", "failed").stdout
    assert listing.startswith("2 jobs\n")
    assert "<img src=x" in listing
    assert "\x1b" not in listing
    assert [job["id"] for job in caravan.json("jobs", "list", "--table", AWKWARD)["jobs"]] == [
        awkward
    ]

    site.etl.run("CREATE TABLE dds.missing (id int)")
    retried = caravan.json("jobs", "retry", 999, other, code=1)
    assert [job["id"] for job in retried["jobs"]] == [other]
    assert retried["notes"] == ["job 999: there is no job 999"]
    site.job_reaches(other, "done")
    assert caravan.json("jobs", "cancel", awkward)["jobs"][0]["state"] == "cancelled"
    assert "is done" in caravan("jobs", "cancel", other, code=1).stderr
    for misuse in [["retry"], ["cancel", 1, "--state", "queued"], ["--state", "late"], ["drop"]]:
        caravan("jobs", *misuse, code=2)


def test_lists_more_than_a_page(site, caravan):
    site.api.pause("etl")
    for number in range(510):
        site.service.submit(f"dds.t{number}")
    listed = caravan.json("jobs", "--limit", 505, "--kind", "backup")
    assert [job["table"] for job in listed["jobs"]] == [f"dds.t{n}" for n in range(509, 4, -1)]
    assert listed["notes"] == ["there are older jobs; --limit lists more"]


def test_finds_the_service_and_a_token_in_the_file(site, caravan, monkeypatch):
    site.keep_port()
    monkeypatch.delenv("CARAVAN_URL")
    monkeypatch.delenv("CARAVAN_TOKEN")
    env = {"DASHBOARD_TOKEN": READ_ONLY, "http_proxy": CLOSED, "no_proxy": ""}
    assert caravan.json("jobs", env=env)["jobs"] == []
    assert "read-only" in caravan("submit", "etl", "dds.orders", env=env, code=1).stderr
    # The file's tokens go to no other address.
    assert "CARAVAN_TOKEN" in caravan("jobs", "--url", site.url, env=env, code=1).stderr
    assert "--url" in caravan("jobs", "--config", "none.toml", code=2).stderr


def test_says_why_it_cannot_call(caravan):
    assert "is running" in caravan("jobs", "--url", CLOSED, code=1).stderr
    lost = caravan("submit", "etl", "dds.orders", "--url", CLOSED, "--timeout", "10ms", code=1)
    assert re.search('to send it again, give --id "[0-9a-f]{16}"', lost.stderr)
    assert "--id: it is empty" in caravan("submit", "etl", "dds.t", "--id", "", code=2).stderr
    assert "secret" not in caravan("jobs", "--url", "http://me:secret@127.0.0.1:9", code=2).stderr
    assert "the token is wrong" in caravan("jobs", env={"CARAVAN_TOKEN": "x"}, code=1).stderr
    assert "line break" in caravan("jobs", env={"CARAVAN_TOKEN": "a\nb"}, code=2).stderr
