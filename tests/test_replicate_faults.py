"""Kills, outages, and slots that are not what they were."""

import shutil

import pytest
from replicate_fixtures import Mirror, logical, mirror, own_server, slots, source

from harness.postgres import Server, run_as_server_user
from harness.proxy import proxy_to

__all__ = ["logical", "mirror", "own_server", "source"]

# Without a key, a change that arrives twice shows.
TABLE = "CREATE TABLE t (v int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (0)"
SLOT = "FROM pg_replication_slots WHERE database = current_database() AND NOT temporary"


def through(proxy, source, options=""):
    return Server(proxy.port).database(source.value("SELECT current_database()") + options)


@pytest.mark.parametrize("trigger", [b"CREATE_REPLICATION_SLOT", b"START_REPLICATION", b"COPY "])
def test_a_kill_during_the_setup_or_the_first_copy_is_recovered(mirror, source, logical, trigger):
    source.run(TABLE)
    with proxy_to(logical.port) as proxy:
        mirror.source = through(proxy, source)
        fault = proxy.hang(trigger)
        mirror.start()
        mirror.wait(lambda: fault.hits, "the step")
        source.run("INSERT INTO t VALUES (1)")
        if trigger == b"COPY ":
            end = source.value("SELECT pg_current_wal_lsn()")
            source.run("INSERT INTO t VALUES (1)")
            confirmed = f"SELECT confirmed_flush_lsn > '{end}' {SLOT}"
            mirror.wait(lambda: source.value(confirmed), "capture to go on beside the copy")
        mirror.kill()
    mirror.source = source
    source.run("INSERT INTO t VALUES (2)")
    mirror.sync()
    mirror.assert_same("t")
    assert len(slots(source)) == 1


def test_a_copy_and_the_stream_meet_exactly_under_writes(mirror, source, caravan):
    source.run(TABLE)
    with mirror.running(), source.connect() as writer:

        def write_until_copied(times):
            for _ in range(200):
                writer.execute("INSERT INTO t VALUES (1)")
            return (mirror.store / "caravan-store.json").exists() and (
                mirror.snapshots()["public.t"] == times
            )

        mirror.wait(lambda: write_until_copied(1), "the first copy")
        mirror.wait_for("t")
        caravan("resync", mirror.store, "--table", "t")
        mirror.wait(lambda: write_until_copied(2), "the second")
        writer.execute("INSERT INTO t VALUES (2)")
        mirror.wait_for("t")


def test_only_what_the_store_has_is_confirmed(mirror, source):
    source.run(TABLE)
    mirror.sync()
    with mirror.running(every="1h"):
        source.run("INSERT INTO t VALUES (1)")
        end = source.value("SELECT pg_current_wal_insert_lsn()")
        sender = f"FROM pg_stat_replication WHERE pid = (SELECT active_pid {SLOT})"
        mirror.wait(lambda: source.rows(f"SELECT 1 {sender} AND sent_lsn >= '{end}'"), "sending")
        now = source.value("SELECT now()")
        mirror.wait(lambda: source.value(f"SELECT reply_time > %s {sender}", [now]), "a status")
        assert source.value(f"SELECT confirmed_flush_lsn < '{end}' {SLOT}")
    mirror.sync()
    mirror.assert_same("t")


def test_the_slot_advances_while_the_tables_are_idle(mirror, source):
    source.run(TABLE)
    with mirror.running("--table", "t"):
        mirror.wait_for("t")
        before = len(mirror.versions())
        start = source.value("SELECT pg_current_wal_lsn()")
        for _ in range(20):
            source.run("SELECT pg_logical_emit_message(true, 'noise', repeat('x', 1000000))")
        moved = f"SELECT confirmed_flush_lsn - '{start}' > 16e6 {SLOT}"
        mirror.wait(lambda: source.value(moved), "the slot")
        assert len(mirror.versions()) <= before + 4


def test_status_shows_the_log_that_the_slot_retains(mirror, source, caravan):
    source.run(TABLE)
    mirror.sync()
    [recorded] = caravan.json("status", mirror.store)["slots"]
    source.run("SELECT pg_logical_emit_message(false, 'noise', repeat('x', 9000000))")
    [live] = caravan.json("status", mirror.store, "--source", source)["slots"]
    assert [(live["slot"],)] == [(recorded["slot"],)] == slots(source)
    assert live["retained_wal_bytes"] > 4e6


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT pg_drop_replication_slot('{}')", "is gone"),
        ("SELECT pg_replication_slot_advance('{}', pg_current_wal_lsn())", "recreated or advanced"),
        (
            "SELECT pg_drop_replication_slot('{0}'), "
            "pg_create_logical_replication_slot('{0}', 'pgoutput')",
            "recreated or advanced",
        ),
    ],
    ids=["lost", "advanced", "recreated"],
)
def test_a_slot_with_a_gap_is_refused_until_the_user_starts_afresh(mirror, source, sql, message):
    source.run(TABLE)
    slot = mirror.sync()["slot"]
    source.run("SET synchronous_commit = on; INSERT INTO t VALUES (1)")
    source.run(sql.format(slot))
    assert message in mirror.refusal()
    mirror.caravan(*mirror.command("--drop"))
    assert mirror.sync()["rows"] == 2
    mirror.assert_same("t")


def test_an_invalidated_slot_is_refused(caravan, own_server):
    source = own_server.database()
    if int(source.value("SHOW server_version_num")) < 130000:
        pytest.skip("this PostgreSQL never gives up a slot")
    source.run(TABLE)
    mirror = Mirror(caravan, source, None)
    mirror.sync()
    source.run("ALTER SYSTEM SET max_slot_wal_keep_size = 0")
    own_server.restart()
    for sql in ["INSERT INTO t VALUES (1)", "SELECT pg_switch_wal()", "CHECKPOINT"] * 3:
        source.run(sql)
    assert "was invalidated" in mirror.refusal()


def test_a_source_with_another_history_is_refused(caravan, own_server, logical):
    source = own_server.database()
    source.run(TABLE)
    mirror = Mirror(caravan, source, None)
    mirror.sync()
    own_server.stop()
    backup = own_server.data.with_name("backup")
    run_as_server_user(["cp", "-a", own_server.data, backup])
    own_server.start()
    source.run("INSERT INTO t SELECT generate_series(1, 10000)")
    mirror.sync()

    own_server.stop()
    shutil.rmtree(own_server.data)
    backup.rename(own_server.data)
    own_server.start()
    assert "another history: its log ends at" in mirror.refusal()

    own_server.stop()
    (own_server.data / "standby.signal").touch()
    own_server.start()
    assert "the source is a standby" in mirror.refusal()
    source.run("SELECT pg_promote()")
    assert "on timeline 2" in mirror.refusal()
    mirror.source = logical.database()
    assert "another history: it is system" in mirror.refusal()


def test_restarts_of_the_source_are_outlasted_and_not_held_up(caravan, own_server, db):
    source = own_server.database()
    source.run(TABLE)
    with Mirror(caravan, source, db) as mirror, mirror.running():
        # After a crash the slot is back where it was at the last checkpoint.
        for crash in [True, False]:
            mirror.wait_for("t")
            source.run("INSERT INTO t VALUES (1)")
            mirror.wait_for("t")
            source.run("CREATE TEMPORARY TABLE noise AS SELECT 1")
            own_server.restart(crash)
            source.run("INSERT INTO t VALUES (2)")
        mirror.wait_for("t")


def test_a_partition_attached_just_before_a_crash_brings_its_rows(caravan, own_server, db):
    source = own_server.database()
    source.run("CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id)")
    source.run("CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1)")
    mirror = Mirror(caravan, source, db)
    mirror.sync()
    source.run("""CREATE TABLE t2 (LIKE t); INSERT INTO t2 VALUES (2);
                  ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2)""")
    own_server.restart(crash=True)
    mirror.sync()
    mirror.assert_same("t")


def test_a_busy_capture_keeps_its_connection_and_a_silent_source_is_noticed(
    mirror, source, logical
):
    source.run(TABLE)
    with proxy_to(logical.port) as proxy:
        mirror.source = through(proxy, source, "?options=-cwal_sender_timeout%3D1500")
        mirror.sync()
        mirror.start()
        sender = mirror.wait(lambda: source.value(f"SELECT active_pid {SLOT}"), "the stream")
        survey = proxy.hang(b"txid_current_snapshot")
        mirror.wait(lambda: survey.hits, "a survey that never ends")
        later = source.value("SELECT now() + '2s'")
        replied = f"SELECT reply_time > %s FROM pg_stat_replication WHERE pid = {sender}"
        mirror.wait(lambda: source.value(replied, [later]), "status messages")
        proxy.hang(b"d\0\0\0\x26r")
        source.run("INSERT INTO t VALUES (1)")
        mirror.wait_for_log("capture will be tried again")
        mirror.wait_for("t")

        proxy.delay = 4
        mirror.wait_for_log("has been silent for 3s")
        proxy.delay = 0
        source.run("INSERT INTO t VALUES (2)")
        mirror.wait_for("t")


def test_an_outage_of_the_store_is_outlasted(mirror, source):
    source.run(TABLE)
    with mirror.running():
        mirror.wait_for("t")
        away = mirror.store.rename(mirror.store.with_name("away"))
        mirror.store.touch()
        source.run("INSERT INTO t VALUES (1)")
        mirror.wait_for_log("capture will be tried again")
        mirror.store.unlink()
        away.rename(mirror.store)
        mirror.wait_for("t")


def test_a_second_replicate_does_not_disturb_the_first(mirror, source):
    source.run(TABLE)
    with mirror.running():
        mirror.wait_for("t")
        assert "is in use by process" in mirror.refusal()
        source.run("INSERT INTO t VALUES (1)")
        mirror.wait_for("t")


def test_a_dead_target_holds_up_no_other(mirror, source, postgres, other_db):
    source.run(TABLE)
    with proxy_to(postgres.port) as proxy:
        mirror.options = [through(proxy, other_db)]
        with proxy.outage():
            mirror.start()
            source.run("INSERT INTO t VALUES (1)")
            mirror.wait_for("t")
        mirror.target = other_db
        mirror.wait_for("t")
        mirror.stop()
