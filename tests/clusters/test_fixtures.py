"""The other tests prove little unless these clusters really spread rows, fail over and move."""

import pytest


def fill(database):
    database.run("CREATE TABLE t AS SELECT generate_series(1, 1000) AS id DISTRIBUTED BY (id)")


@pytest.mark.parametrize(("fixture", "segments"), [("gp_db", 2), ("gp3_db", 3)])
def test_greenplum_spreads_rows_over_all_segments(request, fixture, segments):
    database = request.getfixturevalue(fixture)
    fill(database)
    assert database.value("SELECT count(DISTINCT gp_segment_id) FROM t") == segments
    # Reads a catalog on the coordinator from within a distributed plan.
    assert database.value("SELECT count(*) FROM t JOIN pg_attribute ON attnum = id") > 0


def test_a_mirror_takes_over_with_all_rows(mirrored_greenplum):
    with mirrored_greenplum.fresh_database() as database:
        fill(database)
        mirrored_greenplum.fail_over(0)
        assert database.rows(
            "SELECT content, preferred_role FROM gp_segment_configuration WHERE status = 'd'"
        ) == [(0, "p")]
        database.run("INSERT INTO t SELECT * FROM t")
        assert database.value("SELECT count(*) FROM t") == 2000


def test_citus_moves_a_shard_between_workers(citus, citus_db):
    citus_db.run("CREATE TABLE t (id int PRIMARY KEY); SELECT create_distributed_table('t', 'id')")
    citus_db.run("INSERT INTO t SELECT generate_series(1, 1000)")
    source, target = (worker.port for worker in citus.workers)
    shard = citus_db.value("SELECT min(shardid) FROM citus_shards WHERE nodeport = %s", [source])
    citus_db.run(
        "SELECT citus_move_shard_placement(%s, '127.0.0.1', %s, '127.0.0.1', %s, 'force_logical')",
        [shard, source, target],
    )
    assert citus_db.value("SELECT nodeport FROM citus_shards WHERE shardid = %s", [shard]) == target
    assert [node.value("SELECT count(*) FROM t") for node in citus.on_workers(citus_db)] == [
        1000,
        1000,
    ]
