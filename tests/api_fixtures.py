"""A service with a mirror, and a client that checks all it sends and gets against openapi.json."""

import functools
import http.client
import json
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, urlsplit

import pytest
from openapi_core import OpenAPI
from openapi_core.templating.paths.finders import APICallPathFinder
from openapi_core.testing import MockRequest, MockResponse
from replicate_fixtures import logical  # noqa: F401

from harness.postgres import wait_until
from harness.service import TOKEN, configuration, mirror, serving

READ_ONLY = "the-dashboards-token"
READER = '[[token]]\nname = "dashboard"\nrole = "read-only"\nenv = "DASHBOARD_TOKEN"\n'
# Would be markup in a page, steer a terminal, and be several pieces of a URL.
AWKWARD = 'dds."<img src=x onerror=alert(1)>/a?b#%20\x1b[2J"'


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def send(url, method, path, body=None, token=TOKEN, headers=None, tls=None):
    """One request, just as it is given."""
    address = urlsplit(url).netloc
    connection = (
        http.client.HTTPSConnection(address, context=tls, timeout=120)
        if tls
        else http.client.HTTPConnection(address, timeout=120)
    )
    credentials = {"Authorization": f"Bearer {token}"} if token else {}
    with closing(connection):
        connection.request(method, path, body, credentials | (headers or {}))
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())


@functools.cache
def load_specification(text):
    """Fails unless it is valid OpenAPI."""
    return OpenAPI.from_dict(json.loads(text))


def table_path(table):
    return f"tables/store/{quote(table, safe='')}"


class Api:
    def __init__(self, service):
        self.service = service
        self.document = send(service.url, "GET", "/api/v1/openapi.json", token=None).body
        self.succeeded = set()

    def request(self, method, path, body=None, status=200, token=TOKEN):
        """A `path` with no slash before it is under /api/v1."""
        path = path if path.startswith("/") else f"/api/v1/{path}"
        data = None if body is None else json.dumps(body).encode()
        reply = send(self.service.url, method, path, data, token)
        assert reply.status == status, reply.body

        specification = load_specification(self.document)
        parts = urlsplit(path)
        request = MockRequest(
            self.service.url,
            method,
            parts.path,
            args=dict(parse_qsl(parts.query)),
            headers={"Authorization": f"Bearer {token}"},
            data=data,
        )
        if status < 300:
            specification.validate_request(request)
            finder = APICallPathFinder(specification.spec)
            found = finder.find(method.lower(), self.service.url + parts.path)
            self.succeeded.add(found.operation["operationId"])
        kind = reply.headers["Content-Type"]
        response = MockResponse(reply.body, status, dict(reply.headers), kind)
        specification.validate_response(request, response)
        return reply

    def get(self, path, status=200):
        return self.request("GET", path, status=status).json

    def post(self, path, body=None, status=200):
        return self.request("POST", path, body, status).json

    def pause(self, queue, paused=True):
        return self.request("PATCH", f"queues/{queue}", {"paused": paused}).json


class Site:
    """dds.orders is in `etl`, and mirrored to `standby`."""

    def __init__(self, service, etl, standby):
        self.service = service
        self.url = service.url
        self.api = Api(service)
        self.etl = etl
        self.standby = standby

    def deliver(self, table="dds.orders", **more):
        """Returns the event once it is done."""
        return self.service.wait(self.service.submit(table, **more))

    def add_order(self, number):
        self.etl.run("INSERT INTO dds.orders VALUES (%s, %s)", [number, number])
        return self.deliver()

    def fail(self, table="dds.missing"):
        """Returns a backup job that has failed, since there is no such table."""
        return self.service.wait(self.service.submit(table), "failed")["backup"]["job"]

    def job_reaches(self, job, state):
        wait_until(lambda: self.api.get(f"jobs/{job}")["state"] == state, f"job {job} {state}")

    def keep_port(self):
        """Puts the port that the service chose in its file, for clients and for a restart."""
        file = self.service.folder / "caravan.toml"
        file.write_text(file.read_text().replace("127.0.0.1:0", urlsplit(self.url).netloc))

    def delivered(self):
        return [number for (number,) in self.standby.rows("SELECT id FROM dds.orders ORDER BY id")]


@contextmanager
def open_site(folder, server, rest="", serve="", places=None):
    with server.fresh_database() as etl, server.fresh_database() as standby:
        etl.run("CREATE SCHEMA dds")
        etl.run("CREATE TABLE dds.orders (id int PRIMARY KEY, run int)")
        text = configuration(
            {"etl": etl, "standby": standby, "store": folder / "store", **(places or {})},
            READER + mirror(["standby"], 'tables = ["dds.*"]') + rest,
            f'attempts = 1\nmax_lag = "1s"\n{serve}',
        )
        with serving(folder, text, {"DASHBOARD_TOKEN": READ_ONLY}) as service:
            yield Site(service, etl, standby)


@pytest.fixture
def site(tmp_path, postgres):
    with open_site(tmp_path, postgres) as opened:
        yield opened


WORKERS = """
[[replicate]]
source = "shop"
store = "journal"
targets = ["copy"]
batch_every = "100ms"
[[doctor]]
cluster = "shop"
only = ["inactive-slot"]
[[guard]]
cluster = "shop"
rules = "rules.toml"
every = "100ms"
"""
RULES = """
[[rule]]
name = "forgetful"
applications = ["forgetful"]
idle_in_transaction = "10ms"
action = "log"
"""


@pytest.fixture
def watched_site(tmp_path, logical):  # noqa: F811
    """Also has a stream, a doctor who has found a slot, and a guard who has seen a session."""
    with ExitStack() as stack:
        shop, copy = (stack.enter_context(logical.fresh_database()) for _ in range(2))
        shop.run("CREATE TABLE carts AS SELECT generate_series(1, 7) AS id")
        shop.run("ALTER TABLE carts ADD PRIMARY KEY (id)")
        shop.run("SELECT pg_create_physical_replication_slot('forgotten', true)")
        stack.callback(shop.run, "SELECT pg_drop_replication_slot('forgotten')")
        session = stack.enter_context(shop.connect())
        session.execute("SET application_name = forgetful")
        session.execute("BEGIN")
        (tmp_path / "rules.toml").write_text(RULES)
        places = {"shop": shop, "copy": copy, "journal": tmp_path / "journal"}
        opened = stack.enter_context(open_site(tmp_path, logical, WORKERS, places=places))
        get = opened.service.get
        wait_until(lambda: get("findings")["findings"] and get("guard-actions")["actions"])
        wait_until(
            lambda: any(
                each["retained_wal_bytes"] is not None for each in get("workers")["workers"]
            )
        )
        yield opened
