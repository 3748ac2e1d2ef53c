"""Real Greenplum and Citus clusters, from the installations that the environment names."""

import pytest

from harness.citus import citus_bin, citus_cluster
from harness.greenplum import greenplum_cluster, greenplum_home


@pytest.fixture(scope="session")
def gphome():
    return greenplum_home() or pytest.skip("no Greenplum; name its installation in GPHOME")


@pytest.fixture(scope="session")
def greenplum(gphome):
    """Two segments."""
    with greenplum_cluster(gphome, segments=2) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def greenplum3(gphome):
    """Three segments."""
    with greenplum_cluster(gphome, segments=3) as cluster:
        yield cluster


@pytest.fixture
def mirrored_greenplum(gphome):
    """Two segments with mirrors, for one test alone, since a failover cannot be undone."""
    with greenplum_cluster(gphome, segments=2, mirrors=True) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def citus():
    """A coordinator and two workers."""
    bin_folder = citus_bin() or pytest.skip("no Citus; name its pg_config in CITUS_PG_CONFIG")
    with citus_cluster(bin_folder) as cluster:
        yield cluster


@pytest.fixture
def gp_db(greenplum):
    """An empty database on two segments."""
    with greenplum.fresh_database() as database:
        yield database


@pytest.fixture
def gp3_db(greenplum3):
    """An empty database on three segments."""
    with greenplum3.fresh_database() as database:
        yield database


@pytest.fixture
def citus_db(citus):
    """An empty database on all nodes of Citus."""
    with citus.fresh_database() as database:
        yield database
