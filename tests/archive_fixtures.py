"""A topic to archive, and plain ways to look at what `caravan archive` made of it."""

# ruff: noqa: F811

import io
import json
import signal
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from confluent_kafka import TopicPartition
from kafka_fixtures import broker, encode, new_name  # noqa: F401
from storage_fixtures import DiskPlace

from harness.postgres import wait_until

JAN_1 = 1_767_225_600_000  # 2026, in milliseconds.
DAY = 86_400_000
OWN_COLUMNS = ["_topic", "_partition", "_offset", "_timestamp", "_key", "_headers"]
OWN_COLUMNS += ["_tombstone", "_raw", "_rest"]


class Shelf:
    """An archive at a Place, read by replaying its commits with no Delta library."""

    def __init__(self, place):
        self.place = place

    def actions(self, kind=None):
        names = [
            n for n in self.place.files() if n.startswith("_delta_log/0") and n.endswith(".json")
        ]
        lines = [json.loads(line) for name in names for line in self.place.read(name).splitlines()]
        return [line[kind] for line in lines if kind in line] if kind else lines

    def files(self):
        """The `add` actions of the live files."""
        live = {}
        for action in self.actions():
            if "add" in action:
                live[action["add"]["path"]] = action["add"]
            if "remove" in action:
                del live[action["remove"]["path"]]
        return list(live.values())

    def count(self):
        return sum(json.loads(file["stats"])["numRecords"] for file in self.files())

    def types(self):
        """Of the columns that hold fields."""
        fields = json.loads(self.actions("metaData")[-1]["schemaString"])["fields"]
        return {f["name"]: f["type"] for f in fields if f["name"] not in [*OWN_COLUMNS, "_day"]}

    def read(self, name, columns=None):
        return pq.read_table(io.BytesIO(self.place.read(name)), columns=columns)

    def rows(self):
        """In the order of partition and offset."""
        tables = []
        for file in self.files():
            table = self.read(unquote(file["path"]))
            day = file["partitionValues"]["_day"]
            tables.append(table.append_column("_day", pa.array([day] * len(table))))
        if not tables:
            return []
        whole = pa.concat_tables(tables, promote_options="default")
        return whole.sort_by([("_partition", "ascending"), ("_offset", "ascending")]).to_pylist()

    def column(self, name):
        return [row[name] for row in self.rows()]

    def closed(self):
        return [name for name in self.place.files() if name.startswith("closed/")]


class Topic:
    """A new topic, and `shelf`, the archive that it goes to."""

    def __init__(self, broker, caravan, partitions=1, place=None, **config):
        self.broker, self.caravan, self.partitions = broker, caravan, partitions
        self.name = broker.create_topic(new_name(), partitions, **{"retention.ms": "-1", **config})
        self.url = broker.url(self.name)
        self.producer = broker.producer()
        self.place = place or DiskPlace(caravan.folder / f"archive-{self.name}")
        self.shelf = Shelf(self.place)
        self.logs = {}

    def send(self, *values, partition=0, timestamp=JAN_1, **parts):
        """A value is JSON unless it is text, bytes or None. `parts` are `key` and `headers`."""
        errors = []
        for i, value in enumerate(values):
            self.producer.produce(
                self.name,
                encode(value),
                partition=i % self.partitions if partition is None else partition,
                timestamp=timestamp,
                on_delivery=lambda error, _: error and errors.append(error),
                **parts,
            )
        assert self.producer.flush(120) == 0
        assert not errors

    def begin(self, *values):
        """Sends them in a transaction, and returns its producer, who is to end it."""
        producer = self.broker.producer(**{"transactional.id": new_name()})
        producer.init_transactions()
        producer.begin_transaction()
        for value in values:
            producer.produce(self.name, encode(value), partition=0)
        assert producer.flush(120) == 0
        return producer

    def delete_before(self, offset, partition=0):
        """As retention would."""
        for done in self.broker.admin.delete_records(
            [TopicPartition(self.name, partition, offset)]
        ).values():
            done.result()

    def command(self, *options):
        return ["archive", self.url, self.place, *options]

    def archive(self, *options):
        """Catches up, and returns the report."""
        return self.caravan.json(*self.command("--until-caught-up", *options))

    def refusal(self, *options, code=1):
        return self.caravan(*self.command("--until-caught-up", *options), code=code).stderr

    def start(self, *options, every="100ms", **more):
        """An archiver that runs until it is stopped."""
        path = self.caravan.folder / f"{self.name}-{len(self.logs)}.log"
        with path.open("w") as log:
            command = self.command("--batch-every", every, "--json", *options)
            process = self.caravan.start(*command, stderr=log, **more)
        self.logs[process] = path
        return process

    def log(self, process):
        return self.logs[process].read_text()

    def wait_for_log(self, process, text):
        wait_until(
            lambda: process.poll() is not None or text in self.log(process), text, timeout=120
        )
        assert text in self.log(process), self.log(process)

    def wait_for_rows(self, count):
        wait_until(lambda: self.shelf.count() >= count, f"{count} rows", timeout=120)

    def stop(self, process):
        process.send_signal(signal.SIGTERM)
        report = process.communicate(timeout=120)[0]
        assert process.returncode == 0, self.log(process)
        return json.loads(report)


@pytest.fixture
def make_topic(broker, caravan):
    return lambda *arguments, **options: Topic(broker, caravan, *arguments, **options)


@pytest.fixture
def topic(make_topic):
    return make_topic()
