"""caravan doctor and guard on a Greenplum whose resource groups are on."""

# ruff: noqa: F401, F811

from pathlib import Path

import pytest
from doctor_fixtures import SLEEP, apply_fix, doctor, open_site, rows
from guard_anywhere import MOVE, Guard, deeds

from harness.greenplum import greenplum_cluster
from harness.postgres import TEST_SETTINGS, wait_until

BYPASS = "SET gp_resource_group_bypass = on"


@pytest.fixture(scope="module")
def grouped(gphome):
    if not Path("/sys/fs/cgroup/cpu/gpdb").is_dir():
        pytest.skip("this machine has no cgroups for Greenplum")
    settings = {**TEST_SETTINGS, "gp_resource_manager": "group"}
    with greenplum_cluster(gphome, settings=settings) as cluster:
        yield cluster


@pytest.fixture
def site(grouped):
    with open_site("greenplum", grouped, grouped.database()) as opened:
        yield opened


def group(site, name, concurrency):
    """Makes one, and returns the database as a role in it."""
    limits = f"cpu_rate_limit = 10, memory_limit = 10, concurrency = {concurrency}"
    site.db.run(f"CREATE RESOURCE GROUP {name} WITH ({limits})")
    site.cleanup.callback(site.db.run, f"DROP RESOURCE GROUP {name}")
    return site.role(f"RESOURCE GROUP {name}")


def group_of(site, client):
    return site.db.value("SELECT rsgname FROM pg_stat_activity WHERE pid = %s", [client.pid])


def test_finds_a_group_that_is_saturated_or_bypassed(site, doctor):
    name, as_member = group(site, '"Ad hoc"', 1)
    first = site.client(db=as_member).start(SLEEP)
    assert not doctor(site.db, "resource-groups")

    site.client(db=as_member).start(SLEEP)
    site.client(BYPASS, f"ALTER ROLE {name} {BYPASS}")
    site.role()
    full = doctor.until(site.db, "resource-groups", "group Ad hoc")
    assert "1 waiting, and 1 running of 1 allowed" in full["evidence"]
    found = doctor(site.db, "resource-groups")
    assert {name: finding["severity"] for name, finding in found.items()} == {
        "group Ad hoc": "warning",
        "gp_resource_group_bypass": "warning",
        "group default_group": "info",
    }
    apply_fix(site.db, full)
    site.db.run(f"SELECT pg_cancel_backend({first.pid})")  # It holds all of the group's memory.
    first.error()
    first.start(SLEEP)
    apply_fix(site.db, found["gp_resource_group_bypass"])
    assert doctor(site.db, "resource-groups").keys() == {"group default_group"}


def test_every_check_runs(site, doctor):
    site.table("t", rows(20_000))
    assert {check["status"] for check in doctor.statuses(site.db).values()} == {"done"}


def test_moves_a_query_once(site, caravan):
    site.table("t", rows(10))
    site.db.run("GRANT SELECT ON t TO PUBLIC")
    group(site, "slow", 1)
    client = site.client(db=group(site, "quick", 5)[1]).start(f"{SLEEP} FROM t")
    other = site.client(db=site.role()[1]).start(SLEEP)
    guard, rule = Guard(caravan, site), MOVE.format("slow") + '\ngroups = ["quick"]'
    assert deeds(guard.once(rule)) == [(client.pid, "move", "done")]
    wait_until(lambda: group_of(site, client) == "slow")
    assert (client.state(), group_of(site, other)) == ("active", "default_group")
    assert guard.once(rule) == []


def test_a_move_to_a_full_group_fails_and_holds_up_no_other_rule(site, caravan):
    site.client(db=group(site, "slow", 1)[1]).start(SLEEP)
    client = site.client(db=site.role()[1]).start(SLEEP)
    rules = [MOVE.format("slow"), 'run_time = "0"\naction = "log"\ngroups = ["default_group"]']
    actions = Guard(caravan, site).once(*rules)
    assert deeds(actions) == [(client.pid, "move", "failed"), (client.pid, "log", "reported")]
    assert "is full" in actions[0]["error"]
    assert group_of(site, client) == "default_group"


def test_both_work_while_the_administrators_group_is_full(site, doctor, caravan):
    rescuer, hog, waiter = site.client(BYPASS), site.client(), site.client()
    hog.start(SLEEP)
    limit = "ALTER RESOURCE GROUP admin_group SET CONCURRENCY {}"
    rescuer.connection.execute(limit.format(1))
    site.cleanup.callback(rescuer.connection.execute, limit.format(10))
    waiter.connection.pgconn.send_query(b"SELECT 1")

    assert doctor.until(site.db, "resource-groups", "group admin_group")["severity"] == "warning"
    checks = doctor.statuses(site.db, "--timeout", "5s")
    # A copy would wait too.
    assert [name for name, check in checks.items() if check["status"] != "done"] == ["routes"]
    actions = Guard(caravan, site).once('run_time = "0"\naction = "cancel"')
    assert (hog.pid, "cancel", "done") in deeds(actions)
