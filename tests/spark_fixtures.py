"""One Spark session for all tests, a warehouse of any kind, and the jar's side of the protocol."""

import json
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass

import pyarrow as pa
import pytest
from pyspark import SparkContext
from pyspark.sql import SparkSession
from samples import caravan_sessions, relations

from harness.postgres import Database, wait_until
from harness.spark import connector_jar, spark_session
from tools.spark_jar import version

QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.timezone=Asia/Kathmandu"
SETTINGS = {
    "spark.master": "local[2,3]",  # Two slots, and three attempts at a task.
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.sql.execution.pythonUDF.arrow.enabled": "false",
    "spark.log.level": "OFF",
}


@pytest.fixture
def spark(pytestconfig):
    """It is started anew only if another suite has needed a JVM of its own."""
    if SparkContext._active_spark_context is None:
        started = ExitStack()
        pytestconfig.add_cleanup(started.close)
        settings = {**SETTINGS, "spark.jars": str(connector_jar())}
        started.enter_context(spark_session(settings=settings, cores=2))
    return SparkSession.active()


@dataclass(frozen=True)
class Warehouse(Database):
    kind: str = "postgres"

    def create(self, columns, rows=None, table="t", key="id"):
        """On a cluster it is spread by `key`. `rows` is a query."""
        clause = f"DISTRIBUTED BY ({key})" if self.kind == "greenplum" else ""
        self.run(f"CREATE TABLE {table} ({columns}) {clause}")
        if self.kind == "citus":
            self.run(f"SELECT create_distributed_table('{table}', '{key}', shard_count => 4)")
        if rows:
            self.run(f"INSERT INTO {table} {rows}")

    def create_numbers(self, count, table="t"):
        """Every seventh n is NULL."""
        rows = f"SELECT i, nullif(i % 7, 0), 'row ' || i FROM generate_series(1, {count}) i"
        self.create("id int, n int, label text", rows, table)

    def ids(self, table="t"):
        return [id for (id,) in self.rows(f"SELECT id FROM {table} ORDER BY id")]

    def wait_until_left_alone(self, *tables):
        wait_until(lambda: not caravan_sessions(self), "Caravan's sessions to end")
        wait_until(lambda: not [n for n in relations(self) if "caravan" in n], "the cleaning up")
        assert not tables or relations(self) == sorted(tables)

    def clear(self):
        wait_until(lambda: not caravan_sessions(self), "Caravan's sessions to end")
        self.run("DROP SCHEMA IF EXISTS caravan CASCADE")
        for (table,) in self.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
            self.run(f"DROP TABLE IF EXISTS {table}")
        self.run("DROP TYPE IF EXISTS mood")
        self.run("DROP COLLATION IF EXISTS blind")


@pytest.fixture
def warehouse(db):
    return Warehouse(db.url)


def read(spark, db, table="t", **options):
    named = {} if "query" in options else {"dbtable": table}
    return spark.read.format("caravan").options(**{"url": db.url, **named, **options}).load()


def write(frame, db, mode="errorifexists", table="t", **options):
    frame.write.format("caravan").options(url=db.url, dbtable=table, **options).mode(mode).save()


def ids(frame):
    return sorted(row.id for row in frame.select("id").collect())


def plan_of(frame):
    return frame._jdf.queryExecution().executedPlan().toString()


class Child:
    """One run of `caravan spark`."""

    def __init__(self, caravan, op, **request):
        self.process = caravan.start("spark", stdin=subprocess.PIPE, text=False, bufsize=-1)
        self.send(**{"op": op, "version": version(), **request})

    def send(self, **message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def send_rows(self, table):
        with pa.ipc.new_stream(self.process.stdin, table.schema) as stream:
            stream.write_table(table)
        self.process.stdin.flush()

    def receive(self, may_fail=False):
        reply = json.loads(self.process.stdout.readline())
        assert may_fail or "error" not in reply, reply
        return reply

    def ask(self, may_fail=False, **message):
        self.send(**message)
        return self.receive(may_fail)

    def end(self):
        self.process.stdin.close()
        self.process.wait(timeout=60)


class Reading:
    """A read of every column, whose snapshot is taken."""

    def __init__(self, caravan, db, **options):
        named = {} if "query" in options else {"dbtable": "t"}
        self.caravan = caravan
        self.request = {"options": {"url": db.url, **named, **options}}
        self.request |= Child(caravan, "describe", **self.request).receive()
        self.request |= {"filters": [], "columns": [f["name"] for f in self.request["fields"]]}
        self.plan = Child(caravan, "plan", slots=2, **self.request).receive()
        folder = str(caravan.folder)
        self.holder = Child(caravan, "hold", plan=self.plan, folder=folder, **self.request)
        assert self.holder.receive()["locked"]
        self.holder.receive()
        self.routes = set()

    def partition(self, number):
        """Its rows, as a task gets them."""
        ticket = self.holder.ask(op="share", partition=number)
        if "piece" in ticket:
            task = Child(self.caravan, "read", piece=ticket["piece"], **self.request)
            reply, rows = task.receive(), []
            if "stream" in reply:
                rows = pa.ipc.open_stream(task.process.stdout).read_all().to_pylist()
                reply = task.receive()
            if "blocked" not in reply:
                assert reply["rows"] == len(rows)
                self.routes.add(reply["route"])
                return rows
        self.routes.add("relay")
        file = self.holder.ask(op="relay", partition=number)["file"]
        return pa.ipc.open_stream(file).read_all().to_pylist()

    def ids(self):
        """Each partition's."""
        numbers = range(self.plan["partitions"])
        return [sorted(row["id"] for row in self.partition(number)) for number in numbers]


class Writing:
    """A write of the column id, whose staging is ready."""

    def __init__(self, caravan, db, mode, filler=None, **options):
        self.caravan = caravan
        self.filler = filler
        self.options = {"url": db.url, "dbtable": "t", **options}
        self.driver = Child(caravan, "stage", mode=mode, options=self.options)
        self.driver.send_rows(self.rows([]))
        self.dock = self.driver.receive()["dock"]

    def rows(self, ids):
        more = {"filler": pa.array([self.filler] * len(ids), pa.string())} if self.filler else {}
        return pa.table({"id": pa.array(ids, pa.int32()), **more})

    def attempt(self, ids):
        """A task that has sent its rows, and has yet to commit them."""
        task = Child(self.caravan, "write", options=self.options, dock=self.dock)
        task.send_rows(self.rows(ids))
        return task

    def stage(self, partition, ids):
        return self.attempt(ids).ask(partition=partition, generation=0)
