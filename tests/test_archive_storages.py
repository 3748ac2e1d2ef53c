"""`caravan archive` on a disk, S3 and HDFS, and when they fail."""

# ruff: noqa: F811

import random
import time

from archive_fixtures import broker, make_topic, topic  # noqa: F401
from archive_readers import clickhouse
from storage_fixtures import any_place, remote_place, shared_minio  # noqa: F401
from test_archive_offsets import group_offsets
from test_storage_faults import secure, secure_cluster  # noqa: F401

from harness.postgres import HOST, wait_until


def test_archives_resumes_and_seals(make_topic, any_place):
    topic = make_topic(2, any_place)
    topic.send({"n": 0}, {"n": 1}, partition=None)
    topic.archive()
    topic.send({"n": 2, "new": "x"})
    assert topic.archive("--seal")["sealed"]["rows"] == 3
    assert topic.shelf.column("n") == [0, 2, 1]
    assert sum(len(topic.shelf.read(name)) for name in topic.shelf.closed()) == 3
    topic.caravan("verify", any_place)


def test_an_outage_fills_the_spool_and_pauses_inside_the_group(
    make_topic, remote_place, broker, tmp_path
):
    topic = make_topic(1, remote_place)
    (tmp_path / "kafka.properties").write_text(
        "session.timeout.ms=6000\nmax.poll.interval.ms=6000\n"
        "enable.auto.commit=true\nauto.commit.interval.ms=10\n"
    )
    options = ["--group", topic.name, "--kafka-config", "kafka.properties", "--memory", "100MiB"]
    process = topic.start(*options, "--spool-limit", "2MiB", "--storage-timeout", "1s")
    topic.send({"n": 0})
    topic.wait_for_rows(1)

    def members():
        group = broker.admin.describe_consumer_groups([topic.name])[topic.name].result()
        return [member.member_id for member in group.members]

    before, chance = members(), random.Random(1)
    with remote_place.proxy.outage():
        topic.send({"n": 1})
        topic.wait_for_log(process, "trying again")
        topic.send(*[{"n": n, "noise": chance.randbytes(2000).hex()} for n in range(2, 3000)])
        topic.wait_for_log(process, "the spool is full")
        if remote_place.kind == "s3":
            time.sleep(7)  # Longer than the group would wait for a consumer that stops polling.
        assert group_offsets(broker, topic.name)[0] <= 1, "the group is told only what is durable"
    topic.wait_for_rows(3000)
    assert members() == before
    assert topic.stop(process)["rows"] == 3000
    assert topic.shelf.column("n") == list(range(3000))


def test_a_commit_whose_reply_is_lost_counts_once(make_topic, remote_place):
    topic = make_topic(1, remote_place)
    process = topic.start()
    topic.send({"n": 0})
    topic.wait_for_rows(1)
    fault = remote_place.proxy.drop_reply(
        b'"add"' if remote_place.kind == "s3" else b"op=RENAME", times=2
    )
    topic.send({"n": 1})
    wait_until(lambda: fault.hits)
    topic.wait_for_rows(2)
    assert topic.stop(process)["rows"] == 2
    assert topic.shelf.column("n") == [0, 1]


def test_a_listing_that_fails_is_not_taken_for_an_empty_archive(make_topic, remote_place):
    topic = make_topic(1, remote_place)
    topic.send({"n": 0})
    topic.archive()
    before = remote_place.files()
    listing = b"list-type=2" if remote_place.kind == "s3" else b"op=LISTSTATUS"
    remote_place.proxy.drop_reply(listing, after=900, times=1000)
    assert "cannot list" in topic.refusal("--storage-timeout", "1s")
    assert remote_place.files() == before


def test_a_spool_that_cannot_be_written_is_named(topic):
    assert "spool in missing" in topic.refusal("--spool", "missing")
    assert topic.place.files() == []


def test_outlives_its_kerberos_ticket(topic, secure, caravan):
    realm, _, url, reader = secure
    topic.place = f"{url}/{topic.name}"
    process = topic.start(
        "--keytab", realm.keytab("archiver", life="4 seconds"), "--principal", "archiver"
    )
    topic.wait_for_log(process, "archiving partitions")

    def archived():
        return caravan("copy", topic.place, "-", "--columns", "n", *reader).stdout.split()[1:]

    topic.send({"n": 0})
    wait_until(lambda: caravan.json("verify", topic.place, *reader)["rows"] == 1)
    time.sleep(6.5)  # The ticket's life, and the skew that the server allows.
    topic.send({"n": 1})
    wait_until(lambda: sorted(archived()) == ["0", "1"])
    topic.stop(process)
    assert realm.logins("archiver") >= 2


def test_clickhouse_reads_it_there_by_the_printed_table(make_topic, remote_place, caravan):
    topic = make_topic(1, remote_place)
    topic.send({"n": 1})
    topic.archive("--seal")
    topic.send({"n": 2, "new": "x"})
    topic.archive("--seal")
    ddl = caravan(*topic.command("--print-ddl", "clickhouse")).stdout
    if remote_place.kind == "s3":
        server = shared_minio()
        assert "ENGINE = S3('s3://" in ddl
        ddl = ddl.replace("s3://", f"http://{HOST}:{server.port}/")
        ddl = ddl.replace("'Parquet'", f"'{server.key}', '{server.secret}', 'Parquet'")
    else:
        assert f"ENGINE = HDFS('hdfs://{HOST}:8020/" in ddl
        ddl = ddl.replace(f"{HOST}:8020", remote_place.cluster.rpc_address)
    rows = clickhouse(ddl, f"SELECT n, new FROM {topic.name} ORDER BY n")
    assert rows == [(1, None), (2, "x")]
