"""Tests of guard for every kind of server. A module that imports them gives the fixture `site`."""

import json
import signal

import pytest
from doctor_fixtures import SLEEP, rows

from harness.postgres import wait_until

MOVE = 'run_time = "0"\naction = "move"\nmove_to = "{}"'


class Guard:
    """Runs guard with rules that reach only the site's database."""

    def __init__(self, caravan, site):
        self.caravan, self.site = caravan, site
        self.record = caravan.folder / "record.jsonl"

    def arguments(self, rules, db=None, head=""):
        only = f'databases = ["{self.site.name}"]'
        text = head + "".join(f"\n[[rule]]\n{only}\n{rule}\n" for rule in rules)
        (self.caravan.folder / "rules.toml").write_text(text)
        return ["guard", db or self.site.db, "--rules", "rules.toml", "--record", self.record]

    def once(self, *rules, apply=True, **options):
        """Returns the actions."""
        flags = ["--once", "--json", *(["--apply"] if apply else [])]
        process = self.caravan.start(*self.arguments(rules, **options), *flags)
        stdout, stderr = process.communicate(timeout=120)
        assert process.returncode in (0, 3), stderr
        actions = json.loads(stdout)["actions"]
        assert process.returncode == (3 if actions else 0)
        return actions

    def start(self, *rules, **options):
        arguments = self.arguments(rules, **options)
        process = self.caravan.start(*arguments, "--apply", "--every", "100ms")
        assert any("watching" in line for line in process.stderr)
        return process

    def recorded(self):
        return [json.loads(line) for line in self.record.read_text().splitlines()]


@pytest.fixture
def guard(caravan, site):
    return Guard(caravan, site)


def deeds(actions):
    return [(action["pid"], action["action"], action["outcome"]) for action in actions]


def test_only_reports_until_it_is_told_to_apply(site, guard):
    client = site.client(application_name="bi").start("SELECT pg_sleep(600), 'hunter2'")
    idle = site.client("BEGIN")
    rule = 'name = "slow"\nrun_time = "1ms"\naction = "cancel"'
    assert guard.once('run_time = "1h"\naction = "cancel"') == []
    assert deeds(guard.once(rule, apply=False)) == [(client.pid, "cancel", "reported")]
    assert client.state() == "active"

    [action] = guard.once(rule)
    message = client.error()
    assert "canceling" in message
    assert site.kind != "greenplum" or "caravan guard, slow: it has run for" in message
    assert (client.state(), idle.state()) == ("idle", "idle in transaction")
    assert action["reason"].startswith("has run for ")
    assert action.items() >= {"rule": "slow", "outcome": "done", "application": "bi"}.items()
    assert action["query"] == "SELECT pg_sleep(?), ?"
    assert guard.recorded()[1:] == [action]


def test_terminates_a_session_idle_in_a_transaction(site, guard):
    idle = site.client("BEGIN", "SELECT 1")
    others = [site.client("SELECT 1"), site.client("BEGIN").start(SLEEP)]
    actions = guard.once('idle_in_transaction = "1ms"\naction = "terminate"')
    assert deeds(actions) == [(idle.pid, "terminate", "done")]
    wait_until(lambda: idle.state() is None)
    assert [client.state() for client in others] == ["idle", "active"]


def test_ends_only_the_head_of_a_lock_chain(site, guard):
    site.table("t", rows(10))
    head = site.client("BEGIN", "SELECT count(*) FROM t")
    waiters = []
    for sql in ("TRUNCATE t", "SELECT count(*) FROM t"):
        waiters.append(site.client().start(sql))
        site.wait_for_waiters(len(waiters))
    assert guard.once('blocking = "1h"\naction = "terminate"') == []
    [action] = guard.once('blocking = "1ms"\naction = "cancel"')
    assert (action["outcome"], "only terminate" in action["error"]) == ("failed", True)
    actions = guard.once('blocking = "1ms"\naction = "terminate"')
    assert deeds(actions) == [(head.pid, "terminate", "done")]
    assert [waiter.error() for waiter in waiters] == ["", ""]


def test_follows_a_wait_for_a_row(site, guard):
    site.table("t", rows(10))
    head = site.client("BEGIN", "UPDATE t SET note = 'a' WHERE id = 1")
    process = guard.start('blocking = "300ms"\naction = "terminate"')
    assert site.client().start("UPDATE t SET note = 'b' WHERE id = 1").error() == ""
    assert deeds(wait_until(guard.recorded)) == [(head.pid, "terminate", "done")]
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    assert f"rule 1: terminated: session {head.pid} of postgres" in process.stdout.read()


def test_counts_only_the_wait_and_not_the_work_before_it(site, guard):
    site.db.run("CREATE TABLE local (id int)")
    site.cleanup.callback(site.db.run, "DROP TABLE local")
    site.client("BEGIN", "LOCK local")
    site.client("BEGIN").start("SELECT pg_sleep(1); LOCK local")
    site.wait_for_waiters(1)
    [action] = guard.once('blocking = "0"\naction = "log"')
    waited = float(action["reason"].split()[6].removesuffix("s,"))
    longest = (
        "SELECT max(clock_timestamp() - query_start) FROM pg_stat_activity WHERE query ~ 'LOCK'"
    )
    assert waited <= site.db.value(longest).total_seconds() - 0.9


def test_leaves_waits_that_are_meant(site, guard):
    site.client("SELECT pg_advisory_lock(1)")
    site.client().start("SELECT pg_advisory_lock(1)")
    site.wait_for_waiters(1)
    assert guard.once('blocking = "0"\naction = "terminate"') == []


def test_takes_no_view_and_no_blocked_query_for_an_export(site, guard):
    site.table("t", rows(1))
    site.db.run("CREATE VIEW slow AS SELECT pg_sleep(600)::text")
    site.cleanup.callback(site.db.run, "DROP VIEW slow")
    site.client().start("SELECT * FROM slow")
    site.client("BEGIN", "TRUNCATE t")
    site.client().start("SELECT * FROM t")
    site.wait_for_waiters(1)
    assert guard.once('export_time = "0"\naction = "cancel"') == []


def test_stops_a_query_that_spills(site, guard):
    client = site.spiller()
    innocent = site.client().start(SLEEP)
    by_files = 'spill_files = 0\naction = "log"'
    assert deeds(wait_until(lambda: guard.once(by_files))) == [(client.pid, "log", "reported")]
    too_high = ['spill_files = 9999\naction = "cancel"', 'spill_bytes = "1GiB"\naction = "cancel"']
    assert guard.once(*too_high) == []
    actions = wait_until(lambda: guard.once('spill_bytes = "100KiB"\naction = "cancel"'))
    assert deeds(actions) == [(client.pid, "cancel", "done")]
    assert "canceling" in client.error()
    assert innocent.state() == "active"


@pytest.mark.parametrize("sql", ["COPY {} TO STDOUT", "SELECT * FROM public.{}"])
def test_stops_a_long_export(site, guard, sql):
    client = site.exporter(sql=sql)
    site.client().start("COPY exported FROM STDIN")
    site.client().start(f"{SLEEP}, 'COPY exported TO STDOUT'")
    actions = guard.once('export_time = "1ms"\naction = "terminate"')
    assert deeds(actions) == [(client.pid, "terminate", "done")]
    client.connection.close()  # Greenplum 6 heeds no signal while it waits for a client.
    wait_until(lambda: client.state() is None)


def test_caps_each_roles_queries_and_cancels_the_newest(site, guard):
    (_, as_first), (_, as_second) = site.role(), site.role()
    clients = [site.client(db=db).start(SLEEP) for db in (as_first, as_second) * 2]
    site.client("BEGIN", db=as_first)
    newest = site.client(db=as_first).start(SLEEP)
    actions = guard.once('concurrent_queries = 2\naction = "cancel"')
    assert deeds(actions) == [(newest.pid, "cancel", "done")]
    assert "canceling" in newest.error()
    assert {client.state() for client in clients} == {"active"}


def test_selects_and_exempts(site, guard):
    outer, _ = site.role()
    inner, _ = site.role(f"IN ROLE {outer}")
    name, as_member = site.role(f"IN ROLE {inner}")
    member = site.client(db=as_member, application_name="DBeaver [23]").start(SLEEP).pid
    admin = site.client(application_name="psql").start(SLEEP).pid
    own = site.client(application_name="caravan nightly").start(SLEEP).pid
    site.client(db=site.server.database()).start(SLEEP)
    cases = {
        "": {member, admin},
        f'roles = ["{name}", "absent"]': {member},
        'roles = "role_*"': {member},
        'applications = ["DBeaver [2?]"]': {member},
        'applications = ["caravan*"]': {own},
        f'groups = ["{outer}"]': {member},
        f'roles = ["{name}"]\napplications = ["psql"]': set(),
        f'exempt.groups = ["{outer}"]': {admin},
        'exempt = { roles = ["postgres"], applications = ["DB*"] }': set(),
        'exempt.databases = ["db_*"]': set(),
        'spill_bytes = "1GiB"': set(),
    }
    rules = [f'run_time = "0"\naction = "log"\n{case}' for case in cases]
    actions = guard.once(*rules)
    for number, (case, pids) in enumerate(cases.items(), 1):
        assert {a["pid"] for a in actions if a["rule"] == f"rule {number}"} == pids, case
    actions = guard.once(rules[0], head='[exempt]\nroles = ["postgres"]')
    assert [action["pid"] for action in actions] == [member]


def test_sees_no_system_session(site, caravan, tmp_path):
    client = site.client().start(SLEEP)
    (tmp_path / "all.toml").write_text('[[rule]]\nrun_time = "0"\naction = "terminate"')
    actions = caravan.json("guard", site.db, "--rules", "all.toml", "--once", code=3)["actions"]
    assert [action["pid"] for action in actions] == [client.pid]
