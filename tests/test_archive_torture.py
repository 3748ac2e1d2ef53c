"""Two archivers under kills, freezes, broker restarts and cut uploads.

CARAVAN_TORTURE_SEED and CARAVAN_TORTURE_ROUNDS pick another run, or a longer one.
"""

# ruff: noqa: F811

import json
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from archive_fixtures import DAY, JAN_1, broker, make_topic  # noqa: F401
from storage_fixtures import any_place  # noqa: F401

from harness.postgres import wait_until

SEED = int(os.environ.get("CARAVAN_TORTURE_SEED", "1"))
ROUNDS = int(os.environ.get("CARAVAN_TORTURE_ROUNDS", "1"))
RULES = ["--match", "keep=true", "--time-field", "t", "--kafka-config", "kafka.properties"]


def keys(table):
    return list(zip(table["_partition"].to_pylist(), table["_offset"].to_pylist(), strict=True))


def produce(topic, done):
    """Returns the number in each message that must be kept, by partition and offset."""
    chance, expected, n = random.Random(SEED), {}, 0

    def note(error, message):
        assert error is None
        if (value := json.loads(message.value()))["keep"]:
            expected[message.partition(), message.offset()] = value["n"]

    while not done.wait(0.05):
        for n in range(n + 1, n + 20):  # noqa: B020
            value = {"n": n, "keep": chance.random() < 0.3, "t": JAN_1 - chance.randrange(2) * DAY}
            partition = chance.randrange(topic.partitions)
            value[f"new{min(n // 1000, 50)}"] = "text" if partition % 2 else 1
            topic.producer.produce(
                topic.name, json.dumps(value), partition=partition, on_delivery=note
            )
        topic.producer.poll(0)
    assert topic.producer.flush(120) == 0
    return expected


def read_by_glob(topic, done):
    """Reads each file of closed/ as soon as it is listed, and returns all their rows."""
    files, rows = set(), set()
    while True:
        is_last = done.wait(0.1)
        listed = set(topic.shelf.closed())
        assert listed >= files, "a closed file vanished"
        for name in listed - files:
            found = keys(topic.shelf.read(name))
            count = len(rows) + len(found)
            rows.update(found)
            assert len(rows) == count, f"{name} doubles a row"
        files = listed
        if is_last:
            return rows


class Torture:
    def __init__(self, topic):
        self.topic, self.chance = topic, random.Random(SEED)
        self.archivers = [self.start(), self.start()]

    def start(self):
        return self.topic.start(*RULES, "--seal-every", "1s", every="200ms")

    def wait_for_progress(self):
        before = self.topic.shelf.count()

        def has_progressed():
            for process in self.archivers:
                assert process.poll() is None, self.topic.log(process)
            time.sleep(0.2)
            return self.topic.shelf.count() > before

        wait_until(has_progressed, "a commit", timeout=120)

    def kill(self):
        self.archivers.pop().kill()
        self.archivers.append(self.start())

    def freeze(self):
        """For longer than its session, so that it wakes up as a former owner."""
        self.archivers[0].send_signal(signal.SIGSTOP)
        time.sleep(7)
        self.wait_for_progress()
        self.archivers[0].send_signal(signal.SIGCONT)

    def restart_broker(self):
        self.topic.broker.restart()

    def cut_uploads(self):
        if proxy := self.topic.place.data_proxy:
            fault = proxy.cut(b"PAR1", after=self.chance.randrange(1000), times=3)
            self.topic.place.proxy.drop_reply(b"_delta_log", times=3, skip=self.chance.randrange(5))
            wait_until(lambda: fault.hits == 3, "uploads to cut", timeout=120)

    def run(self, faults):
        for fault in self.chance.sample(faults * ROUNDS, len(faults) * ROUNDS):
            self.wait_for_progress()
            time.sleep(self.chance.random())
            self.chance.shuffle(self.archivers)
            fault()
        self.wait_for_progress()
        for process in self.archivers:
            self.topic.stop(process)


def test_every_matching_offset_is_archived_once(make_topic, any_place, tmp_path):
    (tmp_path / "kafka.properties").write_text(
        "session.timeout.ms=6000\nheartbeat.interval.ms=300\n"
    )
    topic = make_topic(4, any_place)
    sent, sealed = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as threads:
        producing = threads.submit(produce, topic, sent)
        reading = threads.submit(read_by_glob, topic, sealed)
        try:
            torture = Torture(topic)
            faults = [torture.kill, torture.freeze, torture.cut_uploads]
            # A restart is slow, and all the same to the storage.
            torture.run(
                faults + [torture.restart_broker] * (any_place.kind == "disk" or ROUNDS > 1)
            )
            sent.set()
            expected = producing.result()
            topic.archive(*RULES, "--seal")
        finally:
            sent.set()
            sealed.set()
    rows = topic.shelf.rows()
    assert [((row["_partition"], row["_offset"]), row["n"]) for row in rows] == sorted(
        expected.items()
    )
    assert reading.result() == set(expected)
    topic.caravan("verify", any_place)
