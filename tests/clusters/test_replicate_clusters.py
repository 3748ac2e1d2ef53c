"""Clusters as the targets of replicate, and refused as its source."""

import pytest
from replicate_fixtures import Mirror, logical, mirror, own_server, source
from replicate_torture import Torture

__all__ = ["logical", "mirror", "own_server", "source"]


def end_sessions(database):
    """In place of a restart, since the cluster is shared with other tests."""
    return lambda: database.run("""
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = 'caravan'""")


@pytest.mark.parametrize("storage", [[], ["--with", "appendonly=true"]], ids=["heap", "ao"])
def test_torture_on_greenplum(caravan, own_server, gp_db, storage):
    Torture(caravan, own_server, gp_db, end_sessions(gp_db)).run(*storage)


def test_torture_on_citus(caravan, own_server, citus_db):
    lock = "LOCK accounts, ledger IN SHARE MODE"  # Citus has no snapshot of all its nodes.
    Torture(caravan, own_server, citus_db, end_sessions(citus_db), lock).run()


def test_greenplum_gets_no_column_that_it_cannot_compute(mirror, source, gp_db):
    source.run("""
        CREATE TABLE t (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED);
        INSERT INTO t VALUES (1, 1)""")
    mirror.target = gp_db
    mirror.sync()
    source.run("UPDATE t SET n = 2")
    mirror.sync()
    assert gp_db.rows("SELECT * FROM t") in ([(1, 2)], [(1, 2, 4)])


def test_greenplum_is_refused_as_a_source(caravan, gp_db):
    assert "the source is Greenplum" in Mirror(caravan, gp_db, None).refusal()


def test_a_distributed_table_is_refused_as_a_source(caravan, citus_db):
    citus_db.run("CREATE TABLE t (id int PRIMARY KEY)")
    citus_db.run("SELECT create_distributed_table('t', 'id')")
    assert "public.t is a Citus table" in Mirror(caravan, citus_db, None).refusal()
