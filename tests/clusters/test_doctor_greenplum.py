"""caravan doctor's checks for Greenplum alone."""

# ruff: noqa: F401, F811

import os
import signal

import pytest
from doctor_fixtures import AWKWARD, SLEEP, apply_fix, doctor, open_site, rows, throttled, warnings
from doctor_sites import gp_site, shared_gp_db

from harness.greenplum import greenplum_cluster
from harness.postgres import TEST_SETTINGS, server_folder, wait_until
from harness.proxy import proxy_to

COLUMNAR = "WITH (appendonly = true, orientation = column)"
LIMITS = {"gp_workfile_limit_per_query": "1GB", "gp_workfile_limit_per_segment": "4MB"}


def test_finds_keys_with_nulls_or_one_common_value(gp_site, doctor):
    db = gp_site.db
    gp_site.table("nulls", rows(30_000, "CASE WHEN g % 2 = 0 THEN g END AS id, g AS serial"))
    gp_site.table("common", rows(30_000, "greatest(g, 15000) AS id, g AS serial"))
    gp_site.table("keyed", rows(30_000, "g % 2 AS id, g / 2 AS line, g AS serial"))
    gp_site.table("flat", "SELECT 1 AS id, repeat('x', 99) FROM generate_series(1, 30000)")
    gp_site.table("paired", rows(30_000, "g % 2 AS a, g AS b"), key="a, b")
    db.run("ALTER TABLE keyed ADD PRIMARY KEY (id, line)")
    db.run("ANALYZE nulls; ANALYZE common; ANALYZE keyed; ANALYZE flat; ANALYZE paired")
    found = doctor(db, "distribution-key")
    expected = {
        "public.nulls": ("is NULL in ", 'BY ("serial");'),
        "public.common": ("has one value in ", 'BY ("serial");'),
        "public.keyed": ("has only 2 values for 2 segments", 'BY ("line");'),
        "public.flat": ("has only 1 value", "RANDOMLY;"),
    }
    assert found.keys() == expected.keys()
    for name, (evidence, fix) in expected.items():
        assert evidence in found[name]["evidence"]
        assert found[name]["fix"].endswith(fix)
        apply_fix(db, found[name])
    assert not doctor(db, "distribution-key")
    assert not doctor(db, "skew")


def test_does_not_judge_a_table_that_is_just_a_page_on_each_segment(gp_site, doctor):
    gp_site.table("small", rows(15))
    assert not doctor(gp_site.db, "missing-statistics", "--min-size", "64KiB")
    gp_site.db.run("ANALYZE small")
    assert not doctor(gp_site.db, "distribution-key", "--min-size", "64KiB")


def test_sums_the_skew_of_partitions_and_knows_an_unexpanded_table(gp_site, doctor):
    db = gp_site.db
    gp_site.cleanup.callback(db.run, "DROP TABLE IF EXISTS parted, narrow, copied")
    db.run(
        f"CREATE TABLE parted (id int, day int, note text) {COLUMNAR} DISTRIBUTED BY (id)"
        " PARTITION BY RANGE (day) (START (0) END (8) EVERY (1));"
        f" INSERT INTO parted {rows(40_000, '1, g % 8')};"
        f" CREATE TABLE copied AS {rows(30_000)} DISTRIBUTED REPLICATED;"
        " CREATE EXTENSION gp_debug_numsegments"
    )
    with db.connect() as session:
        session.execute("SELECT gp_debug_set_create_table_default_numsegments(1)")
        session.execute(f"CREATE TABLE narrow AS {rows(30_000)} DISTRIBUTED BY (id)")
    found = doctor(db, "skew")
    assert found.keys() == {"public.parted", "public.narrow"}
    assert "just 1 of the 2 segments" in found["public.narrow"]["evidence"]
    apply_fix(db, found["public.narrow"])
    assert doctor(db, "skew").keys() == {"public.parted"}


@pytest.mark.parametrize("storage", [COLUMNAR, "WITH (appendonly = true)"])
def test_finds_append_optimized_bloat(gp_site, doctor, storage):
    gp_site.table(AWKWARD, rows(40_000), options=storage)
    assert not doctor(gp_site.db, "append-optimized-bloat")
    gp_site.db.run(f"DELETE FROM {AWKWARD} WHERE id % 2 = 0")
    finding = doctor(gp_site.db, "append-optimized-bloat")[f"public.{AWKWARD}"]
    assert finding["evidence"].startswith("50% of its rows")
    apply_fix(gp_site.db, finding)
    assert not doctor(gp_site.db, "append-optimized-bloat")


def test_finds_catalog_bloat(gp_db, doctor):
    columns = ", ".join(f"c{n} int" for n in range(1000))
    gp_db.run(f"CREATE TEMP TABLE churn ({columns}); DROP TABLE churn;" * 25)
    assert (
        "dead rows" in doctor.until(gp_db, "catalog-bloat", "pg_catalog.pg_attribute")["evidence"]
    )


def test_finds_a_hot_table_on_a_slow_tablespace(gp_site, doctor):
    folder = gp_site.cleanup.enter_context(server_folder())
    gp_site.db.run(f"CREATE TABLESPACE hdd LOCATION '{folder}'")
    gp_site.cleanup.callback(gp_site.db.run, "DROP TABLESPACE hdd")
    for name in ("hot", "cold"):
        gp_site.table(name, rows(15_000), options=f"{COLUMNAR} TABLESPACE hdd")
    gp_site.db.run("SELECT count(*) FROM hot;" * 100)
    doctor.until(gp_site.db, "tablespace", "public.hot")
    assert doctor(gp_site.db, "tablespace", "--fast-tablespace", "hdd").keys() == {"public.cold"}


def test_warns_of_the_spill_limits_that_are_unset(gp_site, doctor):
    found = doctor(gp_site.db, "spill-limits")
    assert {name: f["severity"] for name, f in found.items()} == dict.fromkeys(LIMITS, "warning")
    unlimited = f"{gp_site.db}?options=-c%20gp_workfile_limit_files_per_query%3D0"
    assert "gp_workfile_limit_files_per_query" in doctor(unlimited, "spill-limits")


def test_finds_queues_that_are_saturated_unset_or_bypassed(gp_site, doctor):
    db = gp_site.db
    db.run('CREATE RESOURCE QUEUE "Tight" WITH (ACTIVE_STATEMENTS = 1)')
    db.run("CREATE RESOURCE QUEUE loose WITH (MAX_COST = 1000000)")
    db.run("CREATE RESOURCE QUEUE leaky WITH (ACTIVE_STATEMENTS = 1, MIN_COST = 100)")
    for name in ('"Tight"', "loose", "leaky"):
        gp_site.cleanup.callback(db.run, f"DROP RESOURCE QUEUE {name}")
    _, as_queued = gp_site.role('RESOURCE QUEUE "Tight"')
    gp_site.role()
    admin, as_admin = gp_site.role("SUPERUSER")
    for database in (as_queued, as_queued, as_admin):
        gp_site.client(db=database).start(SLEEP)

    full = doctor.until(db, "resource-queues", "queue Tight")
    assert (full["severity"], "1 waiting, and 1 running" in full["evidence"]) == ("warning", True)
    found = doctor(db, "resource-queues")
    assert "no limit" in found["queue loose"]["evidence"]
    assert "under 100 bypasses" in found["queue leaky"]["evidence"]
    assert "1 statement running" in found[f"role {admin}"]["evidence"]
    assert "queue pg_default" in found
    for name in ("queue Tight", "queue loose", "queue leaky"):
        apply_fix(db, found[name])
    assert {"queue loose", "queue leaky"}.isdisjoint(doctor(db, "resource-queues"))

    db.run('ALTER RESOURCE QUEUE "Tight" WITH (ACTIVE_STATEMENTS = 1)')
    waited = doctor.statuses(as_queued, "--only", "resource-queues", "--timeout", "3s")
    assert waited["resource-queues"]["status"] == "failed"


def test_finds_groups_that_are_off(gp_site, doctor):
    assert not doctor(gp_site.db, "resource-groups")
    gp_site.db.run("CREATE RESOURCE GROUP adhoc WITH (cpu_rate_limit = 5, concurrency = 2)")
    gp_site.cleanup.callback(gp_site.db.run, "DROP RESOURCE GROUP adhoc")
    found = doctor(gp_site.db, "resource-groups")
    assert "these limit nothing: adhoc" in found["gp_resource_manager"]["evidence"]


def test_finds_a_commit_that_stopped_halfway(gp_site, doctor):
    gp_site.table("t", rows(10))
    client = gp_site.client("BEGIN", f"INSERT INTO t {rows(10)}")
    writer = gp_site.db.value(
        "SELECT pid FROM pg_locks WHERE relation = 't'::regclass AND gp_segment_id = 0"
    )
    os.kill(writer, signal.SIGSTOP)
    try:
        client.start("COMMIT")
        found = wait_until(lambda: doctor(gp_site.db, "prepared-transaction", "--idle-for", "1ms"))
        assert not doctor(gp_site.db, "prepared-transaction"), "every commit is prepared briefly"
    finally:
        os.kill(writer, signal.SIGCONT)
    [finding] = found.values()
    assert (finding["severity"], " on segment 1," in finding["evidence"]) == ("warning", True)
    assert "PREPARED" not in finding["fix"], "only the coordinator knows the outcome"
    assert client.error() == ""
    assert not doctor(gp_site.db, "prepared-transaction", "--idle-for", "1ms")


def test_finds_the_slow_host(gphome, doctor):
    with greenplum_cluster(gphome, segments=4) as cluster:
        slow = cluster.primaries[2:]
        for node in slow:
            edit(cluster, node, "hostname = 'tired'")
        with throttled(slow[0].pid), throttled(slow[1].pid):
            finding = doctor.until(cluster.database(), "slow-node", "host tired")
    assert "each of segment 2, segment 3" in finding["evidence"]


def test_tells_which_routes_work_and_why_not(gp_site, doctor):
    def broken(database):
        found = doctor(database, "routes")
        assert len(found) == 4
        return {name: f for name, f in found.items() if "does not work" in f["evidence"]}

    assert not broken(gp_site.db)
    _, as_plain = gp_site.role()
    found = broken(as_plain)
    assert found.keys() == {"gpfdist (export)", "gpfdist (load)", "segments"}
    assert "needs a superuser" in found["segments"]["evidence"]
    apply_fix(gp_site.db, found["gpfdist (load)"])
    assert broken(as_plain).keys() == {"gpfdist (export)", "segments"}


@pytest.fixture(scope="module")
def mirrored(gphome):
    """For the tests below, in their order: the last leaves it in ruins."""
    quick = {"gp_fts_mark_mirror_down_grace_period": 0, "gp_fts_probe_retries": 1}
    settings = {**TEST_SETTINGS, **LIMITS, **quick}
    with greenplum_cluster(gphome, segments=2, mirrors=True, settings=settings) as cluster:
        yield cluster


def test_a_healthy_cluster_gives_no_warning_until_a_segment_fills(mirrored, doctor):
    db = mirrored.database()
    with open_site("greenplum", mirrored, db) as site:
        site.table("heap", rows(40_000))
        site.table("packed", rows(40_000), options=COLUMNAR)
        db.run(f"CREATE TABLE copied AS {rows(20_000)} DISTRIBUTED REPLICATED; ANALYZE")
        report = doctor.report(db)
        # A busy test machine really does have slow segments.
        assert [f for f in warnings(report) if f["check"] != "slow-node"] == []
        assert {check["status"] for check in report["checks"]} == {"done"}

        site.spiller(56_000)
        assert "per_segment" in doctor.until(db, "spill", "segment 0")["evidence"]


def edit(cluster, node, assignment):
    cluster.database().run(
        "SET allow_system_table_mods = on;"
        f" UPDATE gp_segment_configuration SET {assignment} WHERE dbid = {node.dbid}"
    )


def test_tells_grouped_mirrors_from_spread_ones(mirrored, doctor):
    def place(*hosts):
        """Segments are reached by `address`, so `hostname` can be anything."""
        for node, host in zip([*mirrored.primaries, *mirrored.mirrors], hosts, strict=True):
            edit(mirrored, node, f"hostname = '{host}'")
        return doctor(mirrored.database(), "mirrors")

    assert "are grouped" in place("a", "a", "b", "b")["the layout"]["evidence"]
    assert "are spread" in place("a", "a", "b", "c")["the layout"]["evidence"]
    assert "up to 2.00 times as long" in place("a", "b", "b", "a")["host a"]["evidence"]
    found = place("a", "b", "a", "a")
    assert (found["host a"]["severity"], found["host b"]["severity"]) == ("warning", "info")
    assert "would stop the cluster" in found["host a"]["evidence"]
    assert "on one host" in place(*["127.0.0.1"] * 4)["the layout"]["evidence"]


def test_finds_a_segment_that_was_never_moved_back(mirrored, doctor):
    def prefer(primary, mirror):
        for node, role in ((primary, "x"), (mirror, "m"), (primary, "p")):
            edit(mirrored, node, f"preferred_role = '{role}'")

    prefer(mirrored.mirrors[1], mirrored.primaries[1])
    found = doctor(mirrored.database(), "segments")
    prefer(mirrored.primaries[1], mirrored.mirrors[1])
    assert {name: f["fix"] for name, f in found.items()} == {"segment 1": "gprecoverseg -r"}


def test_finds_a_mirror_that_is_catching_up(mirrored, doctor):
    db, primary, mirror = mirrored.database(), mirrored.primaries[0], mirrored.mirrors[0]
    recovery = mirror.data / "recovery.conf"
    direct = recovery.read_text()

    def follow(settings):
        recovery.write_text(settings)
        mirror.start(mirrored.home)

    def wait_for(status, mode):
        def is_so():
            db.run("SELECT gp_request_fts_probe_scan()")
            sql = "SELECT status, mode FROM gp_segment_configuration WHERE dbid = %s"
            return db.rows(sql, [mirror.dbid]) == [(status, mode)]

        wait_until(is_so)

    mirror.stop(signal.SIGINT)
    wait_for("d", "n")
    db.run(f"CREATE TABLE backlog AS {rows(500_000)} DISTRIBUTED BY (id); DROP TABLE backlog")
    with proxy_to(primary.port) as thin_line:
        thin_line.delay = 0.2
        follow(direct.replace(f"port={primary.port}", f"port={thin_line.port}"))
        wait_for("u", "n")
        found = doctor(db, "segments")
        mirror.stop()
    assert {name: f["severity"] for name, f in found.items()} == {"segment 0": "warning"}
    assert "is not in sync" in found["segment 0"]["evidence"]
    follow(direct)
    wait_for("u", "s")
    assert not doctor(db, "segments")


def test_does_not_hang_with_a_segment(gp_site, doctor):
    postmaster = gp_site.server.primaries[0].process
    postmaster.send_signal(signal.SIGSTOP)
    gp_site.cleanup.callback(postmaster.send_signal, signal.SIGCONT)
    found = doctor(gp_site.db, "segments", "--timeout", "3s")
    assert "no answer within" in found["the cluster"]["evidence"]


def test_finds_segments_on_mirrors_and_down(mirrored, doctor):
    db = mirrored.database()
    mirrored.mirrors[1].stop()
    mirrored.fail_over(0)

    def mirror_is_down():
        db.run("SELECT gp_request_fts_probe_scan()")
        return db.value("SELECT count(*) = 2 FROM gp_segment_configuration WHERE status = 'd'")

    wait_until(mirror_is_down)
    found = doctor(db, "segments")
    assert {finding["severity"] for finding in found.values()} == {"critical"}
    assert "runs on its mirror" in found["segment 0"]["evidence"]
    assert "Its mirror on" in found["segment 1"]["evidence"]
    assert doctor(db, "inactive-slot")["internal_wal_replication_slot"]["fix"] == "gprecoverseg -a"

    mirrored.primaries[1].stop()
    report = doctor.report(db)
    assert report["findings"][0]["object"] == "the cluster"
    assert f"{mirrored.primaries[1].port}" in report["findings"][0]["evidence"]
    checks = {check["check"]: check["status"] for check in report["checks"]}
    assert (checks["segments"], checks["skew"]) == ("done", "failed")
