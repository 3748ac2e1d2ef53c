"""`caravan archive` keeps each message once, or says which it could not."""

# ruff: noqa: F811

import re
import resource
import signal
import time

import pytest
from archive_fixtures import DAY, JAN_1, broker, make_topic, topic  # noqa: F401
from confluent_kafka import ConsumerGroupTopicPartitions
from confluent_kafka.admin import NewPartitions

from harness.postgres import wait_until


def numbered(first, end):
    return [{"n": n} for n in range(first, end)]


def numbers(topic):
    return sorted(topic.shelf.column("n"))


def group_offsets(broker, group):
    found = broker.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
    return {each.partition: each.offset for each in found[group].result().topic_partitions}


def shares(broker, group):
    members = broker.admin.describe_consumer_groups([group])[group].result().members
    return sorted(len(member.assignment.topic_partitions) for member in members)


def test_resumes_from_the_archive_and_tells_the_group(make_topic, broker):
    topic = make_topic(3)
    assert topic.archive()["rows"] == 0
    topic.send(*numbered(0, 5), partition=None)
    group = topic.archive()["group"]
    assert group_offsets(broker, group) == {0: 2, 1: 2, 2: 1}
    topic.send(*numbered(5, 9), partition=None)
    assert topic.archive("--group", topic.name)["rows"] == 4, "the group's offsets do not count"
    assert numbers(topic) == list(range(9))
    topic.caravan("verify", topic.place)


def test_dry_run_counts_and_writes_nothing(topic):
    topic.send(*numbered(0, 5))
    assert topic.archive("--dry-run")["partitions"] == [{"partition": 0, "from": 0, "to": 5}]
    assert topic.place.files() == []


def test_from_picks_where_a_new_archive_begins(make_topic):
    topic = make_topic(2)
    topic.send({"n": 0}, {"n": 1}, partition=None, timestamp=JAN_1 - DAY)
    topic.send({"n": 2})
    topic.archive("--from", "2026-01-01")
    topic.send({"n": 3}, partition=1, timestamp=JAN_1 - DAY)
    topic.archive("--from", "2027-01-01")
    assert numbers(topic) == [2, 3]


def test_a_new_partition_is_read_from_its_beginning(topic, broker):
    topic.archive("--from", "2027-01-01")
    broker.admin.create_partitions([NewPartitions(topic.name, 2)])[topic.name].result()
    wait_until(lambda: len(broker.partitions(topic.name)) == 2)
    topic.producer = broker.producer()
    topic.send({"n": 1}, partition=1)
    topic.archive("--from", "2027-01-01")
    assert numbers(topic) == [1]


def test_a_partition_that_is_added_while_it_runs_is_read(topic, broker, tmp_path):
    (tmp_path / "kafka.properties").write_text("topic.metadata.refresh.interval.ms=200\n")
    process = topic.start("--kafka-config", "kafka.properties", "--from", "2027-01-01")
    topic.wait_for_log(process, "archiving partitions 0")
    broker.admin.create_partitions([NewPartitions(topic.name, 2)])[topic.name].result()
    wait_until(lambda: len(broker.partitions(topic.name)) == 2)
    topic.producer = broker.producer()
    topic.send({"n": 1}, {"n": 2}, partition=1)
    topic.wait_for_rows(2)
    assert topic.stop(process)["gaps"] == []
    assert numbers(topic) == [1, 2]


def test_the_holes_of_compaction_are_no_gaps(make_topic, broker):
    eager = {"cleanup.policy": "compact", "segment.ms": "1000", "min.cleanable.dirty.ratio": "0"}
    topic = make_topic(**eager)
    topic.send({"n": 0}, key="a")
    topic.archive()
    topic.send(*numbered(1, 5), key="a")
    topic.send({"n": 5}, key="b", timestamp=JAN_1 + DAY)
    wait_until(lambda: len(broker.read(topic.name)) == 2, "the compaction")
    assert topic.archive()["gaps"] == []
    assert numbers(topic) == [0, 4, 5]
    topic.caravan("verify", topic.place)


def test_a_batch_that_is_damaged_at_the_broker_is_not_skipped(topic, broker):
    for text in ("before", "intact", "beyond"):
        topic.send({"text": text})
    [segment] = broker.segments(topic.name)
    with segment.open("r+b") as file:
        file.seek(file.read().index(b"intact"))
        file.write(b"broken")
    assert "failed CRC32C check" in topic.refusal()
    assert topic.archive("--dry-run")["partitions"][0]["from"] <= 1


def test_retention_stops_it_until_the_gap_is_accepted(topic):
    topic.send(*numbered(0, 3))
    topic.delete_before(1)
    topic.archive()
    topic.send(*numbered(3, 10))
    topic.delete_before(7)
    assert "partition 0, offsets 3 to 6" in topic.refusal()
    assert numbers(topic) == [1, 2]
    assert topic.archive("--accept-gaps")["gaps"] == [{"partition": 0, "from": 3, "to": 7}]
    assert numbers(topic) == [1, 2, 7, 8, 9]
    assert topic.archive()["gaps"] == []
    topic.caravan("verify", topic.place, code=3)


@pytest.mark.parametrize("accept", [False, True])
def test_retention_overtakes_a_running_archiver(topic, accept):
    topic.send({"n": 0})
    process = topic.start(*["--accept-gaps"] * accept)
    topic.wait_for_rows(1)
    process.send_signal(signal.SIGSTOP)
    # A fetch that is already waiting can still bring the first few.
    for n in range(1, 6):
        topic.send({"n": n, "padding": "x" * 900_000})
    topic.delete_before(5)
    process.send_signal(signal.SIGCONT)
    topic.wait_for_log(process, " to 4")
    first_lost = int(re.search(r"offsets (\d) to 4", topic.log(process))[1])
    if accept:
        topic.wait_for_rows(first_lost + 1)
        topic.stop(process)
    assert process.wait(60) == (0 if accept else 1)
    assert numbers(topic) == [*range(first_lost), *[5] * accept]


def test_the_users_properties_cannot_let_aborted_messages_in(topic, tmp_path):
    (tmp_path / "kafka.properties").write_text("isolation.level=read_uncommitted\n")
    topic.begin({"n": 0}).abort_transaction()
    topic.send({"n": 1})
    wait_until(lambda: topic.archive("--kafka-config", "kafka.properties")["notes"] == [])
    assert numbers(topic) == [1]


def test_only_committed_transactions_are_archived(topic, broker):
    producer = broker.producer(**{"transactional.id": topic.name})
    producer.init_transactions()
    for n, end in enumerate([producer.commit_transaction, producer.abort_transaction, None]):
        producer.begin_transaction()
        producer.produce(topic.name, f'{{"n":{n}}}')
        producer.flush()
        if end:
            end()
    assert "open transaction holds back" in topic.archive()["notes"][0]
    assert numbers(topic) == [0]
    producer.commit_transaction()
    wait_until(lambda: topic.archive()["notes"] == [])
    assert numbers(topic) == [0, 2]
    assert topic.archive("--dry-run")["offsets"] == 0, "it is past the last marker"


def test_a_topic_that_was_made_again_is_refused(topic, broker):
    topic.send({"n": 0})
    process = topic.start()
    topic.wait_for_rows(1)
    process.send_signal(signal.SIGSTOP)
    broker.admin.delete_topics([topic.name])[topic.name].result()
    broker.create_topic(topic.name)
    topic.producer = broker.producer()
    topic.send(*numbered(10, 15))
    process.send_signal(signal.SIGCONT)
    topic.wait_for_log(process, "made again")
    assert process.wait(60) == 1
    assert topic.name in topic.refusal()
    assert numbers(topic) == [0]


def test_another_cluster_is_refused(topic, broker):
    topic.archive()
    first = topic.place.folder / "_delta_log" / f"{0:020}.json"
    first.write_text(first.read_text().replace(broker.admin.list_topics().cluster_id, "elsewhere"))
    assert "elsewhere" in topic.refusal()


def test_other_rules_are_refused(topic):
    topic.archive("--match", "a=1", "--match", "b=2")
    topic.archive("--match", "b=2", "--match", "a=1")
    assert "--match a=1" in topic.refusal("--match", "a=2")


def test_a_missing_topic_is_named(broker, caravan):
    assert "no topic absent" in caravan("archive", broker.url("absent"), "a", code=1).stderr
    assert "one topic" in caravan("archive", broker.url("a*"), "a", code=2).stderr


def test_a_quiet_topic_is_committed_and_sealed_by_the_clock(topic):
    process = topic.start("--seal-every", "200ms")
    topic.send({"n": 0})
    wait_until(topic.shelf.closed, "a sealed file")
    assert topic.stop(process)["rows"] == 1
    ddl = topic.caravan(*topic.command("--print-ddl", "clickhouse")).stdout
    assert "CREATE TABLE" in ddl
    assert "closed/" in ddl


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_two_share_a_topic_and_one_takes_over(make_topic, broker, tmp_path, protocol):
    topic = make_topic(4)
    (tmp_path / "kafka.properties").write_text(f"group.protocol={protocol}\n")
    options = ["--group", topic.name, "--kafka-config", "kafka.properties"]
    first = topic.start(*options)
    topic.send(*numbered(0, 100), partition=None)
    topic.wait_for_rows(100)
    second = topic.start(*options)
    topic.wait_for_log(second, "archiving partitions")
    assert shares(broker, topic.name) == [2, 2]
    topic.send(*numbered(100, 200), partition=None)
    topic.wait_for_rows(200)
    assert topic.stop(first)["rows"] == 150
    topic.send(*numbered(200, 300), partition=None)
    topic.wait_for_rows(300)
    assert topic.stop(second)["rows"] == 150
    assert numbers(topic) == list(range(300))


def test_a_former_owner_is_fenced(topic):
    topic.send(*numbered(0, 10))
    # In groups of their own, both believe that the partition is theirs.
    archivers = [topic.start("--group", f"{topic.name}-{n}") for n in range(2)]
    for process in archivers:
        topic.wait_for_log(process, "archiving partitions")
    topic.wait_for_rows(10)
    archivers[0].send_signal(signal.SIGSTOP)
    topic.send(*numbered(10, 20))
    topic.wait_for_rows(20)
    archivers[0].send_signal(signal.SIGCONT)
    topic.wait_for_log(archivers[0], "another archiver has moved")
    assert sum(topic.stop(process)["rows"] for process in archivers) == 20
    assert numbers(topic) == list(range(20))


def test_a_former_owner_does_not_miss_what_another_has_archived(topic):
    topic.send({"n": 0})
    former = topic.start("--group", topic.name)
    topic.wait_for_rows(1)
    former.send_signal(signal.SIGSTOP)
    time.sleep(0.3)  # Until its waiting fetch has been answered with nothing.
    topic.send(*numbered(1, 5))
    topic.archive()
    topic.delete_before(5)
    former.send_signal(signal.SIGCONT)
    topic.wait_for_log(former, "another archiver has moved")
    topic.stop(former)
    assert numbers(topic) == list(range(5))


def test_two_archivers_agree_on_a_new_field(make_topic, broker):
    topic = make_topic(2)
    archivers = [topic.start("--group", topic.name) for _ in range(2)]
    for process in archivers:
        topic.wait_for_log(process, "archiving partitions")
    wait_until(lambda: shares(broker, topic.name) == [1, 1])
    topic.send({"x": 1}, partition=0)
    topic.wait_for_rows(1)
    topic.send({"x": "one"}, partition=1)
    topic.wait_for_rows(2)
    assert [(row["x"], row["_rest"]) for row in topic.shelf.rows()] == [
        (1, None),
        (None, '{"x":"one"}'),
    ]
    assert any('settled column "x"' in topic.log(process) for process in archivers)


def test_a_backfill_over_many_days_makes_one_file_for_each(make_topic):
    topic = make_topic(20)
    count, days = 60_000, 300
    messages = [{"n": n, "t": JAN_1 - n * 7 % days * DAY, "pad": f"{n:0500}"} for n in range(count)]
    topic.send(*messages, partition=None)
    # So little memory that most of the records must wait in the spool.
    options = ["--until-caught-up", "--time-field", "t", "--memory", "128MiB", "--jobs", 2]
    report = topic.caravan.json(
        *topic.command(*options),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)),
    )
    assert report["files"] == days
    rows = sorted(topic.shelf.rows(), key=lambda row: row["n"])
    assert [{name: row[name] for name in ("n", "t", "pad")} for row in rows] == messages
    assert len({(row["t"], row["_day"]) for row in rows}) == days


def archive_up_to(topic, offset):
    """A transaction's markers are written a little after it has ended."""
    wait_until(lambda: topic.archive("--dry-run")["partitions"][0]["to"] == offset)
    topic.archive()


def test_a_log_that_lost_its_end_is_refused_also_once_it_has_grown_again(make_topic, broker):
    plain, marked = make_topic(), make_topic()
    plain.send(*numbered(0, 4), None)
    marked.begin(*numbered(0, 4)).commit_transaction()
    for each in (plain, marked):
        archive_up_to(each, 5)
    broker.lose_messages(plain.name, marked.name)
    for each in (plain, marked):
        before = each.shelf.rows()
        assert "was truncated: it ends at offset 0, and the archive at 5" in each.refusal()
        each.producer = broker.producer()
        each.send(*numbered(5, 15))
        assert "truncated" in each.refusal()
        assert each.shelf.rows() == before


def test_offsets_without_messages_under_a_new_leader_are_no_truncation(make_topic, broker):
    topics = marked, aborted, gapped = make_topic(), make_topic(), make_topic()
    for each in topics:
        each.send({"n": 0})
    gapped.archive()
    spanning = marked.begin({"n": 1})
    broker.restart()
    broker.wait_for(*[each.name for each in topics])

    spanning.commit_transaction()
    archive_up_to(marked, 3)
    # The second transaction keeps the first one's marker out of sight.
    first, second = aborted.begin({"n": -1}), aborted.begin({"n": 1})
    first.abort_transaction()
    archive_up_to(aborted, 2)
    second.commit_transaction()
    gapped.send({"n": -1}, {"n": 1})
    gapped.delete_before(2)
    gapped.archive("--accept-gaps")

    for each in topics:
        each.send({"n": 2})
        wait_until(lambda each=each: each.archive()["notes"] == [])
        assert numbers(each) == [0, 1, 2]


def test_max_rate_holds_reading_back_and_a_stop_keeps_what_was_read(topic):
    topic.send(*({"n": n, "text": "x" * 1000} for n in range(20_000)))
    process = topic.start("--max-rate", "250k")
    topic.wait_for_rows(1)
    rows = topic.stop(process)["rows"]
    assert rows < 20_000
    assert topic.archive()["rows"] == 20_000 - rows
    assert numbers(topic) == list(range(20_000))
