"""The fixtures of doctor's and guard's tests on clusters."""

import pytest
from doctor_fixtures import open_site


@pytest.fixture(scope="module")
def shared_gp_db(greenplum):
    with greenplum.fresh_database() as database:
        database.run(f"ALTER DATABASE {database.url.rsplit('/')[-1]} SET gp_autostats_mode = none")
        yield database


@pytest.fixture(scope="module")
def shared_citus_db(citus):
    with citus.fresh_database() as database:
        yield database


@pytest.fixture
def gp_site(greenplum, shared_gp_db):
    with open_site("greenplum", greenplum, shared_gp_db) as opened:
        yield opened


@pytest.fixture
def citus_site(citus, shared_citus_db):
    with open_site("citus", citus, shared_citus_db) as opened:
        yield opened


@pytest.fixture(params=["gp_site", "citus_site"], ids=["greenplum", "citus"])
def site(request):
    return request.getfixturevalue(request.param)
