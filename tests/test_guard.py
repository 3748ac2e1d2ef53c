"""caravan guard on PostgreSQL."""

# ruff: noqa: F811

import signal
import subprocess

import pytest
from doctor_fixtures import SLEEP, patient, rows, site  # noqa: F401
from guard_anywhere import *  # noqa: F403
from guard_anywhere import deeds, guard  # noqa: F401

from harness.postgres import environment_bin, wait_until

CANCEL_ALL = 'run_time = "0"\naction = "cancel"'


@pytest.mark.parametrize(
    ("rule", "before", "after"),
    [
        ('run_time = "0"', "SELECT pg_advisory_lock(1)", SLEEP),
        ('run_time = "0"', "SELECT pg_advisory_lock(1)", None),
        ('idle_in_transaction = "0"', None, "SELECT 1"),
    ],
    ids=["next query", "no query", "next pause"],
)
def test_spares_a_session_that_moves_on_between_the_look_and_the_act(
    site, guard, caravan, rule, before, after
):
    gate = site.client("SELECT pg_advisory_lock(1)")
    client = site.client("BEGIN")
    if before:
        client.start(before)
    # Guard reads the groups after the sessions, and this holds it up there.
    site.db.run(
        "CREATE TABLE gate AS SELECT false AS open; SET allow_system_table_mods = on;"
        " ALTER FUNCTION pg_get_userbyid RENAME TO quick;"
        " CREATE FUNCTION pg_catalog.pg_get_userbyid(oid) RETURNS name LANGUAGE plpgsql AS"
        " 'BEGIN WHILE NOT (TABLE public.gate) LOOP PERFORM pg_sleep(0.02); END LOOP;"
        " RETURN quick($1); END'"
    )
    arguments = guard.arguments([f'{rule}\naction = "terminate"\ngroups = ["postgres"]'])
    process = caravan.start(*arguments, "--once", "--apply")
    held = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    wait_until(lambda: site.db.value(held))

    gate.connection.execute("SELECT pg_advisory_unlock(1)")
    assert client.error() == ""
    if after == SLEEP:
        client.start(after)
    elif after:
        client.connection.execute(after)
    site.db.run("UPDATE gate SET open = true")
    assert process.wait(60) == 3
    assert (client.pid, "terminate", "gone") in deeds(guard.recorded())
    assert client.state() is not None


def test_never_touches_replication(site, caravan, tmp_path):
    receiver = subprocess.Popen(
        [
            *(
                environment_bin() / "pg_recvlogical",
                "-d",
                site.db.url,
                "-S",
                "s",
                "-f",
                "/dev/null",
            ),
            *("--create-slot", "--start", "--no-loop", "-P", "test_decoding"),
        ]
    )
    site.cleanup.callback(receiver.wait)
    site.cleanup.callback(receiver.kill)
    wait_until(lambda: site.db.rows("SELECT FROM pg_stat_replication WHERE state = 'streaming'"))
    assert site.db.rows("SELECT FROM pg_stat_activity WHERE query ^@ 'START' AND state = 'active'")
    (tmp_path / "all.toml").write_text('[[rule]]\nrun_time = "0"\naction = "terminate"')
    assert caravan.json("guard", site.db, "--rules", "all.toml", "--once", "--apply")["done"] == 0
    assert receiver.poll() is None


def test_takes_the_harshest_action_and_still_logs(site, guard):
    client = site.client().start(SLEEP)
    rules = [f'run_time = "0"\naction = "{action}"' for action in ("log", "cancel", "terminate")]
    assert deeds(guard.once(*rules)) == [
        (client.pid, "terminate", "done"),
        (client.pid, "log", "reported"),
    ]


def test_reports_each_query_once_and_outlives_a_restart(site, guard):
    process = guard.start('run_time = "0"\naction = "log"\napplications = ["bi"]')
    site.client(application_name="bi").start(SLEEP)
    wait_until(guard.recorded)
    site.client(application_name="bi").start(SLEEP)
    wait_until(lambda: len(guard.recorded()) > 1)
    site.server.restart()
    site.client(application_name="bi").start(SLEEP)
    wait_until(lambda: len(guard.recorded()) > 2)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    assert len({action["pid"] for action in guard.recorded()}) == len(guard.recorded()) == 3
    assert "every rule is in force again" in process.stderr.read()


def test_times_any_other_query_as_an_export_only_from_when_it_sends(site, guard):
    client = site.exporter(sql="SELECT * FROM {} WHERE id > 0")
    waits = "SELECT FROM pg_stat_activity WHERE wait_event = 'ClientWrite'"
    wait_until(lambda: site.db.rows(waits))
    rule = 'export_time = "1ms"\naction = "terminate"'
    assert guard.once(rule) == []
    guard.start(rule)
    assert deeds(wait_until(guard.recorded)) == [(client.pid, "terminate", "done")]


def test_does_not_blame_a_query_for_an_earlier_cursors_files(site, guard):
    held = f"DECLARE c CURSOR WITH HOLD FOR {rows(20_000)}"
    site.client("SET work_mem = '64kB'", held).start(SLEEP)
    assert site.db.rows("SELECT FROM pg_ls_tmpdir()")
    assert guard.once('spill_files = 0\naction = "cancel"') == []


def test_says_so_if_a_cancel_has_no_effect(site, guard):
    sending = site.exporter()
    stubborn = site.client().start(
        "DO $$BEGIN PERFORM pg_sleep(600);"
        " EXCEPTION WHEN query_canceled THEN PERFORM pg_sleep(600); END$$"
    )
    waits = "SELECT count(*) FROM pg_stat_activity WHERE wait_event IN ('ClientWrite', 'PgSleep')"
    wait_until(lambda: site.db.value(waits) == 2)
    guard.start(CANCEL_ALL)
    wait_until(lambda: len(guard.recorded()) == 3)
    assert deeds(guard.recorded()) == [
        (sending.pid, "cancel", "failed"),
        (stubborn.pid, "cancel", "done"),
        (stubborn.pid, "cancel", "failed"),
    ]


def test_refuses_a_rule_on_files_that_the_role_cannot_list(site, guard, caravan):
    _, as_reader = site.role("IN ROLE pg_read_all_stats")
    arguments = guard.arguments(['spill_files = 0\naction = "log"'], as_reader)
    assert "cannot list temporary files" in caravan(*arguments, code=1).stderr


def test_needs_a_role_that_can_see_and_signal(site, guard, caravan):
    name, as_guard = site.role()
    _, as_analyst = site.role()
    analyst, admin = site.client(db=as_analyst).start(SLEEP), site.client().start(SLEEP)
    for needed in ("pg_monitor", "pg_signal_backend"):
        refusal = caravan(*guard.arguments([CANCEL_ALL], as_guard), "--apply", code=1).stderr
        assert f'GRANT {needed} TO "{name}";' in refusal
        site.db.run(f"GRANT {needed} TO {name}")
    actions = guard.once(CANCEL_ALL, db=as_guard)
    assert deeds(actions) == [(analyst.pid, "cancel", "done"), (admin.pid, "cancel", "failed")]
    assert "permission denied" in actions[1]["error"]


def test_does_not_act_off_the_record(site, guard, caravan):
    clients = [site.client().start(SLEEP) for _ in range(2)]
    arguments = [*guard.arguments([CANCEL_ALL])[:-1], "absent/record.jsonl", "--apply"]
    assert "cannot write absent/record.jsonl" in caravan(*arguments, code=1).stderr
    assert [client.state() for client in clients] == ["active", "active"]
    arguments[-2] = "/dev/full"
    outcome = caravan(*arguments, code=1)
    assert "No space left" in outcome.stderr
    assert f"cancelled: session {clients[0].pid}" in outcome.stdout
    assert clients[1].state() == "active"


def test_mentions_a_name_that_does_not_exist(site, guard, caravan):
    arguments = guard.arguments([CANCEL_ALL], head='[exempt]\nroles = ["elt", "e*"]')
    log = caravan(*arguments, "--once").stderr
    assert 'the role "elt", which does not exist' in log
    assert "e*" not in log
    assert '"elt"' in caravan(*arguments, "--apply", code=2).stderr


def test_reads_rules_as_windows_saves_them(site, caravan, tmp_path):
    site.client().start(SLEEP)
    (tmp_path / "r.toml").write_bytes(b'\xef\xbb\xbf[[rule]]\r\nrun_time = "0"\r\naction = "log"')
    assert caravan.json("guard", site.db, "--rules", "r.toml", "--once", code=3)["breaches"] == 1


def test_refuses_rules_that_it_does_not_understand(patient, caravan, tmp_path):
    rule = '[[rule]]\naction = "cancel"\n'
    timed = rule + 'run_time = "1h"\n'
    cases = {
        "": "r.toml has no rule",
        "[[rule": "r.toml, line 1:",
        "[rule]\nrun_time = '1h'": "line 1: each rule starts with [[rule]]",
        "[[rules]]": 'unknown key "rules"',
        rule: "line 1: the rule has no limit",
        '[[rule]]\nrun_time = "1h"': "the rule has no action",
        '[[rule]]\nrun_time = "1h"\naction = "kill"': 'line 3: "kill" is not an action',
        rule + "run_time = 60": "line 3: run_time needs a unit",
        rule + 'run_time = "soon"': 'line 3: "soon" is not a length of time',
        rule + "spill_files = -1": "spill_files needs a whole number",
        rule + 'spill_bytes = "500"': "spill_bytes needs a unit",
        rule + "spill_bytes = 500": "spill_bytes needs a unit",
        rule + 'idle_in_transaction = "1m"': "an idle session has no query to cancel",
        timed + 'role = ["etl"]': 'line 4: unknown key "role"',
        timed + "roles = []": "roles is empty",
        timed + "roles = [1]": "roles needs a text",
        timed + '[exempt]\nusers = ["etl"]': 'line 5: unknown key "users"',
        timed + 'exempt = ["etl"]': "exempt is not a table",
        timed + 'move_to = "slow"': "go together",
        (timed + 'name = "a"\n') * 2: 'line 5: another rule is called "a"',
        timed.replace("cancel", "move") + 'move_to = "g"': "PostgreSQL has no resource groups",
    }
    for text, message in cases.items():
        (tmp_path / "r.toml").write_text(text)
        refusal = caravan("guard", patient.database(), "--rules", "r.toml", "--once", code=2)
        assert message in refusal.stderr, text
    assert "no file absent" in caravan("guard", "dbname=x", "--rules", "absent", code=2).stderr
