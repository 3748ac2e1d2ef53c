"""Restoring versions of a backup, and what a target refuses."""

# ruff: noqa: F811

import shutil

import pytest
from backup_fixtures import Etl
from restore_fixtures import (  # noqa: F401
    Pair,
    by_table,
    contents,
    leftovers,
    oid,
    pair,
    plain_role,
)

from harness.postgres import TEST_SETTINGS, environment_bin, postgres_server

TWO = """
    CREATE TABLE t (id serial PRIMARY KEY, v text);
    INSERT INTO t (v) SELECT md5(i::text) FROM generate_series(1, 3000) i;
    CREATE TABLE u AS SELECT generate_series(1, 5) AS n"""
CHANGE = "UPDATE t SET v = v || '!' WHERE id = 7; INSERT INTO u VALUES (6)"


def test_creates_and_catches_up(caravan, db, any_db):
    both = Pair(caravan, db, any_db)
    assert both.sync(TWO) == {"t": "create", "u": "create"}
    assert both.sync() == {"t": "", "u": ""}
    both.save(CHANGE)
    both.save("DELETE FROM t WHERE id = 8; INSERT INTO t (v) VALUES ('new')")
    document = both.restore()
    assert by_table(document, "action") == {"t": "apply", "u": "reload"}
    assert by_table(document, "rows") == {"t": 3, "u": 6}
    both.check("t", "u")
    assert any_db.value("INSERT INTO t (v) VALUES ('own') RETURNING id") == 3002
    assert not leftovers(any_db)


def test_a_dry_run_changes_nothing(pair):
    pair.save(TWO)
    assert by_table(pair.restore("--dry-run"), "action") == {"t": "create", "u": "create"}
    assert pair.target.rows("SELECT to_regclass('t'), to_regnamespace('caravan')") == [(None, None)]


def test_restores_a_past_version_under_another_name(pair):
    first = pair.save(TWO)
    then, moment = contents(pair.source, "u"), pair.source.value("SELECT clock_timestamp()")
    pair.save(CHANGE)
    pair.restore("--table", "u", "--version", first, "--into", "by_number")
    pair.restore("--table", "u", "--at", moment.isoformat(), "--into-schema", "past")
    assert contents(pair.target, "by_number") == contents(pair.target, "past.u") == then
    pair.restore("--table", "u", "--into", "by_number")
    assert contents(pair.target, "by_number") == contents(pair.source, "u")
    assert "--into names one" in pair.restore("--into", "x", code=2)["error"]
    assert "does not exist" in pair.restore("--version", 99, code=1)["error"]


def test_a_table_taken_backwards_is_pinned(pair, caravan):
    first = pair.save(TWO)
    then = contents(pair.source, "t")
    pair.sync(CHANGE + "; ALTER TABLE t ADD w int")
    back = ["--table", "t", "--version", first]
    assert "later than" in pair.restore(*back, code=1)["error"]
    pair.check("t")
    pair.restore(*back, "--mode", "replace")
    pair.save(CHANGE)
    assert by_table(pair.restore(code=3), "state") == {"t": "pinned", "u": "following"}
    assert by_table(pair.status(), "state")["t"] == "pinned"
    assert contents(pair.target, "t") == then
    caravan("resume", "store", pair.target)
    pair.restore()
    pair.check("t", "u")


def test_an_unmarked_table_with_rows_is_held_and_holds_up_no_other(pair):
    pair.save(TWO)
    pair.target.run("CREATE TABLE u (n int); INSERT INTO u VALUES (42)")
    assert by_table(pair.restore(code=1), "state") == {"t": "following", "u": "held"}
    pair.restore("--repair", code=1)
    assert "differs" in pair.restore("--adopt", code=1)["error"]
    assert pair.target.rows("TABLE u") == [(42,)]
    assert by_table(pair.status(code=3), "state")["u"] == "held"
    pair.restore("--mode", "replace")
    pair.check("t", "u")


def test_fills_an_empty_table_and_keeps_its_own_columns(pair):
    pair.target.run(
        "CREATE TABLE t (own text DEFAULT 'mine', v varchar(99), id bigint PRIMARY KEY)"
    )
    made = oid(pair.target, "t")
    pair.sync(TWO)
    pair.target.run("UPDATE t SET own = 'edited' WHERE id IN (7, 9)")
    assert pair.sync(CHANGE + "; INSERT INTO t (v) VALUES ('')")["t"] == "apply"
    assert pair.sync("UPDATE t SET v = v || '?'; DELETE FROM t WHERE id = 9")["t"] == "reload"
    pair.check("t", columns="id, v")
    assert pair.target.rows("SELECT id FROM t WHERE own IS DISTINCT FROM 'mine'") == [(7,)]
    assert oid(pair.target, "t") == made


def test_adopts_an_equal_table(pair, caravan):
    pair.save(TWO)
    caravan("copy", pair.source, pair.target)
    document = pair.restore("--adopt")
    assert (by_table(document, "action"), document["rows"]) == ({"t": "adopt", "u": "adopt"}, 0)
    assert pair.sync(CHANGE)["t"] == "apply"
    pair.check("t", "u")


@pytest.mark.parametrize(
    "write",
    [
        "UPDATE t SET v = 'local' WHERE id = 2000",
        "SET session_replication_role = replica; DELETE FROM t WHERE id = 2000",
        "TRUNCATE t",
        "ALTER TABLE t DISABLE TRIGGER ALL; INSERT INTO t VALUES (0, 'local')",
        "DROP TABLE t; CREATE TABLE t AS SELECT 1 AS id, 'local' AS v",
    ],
)
def test_a_table_written_to_locally_is_held(pair, write):
    pair.sync(TWO)
    pair.target.run(write)
    local = contents(pair.target, "t")
    pair.save(CHANGE)
    assert by_table(pair.restore("--repair", code=1), "state") == {"t": "held", "u": "following"}
    assert by_table(pair.status(code=3), "state")["t"] == "held"
    assert contents(pair.target, "t") == local
    pair.restore("--mode", "replace")
    pair.sync(CHANGE)
    pair.check("t", "u")


def test_what_changes_no_row_is_no_alarm(pair):
    pair.sync(TWO)
    for sql in [
        "VACUUM FULL t",
        "CLUSTER t USING t_pkey",
        "SELECT pg_stat_reset()",
        "CREATE INDEX ON t (v)",
        "BEGIN; DELETE FROM t; ROLLBACK",
    ]:
        pair.target.run(sql)
    pair.status()
    pair.target.run("DELETE FROM t WHERE false")
    assert pair.sync(CHANGE)["t"] == "apply"
    pair.status()


@pytest.mark.parametrize(
    "change, cause",
    [
        ("UPDATE t SET v = '' WHERE id = 7", "to update or delete are 1, but it has 0"),
        ("INSERT INTO t VALUES (0, '')", "duplicate key"),
    ],
)
def test_an_unseen_write_shows_as_drift(pair, change, cause):
    pair.sync(TWO)
    pair.target.run("DELETE FROM t WHERE id = 7; INSERT INTO t VALUES (0, 'local')")
    pair.target.run("DELETE FROM caravan.writes")
    local = contents(pair.target, "t")
    pair.save(change)
    assert cause in pair.restore(code=1)["error"]
    assert contents(pair.target, "t") == local


def test_copy_clears_the_marker(pair, caravan):
    pair.sync(TWO)
    result = caravan("copy", pair.source, pair.target, "--table", "u", "--mode", "append")
    assert "trigger" not in result.stdout
    assert pair.target.rows("SELECT target FROM caravan.markers") == [("public.t",)]
    assert "no marker" in pair.restore(code=1)["error"]


def test_repairs_a_table_that_is_missing_or_altered(pair):
    pair.sync(TWO)
    pair.target.run("ALTER TABLE t DROP v; DROP TABLE u")
    pair.save(CHANGE)
    document = pair.restore(code=1)
    assert (
        "no longer matches" in document["error"] and by_table(document, "action")["u"] == "create"
    )
    assert by_table(pair.restore("--repair"), "action")["t"] == "reload"
    pair.check("t", "u")


def test_refuses_another_store_and_a_fork(pair, caravan, tmp_path):
    pair.sync(TWO)
    shutil.copytree(tmp_path / "store", tmp_path / "fork")
    pair.sync(CHANGE)
    applied = contents(pair.target, "t")
    assert "later than" in caravan("restore", "fork", pair.target, code=1).stderr
    pair.source.run(CHANGE)
    for store, cause in [("fork", "forked"), ("other", "another store")]:
        caravan("backup", pair.source, store)
        assert cause in caravan("restore", store, pair.target, code=1).stderr
    assert contents(pair.target, "t") == applied


def test_refuses_markers_of_a_newer_format(pair):
    pair.sync(TWO)
    pair.target.run("UPDATE caravan.settings SET value = '2' WHERE name = 'format'")
    assert "format 2" in pair.restore(code=1)["error"]


@pytest.mark.parametrize("harm", ["remove", "flip"])
def test_damage_is_named_before_the_target_is_touched(pair, tmp_path, harm):
    pair.save(TWO, "--table", "t")
    [file] = (tmp_path / "store").rglob("*.parquet")
    data = bytearray(file.read_bytes())
    file.unlink()
    if harm == "flip":
        data[len(data) // 2] ^= 1
        file.write_bytes(data)
    assert file.name in pair.restore(code=1)["error"]
    assert pair.target.rows("SELECT to_regclass('t'), to_regnamespace('caravan')") == [(None, None)]


def test_a_table_that_fails_holds_up_no_other(pair):
    pair.target.run("CREATE TABLE t3 (n int CHECK (n < 0))")
    pair.save(";".join(f"CREATE TABLE t{i} AS SELECT 1 AS n" for i in range(6)))
    states = by_table(pair.restore(code=1), "state")
    assert states.pop("t3") == "failed"
    pair.check(*states)
    assert not leftovers(pair.target)


@pytest.mark.parametrize(
    "change", ["INSERT INTO u VALUES (6)", "ALTER TABLE u ADD w int", "ALTER TABLE u DROP extra"]
)
def test_a_reload_keeps_views_and_grants(pair, change):
    pair.sync(TWO + "; ALTER TABLE u ADD extra text DEFAULT 'x'")
    pair.target.run("CREATE VIEW own AS SELECT n FROM u; GRANT SELECT ON u, own TO pg_monitor")
    pair.sync(change)
    pair.check("u")
    assert contents(pair.target, "own") == contents(pair.source, "u", "n")
    for table in ["u", "own"]:
        assert pair.target.value("SELECT has_table_privilege('pg_monitor', %s, 'SELECT')", [table])


def test_a_reader_never_sees_a_reload_as_an_empty_table(pair):
    pair.sync(TWO)
    with pair.target.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        pair.sync(CHANGE)
        assert reader.execute("SELECT count(*) FROM u").fetchone() == (5,)


def test_reloads_only_the_partitions_that_differ(pair):
    pair.sync("""
        CREATE TABLE p (k int, v text) PARTITION BY LIST (k);
        CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
        CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
        INSERT INTO p SELECT 1 + i % 2, i FROM generate_series(1, 100) i""")
    untouched = contents(pair.target, "p1", "xmin, ctid")
    pair.save("DELETE FROM p2 WHERE v = '1'", "--table", "p", "--partition", "p2")
    assert pair.restore()["rows"] == 49
    assert contents(pair.target, "p1", "xmin, ctid") == untouched
    pair.sync("CREATE TABLE p3 PARTITION OF p FOR VALUES IN (3); INSERT INTO p VALUES (3, '')")
    pair.check("p", "p3")
    pair.target.run("DELETE FROM p3")
    assert "written to" in pair.restore(code=1)["error"]


def test_a_dropped_table_stays_unless_asked(pair):
    pair.sync(TWO + "; CREATE TABLE again (a int)")
    pair.sync("DROP TABLE u, again")
    assert pair.sync("CREATE TABLE again AS SELECT 'b' AS b") == {"t": "", "again": "reload"}
    pair.check("again")
    assert pair.target.value("SELECT count(*) FROM u") == 5
    assert by_table(pair.restore("--apply-drops"), "action")["u"] == "drop"
    assert pair.target.value("SELECT to_regclass('u')") is None


def test_restores_views_and_foreign_keys(pair):
    pair.sync(TWO + "; CREATE TABLE c (id int REFERENCES t); CREATE VIEW w AS SELECT * FROM t")
    pair.sync("INSERT INTO c VALUES (1); UPDATE t SET v = ''; CREATE VIEW x AS SELECT * FROM w")
    pair.check("x", "c")
    assert pair.target.value("SELECT count(*) FROM pg_constraint WHERE contype = 'f'") == 1


def test_a_plain_role_reloads_tables_that_refer_to_each_other(caravan, postgres, db, other_db):
    with plain_role(postgres, other_db) as target:
        both = Pair(caravan, db, target)
        child = "CREATE TABLE c AS SELECT 1 AS id; ALTER TABLE c ADD FOREIGN KEY (id) REFERENCES t"
        both.sync(f"{TWO}; {child} ON DELETE CASCADE", "--no-owner")
        both.sync("UPDATE t SET v = ''", "--no-owner")
        both.check("t", "c")
        both.sync("UPDATE c SET id = 2; DELETE FROM t WHERE id <> 2", "--no-owner")
        both.check("t", "c")
        assert target.value("SELECT count(*) FROM pg_constraint WHERE contype = 'f'") == 1


@pytest.mark.parametrize("diffs_too", [False, True])
def test_applies_diffs_and_lands_them_once(pair, caravan, diffs_too):
    etl = Etl(pair.source, caravan)
    etl.plain(*(["--table", "diffs"] if diffs_too else []))
    etl.job(2, [1, 500])
    etl.expect(2, "changes", "")
    pair.restore("--land-diffs")
    etl.job(3, [1, 2, 3], where="day = 1")
    etl.expect(3, "changes", "", "--delete-filter", "day = 1")
    etl.job(4, [2, 4])
    etl.expect(4, "changes", "")
    assert by_table(pair.restore("--land-diffs"), "action")["main"] == "apply"
    pair.restore("--land-diffs")
    pair.check("main", "diffs")


def test_many_tables_fit_a_small_lock_table(caravan):
    settings = {**TEST_SETTINGS, "max_locks_per_transaction": 10, "max_connections": 12}
    with (
        postgres_server(environment_bin(), settings) as server,
        server.fresh_database() as source,
        server.fresh_database() as target,
    ):
        with source.connect() as connection:
            for i in range(300):
                connection.execute(f"CREATE TABLE t{i} (id int PRIMARY KEY, v varchar)")
        both = Pair(caravan, source, target)
        assert len(both.sync()) == 300
        before = oid(target, "t0")
        result = caravan("copy", source, target, "--mode", "recreate", code=1)
        # An old table with its types, key, TOAST and trigger takes eight, and a new one two.
        assert "takes about 3000 locks" in result.stderr
        assert "raise max_locks_per_transaction to" in result.stderr
        assert oid(target, "t0") == before


def test_promotes_after_catching_up(pair, caravan):
    pair.save(TWO)
    pair.restore("--table", "t")
    pair.save(CHANGE)
    assert by_table(pair.restore("--promote"), "action") == {"t": "apply"}
    assert pair.target.value("SELECT count(*) FROM pg_trigger") == 0
    promoted = contents(pair.target, "t")
    pair.save(CHANGE)
    caravan("resume", "store", pair.target)
    for options in [[], ["--repair"], ["--follow", "--mode", "replace"]]:
        assert "promoted" in pair.restore(*options, code=1)["error"]
    assert contents(pair.target, "t") == promoted and pair.status()["promoted"]
    pair.restore("--mode", "replace")
    assert pair.sync(CHANGE)["t"] == "apply"


def test_promotes_without_the_store(pair, caravan):
    pair.sync(TWO)
    assert "did not catch up" in caravan("restore", "lost", pair.target, "--promote", code=3).stderr
    assert pair.status()["promoted"]


def test_reloads_an_unlogged_table_that_has_lost_its_rows(pair):
    pair.sync("CREATE UNLOGGED TABLE t AS SELECT 1 AS n")
    pair.target.run("TRUNCATE t; DELETE FROM caravan.writes")  # As a crash leaves it.
    assert pair.sync() == {"t": "reload"}
    pair.check("t")


def test_reloads_rows_that_are_older_than_a_check(pair):
    pair.sync("CREATE TABLE t AS SELECT 0 AS n; ALTER TABLE t ADD CHECK (n > 0) NOT VALID")
    assert pair.sync("INSERT INTO t VALUES (1)") == {"t": "reload"}
    pair.check("t")


def test_a_promotion_takes_new_tables_and_spares_a_look_at_the_past(caravan, db, other_db):
    both = Pair(caravan, db, other_db)
    both.sync(TWO)
    both.sync(CHANGE)
    caravan("restore", "store", other_db, "--table=u", "--version=1", "--into=u_then")
    caravan("status", "store", other_db, "--max-lag=0")
    both.save("CREATE TABLE late AS SELECT 1 AS one")
    caravan("restore", "store", other_db, "--promote")
    both.check("t", "u", "late")
    assert other_db.value("SELECT count(*) FROM u_then") == 5
    caravan("restore", "store", other_db, "--adopt", "--exclude=u")
    assert "promoted" in caravan("restore", "store", other_db, code=1).stderr


def test_a_copy_under_another_name_does_not_vouch_for_the_table(caravan, db):
    db.run(TWO)
    caravan("backup", db, "store")
    caravan("restore", "store", db, "--table=u", "--into=u_then")
    db.run("DELETE FROM u")
    caravan("verify", "store", db, code=3)


def test_a_restore_to_a_past_version_can_be_repeated(caravan, db, other_db):
    both = Pair(caravan, db, other_db)
    both.sync(TWO)
    both.sync(CHANGE)
    for _ in range(2):
        caravan("restore", "store", other_db, "--version=1", "--mode=replace")
    assert other_db.value("SELECT count(*) FROM u") == 5


def test_a_detached_partition_becomes_a_table(caravan, db, other_db):
    both = Pair(caravan, db, other_db)
    both.sync("""
        CREATE TABLE p (id int) PARTITION BY LIST (id);
        CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
        CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2); INSERT INTO p VALUES (1), (2)""")
    both.sync("ALTER TABLE p DETACH PARTITION p1")
    both.check("p", "p1")


def test_partitions_with_other_bounds_are_not_paired_by_name(pair):
    layout = """CREATE TABLE p (k int, v text) PARTITION BY RANGE (k);
                CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO ({0});
                CREATE TABLE p2 PARTITION OF p FOR VALUES FROM ({0}) TO (100)"""
    pair.target.run(layout.format(20))
    pair.sync(layout.format(50) + "; INSERT INTO p SELECT generate_series(0, 99), 'old'")
    pair.save("UPDATE p2 SET v = 'new'", "--table", "p", "--partition", "p2")
    pair.restore()
    pair.check("p")


@pytest.mark.parametrize("options", [[], ["--mode", "replace"]])
def test_damage_leaves_a_filled_target_as_it_was(pair, tmp_path, options):
    pair.save(TWO, "--table", "t")
    pair.restore()
    before, old = contents(pair.target, "t"), set((tmp_path / "store").rglob("*.parquet"))
    pair.save("UPDATE t SET v = v || '!'", "--table", "t")
    [file] = set((tmp_path / "store").rglob("*.parquet")) - old
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.unlink()
    file.write_bytes(data)
    assert file.name in pair.restore(*options, code=1)["error"]
    assert contents(pair.target, "t") == before
    assert not leftovers(pair.target)
