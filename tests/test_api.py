"""The routes of the API, each checked against the OpenAPI document that the service gives."""

# ruff: noqa: F401, F811

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from api_fixtures import AWKWARD, logical, site, table_path, watched_site
from prometheus_client.parser import text_string_to_metric_families

from harness.postgres import wait_until

EVENT = {"id": "first", "source": "etl", "table": "dds.orders"}


def read_metrics(api):
    """By name: the type, and each sample's labels and value."""
    text = api.request("GET", "/metrics").body.decode()
    metrics = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            metrics.setdefault(sample.name, (family.type, []))[1].append(sample)
    return metrics


def value_of(metrics, name, /, **labels):
    [value] = [each.value for each in metrics[name][1] if labels.items() <= each.labels.items()]
    return value


def test_every_operation_keeps_to_the_document(watched_site):
    site, api = watched_site, watched_site.api
    assert api.get("/healthz") == {"ok": True}
    assert api.get("token") == {"name": "operator", "role": "operator"}

    site.etl.run("INSERT INTO dds.orders VALUES (1, 1)")
    accepted = api.request("POST", "events", EVENT, 202)
    site.service.wait("first")
    first = api.get(accepted.headers["Location"])
    assert [(step["name"], step["state"]) for step in first["targets"]] == [("standby", "done")]

    site.etl.run("INSERT INTO dds.orders VALUES (2, 2)")
    site.etl.run("CREATE TABLE dds.changes AS SELECT * FROM dds.orders WHERE run = 2")
    diff = {"table": "dds.changes", "column": "run", "value": 2, "previous": "1", "key": ["id"]}
    diff |= {"valid": True, "rows": 1, "delete_filter": None}
    api.post("events", EVENT | {"id": "second", "diff": diff}, 202)
    site.service.wait("second")
    events = api.get("events?state=done&table=dds.orders")["events"]
    assert [event["id"] for event in events] == ["second", "first"]
    assert events[0]["diff"] == diff | {"value": "2"}

    [table] = api.get("tables?search=ORDER&behind=false")["tables"]
    assert [link["kind"] for link in table["chain"]] == ["snapshot", "changes"]
    path = table_path("dds.orders")
    assert api.get(path) == table | {"has_earlier": False}
    order = {"target": "standby", "version": first["version"]}
    site.job_reaches(api.post(f"{path}/restore", order, 202)["id"], "done")
    assert site.delivered() == [1]
    assert api.get(path)["targets"][0]["state"] == "pinned"
    site.job_reaches(api.post(f"{path}/resume", {"target": "standby"}, 202)["id"], "done")
    assert site.delivered() == [1, 2]

    assert api.pause("etl")["paused"]
    job = api.post("events", EVENT | {"id": "third"}, 202)["backup"]["job"]
    [etl] = [queue for queue in api.get("queues")["queues"] if queue["name"] == "etl"]
    assert etl["lanes"][0]["waiting"] == 1
    assert api.post(f"jobs/{job}/cancel")["state"] == "cancelled"
    assert api.get("events/third")["state"] == "failed"
    assert api.post(f"jobs/{job}/retry")["state"] == "queued"
    assert [each["id"] for each in api.get("jobs?open=true&kind=backup&place=etl")["jobs"]] == [job]

    overview = api.get("overview?period=3600")
    assert sum(step["events"] for step in overview["throughput"]) == 2
    assert {worker["kind"] for worker in api.get("workers")["workers"]} == {
        "replicate",
        "doctor",
        "guard",
    }
    assert "forgotten" in [finding["object"] for finding in api.get("findings")["findings"]]
    assert api.get("guard-actions?limit=1")["actions"][0]["rule"] == "forgetful"

    metrics = read_metrics(api)
    assert metrics["caravan_events_total"][0] == "counter"
    assert metrics["caravan_target_lag_seconds"][0] == "gauge"
    assert value_of(metrics, "caravan_events_total", source="etl") == 3
    assert value_of(metrics, "caravan_queue_depth", queue="etl") == 1
    assert value_of(metrics, "caravan_rows_total", kind="backup") == 2
    assert value_of(metrics, "caravan_bytes_total", kind="backup") > 0
    assert value_of(metrics, "caravan_job_failures_total", kind="backup") == 0
    assert value_of(metrics, "caravan_retained_wal_bytes", name="journal") >= 0
    assert value_of(metrics, "caravan_doctor_findings", check="inactive-slot") >= 1
    assert value_of(metrics, "caravan_guard_actions_total", rule="forgetful") == 1

    paths = api.get("openapi.json")["paths"].values()
    assert api.succeeded == {each["operationId"] for path in paths for each in path.values()}


def test_an_id_is_one_event_however_often_it_is_sent(site):
    site.api.pause("etl")
    event = EVENT | {"id": "a/b c?d#é%41+"}
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda _: site.service.call("POST", "events", event), range(64)))
    assert len({reply["accepted"] for reply in replies}) == 1
    location = site.api.request("POST", "events", event, 202).headers["Location"]
    assert site.api.get(location)["id"] == event["id"]
    assert len(site.api.get("events")["events"]) == 1
    site.api.post("events", event | {"table": "dds.other"}, 409)


def test_pages_have_each_item_once(site):
    site.api.pause("etl")
    sent = [site.service.submit(f"dds.t{number}") for number in range(7)]
    for name, key, expected in [("events", "id", sent), ("jobs", "table", None)]:
        seen, query = [], "limit=3"
        while query:
            page = site.api.get(f"{name}?{query}")
            seen += [item[key] for item in page[name]]
            query = page["next"] and f"limit=3&after={quote(page['next'])}"
        assert seen[::-1] == (expected or [f"dds.t{number}" for number in range(7)])


def test_a_chain_comes_in_pages(site):
    versions = [site.add_order(number)["version"] for number in range(3)]
    latest = site.api.get(table_path("dds.orders") + "?limit=2")
    assert ([link["version"] for link in latest["chain"]], latest["has_earlier"]) == (
        versions[1:],
        True,
    )
    rest = site.api.get(table_path("dds.orders") + f"?before={versions[1]}")
    assert ([link["version"] for link in rest["chain"]], rest["has_earlier"]) == (
        versions[:1],
        False,
    )


def test_an_awkward_name_works_in_paths_and_queries(site):
    site.etl.run(f"CREATE TABLE {AWKWARD} (id int)")
    site.deliver(AWKWARD)
    assert site.api.get(table_path(AWKWARD))["table"] == AWKWARD
    assert site.api.get("tables?search=src%3Dx+onerror")["total"] == 1
    assert len(site.api.get(f"jobs?kind=backup&table={quote(AWKWARD)}")["jobs"]) == 1


def test_no_part_of_a_diff_runs_as_sql(site):
    site.add_order(1)
    site.etl.run("CREATE SEQUENCE calls; CREATE TABLE dds.changes (LIKE dds.orders)")
    diff = {"table": "dds.changes", "column": "run", "value": "2", "key": ["id"]}
    for change in [
        {"table": "(SELECT nextval('calls')) t"},
        {"column": "nextval('calls')"},
        {"value": "2' OR nextval('calls') > '0"},
        {"key": ["nextval('calls')"]},
        {"delete_filter": "run > 0 OR nextval('calls') > 0"},
    ]:
        path = "events/" + site.service.submit("dds.orders", diff=diff | change)
        wait_until(lambda path=path: site.api.get(path)["finished"])
    assert not site.etl.value("SELECT is_called FROM calls")
    assert site.delivered() == [1]


def test_says_what_is_not_there_or_does_not_fit(site):
    done = site.add_order(1)
    api, path = site.api, table_path("dds.orders")
    for missing in [
        "events/none",
        "jobs/999",
        "jobs/x",
        "tables/store/dds.x",
        "tables/x/dds.orders",
    ]:
        api.get(missing, 404)
    api.request("PATCH", "queues/none", {}, 404)
    api.post(f"{path}/restore", {"target": "standby", "version": 999}, 404)
    api.post(f"{path}/restore", {"target": "etl", "version": done["version"]}, 400)
    api.post(f"{path}/restore", {"version": done["version"]}, 400)
    api.post(f"jobs/{done['backup']['job']}/retry", status=409)
    api.post(f"jobs/{done['backup']['job']}/cancel", status=409)


def test_actions_are_logged_with_the_tokens_name(site):
    site.api.pause("etl")
    job = site.api.post("events", EVENT, 202)["backup"]["job"]
    site.api.post(f"jobs/{job}/cancel")
    site.api.post(f"jobs/{job}/retry")
    actions = ["queue changed", "event accepted", "job cancelled", "job retried"]
    logged = [(line["message"], line["token"]) for line in site.service.log(*actions)]
    assert logged == [(action, "operator") for action in actions]
