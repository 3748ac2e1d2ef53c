"""caravan doctor on both kinds of cluster."""

# ruff: noqa: F401, F811

from doctor_anywhere import *  # noqa: F403
from doctor_fixtures import AWKWARD, apply_fix, doctor, rows, throttled
from doctor_sites import citus_site, gp_site, shared_citus_db, shared_gp_db, site

from harness.postgres import Database, wait_until


def test_finds_skew_and_suggests_a_key(site, doctor):
    site.table("even", rows(40_000))
    site.table(AWKWARD, rows(40_000, "g % 7 AS few, g AS id, 1 AS region"), key="region")
    name = f"public.{AWKWARD}"
    found = doctor(site.db, "skew")
    assert list(found) == [name]
    assert found[name]["severity"] == "warning"
    assert f"{2 if site.kind == 'greenplum' else 4}.0 times the mean" in found[name]["evidence"]

    site.db.run(f"ANALYZE {AWKWARD}")
    site.db.run("ANALYZE even")
    found = doctor(site.db, "distribution-key")
    assert list(found) == [name]
    assert "its key (region) has" in found[name]["evidence"]
    assert "1 value" in found[name]["evidence"]
    assert " id would spread it evenly" in found[name]["evidence"]
    assert doctor(site.db, "skew")[name]["fix"] == found[name]["fix"]
    apply_fix(site.db, found[name])
    assert not doctor(site.db, "skew")


def test_finds_the_slow_node(site, doctor):
    if site.kind == "greenplum":
        name, postmaster = "segment 1", site.server.primaries[1].pid
    else:
        worker = site.server.workers[1]
        name = f"worker 127.0.0.1:{worker.port}"
        postmaster = int((worker.data / "postmaster.pid").read_text().split()[0])
    with throttled(postmaster):
        finding = doctor.until(site.db, "slow-node", name)
    assert finding["severity"] == "warning"
    assert "times as long as the others" in finding["evidence"]


def test_finds_slots_and_wraparound_on_the_other_nodes(site, doctor):
    if site.kind == "greenplum":
        name, url = "segment 0", site.server.primaries[0].utility_database().url
        node = Database(url + "%20-c%20allow_system_table_mods%3Don")
    else:
        name = f"worker 127.0.0.1:{site.server.workers[0].port}"
        node = site.server.workers[0].database()
    node.run("SELECT pg_create_physical_replication_slot('forgotten')")
    finding = doctor(site.db, "inactive-slot")["forgotten"]
    assert f"slot on {name}" in finding["evidence"]
    apply_fix(node, finding)
    assert not doctor(site.db, "inactive-slot")

    # Autovacuum would soon mend it.
    frozen = node.value("SELECT datfrozenxid::text FROM pg_database WHERE datname = 'template0'")
    update = "UPDATE pg_database SET datfrozenxid = '{}' WHERE datname = 'template0'"
    site.cleanup.callback(node.run, update.format(frozen))

    def plant_and_look():
        node.run(update.format(2**32 - 600_000_000))
        return doctor(site.db, "wraparound").get("database template0")

    assert f"ID on {name} is 600," in wait_until(plant_and_look)["evidence"]
