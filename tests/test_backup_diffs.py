"""An ETL job's diffs: in order, repeated, late, missing and invalid."""

import random

import pytest
from backup_fixtures import STAMP, Etl, live, only, stored

from harness.postgres import wait_until

OTHER_SESSIONS = """SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
    AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
PARTITIONS = """CREATE TABLE main_0 PARTITION OF main FOR VALUES IN (0);
    CREATE TABLE main_1 PARTITION OF main FOR VALUES IN (1)"""


def settled(db, counter):
    """A session hands in its counts as it ends."""
    wait_until(lambda: db.value(OTHER_SESSIONS) == 0)
    return db.value(counter)


@pytest.fixture
def etl(db, caravan):
    """With a snapshot whose watermark is 1."""
    etl = Etl(db, caravan)
    etl.expect(1, "snapshot", "no earlier version")
    return etl


def test_stores_just_the_diff_and_never_scans_the_table(etl, db):
    etl.job(2, [3, 4, 500])
    scans = "SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'main'"
    before = settled(db, scans)
    assert etl.expect(2, "changes", "2", "--diff-previous", 1, "--diff-rows", 3)["rows"] == 3
    assert settled(db, scans) == before
    etl.check()


def test_a_recorded_or_covered_diff_does_nothing(etl):
    for value in (2, 3):
        etl.job(value, [1])
        etl.expect(value, "changes", "")
    etl.expect(3, "unchanged", "already recorded, in version 3")
    etl.expect(2, "unchanged", "already recorded, in version 2")
    etl.expect(1, "unchanged", "covered by the snapshot of version 1")
    etl.check()


def test_a_diff_that_is_behind_the_source_gives_the_table_as_it_was_then(etl, db, caravan):
    etl.job(2, [1, 2])
    after_2 = live(db, "main")
    etl.job(3, [2])
    etl.expect(2, "changes", "")
    assert stored(caravan, "main") == after_2
    etl.expect(3, "changes", "")
    etl.check()


@pytest.mark.parametrize(
    ("sql", "options", "reason"),
    [
        ("INSERT INTO diffs VALUES (9, 1, 'missed', 3)", [], "a gap: the diff table has"),
        ("", ["--diff-previous", 3], "a gap: the diff follows"),
        ("", ["--diff-rows", 2], "a count mismatch"),
        ("TRUNCATE diffs", [], "a count mismatch"),
        ("", ["--diff-invalid"], "invalid"),
        ("", ["--full"], "--full"),
        ("INSERT INTO diffs VALUES (NULL, 1, '', 5)", [], "NULL key"),
        ("ALTER TABLE main ADD extra int", [], "columns have changed"),
        ("ALTER TABLE diffs DROP note", [], "diff table's columns differ"),
    ],
)
def test_a_doubtful_diff_leads_to_a_snapshot(etl, sql, options, reason):
    etl.job(5, [1])
    etl.db.run(sql or "SELECT")
    etl.expect(5, "snapshot", reason, *options)
    etl.check()


def test_a_late_diff_is_never_laid_over_newer_rows(etl):
    etl.job(5, [1])
    etl.expect(5, "changes", "")
    etl.job(4, [1, 2])
    etl.job(6, [2])
    etl.expect(4, "snapshot", "unknown older value")
    etl.expect(6, "unchanged", "covered")
    etl.check()


def test_a_late_diff_is_seen_after_a_rebase(etl):
    etl.job(5, [1])
    assert etl.send(5, "--max-chain", 0)["rebased"] == ["public.main"]
    etl.expect(5, "unchanged", "already recorded")
    etl.job(4, [2])
    etl.expect(4, "snapshot", "unknown older value")
    etl.check()


def test_a_diff_that_was_sent_before_its_rows_is_not_lost(etl):
    assert etl.expect(2, "changes", "")["rows"] == 0
    etl.job(2, [1])
    etl.expect(2, "snapshot", "a count mismatch")
    etl.check()


def test_the_watermark_is_the_main_tables_and_not_the_diffs(etl, db):
    db.run("INSERT INTO diffs VALUES (1, 1, 'job 2', 2)")
    etl.expect(2, "snapshot", "invalid", "--diff-invalid")
    db.run("DELETE FROM main WHERE id = 1; INSERT INTO main SELECT * FROM diffs")
    etl.expect(2, "changes", "")
    etl.check()


def test_a_repeated_diff_does_not_bring_deleted_rows_back(etl, db):
    etl.job(2, [1])
    etl.send(2)
    db.run("DELETE FROM main WHERE id = 1")
    etl.plain()
    etl.expect(2, "snapshot", "recorded before")
    etl.check()


@pytest.mark.parametrize(
    ("stamp_type", "values"),
    [
        ("bigint", [8, 9, 10]),
        ("numeric", ["8.5", "9.25", "10.0"]),
        ("timestamptz", ["2026-01-01 12:00+05", "2026-01-01 08:00Z", "2026-01-01 04:00-05"]),
        ('text COLLATE "und-x-icu"', ["a", "B", "c\\ select"]),
    ],
)
def test_a_plain_snapshot_has_a_watermark_in_the_columns_order(db, caravan, stamp_type, values):
    first, second, third = values
    etl = Etl(db, caravan, stamp_type, first)
    etl.job(second, [1])
    etl.plain()
    etl.expect(second, "unchanged", "covered")
    etl.job(third, [1])
    etl.expect(third, "changes", "")
    etl.expect(first, "unchanged", "covered")
    etl.check()


def test_a_snapshot_of_several_moments_has_no_watermark(db, caravan):
    etl = Etl(db, caravan, tail="PARTITION BY LIST (day); " + PARTITIONS)
    etl.send(1)
    etl.job(2, [1])
    etl.plain("--partition", "main_1")
    etl.expect(2, "snapshot", "no watermark")
    etl.check()
    db.run("DROP TABLE main_0")
    etl.job(3, [2])
    etl.expect(3, "snapshot", "partition is gone")
    etl.check()


def test_a_new_partition_needs_a_snapshot_only_if_it_brings_rows(db, caravan):
    etl = Etl(db, caravan, tail="PARTITION BY LIST (day); " + PARTITIONS)
    etl.plain("--exclude", "main_0")
    etl.job(2, [1])
    etl.expect(2, "snapshot", "new partition public.main_0")
    db.run("CREATE TABLE main_2 PARTITION OF main FOR VALUES IN (2)")
    db.run("INSERT INTO diffs VALUES (900, 2, '', 3); INSERT INTO main VALUES (900, 2, '', 3)")
    etl.expect(3, "changes", "")
    etl.check()


def test_a_target_follows_diffs_into_a_new_partition(db, other_db, caravan):
    etl = Etl(db, caravan, tail="PARTITION BY LIST (day); " + PARTITIONS)
    etl.plain()
    caravan("restore", "store", other_db)
    etl.job(2, [1, 2], where="day >= 1")
    etl.expect(2, "changes", "", "--delete-filter", "day >= 1")
    db.run("CREATE TABLE main_2 PARTITION OF main FOR VALUES IN (2)")
    db.run("INSERT INTO diffs VALUES (900, 2, '', 3); INSERT INTO main VALUES (900, 2, '', 3)")
    etl.expect(3, "changes", "")
    caravan("restore", "store", other_db)
    assert live(other_db, "main") == live(db, "main")


def test_a_delete_filter_leaves_the_other_rows_of_a_key(etl):
    etl.job(2, [1, 2], where="day >= 1")
    etl.expect(2, "changes", "", "--delete-filter", "day >= 1")
    etl.check()


def test_a_key_that_only_a_server_can_match_leads_to_a_snapshot(db, caravan):
    etl = Etl(db, caravan)
    db.run("ALTER TABLE main ADD span interval; ALTER TABLE diffs ADD span interval")
    etl.send(1)
    etl.expect(2, "snapshot", "type interval", key="span")


def test_a_key_that_is_blind_to_case_leads_to_a_snapshot(db, caravan):
    etl = Etl(db, caravan)
    db.run("""CREATE COLLATION blind
        (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        ALTER TABLE main ALTER note TYPE text COLLATE blind""")
    etl.send(1)
    db.run("""INSERT INTO diffs VALUES (0, 0, 'ROW 0', 2);
        DELETE FROM main WHERE note = 'ROW 0'; INSERT INTO main TABLE diffs""")
    etl.send(2, key="note")
    etl.check()


def test_bad_options_are_refused_and_values_stay_literals(etl, caravan):
    assert "--diff-value" in etl.send("1'); DROP TABLE main; --", code=2)["error"]
    assert "--delete-filter" in etl.send(2, "--delete-filter", "day > 1 OR true", code=2)["error"]
    assert "lower" in etl.send(2, "--diff-previous", 2, code=2)["error"]
    own = ["main" if word == "diffs" else word for word in etl.arguments(2)]
    assert "its own diff table" in caravan(*own, code=2).stderr
    assert "one whole table" in etl.send(2, "--table", "diffs", code=2)["error"]
    caravan("backup", etl.db, "store", "--table", "main", "--diff-column", STAMP, code=2)
    assert etl.plain()["version"] == 2
    etl.check()


@pytest.mark.parametrize("seed", [1, 2])
def test_every_version_of_a_random_night_is_a_state_that_the_source_had(db, caravan, seed):
    """Events are lost, repeated and late, among plain backups and rebases."""
    chance = random.Random(seed)
    etl = Etl(db, caravan)
    states = {1: live(db, "main")}
    etl.plain()
    reached = 1
    diffs = 0
    for value in range(2, 22):
        etl.job(value, chance.sample(range(120), chance.randint(1, 6)))
        states[value] = live(db, "main")
        events = [value] * chance.choice([0, 1, 1, 1, 2])
        events += chance.choices([[], [], [None], [chance.randint(1, value)]])[0]
        chance.shuffle(events)
        for event in events:
            if event is None:
                etl.plain(*chance.choice([[], ["--full"], ["--key", "id,day"]]))
                reached = value
            else:
                kind = only(etl.send(event, "--max-chain", 3))["kind"]
                diffs += kind == "changes"
                reached = value if kind == "snapshot" else max(reached, event)
            assert stored(caravan, "main") == states[reached], (value, event)
    assert diffs > 5
    caravan("verify", "store")
