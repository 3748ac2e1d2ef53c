"""caravan guard on Greenplum and Citus."""

# ruff: noqa: F401, F811

from doctor_fixtures import SLEEP, rows
from doctor_sites import citus_site, gp_site, shared_citus_db, shared_gp_db, site
from guard_anywhere import *  # noqa: F403
from guard_anywhere import MOVE, Guard, deeds

from harness.postgres import wait_until


def test_cannot_move_a_query_without_resource_groups(gp_site, caravan):
    guard = Guard(caravan, gp_site)
    client = gp_site.client().start(SLEEP)
    refusal = caravan(*guard.arguments([MOVE.format("absent")]), code=2).stderr
    assert 'there is no resource group "absent"' in refusal
    [action] = guard.once(MOVE.format("default_group"))
    assert (action["outcome"], action["error"]) == ("failed", "resource group is not enabled")
    assert client.state() == "active"


def test_selects_by_resource_queue(gp_site, caravan):
    gp_site.db.run("CREATE RESOURCE QUEUE adhoc WITH (ACTIVE_STATEMENTS = 5)")
    gp_site.cleanup.callback(gp_site.db.run, "DROP RESOURCE QUEUE adhoc")
    queued = gp_site.client(db=gp_site.role("RESOURCE QUEUE adhoc")[1]).start(SLEEP)
    gp_site.client(db=gp_site.role()[1]).start(SLEEP)
    actions = Guard(caravan, gp_site).once('run_time = "0"\naction = "cancel"\ngroups = ["adhoc"]')
    assert deeds(actions) == [(queued.pid, "cancel", "done")]


def test_spares_an_export_by_the_segments(gp_site, caravan):
    gp_site.table("t", rows(10))
    gp_site.client().start(
        "COPY (SELECT pg_sleep(600)::text, id FROM t) TO PROGRAM 'cat # <SEGID>' ON SEGMENT"
    )
    assert Guard(caravan, gp_site).once('export_time = "0"\naction = "cancel"') == []


def test_counts_and_cancels_the_clients_of_workers_but_not_citus_own(citus_site, caravan):
    citus_site.table("t", rows(100))
    first = citus_site.client().start("SELECT pg_sleep(600) FROM t")
    worker = citus_site.server.on_workers(citus_site.db)[0]
    wait_until(lambda: worker.rows("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    second = citus_site.client(db=worker).start(SLEEP)
    actions = Guard(caravan, citus_site).once('concurrent_queries = 1\naction = "cancel"')
    assert deeds(actions) == [(second.pid, "cancel", "done")]
    assert actions[0]["node"] == f"worker 127.0.0.1:{citus_site.server.workers[0].port}"
    assert "canceling" in second.error()
    assert first.state() == "active"

    # From a database that knows nothing of Citus, its sessions look like any client's.
    outside = citus_site.server.workers[0].database()
    assert Guard(caravan, citus_site).once('run_time = "0"\naction = "cancel"', db=outside) == []


def test_sees_a_database_without_citus(citus_site, caravan, tmp_path):
    client = citus_site.client(db=citus_site.server.database()).start(SLEEP)
    (tmp_path / "r.toml").write_text('[[rule]]\nrun_time = "0"\naction = "log"')
    actions = caravan.json("guard", citus_site.db, "--rules", "r.toml", "--once", code=3)["actions"]
    assert [action["pid"] for action in actions] == [client.pid]
