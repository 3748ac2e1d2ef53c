from replicate_fixtures import own_server
from replicate_torture import Torture

from harness.postgres import TEST_SETTINGS, environment_bin, postgres_server

__all__ = ["own_server"]


def test_a_target_only_ever_shows_states_of_the_source(caravan, own_server):
    with postgres_server(environment_bin(), TEST_SETTINGS) as target:
        Torture(caravan, own_server, target.database(), lambda: target.restart(crash=True)).run()
