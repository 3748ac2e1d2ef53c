"""What the API refuses: tokens, other sites, wrong parameters and sizes. And its TLS."""

import json
import re
import ssl

import pytest
from api_fixtures import READ_ONLY, open_site, send

from harness.certificates import self_signed
from harness.postgres import wait_until
from harness.service import TOKEN, configuration, serving

EVENT = {"id": "one", "source": "etl", "table": "dds.orders"}
DIFF = {"table": "dds.changes", "column": "run", "value": "2"}


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    """Shared, since nothing here may change it."""
    hosts = 'hosts = ["Caravan.Example.com"]'
    with open_site(tmp_path_factory.mktemp("site"), postgres, serve=hosts) as opened:
        yield opened
        assert opened.api.get("events")["events"] == []
        assert not any(queue["paused"] for queue in opened.api.get("queues")["queues"])
        log = json.dumps(opened.service.log())
        assert TOKEN[:-1] not in log
        assert READ_ONLY not in log


def guarded_operations(site):
    for path, methods in json.loads(site.api.document)["paths"].items():
        for method, operation in methods.items():
            if "security" not in operation:
                yield method.upper(), re.sub(r"\{\w+\}", "1", path)


def test_every_guarded_operation_needs_a_token(site):
    operations = list(guarded_operations(site))
    assert ("GET", "/metrics") in operations
    for method, path in operations:
        for token in [None, "wrong"]:
            reply = site.api.request(method, path, status=401, token=token)
            assert reply.headers["WWW-Authenticate"].startswith("Bearer")
    assert send(site.url, "GET", "/api/v1/none", token=None).status == 401
    assert site.service.log("request refused")[0]["peer"] == "127.0.0.1"


@pytest.mark.parametrize(
    ("credentials", "status"),
    [
        (f"bearer  {TOKEN}", 200),
        (f"Bearer {TOKEN[:-1]}", 401),
        (f"Bearer {TOKEN}x", 401),
        (f"Bearer {TOKEN.upper()}", 401),
        (f"Basic {TOKEN}", 401),
        (TOKEN, 401),
        ("Bearer ", 401),
    ],
)
def test_takes_just_the_whole_token(site, credentials, status):
    headers = {"Authorization": credentials}
    assert send(site.url, "GET", "/api/v1/token", headers=headers).status == status


def test_a_read_only_token_only_reads(site):
    who = site.api.request("GET", "token", token=READ_ONLY).json
    assert who == {"name": "dashboard", "role": "read-only"}
    actions = [each for each in guarded_operations(site) if each[0] != "GET"]
    for method, path in actions:
        site.api.request(method, path, EVENT, 403, READ_ONLY)
    assert [line["token"] for line in site.service.log("action refused")] == ["dashboard"] * 6


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:8080", None, 200),
        ("[::1]:8080", "http://[::1]:8080", 200),
        ("caravan.example.com", "https://caravan.example.com", 200),
        ("127.0.0.1:8080", "https://caravan.example.com:8443", 200),
        ("other.example.com", None, 403),
        ("other.example.com:8080", "http://other.example.com:8080", 403),
        ("127.0.0.1.example.com", None, 403),
        ("localhost.example.com", None, 403),
        ("", None, 403),
        ("localhost:8080", "http://other.example.com", 403),
        ("localhost:8080", "http://localhost:3000", 403),
        ("localhost:8080", "https://caravan.example.com.example.org", 403),
        ("localhost:8080", "null", 403),
    ],
)
def test_checks_host_and_origin(site, host, origin, status):
    headers = {"Host": host} | ({"Origin": origin} if origin else {})
    for path in ["/", "/api/v1/token"]:
        reply = send(site.url, "GET", path, headers=headers)
        assert reply.status == status
        assert "Access-Control-Allow-Origin" not in reply.headers


def test_a_page_cannot_act_without_a_preflight(site):
    origin = {"Origin": "http://caravan.example.com:8888"}
    for kind in [{}, {"Content-Type": "text/plain; application/json"}]:
        assert send(site.url, "POST", "/api/v1/jobs/1/retry", headers=origin | kind).status == 403
    assert send(site.url, "OPTIONS", "/api/v1/jobs/1/retry", None, None, origin).status == 403


def test_health_needs_neither_token_nor_host(site):
    assert send(site.url, "GET", "/healthz", token=None, headers={"Host": ""}).status == 200


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (b"", '"id" is missing'),
        (b"[]", "the body must be a JSON object"),
        (b'{"id": "a"', "the body is not JSON in UTF-8: see byte 11"),
        (b'{"id": "\xff"}', "the body is not JSON in UTF-8: see byte 9"),
        (json.dumps(EVENT).encode() + b"\0x", "the body is not JSON in UTF-8"),
        (b'{"id": "a", "id": "b"}', '"id" is given twice'),
        (b'{"id": 1e999}', "the body has a number that is too large"),
        (b"[" * 500_000, "the body is nested more than 8 deep"),
        (b"[" + b"{}," * 300_000, "the body has more than 64 keys, objects and arrays"),
        (EVENT | {"url": "x"}, 'there is no parameter "url"'),
        (EVENT | {"id": 1}, '"id" must be a string'),
        (EVENT | {"id": "a\0b"}, '"id" must be free of NUL characters'),
        (EVENT | {"id": ".."}, "no URL could lead to an event with that id"),
        (EVENT | {"source": "/tmp/x"}, "source is not the source of any [[mirror]]"),
        (EVENT | {"partitions": "a"}, '"partitions" must be an array of strings'),
        (EVENT | {"partitions": [None]}, '"partitions" must be an array of strings'),
        (EVENT | {"diff": []}, '"diff" must be an object'),
        (EVENT | {"diff": DIFF | {"where": "x"}}, 'there is no parameter "diff.where"'),
        (EVENT | {"diff": DIFF | {"valid": "false"}}, '"diff.valid" must be true or false'),
        (EVENT | {"diff": DIFF | {"rows": "1"}}, '"diff.rows" must be an integer from 0 up'),
        (EVENT | {"diff": DIFF | {"value": 0.1}}, '"diff.value" must be a string or a 64-bit'),
        (EVENT | {"diff": DIFF | {"value": 10**20}}, '"diff.value" must be a string or a 64-bit'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_names_what_is_wrong_with_a_body(site, body, error):
    data = body if isinstance(body, bytes) else json.dumps(body)
    reply = send(site.url, "POST", "/api/v1/events", data)
    assert reply.status == 400
    assert reply.json["error"].startswith(error)


@pytest.mark.parametrize(
    "change",
    [
        {"table": "dds.orders; DROP TABLE dds.orders"},
        {"table": "dds.*"},
    ],
)
def test_takes_no_sql(site, change):
    site.api.post("events", EVENT | change, 400)


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("jobs?limit=501", '"limit" must be an integer from 1 to 500'),
        ("jobs?limit=1x", '"limit" must be an integer from 1 to 500'),
        ("jobs?limit=1&limit=2", '"limit" is given twice'),
        ("jobs?state=late", '"state" must be one of queued, running, done, failed, cancelled'),
        ("jobs?order=id", 'there is no parameter "order"'),
        ("tables?behind=1", '"behind" must be true or false'),
        ("tables?search=a%00", '"search" must be free of NUL characters'),
    ],
)
def test_names_what_is_wrong_with_a_query(site, path, error):
    assert site.api.get(path, 400)["error"] == error


def test_a_wrong_parameter_stops_the_whole_change(site):
    for wrong in [{"backup": 0}, {"restore": 2}, {"priority": 2**31}, {"limit": 2}]:
        site.api.request("PATCH", "queues/etl", {"paused": True} | wrong, 400)
    site.api.request("PATCH", "queues/etl?paused=true", status=400)


def test_refuses_what_is_too_large(site):
    site.api.post("events", EVENT | {"id": "x" * 2**20}, 413)
    assert send(site.url, "GET", "/healthz", headers={"X": "x" * 2**14}).status == 431


def test_serves_no_other_path_or_method(site):
    for path in ["/api/v1/none", "/caravan.toml", "/../caravan.toml", "/api/v1/events/%ff"]:
        reply = send(site.url, "GET", path)
        assert (reply.status, list(reply.json)) == (404, ["error", "hint"])
    reply = send(site.url, "DELETE", "/api/v1/events")
    assert (reply.status, reply.headers["Allow"]) == (405, "POST, GET")


def test_tokens_change_on_reload(tmp_path):
    text = configuration({}).replace('token_env = "CARAVAN_TOKEN"', 'token_file = "token"')
    (tmp_path / "token").write_text("old\n")
    with serving(tmp_path, text) as service:
        assert send(service.url, "GET", "/metrics", token="old").status == 200
        (tmp_path / "token").write_text("new\n")
        service.reload(text)
        assert send(service.url, "GET", "/metrics", token="old").status == 401
        assert send(service.url, "GET", "/metrics", token="new").status == 200


def test_without_tokens_other_sites_are_still_refused(tmp_path):
    text = configuration({}).replace('token_env = "CARAVAN_TOKEN"', "no_token = true")
    with serving(tmp_path, text) as service:
        assert send(service.url, "GET", "/api/v1/token", token=None).json["role"] == "operator"
        foreign = {"Origin": "http://other.example.com"}
        assert send(service.url, "POST", "/api/v1/events", "{}", None, foreign).status == 403


def test_speaks_tls_and_takes_a_new_certificate(tmp_path, caravan):
    def text(name):
        return configuration({}, serve=f'tls_cert = "{name}.crt"\ntls_key = "{name}.key"')

    def is_served_by(name):
        trust = ssl.create_default_context(cafile=tmp_path / f"{name}.crt")
        try:
            return send(service.url, "GET", "/api/v1/token", tls=trust).status == 200
        except ssl.SSLCertVerificationError:
            return False

    for name in ["old", "new"]:
        self_signed(tmp_path / f"{name}.crt", tmp_path / f"{name}.key", "127.0.0.1")
    with serving(tmp_path, text("old")) as service:
        assert service.url.startswith("https://")
        assert is_served_by("old")
        with pytest.raises(ConnectionError):
            send(service.url, "GET", "/healthz")

        env = {"CARAVAN_TOKEN": TOKEN, "CARAVAN_URL": service.url}
        assert "certificate" in caravan("jobs", env=env, code=1).stderr
        assert caravan.json("jobs", env=env | {"SSL_CERT_FILE": "old.crt"})["jobs"] == []

        service.reload(text("old").replace("old.key", "new.key"))
        wait_until(lambda: service.log("the certificate was not reloaded"))
        assert is_served_by("old")
        service.reload(text("new"))
        wait_until(lambda: is_served_by("new"), "the new certificate")
