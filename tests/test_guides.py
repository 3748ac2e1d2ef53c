"""Runs the shell commands that each guide shows, in order, on a server of its own."""

# ruff: noqa: F401, F811

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from kafka_fixtures import broker
from replicate_fixtures import own_server

from harness.postgres import HOST, SUPERUSER

GUIDES = Path(__file__).parent.parent / "docs" / "guides"


@pytest.fixture
def follow(own_server, tmp_path):
    def run(name, **variables):
        blocks = re.findall(r"^```sh\n(.*?)^```", (GUIDES / name).read_text(), re.M | re.S)
        server = {"PGHOST": HOST, "PGPORT": str(own_server.port), "PGUSER": SUPERUSER}
        result = subprocess.run(
            ["bash", "-euxo", "pipefail", "-c", "".join(blocks)],
            cwd=tmp_path,
            env={**os.environ, **server, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-3000:]
        return result.stdout

    return run


def test_export_and_load(follow, own_server, tmp_path):
    follow("export-and-load.md")
    reports = own_server.database("reports")
    balances = reports.rows("SELECT abalance FROM accounts WHERE aid <= 4 ORDER BY aid")
    assert balances == [(250,), (-40,), (70,), (0,)]
    assert "plenty" in (tmp_path / "bad.csv").read_text()
    assert reports.value("SELECT count(*) FROM shop.pgbench_accounts") == 100_000


def test_standby(follow, own_server):
    follow("standby.md")
    assert own_server.database("shop").value("SELECT count(*) FROM tellers_before") == 10
    assert own_server.database("standby").value("SELECT count(*) FROM pgbench_history") == 100


def test_cdc(follow, own_server):
    follow("cdc.md")
    assert own_server.database("warehouse").value("SELECT city FROM pgbench_branches") == "Lyon"
    assert own_server.database().value("SELECT count(*) FROM pg_replication_slots") == 0


def test_archive(follow, broker, tmp_path):
    (sample,) = re.findall(r"```json\n(.*)\n", (GUIDES / "archive.md").read_text())
    topic, producer = broker.create_topic("events"), broker.producer()
    for change in ({}, {"user_id": 7}, {"legal": {"hold": False}}):
        producer.produce(topic, json.dumps(json.loads(sample) | change))
    producer.flush()
    assert "CREATE TABLE" in follow("archive.md", BROKER=broker.address)
    assert len((tmp_path / "found.csv").read_text().splitlines()) == 2


def test_spark(follow, own_server):
    follow("spark.md", SPARK_LOCAL_IP=HOST, JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1")
    assert own_server.database("shop").rows("SELECT accounts FROM totals") == [(5000,)] * 10


def test_looking_after_a_cluster(follow, tmp_path):
    output = follow("cluster.md")
    assert "GROUP BY" in output
    assert "Would move 1 shard group" in output
    assert "<svg" in (tmp_path / "doctor.html").read_text()
