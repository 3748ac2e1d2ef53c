"""A service that mirrors `db` to `other_db`, and ways to look at its work."""

from contextlib import ExitStack, contextmanager

import pytest
from backup_fixtures import STAMP
from replicate_fixtures import contents

from harness.postgres import wait_until
from harness.service import configuration, mirror, serving

QUICK = 'retry_after = "20ms"\n'


def config(places, rest="", serve="", more="", targets=("standby",)):
    """`more` goes in the mirror."""
    places = {"store": "store", **places}
    return configuration(places, mirror(targets, more) + rest, QUICK + serve)


@pytest.fixture
def start(tmp_path):
    """Starts a service from a whole configuration."""
    with ExitStack() as stack:
        yield lambda text, **options: stack.enter_context(serving(tmp_path, text, **options))


@pytest.fixture
def places(db, other_db):
    return {"etl": db, "standby": other_db}


@pytest.fixture
def service(start, places):
    return start(config(places))


def make_tables(db, *names, rows=100):
    for name in names:
        db.run(f"""CREATE TABLE {name} (id int PRIMARY KEY, note text);
                   INSERT INTO {name} SELECT i, 'row ' || i FROM generate_series(1, {rows}) i""")


def deliver(service, *tables):
    """Sends an event for each table, and returns them once all are done."""
    return [service.wait(event) for event in [service.submit(table) for table in tables]]


def diff(value, **more):
    """For the tables of `backup_fixtures.Etl`."""
    return {"table": "diffs", "column": STAMP, "value": str(value), "key": ["id"], **more}


def assert_same(db, other_db, *tables):
    for table in tables:
        assert contents(other_db, table) == contents(db, table), table


def jobs(service, **query):
    """Oldest first."""
    return service.get("jobs", limit=500, **query)["jobs"][::-1]


def job(service, number):
    return service.get(f"jobs/{number}")


def outcome(service, event):
    """Of the backup of an event, once that is done."""
    return job(service, service.wait(event)["backup"]["job"])["outcome"]


def wait_for_job(service, number, state="done"):
    def reached():
        view = job(service, number)
        return view if view["state"] == state else None

    return wait_until(reached, f"job {number} to be {state}")


def steps(service, event):
    return {step["name"]: step for step in service.get(f"events/{event}")["targets"]}


def target(service, name="standby"):
    [found] = [each for each in service.get("overview")["targets"] if each["name"] == name]
    return found


def chain(service, table):
    return service.get(f"tables/store/{table}")["chain"]


def change_queue(service, name, **change):
    return service.call("PATCH", f"queues/{name}", change)


@contextmanager
def paused(service, queue):
    change_queue(service, queue, paused=True)
    yield
    change_queue(service, queue, paused=False)


@contextmanager
def locked(db, *tables):
    with db.connect(autocommit=False) as session:
        session.execute(f"LOCK TABLE {', '.join(tables)}")
        yield


def sessions_waiting(db):
    """For a table's lock."""
    return db.value("""SELECT count(*) FROM pg_stat_activity
                       WHERE datname = current_database() AND wait_event_type = 'Lock'""")
