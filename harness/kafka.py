"""A throw-away Kafka broker on loopback."""

import subprocess
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from harness.maven import classpath
from harness.postgres import HOST, free_port, wait_until

ARTIFACTS = ["org.apache.kafka:kafka_2.13:4.4.0"]
# Starts sooner and with less work, for a lower top speed.
LIGHT_JVM = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


def java(*arguments: str | Path) -> list[str]:
    """A command for a JVM that is killed if the thread that starts it dies."""
    return ["setpriv", "--pdeathsig=KILL", "java", *map(str, arguments)]


class Broker:
    """One process that is both broker and controller."""

    def __init__(self, folder: Path, jvm: Sequence[str]) -> None:
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self._folder = folder
        self._java = java(*jvm, "-cp", classpath(ARTIFACTS))
        self._process: subprocess.Popen[bytes] | None = None
        controller = f"{HOST}:{free_port()}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "log.dirs": folder / "data",
            "log.index.size.max.bytes": 1 << 16,
            "log.cleaner.backoff.ms": 200,
            "log.cleaner.dedupe.buffer.size": 1 << 22,
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
        }
        self._settings = folder / "server.properties"
        self._settings.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        tool = ["kafka.tools.StorageTool", "format", "-t", uuid.uuid4().hex[:21] + "A"]
        subprocess.run([*self._java, *tool, "-c", self._settings], check=True, capture_output=True)
        self.admin = AdminClient(self.client_settings())

    def client_settings(self) -> dict[str, Any]:
        return {"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 200}

    def url(self, topic: str) -> str:
        return f"kafka://{self.address}/{topic}"

    def start(self) -> None:
        log = self._folder / "log"
        with log.open("a") as output:
            process = self._process = subprocess.Popen(
                [*self._java, "kafka.Kafka", self._settings],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        wait_until(lambda: process.poll() is not None or self._is_ready(), "Kafka", timeout=180)
        if process.poll() is not None:
            raise RuntimeError(f"Kafka did not start:\n{log.read_text()}")

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def restart(self) -> None:
        """As after a crash."""
        self.kill()
        self.start()

    def segments(self, topic: str) -> list[Path]:
        """The files that hold the first partition's messages."""
        return sorted((self._folder / "data" / f"{topic}-0").glob("*.log"))

    def lose_messages(self, *topics: str) -> None:
        """A crash before those of the first partitions had reached the disk."""
        self.kill()
        for topic in topics:
            for segment in self.segments(topic):
                segment.write_bytes(b"")
        self.start()
        self.wait_for(*topics)

    def wait_for(self, *topics: str) -> None:
        """Until their first partitions are served."""
        firsts = [TopicPartition(topic, 0) for topic in topics]
        wait_until(lambda: all(map(self._serves, firsts)), f"topics {topics}", timeout=180)

    def _serves(self, partition: TopicPartition) -> bool:
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        try:
            return bool(self.admin.list_offsets({partition: latest})[partition].result())
        except KafkaException:
            return False

    def _is_ready(self) -> bool:
        try:
            return bool(self.admin.list_topics(timeout=1).brokers)
        except KafkaException:
            return False

    def partitions(self, topic: str) -> list[int]:
        """Those that have a leader."""
        found = self.admin.list_topics(timeout=30).topics.get(topic)
        return [n for n, each in found.partitions.items() if each.leader >= 0] if found else []

    def create_topic(self, topic: str, partitions: int = 1, **config: str) -> str:
        self.admin.create_topics([NewTopic(topic, partitions, 1, config=config)])[topic].result()
        wait_until(lambda: len(self.partitions(topic)) == partitions, f"topic {topic}")
        return topic

    def producer(self, **settings: Any) -> Producer:
        return Producer({**self.client_settings(), "enable.idempotence": True, **settings})

    def read(self, topic: str) -> list[Message]:
        """All committed messages, partition by partition."""
        settings = {"group.id": "harness", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer = Consumer({**self.client_settings(), **settings, "enable.auto.commit": False})
        unfinished = set(self.partitions(topic))
        consumer.assign([TopicPartition(topic, partition, 0) for partition in unfinished])
        messages = []
        while unfinished:
            message = consumer.poll(60)
            if message is None:
                raise TimeoutError(f"waited 60 s for the end of {topic}")
            if (error := message.error()) is None:
                messages.append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition())
            else:
                raise KafkaException(error)
        consumer.close()
        return sorted(messages, key=lambda each: (each.partition(), each.offset()))


@contextmanager
def kafka_broker(jvm: Sequence[str] = LIGHT_JVM) -> Iterator[Broker]:
    """Starts a new broker; afterwards nothing is left of it."""
    with TemporaryDirectory(prefix="caravan-") as folder:
        broker = Broker(Path(folder), jvm)
        try:
            broker.start()
            yield broker
        finally:
            broker.kill()
