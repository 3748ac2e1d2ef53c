"""Debezium's messages, written by hand so as to stage each fault, through a real broker."""

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions
from kafka_fixtures import (
    ID,
    UNAVAILABLE,
    broker,
    change,
    field,
    new_name,
    new_topic,
    row,
)

from harness.postgres import wait_until

__all__ = ["broker", "new_topic"]

OLD_KEY = {"__debezium.oldkey": b'{"id":1}'}
NEW_KEY = {"__debezium.newkey": b'{"id":2}'}


def test_goes_on_from_the_offsets_in_the_store(new_topic):
    topic = new_topic()
    topic.send(change("r", 1, row(1, "a")), change("c", 2, row(2, "")), change("c", 3, row(3, "c")))
    topic.sync(base=None)
    topic.send(change("u", 4, row(1, None)), change("d", 5, row(3, None)), ({"id": 3}, None))
    topic.sync(base=None)
    assert topic.rows() == [(1, None), (2, "")]


def test_asks_for_a_base_unless_the_topic_begins_with_a_snapshot(new_topic):
    topic = new_topic()
    topic.send(change("c", 2, row(2, "b")))
    assert "--base empty" in topic.sync(base=None, code=1)


def test_messages_that_are_no_rows_are_passed(new_topic):
    topic = new_topic()
    topic.send(
        ({"serverName": "shop"}, {"ts_ms": 5}),
        ({"id": "7:1"}, {"status": "BEGIN", "id": "7:1", "event_count": None}),
        change("c", 1, row(1, "a")),
        ({"databaseName": "shop"}, {"source": {}, "ddl": "ALTER TABLE", "tableChanges": []}),
        change("m", 2),
    )
    topic.sync()
    assert topic.rows() == [(1, "a")]


def test_flattened_rows_are_deleted_by_a_tombstone_or_a_mark(new_topic):
    topic = new_topic()
    topic.send(*(({"id": id}, row(id, "a") | {"__deleted": "false"}) for id in (1, 2, 3)))
    topic.sync()
    topic.send(({"id": 2}, row(2, None) | {"__deleted": "true"}), ({"id": 1}, None))
    topic.sync()
    assert topic.rows() == [(3, "a")]


def test_a_row_that_looks_like_a_marker_is_a_row(new_topic):
    topic = new_topic()
    topic.send(({"id": 1}, {"id": 1, "status": "END", "event_count": 2, "a_isMissing": True}))
    topic.sync()
    assert topic.rows() == [(1, "END", 2, True)]


def test_filler_in_an_old_image_is_not_trusted(new_topic):
    topic = new_topic()
    topic.send(*(change("c", id + 1, row(id, "a")) for id in (0, 1, 2)))
    key, value = change("d", 5, row(1, "\0"))
    value["payload"]["before"]["id"] = 0
    topic.send((key, value), change("u", 6, row(2, "b"), before=row(0, "")))
    topic.sync()
    assert topic.rows() == [(0, "a"), (2, "b")]


def test_a_delete_whose_key_is_filler_stops(new_topic, other_db):
    other_db.run("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
    topic = new_topic()
    topic.send(change("d", 1, row(None, "a"), keyed=False))
    assert "does not say which key" in topic.sync(base=other_db, code=1)


def test_the_old_key_goes_although_the_new_one_came_first(new_topic):
    topic = new_topic(2)
    topic.send(change("c", 1, row(1, "a")), partition=0)
    topic.send((*change("c", 2, row(2, "a")), OLD_KEY), partition=1)
    topic.sync()
    topic.send((*change("d", 2, row(1, None)), NEW_KEY), partition=0)
    topic.sync()
    assert topic.rows() == [(2, "a")]


def test_halves_of_key_changes_are_not_paired_by_guess(new_topic):
    topic = new_topic(2)
    topic.send(({"id": 2}, row(2, "one"), OLD_KEY), ({"id": 3}, row(3, "three")), partition=0)
    topic.send(({"id": 1}, row(1, "one")), ({"id": 1}, None, NEW_KEY), partition=1)
    topic.sync()
    assert topic.rows() == [(2, "one"), (3, "three")]
    # Their other halves are in the other partition.
    topic.send(({"id": 3}, None, NEW_KEY), ({"id": 4}, row(4, UNAVAILABLE), OLD_KEY), partition=0)
    assert 'column "v" of a new row is unavailable' in topic.sync(code=1)


@pytest.mark.parametrize("old_partition", [0, 1])
def test_a_key_change_across_partitions_keeps_unavailable_values(new_topic, old_partition):
    topic = new_topic(2)
    topic.send(change("c", 1, row(1, "long")), partition=old_partition)
    topic.sync()
    delete = (*change("d", 2, row(1, None)), NEW_KEY)
    create = (*change("c", 2, row(2, UNAVAILABLE)), OLD_KEY)
    topic.send(create, create, partition=1 - old_partition)
    topic.send(delete, (delete[0], None), change("c", 3, row(1, "new")), partition=old_partition)
    topic.sync("--batch-rows", 1)
    assert topic.rows() == [(1, "new"), (2, "long")]


def test_a_key_change_stops_if_its_values_cannot_be_recovered(new_topic):
    topic = new_topic()
    topic.send(change("c", 1, row(1, "long")), change("d", 2, row(1, None)))
    topic.send(change("c", 2, row(2, UNAVAILABLE)))
    assert 'offset 2: column "v" of a new row is unavailable' in topic.sync(code=1)


def test_a_truncate_is_ordered_against_other_partitions(new_topic):
    topic = new_topic(3)
    topic.send(change("c", 10, row(1, "before")), change("c", 30, row(2, "after")), partition=0)
    topic.send(change("t", 20), partition=1)
    topic.sync()
    topic.send(change("c", 15, row(3, "late")), change("t", 20), partition=2)
    topic.sync()
    assert topic.rows() == [(2, "after")]
    topic.send(change("t", 25), partition=1)
    assert "after a later one" in topic.sync(code=1)
    assert topic.rows() == [(2, "after")]


def test_a_truncate_with_no_position_is_refused_among_partitions(new_topic):
    topic = new_topic(2)
    topic.send(change("c", 1, row(1, "a"), connector="other"), change("t", 2, connector="other"))
    assert "one partition" in topic.sync(code=1)


def test_replays_are_dropped_even_if_they_are_partial(new_topic):
    topic = new_topic()
    history = [
        change("r", 1, row(1, "first")),
        change("d", 2, row(1, None)),
        ({"id": 1}, None),
        change("c", 3, row(1, "last")),
    ]
    topic.send(*history)
    topic.sync()
    for replay in (history[:1], history[1:3], history[2:]):
        topic.send(*replay)
        topic.sync()
        assert topic.rows() == [(1, "last")]


def test_a_position_that_goes_back_is_no_replay_if_its_commit_is_later(new_topic):
    topic = new_topic()
    topic.send(
        change("c", 50, row(1, "a"), sequence='["10","50"]'),
        change("c", 20, row(2, "began earlier"), sequence='["60","20"]', ts_ms=2000),
        change("c", 15, row(3, "after a restart"), sequence='["60","15"]', ts_ms=1999),
        change("c", 5, row(4, "after a failover"), ts_ms=3000),
    )
    topic.sync()
    assert topic.rows("id") == [(1,), (2,), (3,), (4,)]


def test_without_a_sequence_a_lower_lsn_is_no_replay(new_topic):
    topic = new_topic()
    topic.send(*(change("c", lsn, row(lsn, "a"), sequence=None, ts_ms=5) for lsn in (50, 20)))
    topic.sync()
    assert topic.rows("id") == [(20,), (50,)]
    topic.send(change("c", 60, row(1, "a"), table="u", keyed=False, sequence=None))
    assert "a table with no key needs" in topic.sync(code=1)


def test_a_replay_is_known_although_commit_times_are_out_of_order(new_topic):
    topic = new_topic()
    history = [change("c", n, row(n, "a"), keyed=False, ts_ms=2000 - n) for n in (1, 2)]
    topic.send(*history, *history)
    topic.sync()
    assert topic.rows("id") == [(1,), (2,)]


def test_a_second_snapshot_never_doubles_a_table_with_no_key(new_topic):
    topic = new_topic()
    topic.send(*(change("r", lsn, row(1, "a"), keyed=False) for lsn in (1, 9)))
    assert "would double its rows" in topic.sync(code=1)


def test_a_table_with_no_key_gets_each_row_once(new_topic):
    def keyless(op, lsn, values, **more):
        return change(op, lsn, values, keyed=False, **more)

    topic = new_topic()
    history = [
        keyless("c", 1, row(1, "a")),
        keyless("c", 2, row(1, "a")),
        keyless("c", 2, row(2, "b")),
    ]
    topic.send(*history, *history, keyless("u", 3, row(1, "c"), before=row(1, "a")))
    topic.sync()
    assert sorted(topic.rows()) == [(1, "a"), (1, "c"), (2, "b")]
    topic.send(keyless("c", 4, row(3, "a")), keyless("c", 4, row(3, "a")))
    assert "provide.transaction.metadata" in topic.sync(code=1)


def test_new_partitions_are_read_and_an_older_change_never_wins(new_topic, broker):
    topic = new_topic()
    topic.send(change("c", 10, row(1, "a")))
    topic.sync()
    broker.admin.create_partitions([NewPartitions(topic.name, 2)])[topic.name].result()
    wait_until(lambda: len(broker.partitions(topic.name)) == 2)
    topic.producer = broker.producer()
    topic.send(change("u", 30, row(1, "newer")), partition=1)
    topic.send(change("u", 20, row(1, "older")), partition=0)
    topic.sync()
    assert topic.rows() == [(1, "newer")]
    topic.send(change("u", 25, row(1, "late")), partition=0)
    assert "gained partitions" in topic.sync(code=1)


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        (b"\0\0\0\0\1avro", "not one JSON value"),
        ('{"op":"c"}{"op":"c"}', "not one JSON value"),
        ("[" * 5000 + "]" * 5000, "not one JSON value"),
        (change("x", 2, row(2, "a")), "no operation"),
        (({"id": 2}, {"what": "else"}), "neither a Debezium event"),
        (change("c", 2, row(2**40, "a")), 'column "id"'),
        (change("c", 2, row(2, "a\0")), "NUL"),
        (change("c", 2, {"id": 2, "w": "a"}, [ID, field("w", "string")]), "may be a rename"),
        (change("c", 2, row(2, 5), [ID, field("v", "int32")]), "from text to integer"),
    ],
    ids=["avro", "two", "deep", "op", "stray", "range", "nul", "rename", "retype"],
)
def test_what_cannot_be_read_stops_until_it_is_skipped(new_topic, message, complaint):
    topic = new_topic()
    topic.send(change("c", 1, row(1, "a")), message, change("c", 3, row(3, "c")))
    said = topic.sync(code=1)
    assert f"topic {topic.name}, partition 0, offset 1" in said
    assert complaint in said
    topic.sync("--skip", f"{topic.name}:0:1")
    assert topic.rows() == [(1, "a"), (3, "c")]


def test_messages_older_than_the_base_leave_its_rows_right(new_topic, other_db):
    other_db.run("CREATE TABLE t (id int PRIMARY KEY, v text, later int)")
    other_db.run("INSERT INTO t VALUES (1, 'second', 5), (2, 'first', 6)")
    topic = new_topic()
    topic.send(
        change("u", 1, row(9, UNAVAILABLE)),
        change("d", 2, row(9, None)),
        (*change("d", 3, row(1, None)), NEW_KEY),
        (*change("c", 3, row(2, UNAVAILABLE)), OLD_KEY),
        change("c", 4, row(3, "not in the base")),
    )
    topic.sync("--batch-rows", 1, base=other_db)
    assert topic.rows() == [(2, "first", 6), (3, "not in the base", None)]


def test_a_rename_is_followed_through_the_base_and_a_resync_copies_again(
    new_topic, other_db, caravan
):
    other_db.run("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
    topic = new_topic()
    topic.sync("--table", "t", base=other_db)
    assert topic.rows() == [(1, "a")]
    other_db.run("ALTER TABLE t RENAME v TO w")
    topic.send(change("c", 2, {"id": 2, "w": "b"}, [ID, field("w", "string")]))
    topic.sync(base=other_db)
    assert topic.rows("id, w") == [(1, "a"), (2, "b")]
    caravan("resync", "store", "--table", "t")
    topic.sync(base=other_db)
    assert topic.rows("id, w") == [(1, "a")]


@pytest.mark.parametrize("is_target", [True, False], ids=["a target", "at a position"])
def test_a_base_that_may_lag_is_not_copied_again(new_topic, other_db, caravan, is_target):
    topic = new_topic()
    base, options = (topic.db, []) if is_target else (other_db, ["--base-position", "start"])
    base.run("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
    topic.sync("--table", "t", *options, base=base)
    topic.send(change("c", 1, row(2, "b")))
    capture = [each for each in topic.command(*options, base=None) if each is not topic.db]
    caravan(*capture, "--base", base, "--until-caught-up")
    caravan("resync", "store", "--table", "t")
    assert "the base may be behind the store" in topic.sync(*options, base=base)
    assert topic.rows() == [(1, "a"), (2, "b")]


def test_a_base_does_not_stand_in_for_what_was_lost_after_its_copy(new_topic, other_db, broker):
    other_db.run("CREATE TABLE t (id int PRIMARY KEY, v text)")
    prefix = new_name()
    topic = new_topic(name=f"{prefix}.other")
    topic.url = broker.url(f"{prefix}.*")
    topic.sync("--table", "t", base=other_db)
    later = new_topic(name=f"{prefix}.t")
    later.send(change("c", 1, row(1, "a")), change("c", 2, row(2, "b")))
    for done in broker.admin.delete_records([TopicPartition(later.name, 0, 1)]).values():
        done.result()
    assert "offsets 0 to 0 were deleted" in topic.sync("--table", "t", base=other_db, code=1)


def test_patterns_find_new_topics_and_tables_can_be_left_out(new_topic, broker):
    prefix = new_name()
    topic = new_topic(name=f"{prefix}.a")
    topic.url = broker.url(f"{prefix}.*")
    topic.send(change("c", 1, row(1, "a")), change("c", 2, row(1, "a"), table="private"))
    topic.sync("--exclude", "private")
    new_topic(name=f"{prefix}.b").send(change("c", 3, row(1, "b"), table="u"))
    topic.sync("--exclude", "private")
    assert topic.rows(table="u") == [(1, "b")]
    assert topic.db.value("SELECT to_regclass('private')") is None
    topic.send(change("c", 4, row(2, "a"), table="private"))
    assert "were left out" in topic.sync(code=1)


def test_retention_that_overtook_the_store_is_named(new_topic, broker, tmp_path):
    topic = new_topic()
    topic.send(change("c", 1, row(1, "a")))
    topic.sync()
    topic.send(*(change("c", id, row(id, "a")) for id in (2, 3, 4)))
    for done in broker.admin.delete_records([TopicPartition(topic.name, 0, 3)]).values():
        done.result()
    loss = f"topic {topic.name}, partition 0: offsets 1 to 2 were deleted"
    assert loss in topic.sync(code=1)
    topic.sync("--accept", "gap")
    assert topic.rows("id") == [(1,), (4,)]
    assert any(loss.encode() in file.read_bytes() for file in tmp_path.glob("store/**/*.json"))
    (tmp_path / "store").rename(tmp_path / "old")
    assert "offsets 0 to 2 were deleted" in topic.sync(code=1)


def test_only_committed_messages_count_and_their_holes_are_passed(new_topic, broker):
    topic = new_topic()
    topic.producer = broker.producer(**{"transactional.id": new_name()})
    topic.producer.init_transactions()
    for id, end in enumerate(["commit", "abort", "commit", "abort", None], 1):
        topic.producer.begin_transaction()
        topic.send(change("c", id, row(id, "a")))
        if end:
            getattr(topic.producer, f"{end}_transaction")()
    assert "an open transaction holds back the messages from offset 8" in topic.sync()
    assert topic.rows("id") == [(1,), (3,)]
    topic.producer.commit_transaction()
    wait_until(lambda: len(broker.read(topic.name)) == 3)
    topic.sync()
    assert topic.rows("id") == [(1,), (3,), (5,)]


def test_a_log_that_lost_its_end_is_refused_although_it_has_grown_again(new_topic, broker):
    topic = new_topic()
    topic.producer = broker.producer(**{"transactional.id": new_name()})
    topic.producer.init_transactions()
    topic.producer.begin_transaction()
    topic.send(change("c", 1, row(1, "a")))
    topic.producer.commit_transaction()
    wait_until(lambda: len(broker.read(topic.name)) == 1)
    topic.sync()
    broker.lose_messages(topic.name)
    topic.producer = broker.producer()
    topic.send(*(change("c", id, row(id, "a")) for id in range(2, 9)))
    assert "the brokers have lost messages" in topic.sync(code=1)
    assert topic.rows("id") == [(1,)]


def test_a_topic_that_was_made_again_is_refused(new_topic, broker):
    topic = new_topic()
    topic.send(change("c", 1, row(1, "a")))
    topic.sync()
    broker.admin.delete_topics([topic.name])[topic.name].result()
    wait_until(lambda: not broker.partitions(topic.name))
    new_topic(name=topic.name).send(change("c", 2, row(2, "b")), change("c", 3, row(3, "c")))
    assert "deleted and made again" in topic.sync(code=1)
    topic.sync("--accept", "gap")
    assert topic.rows("id") == [(1,), (2,), (3,)]


@pytest.mark.parametrize(
    "text", ["hunter2", "sasl.jaas.config=hunter2", "security.protocol=hunter2"]
)
def test_a_bad_config_is_refused_without_its_secrets(caravan, broker, tmp_path, text):
    (tmp_path / "kafka.conf").write_text(f"\ufeff# Ours\r\nsasl.password=hunter2\n{text}\n")
    options = ["--format", "debezium", "--kafka-config", "kafka.conf"]
    said = caravan("replicate", broker.url("t"), *options, code=2).stderr
    assert "kafka.conf, line 3" in said
    assert "hunter2" not in said


def test_wrong_usage_and_a_missing_topic_change_nothing(caravan, broker, db, tmp_path):
    assert "--format" in caravan("replicate", broker.url("t"), code=2).stderr
    assert "kafka://" in caravan("replicate", db, "--base", "empty", code=2).stderr
    missing = caravan("replicate", broker.url("missing"), "--format", "debezium", code=1)
    assert "no topic missing" in missing.stderr
    assert not list(tmp_path.iterdir())
