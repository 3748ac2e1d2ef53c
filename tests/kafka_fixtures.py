"""One broker for the session, and messages as Debezium and GoldenGate spell them."""

import json
import uuid

import pytest
from confluent_kafka import KafkaException

from harness.kafka import kafka_broker

SHARED = {}


@pytest.fixture(scope="session")
def broker():
    # Each module that imports a fixture gets its own, so the first one's broker is shared.
    if SHARED:
        yield SHARED["broker"]
        return
    with kafka_broker() as SHARED["broker"]:
        yield SHARED["broker"]


def new_name():
    return f"t{uuid.uuid4().hex[:10]}"


class Topic:
    """A new topic, which `replicate` takes into the store `store` and a database."""

    def __init__(self, broker, caravan, db, partitions=1, name=None, format="debezium", **config):
        self.broker, self.caravan, self.db, self.format = broker, caravan, db, format
        self.name = broker.create_topic(name or f"{new_name()}.public.t", partitions, **config)
        self.url = broker.url(self.name)
        self.producer = broker.producer()

    def send(self, *messages, partition=0):
        """Each is a value, or a tuple of key, value and perhaps headers."""
        errors = []
        for message in messages:
            key, value, *headers = message if isinstance(message, tuple) else (None, message)
            self.producer.produce(
                self.name,
                key=encode(key),
                value=encode(value),
                headers=headers[0] if headers else None,
                partition=partition,
                on_delivery=lambda error, _: error and errors.append(error),
            )
        assert self.producer.flush(60) == 0
        if errors:
            raise KafkaException(errors[0])

    def command(self, *options, base="empty"):
        first_rows = ["--base", base] if base else []
        source = ["replicate", self.url, self.db, "--store", "store", "--format", self.format]
        return [*source, *first_rows, *options]

    def sync(self, *options, base="empty", code=0):
        """Catches up, and returns what was said."""
        command = self.command("--until-caught-up", *options, base=base)
        return self.caravan(*command, code=code).stderr

    def rows(self, columns="*", table="t"):
        return self.db.rows(f"SELECT {columns} FROM {table} ORDER BY 1")


@pytest.fixture
def new_topic(broker, caravan, db):
    return lambda *arguments, **options: Topic(broker, caravan, db, *arguments, **options)


def encode(message):
    if message is None or isinstance(message, str | bytes):
        return message
    return json.dumps(message, separators=(",", ":"))


def field(name, type, logical=None, **more):
    named = {"name": logical} if logical else {}
    return {"type": type, "optional": True, "field": name, **named, **more}


ID = field("id", "int32")
TEXT = field("v", "string")
UNAVAILABLE = "__debezium_unavailable_value"


def change(op, lsn, row=None, fields=(ID, TEXT), table="t", keyed=True, before=None, **source):
    """Debezium's key and value for a transaction of one change. No `fields`, no schemas."""
    origin = {"connector": "postgresql", "schema": "public", "table": table, "lsn": lsn}
    origin |= {"txId": lsn, "ts_ms": 1000 + lsn, "sequence": f'["{lsn - 1}","{lsn}"]', **source}
    images = {"before": row, "after": None} if op == "d" else {"before": before, "after": row}
    value = {**images, "source": origin, "op": op}
    key = {"id": row["id"]} if row and keyed else None
    if not fields:
        return key, value
    struct = {"type": "struct", "fields": list(fields)}
    envelope = {"type": "struct", "fields": [{**struct, "field": name} for name in images]}
    key = key and {"schema": {"type": "struct", "fields": [fields[0]]}, "payload": key}
    return key, {"schema": envelope, "payload": value}


def row(id, v):
    return {"id": id, "v": v}


def operation(op_type, pos, before=None, after=None, table="SHOP.T", keys=("ID",)):
    """A message of GoldenGate's JSON formatter, as Oracle's manual describes it."""
    message = {
        "table": table,
        "op_type": op_type,
        "op_ts": "2026-06-02 22:14:41.000000",
        "current_ts": "2026-06-02T22:14:45.748000",
        "pos": f"{pos:020}",
        "primary_keys": keys,
        "tokens": {"R": "AAAR3sAAEAAAACXAAA"},
        "before": before,
        "after": after,
    }
    return {name: value for name, value in message.items() if value}
