"""Changes to rows, from PostgreSQL through the store to a target."""

import pyarrow.parquet as pq
import pytest
from replicate_fixtures import SETTINGS, TOASTED, Mirror, contents, logical, mirror, source

from bench.race import time_caravan
from harness.postgres import postgres_server

__all__ = ["logical", "mirror", "source"]


def test_changes_follow_the_first_copy(mirror, source):
    source.run("""
        CREATE TABLE t (id int PRIMARY KEY, v text);
        INSERT INTO t SELECT i, 'v' || i FROM generate_series(1, 1000) i""")
    first = mirror.sync()
    assert (first["rows"], first["changes"], first["tables"]) == (1000, 0, ["public.t"])
    source.run("""
        UPDATE t SET v = NULL WHERE id <= 10;
        UPDATE t SET v = '' WHERE id = 11;
        DELETE FROM t WHERE id > 990;
        INSERT INTO t VALUES (2000, E'tab\\t, \\\\N and ü')""")
    second = mirror.sync()
    assert (second["rows"], second["changes"]) == (0, 22)
    mirror.assert_same("t")
    assert mirror.sync()["version"] == second["version"]


def test_postgresql_15_is_a_source_too(caravan, postgres15, db):
    with postgres_server(postgres15.bin_folder, SETTINGS) as server:
        mirror = Mirror(caravan, server.database(), db)
        mirror.source.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
        mirror.sync()
        mirror.source.run("UPDATE t SET id = 3 WHERE id = 1; ALTER TABLE t ADD v int DEFAULT 4")
        mirror.sync()
        mirror.assert_same("t")


def test_values_do_not_depend_on_the_settings_of_the_source(mirror, source):
    name = source.value("SELECT current_database()")
    source.run("""
        CREATE TYPE mood AS ENUM ('sad', 'ok');
        CREATE TABLE t (id int PRIMARY KEY, d date, z timestamptz, i interval, f float8, b bytea,
                        n numeric(9, 2), a int[], j json, m mood)""")
    mirror.sync()
    settings = [
        "DateStyle = 'SQL, DMY'",
        "IntervalStyle = sql_standard",
        "TimeZone = 'Asia/Tokyo'",
        "extra_float_digits = -5",
        "bytea_output = escape",
    ]
    for setting in settings:
        source.run(f"ALTER DATABASE {name} SET {setting}")
    source.run("""
        INSERT INTO t VALUES
          (1, '2020-02-03', '2020-02-03 04:05:06.789+00', 'P-1M2DT-3H', 0.1::float8 + 0.2,
           '\\x005c', 1.50, '{1,NULL}', '{"a":  1, "a": 2}', 'ok'),
          (2, 'infinity', '0044-03-15 00:00+00 BC', '0', 'NaN', '', 'NaN', '[0:1][1:1]={{1},{2}}',
           'null', NULL)""")
    mirror.sync()
    source.run(f"ALTER DATABASE {name} RESET ALL")
    assert contents(mirror.target, "t") == contents(source, "t")


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_unchanged_toast_values_survive_updates_and_swapped_keys(mirror, source, identity):
    source.run(f"""
        CREATE TABLE t (id int PRIMARY KEY, n int, big text);
        ALTER TABLE t REPLICA IDENTITY {identity}""")
    for key in range(1, 6):
        source.run(f"INSERT INTO t VALUES ({key}, 0, {TOASTED})")
    mirror.sync()
    source.run(f"""
        UPDATE t SET n = 1 WHERE id = 1;
        UPDATE t SET id = -1 WHERE id = 2;
        UPDATE t SET id = 2 WHERE id = 3;
        UPDATE t SET id = 3 WHERE id = -1;
        UPDATE t SET big = {TOASTED} WHERE id = 4;
        UPDATE t SET id = 40 WHERE id = 4;
        DELETE FROM t WHERE id = 5;
        UPDATE t SET id = 5 WHERE id = 1""")
    assert mirror.sync()["rows"] == 0
    mirror.assert_same("t")


def test_a_toasted_key_that_has_not_changed(mirror, source):
    source.run("""
        CREATE TABLE t (id text PRIMARY KEY, n int);
        ALTER TABLE t ALTER id SET STORAGE EXTERNAL;
        INSERT INTO t SELECT string_agg(md5(i::text), ''), 0 FROM generate_series(1, 75) i""")
    mirror.sync()
    source.run("UPDATE t SET n = 1")
    mirror.sync()
    mirror.assert_same("t")


def test_a_keyless_table_changes_just_one_of_several_equal_rows(mirror, source):
    source.run(f"""
        CREATE TABLE t (a int, j json, big text);
        ALTER TABLE t REPLICA IDENTITY FULL;
        INSERT INTO t SELECT 1, NULL, NULL FROM generate_series(1, 4);
        INSERT INTO t SELECT 2, '{{}}', {TOASTED} FROM generate_series(1, 2)""")
    mirror.sync()
    source.run("""
        DELETE FROM t WHERE ctid = (SELECT max(ctid::text)::tid FROM t WHERE a = 1);
        UPDATE t SET a = 3 WHERE ctid = (SELECT max(ctid::text)::tid FROM t WHERE a = 1);
        UPDATE t SET a = 4 WHERE ctid = (SELECT max(ctid::text)::tid FROM t WHERE a = 2);
        INSERT INTO t VALUES (5, '1', ''), (5, '1', '')""")
    assert mirror.sync()["rows"] == 0
    mirror.assert_same("t")


def test_keyless_rows_match_however_copy_and_stream_spell_them(mirror, source, other_db):
    source.run("""
        CREATE TABLE t (n int, f real, d float8, z timestamptz, day date, c time, x numeric(9, 2),
                        p char(3), fs float8[], bs bool[], zs timestamptz[], ts text[]);
        ALTER TABLE t REPLICA IDENTITY FULL""")
    plain = """INSERT INTO t SELECT n, 1e-5, 1e15, '2020-02-03 04:05:06.5Z', '0044-03-15 BC',
        '01:02:03.10', 0.5, 'a', '{1e20,-0,123456789012345678}', '{t,NULL}',
        '{2020-02-03 04:05Z}', '{"a b","",NULL}' FROM generate_series(1, 3) n"""
    # These make their columns text in the store.
    misfits = """INSERT INTO t (n, z, day, x, fs, bs, zs, ts) SELECT n, 'infinity', 'infinity',
        'NaN', '{{1e20}}', '{{t}}', '{infinity}', '[0:0]={a}' FROM generate_series(2, 3) n"""
    for sql in [plain, f"{misfits}; DELETE FROM t WHERE n = 1", "DELETE FROM t WHERE n = 2"]:
        source.run(sql)
        mirror.sync()
    mirror.sync(other_db)  # Which gets the changes laid over the copy, with no server's help.
    assert contents(mirror.target, "t") == contents(other_db, "t") == contents(source, "t")


def test_keys_that_are_equal_and_spelled_differently(mirror, source):
    for database in (source, mirror.target):
        database.run("CREATE EXTENSION citext")
    source.run("""
        CREATE TABLE t (word citext NOT NULL, x numeric NOT NULL, p bpchar NOT NULL, big text);
        CREATE UNIQUE INDEX i ON t (word, x, p); ALTER TABLE t REPLICA IDENTITY USING INDEX i""")
    source.run(f"INSERT INTO t SELECT 'a', x, 'p', {TOASTED} FROM generate_series(1, 3) x")
    mirror.sync()
    source.run("""UPDATE t SET word = 'A' WHERE x = 1; UPDATE t SET x = 2.00 WHERE x = 2;
                  UPDATE t SET p = 'p ' WHERE x = 3""")
    assert mirror.sync()["rows"] == 0
    mirror.assert_same("t")


def test_keys_come_from_the_catalog(mirror, source):
    source.run("""
        CREATE TABLE by_index (a int NOT NULL, b text NOT NULL, c int);
        CREATE UNIQUE INDEX ba ON by_index (b, a) INCLUDE (c);
        ALTER TABLE by_index REPLICA IDENTITY USING INDEX ba;
        CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, v int);
        ALTER TABLE deferred REPLICA IDENTITY FULL;
        INSERT INTO by_index VALUES (1, '11', 0), (11, '1', 0);
        INSERT INTO deferred VALUES (1, 10), (2, 20)""")
    mirror.sync()
    source.run("""
        UPDATE by_index SET c = 1 WHERE a = 1;
        UPDATE by_index SET a = 12 WHERE a = 11;
        UPDATE deferred SET id = 3 - id""")
    assert mirror.sync()["rows"] == 0
    mirror.assert_same("by_index", "deferred")


def test_a_truncate_keeps_its_place_among_changes(mirror, source):
    source.run("""
        CREATE TABLE a (id int PRIMARY KEY);
        CREATE TABLE b (id int PRIMARY KEY REFERENCES a);
        INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (1)""")
    mirror.sync()
    source.run("INSERT INTO a VALUES (3); TRUNCATE a CASCADE; INSERT INTO a VALUES (2), (4)")
    mirror.sync()
    mirror.assert_same("a", "b")
    assert mirror.snapshots() == {"public.a": 1, "public.b": 1}


def test_a_partitioned_table_is_one_table_whatever_the_layout_of_its_leaves(mirror, source):
    source.run(f"""
        CREATE TABLE t (id int, part int, big text, PRIMARY KEY (id, part))
            PARTITION BY LIST (part);
        CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE t2 (big text, gone int, part int NOT NULL, id int NOT NULL);
        ALTER TABLE t2 DROP gone;
        ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2);
        INSERT INTO t VALUES (1, 1, {TOASTED}), (2, 2, {TOASTED}), (3, 2, 'x')""")
    assert mirror.sync()["tables"] == ["public.t"]
    source.run("""
        UPDATE t SET part = 2 WHERE id = 1;
        UPDATE t SET id = 20 WHERE id = 2;
        DELETE FROM t WHERE id = 3;
        INSERT INTO t2 (id, part, big) VALUES (4, 2, 'y')""")
    mirror.sync()
    mirror.assert_same("t")
    source.run("TRUNCATE t; INSERT INTO t VALUES (5, 1, NULL)")
    mirror.sync()
    mirror.assert_same("t")
    assert mirror.snapshots() == {"public.t": 1}


def test_tables_that_inherit_are_tables_of_their_own(mirror, source, caravan):
    source.run("""
        CREATE TABLE parent (id int PRIMARY KEY);
        CREATE TABLE child (v int, PRIMARY KEY (id)) INHERITS (parent);
        INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1, 1)""")
    mirror.options = ["--table", "parent"]
    mirror.sync()
    source.run("UPDATE parent SET id = 2")
    caravan("resync", mirror.store, "--table", "parent")
    mirror.sync()
    assert mirror.target.rows("SELECT * FROM ONLY parent") == [(2,)]
    assert mirror.target.rows("SELECT * FROM child") == [(2, 1)]


def test_generated_columns_are_computed_by_the_target_and_never_stored(mirror, source, caravan):
    source.run("""
        CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (n * 2) STORED, n int);
        INSERT INTO t (id, n) VALUES (1, 1), (2, 2)""")
    mirror.sync()
    source.run("UPDATE t SET n = 10 WHERE id = 1; INSERT INTO t (id, n) VALUES (3, 3)")
    mirror.sync()
    assert contents(mirror.target, "t") == contents(source, "t")
    caravan("copy", mirror.store, "t.parquet", "--table", "t")
    stored = pq.read_table(caravan.folder / "t.parquet").sort_by("id")
    assert stored.to_pydict() == {"id": [1, 2, 3], "n": [10, 2, 3]}


def test_identity_values_are_kept_and_sequences_move_on(mirror, source):
    source.run("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, s serial, v int)")
    mirror.sync()
    source.run("INSERT INTO t (v) SELECT generate_series(1, 5); DELETE FROM t WHERE id IN (2, 5)")
    mirror.sync()
    mirror.assert_same("t")
    assert mirror.target.rows("INSERT INTO t (v) VALUES (0) RETURNING id, s") == [(6, 6)]


def test_only_what_was_committed_arrives_and_in_the_order_of_commits(mirror, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY)")
    mirror.sync()
    with source.connect() as early, source.connect() as prepared:
        early.execute("BEGIN; INSERT INTO t VALUES (1)")
        early.execute("SAVEPOINT s; INSERT INTO t VALUES (2); ROLLBACK TO s")
        prepared.execute("BEGIN; INSERT INTO t VALUES (3); PREPARE TRANSACTION 'p'")
        source.run("INSERT INTO t VALUES (4)")
        try:
            mirror.sync()
            assert mirror.target.rows("SELECT * FROM t") == [(4,)]
        finally:
            prepared.execute("COMMIT PREPARED 'p'")
        early.execute("COMMIT")
    mirror.sync()
    assert mirror.target.rows("SELECT * FROM t ORDER BY 1") == [(1,), (3,), (4,)]


@pytest.mark.parametrize("limit", [("--batch-rows", 1), ("--batch-bytes", 1)])
def test_batches_end_only_with_transactions(mirror, source, limit):
    source.run("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    mirror.sync()
    before = mirror.sync()["version"]
    for i in range(5):
        rows = f"SELECT generate_series({i * 100}, {i * 100 + 99})"
        source.run(f"INSERT INTO a {rows}; INSERT INTO b {rows}")
    mirror.sync(*limit)
    sizes = [
        [entry["rows"] for entry in version["tables"]]
        for version in mirror.versions()
        if version["version"] > before and version["tables"]
    ]
    assert sizes == [[100, 100]] * 5


def test_a_transaction_larger_than_memory_spills_within_its_quota(mirror, source, caravan):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v text)")
    mirror.target = None
    mirror.sync()
    source.run("INSERT INTO t SELECT i, repeat(md5(i::text), 50) FROM generate_series(1, 2e5) i")
    assert "raise --max-spill" in mirror.refusal("--max-spill", "10MiB")
    # Through a small launcher, since a child's peak starts at its parent's size.
    capture = time_caravan(*mirror.command("--until-caught-up", "--memory", "192MiB"))
    assert capture.peak_mib < 192
    caravan("copy", mirror.store, "t.parquet", "--table", "t")
    caravan("verify", source, "t.parquet", "--table", "t")


@pytest.mark.parametrize("temp_file_limit", [-1, 0], ids=["by a query", "by the stream"])
def test_a_backlog_is_read_and_confirmed(mirror, source, temp_file_limit):
    source.run("CREATE TABLE t (v text); ALTER TABLE t REPLICA IDENTITY FULL")
    mirror.sync()
    for _ in range(3):
        source.run("INSERT INTO t SELECT md5(i::text) FROM generate_series(1, 5000) i")
    name, end = source.rows("SELECT current_database(), pg_current_wal_insert_lsn()")[0]
    source.run(f"ALTER DATABASE {name} SET work_mem = '256kB'")
    source.run(f"ALTER DATABASE {name} SET temp_file_limit = {temp_file_limit}")
    assert mirror.sync("--batch-rows", 6000)["changes"] == 15000
    source.run(f"ALTER DATABASE {name} RESET ALL")
    confirmed = "SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots WHERE database = %s"
    assert source.value(confirmed, [end, name])
    mirror.assert_same("t")


def test_long_chains_get_a_new_base(mirror, source, caravan):
    source.run("CREATE TABLE t (id int PRIMARY KEY)")
    mirror.sync()
    for i in range(6):
        source.run(f"INSERT INTO t VALUES ({i})")
    mirror.sync("--batch-rows", 1, "--max-chain", 3)
    assert "rebase" in [version["command"] for version in mirror.versions()]
    source.run("DELETE FROM t WHERE id = 2")
    mirror.sync()
    mirror.assert_same("t")


def test_the_stream_has_neither_the_encoding_nor_the_search_path_of_the_source(caravan, logical):
    with logical.fresh_database("TEMPLATE template0 LOCALE 'C' ENCODING LATIN1") as source:
        source.run("CREATE TABLE t (id int PRIMARY KEY, v text, r regclass)")
        mirror = Mirror(caravan, source, None)
        for id in (1, 2):  # By the copy, and by the stream.
            source.run(f"INSERT INTO t VALUES ({id}, chr(233), 't')")
            mirror.sync()
    rows = caravan("copy", mirror.store, "-", "--table", "t", "--no-header").stdout
    assert sorted(rows.split()) == ["1,é,public.t", "2,é,public.t"]
