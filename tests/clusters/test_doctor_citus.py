"""caravan doctor's checks for Citus alone."""

# ruff: noqa: F401, F811

from doctor_fixtures import AWKWARD, apply_fix, doctor, rows, warnings
from doctor_sites import citus_site, shared_citus_db

from harness.citus import citus_bin, citus_cluster
from harness.postgres import TEST_SETTINGS, wait_until


def node(citus_site, number):
    return f"worker 127.0.0.1:{citus_site.server.workers[number].port}"


def test_finds_uneven_nodes(citus_site, doctor):
    citus_site.table("t", rows(40_000))
    assert not doctor(citus_site.db, "uneven-nodes")
    source, target = (worker.port for worker in citus_site.server.workers)
    citus_site.db.run(
        f"SELECT citus_move_shard_placement(min(shardid), '127.0.0.1', {source}, '127.0.0.1',"
        f" {target}, 'block_writes') FROM pg_dist_shard_placement WHERE nodeport = {source}"
    )
    finding = doctor(citus_site.db, "uneven-nodes")[node(citus_site, 1)]
    assert "1.5" in finding["evidence"] or "1.4" in finding["evidence"]
    assert finding["fix"] == f"caravan rebalance {citus_site.db}"
    assert not doctor(citus_site.db, "skew")


def test_finds_a_large_tenant(citus_site, doctor):
    db = citus_site.db
    tenant = "CASE WHEN g % 10 > 0 THEN 'o''brien' ELSE g::text END AS tenant, g AS id"
    citus_site.table("t", rows(20_000, tenant), key="tenant")
    db.run("ANALYZE t")
    finding = doctor(db, "hot-tenant")["tenant o'brien of public.t"]
    assert finding["severity"] == "warning"
    # As the fix has it, but without the wait for replication.
    db.run(finding["fix"].replace("'CASCADE'", "'CASCADE', 'block_writes'"))
    db.run("ANALYZE t")
    assert not doctor(db, "hot-tenant")
    assert not doctor(db, "skew")
    untracked = doctor.statuses(db, "--only", "hot-tenant")["hot-tenant"]
    assert untracked["reason"] == "the queries of each tenant are not counted"


def test_finds_shards_that_cannot_move_online(citus_site, doctor):
    for name in ("keyed", AWKWARD, "unlogged"):
        citus_site.table(name, rows(1))
    for sql in (
        "keyed ADD PRIMARY KEY (id)",
        "unlogged ADD PRIMARY KEY (id)",
        "unlogged SET UNLOGGED",
    ):
        citus_site.db.run(f"ALTER TABLE {sql}")
    found = doctor(citus_site.db, "unmovable-shards")
    assert found.keys() == {f"public.{AWKWARD}", "public.unlogged"}
    for finding in found.values():
        apply_fix(citus_site.db, finding)
    assert not doctor(citus_site.db, "unmovable-shards")


def test_finds_tables_to_colocate_or_to_make_reference_tables(citus_site, doctor):
    db = citus_site.db
    citus_site.table("orders", rows(20_000, "g AS id, 1 AS country_id, 1 AS o_shopkey"))
    citus_site.table("lines", rows(100, "g AS order_id"), key="order_id")
    citus_site.table("countries", rows(10))
    citus_site.table("unrelated", rows(10))
    citus_site.cleanup.callback(db.run, "DROP TABLE shop")
    db.run("CREATE TABLE shop (s_shopkey int PRIMARY KEY); INSERT INTO shop VALUES (1)")
    assert not doctor(db, "colocation")
    db.run("SELECT update_distributed_table_colocation('lines', colocate_with => 'none')")
    for check, tables in {
        "colocation": {"public.lines"},
        "reference-table": {"public.countries", "public.shop"},
    }.items():
        found = doctor(db, check)
        assert found.keys() == tables
        for finding in found.values():
            apply_fix(db, finding)
        assert not doctor(db, check)


def test_finds_bloat_in_a_workers_catalog(citus_site, doctor):
    worker = citus_site.server.on_workers(citus_site.db)[1]
    columns = ", ".join(f"c{n} int" for n in range(1000))

    def plant_and_look():
        worker.run(f"CREATE TEMP TABLE churn ({columns}); DROP TABLE churn;" * 10)
        return doctor(citus_site.db, "catalog-bloat").get("pg_catalog.pg_attribute")

    assert node(citus_site, 1) in wait_until(plant_and_look)["fix"]


def test_finds_what_is_forgotten_on_a_worker(citus_site, doctor):
    worker = citus_site.server.on_workers(citus_site.db)[0]
    citus_site.table("t", rows(20_000))
    shard = worker.value(
        "SELECT shard_name(logicalrelid, min(shardid)) FROM pg_dist_shard JOIN pg_dist_placement"
        " USING (shardid) JOIN pg_dist_local_group USING (groupid) GROUP BY logicalrelid"
    )
    locker = ["SET citus.enable_manual_changes_to_shards = on", "BEGIN", f"LOCK {shard}"]
    citus_site.client(*locker, "PREPARE TRANSACTION 'lost'", db=worker)
    finding = doctor(citus_site.db, "prepared-transaction", "--idle-for", "1ms")["lost"]
    skew = doctor.statuses(citus_site.db, "--only", "skew")["skew"]
    worker.run("ROLLBACK PREPARED 'lost'")
    assert node(citus_site, 0) in finding["evidence"]
    assert (skew["status"], "public.t" in skew["reason"]) == ("partial", True)

    client = citus_site.client("BEGIN", db=worker)
    found = doctor(citus_site.db, "idle-in-transaction", "--idle-for", "0")
    assert list(found) == [f"session {client.pid} on {node(citus_site, 0)}"]


def test_follows_a_cluster_from_health_to_a_lost_worker(citus, doctor):
    settings = {**TEST_SETTINGS, "citus.stat_tenants_track": "all", "wal_level": "replica"}
    settings["citus.stat_tenants_period"] = 3600
    with citus_cluster(citus_bin(), settings=settings) as cluster:
        db = cluster.database()
        for server in (cluster, *cluster.workers):
            server.database().run("CREATE EXTENSION citus")
        db.run(f"SELECT citus_set_coordinator_host('127.0.0.1', {cluster.port})")
        for worker in cluster.workers:
            db.run(f"SELECT citus_add_node('127.0.0.1', {worker.port})")
        for name, place in {
            "t": "distributed_table('t', 'id')",
            "r": "reference_table('r')",
        }.items():
            db.run(f"CREATE TABLE {name} (id int PRIMARY KEY, note text)")
            db.run(f"SELECT create_{place}")
            db.run(f"INSERT INTO {name} {rows(30_000)}")
            db.run(f"ANALYZE {name}")
        report = doctor.report(db)
        # A busy test machine really does have slow workers.
        assert [f for f in warnings(report) if f["check"] != "slow-node"] == []
        assert {check["status"] for check in report["checks"]} == {"done"}
        assert not [f for f in report["findings"] if "r_1" in f["object"]]
        assert "wal_level" in doctor(db, "unmovable-shards")

        with db.connect() as session:
            for tenant in [*range(20), *[7] * 150]:
                session.execute(f"SELECT * FROM t WHERE id = {tenant}", prepare=False)
        found = doctor(db, "hot-tenant")
        assert list(found) == ["tenant 7 of public.t"]

        lost = f"worker 127.0.0.1:{cluster.workers[1].port}"
        cluster.workers[1].stop(crash=True)
        report = doctor.report(db, "--skip", "hot-tenant")
        assert [(f["object"], f["severity"]) for f in warnings(report)] == [(lost, "critical")]
        checks = {check["check"]: check for check in report["checks"]}
        for name in ("skew", "inactive-slot", "uneven-nodes", "idle-in-transaction"):
            assert lost in checks[name]["reason"]
        assert "does not work" in doctor(db, "routes")["shards"]["evidence"]

        cluster.workers[1].start()
        port = cluster.workers[1].port
        for column, evidence in (("metadatasynced", "out of date"), ("isactive", "is disabled")):
            db.run(f"UPDATE pg_dist_node SET {column} = false WHERE nodeport = {port}")
            assert evidence in doctor(db, "workers")[lost]["evidence"]
