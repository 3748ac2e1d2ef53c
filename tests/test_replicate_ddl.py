"""DDL at the source, both while replicate runs and while it is stopped."""

import pytest
from replicate_fixtures import TOASTED, contents, logical, mirror, published, source

__all__ = ["logical", "mirror", "source"]

TABLE = f"""
    CREATE TYPE mood AS ENUM ('sad', 'ok');
    CREATE TABLE t (id int PRIMARY KEY, m mood, a varchar(5), n numeric(5, 2), big text, z int);
    INSERT INTO t SELECT i, 'ok', 'a', i, {TOASTED}, i FROM generate_series(1, 3) i;
    CREATE TABLE other (id int PRIMARY KEY)"""
PARTITIONED = """
    CREATE TABLE t (id int PRIMARY KEY, z int) PARTITION BY RANGE (id);
    CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (100);
    CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (100) TO (200);
    INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (101, 101);
    CREATE TABLE other (id int PRIMARY KEY)"""
NEW_PARTITION = "CREATE TABLE t3 PARTITION OF t FOR VALUES FROM (200) TO (300)"
ATTACHED = """
    CREATE TABLE t3 (LIKE t); INSERT INTO t3 VALUES (201, 0);
    ALTER TABLE t ATTACH PARTITION t3 FOR VALUES FROM (200) TO (300)"""
SWAP_NAMES = "ALTER TABLE t RENAME z TO y; ALTER TABLE t RENAME n TO z; ALTER TABLE t RENAME y TO n"
SWAP_LABELS = """
    ALTER TYPE mood RENAME VALUE 'ok' TO 'x'; ALTER TYPE mood RENAME VALUE 'sad' TO 'ok';
    ALTER TYPE mood RENAME VALUE 'x' TO 'sad'"""

# The setup, the transactions, and whether the table must be copied again.
CASES = {
    "added columns": (
        TABLE,
        [
            "ALTER TABLE t ADD c text DEFAULT 'old', ADD d int, ADD e int[] DEFAULT '{1,2}'",
            "INSERT INTO t (id) VALUES (20); ALTER TABLE t ALTER c SET DEFAULT 'new'",
            "ALTER TABLE t ADD f timestamptz NOT NULL DEFAULT now()",
        ],
        False,
    ),
    "a column added amid changes": (
        TABLE,
        ["UPDATE t SET z = 0; ALTER TABLE t ADD c int DEFAULT 7; UPDATE t SET c = 8 WHERE id = 1"],
        False,
    ),
    "renamed columns": (
        TABLE,
        ["ALTER TABLE t RENAME a TO b", "UPDATE t SET b = 'b'; ALTER TABLE t RENAME big TO huge"],
        False,
    ),
    "widened types": (
        TABLE,
        [
            "ALTER TABLE t ALTER a TYPE text, ALTER n TYPE numeric(9, 2)",
            "UPDATE t SET a = 'much longer', n = 1234567 WHERE id = 1",
        ],
        False,
    ),
    "a new label": (
        TABLE,
        ["ALTER TYPE mood ADD VALUE 'fine' BEFORE 'ok'", "UPDATE t SET m = 'fine' WHERE id = 1"],
        False,
    ),
    "new files with the same rows": (TABLE, ["VACUUM FULL t", "CREATE INDEX ON t (z)"], False),
    "full identity": (TABLE, ["ALTER TABLE t REPLICA IDENTITY FULL"], False),
    "a rewrite": (TABLE, ["ALTER TABLE t ALTER z TYPE bigint"], True),
    "a rewrite to the same type": (TABLE, ["ALTER TABLE t ALTER z TYPE int USING z + 9"], True),
    "a volatile default": (TABLE, ["ALTER TABLE t ADD r int DEFAULT random() * 1e6"], True),
    "a renamed label": (TABLE, ["ALTER TYPE mood RENAME VALUE 'ok' TO 'well'"], True),
    "a column dropped and added": (TABLE, ["ALTER TABLE t DROP z, ADD z int DEFAULT 5"], True),
    "swapped names": (TABLE, [SWAP_NAMES], True),
    "names that were swapped for a while": (
        TABLE,
        [SWAP_NAMES, "UPDATE t SET z = 7, n = 8", SWAP_NAMES],
        True,
    ),
    "labels that were swapped for a while": (
        TABLE,
        [SWAP_LABELS, "UPDATE t SET z = 0", SWAP_LABELS],
        True,
    ),
    "another key": (
        TABLE,
        ["ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) INCLUDE (z)"],
        True,
    ),
    "a new table of that name": (
        TABLE,
        ["DROP TABLE t; CREATE TABLE t (z int, id int PRIMARY KEY); INSERT INTO t VALUES (7, 2)"],
        True,
    ),
    "a column added to partitions": (PARTITIONED, ["ALTER TABLE t ADD c int DEFAULT 7"], False),
    "a new partition": (PARTITIONED, [f"{NEW_PARTITION}; INSERT INTO t VALUES (201, 0)"], False),
    "a partition that began unlogged": (
        PARTITIONED,
        [
            NEW_PARTITION.replace("TABLE", "UNLOGGED TABLE"),
            "INSERT INTO t VALUES (201, 0); ALTER TABLE t3 SET LOGGED",
        ],
        True,
    ),
    "an attached partition": (PARTITIONED, [ATTACHED], True),
    "a detached partition": (PARTITIONED, ["ALTER TABLE t DETACH PARTITION t2"], True),
    "a dropped partition": (PARTITIONED, ["DROP TABLE t2"], True),
    "a truncated partition": (PARTITIONED, ["TRUNCATE t2"], True),
}
ALSO_RUNNING = ["added columns", "a column added amid changes", "a rewrite", "a new partition"]


@pytest.mark.parametrize(
    ("case", "live"), [(case, False) for case in CASES] + [(case, True) for case in ALSO_RUNNING]
)
def test_ddl_between_changes(mirror, source, case, live):
    setup, transactions, is_recopied = CASES[case]
    mirror.options = ["--table", "t", "--table", "other", "--apply-drops"]
    source.run(setup)
    if live:
        mirror.start()
        mirror.wait_for("t")
    else:
        mirror.sync()
    source.run("INSERT INTO t (id) VALUES (10); UPDATE t SET id = 11 WHERE id = 2")
    for sql in transactions:
        source.run(sql)
    source.run("INSERT INTO t (id) VALUES (12); UPDATE t SET id = 13 WHERE id = 3")
    source.run("INSERT INTO other VALUES (1)")
    if live:
        mirror.wait_for("other")
        mirror.stop()
    else:
        mirror.sync()
    mirror.assert_same("t")
    if case == "a new partition" and int(source.value("SHOW server_version_num")) < 130000:
        is_recopied = True
    assert mirror.snapshots() == {"public.t": 1 + is_recopied, "public.other": 1}


def test_ddl_that_no_change_follows_arrives_too(mirror, source):
    source.run(TABLE)
    with mirror.running():
        mirror.wait_for("t")
        for sql in ["ADD c int DEFAULT 7", "ALTER c TYPE int USING c + id"]:
            source.run(f"ALTER TABLE t {sql}")
            mirror.wait_for("t")


def test_a_keyless_table_through_added_and_dropped_columns(mirror, source):
    source.run("""
        CREATE TABLE t (a int, b int); ALTER TABLE t REPLICA IDENTITY FULL;
        INSERT INTO t VALUES (1, 1), (2, 1), (3, 3)""")
    mirror.options = ["--apply-drops"]
    with mirror.running():
        mirror.wait_for("t")
        source.run("""
            UPDATE t SET a = 4 WHERE a = 1; ALTER TABLE t DROP a;
            ALTER TABLE t ADD c text DEFAULT 'c'; DELETE FROM t WHERE b = 3""")
        mirror.wait_for("t")
    mirror.assert_same("t")


def test_keyless_changes_that_wait_while_their_only_difference_is_dropped(mirror, source):
    source.run("""
        CREATE TABLE t (a int, b int); ALTER TABLE t REPLICA IDENTITY FULL;
        INSERT INTO t VALUES (1, 1), (2, 1), (3, 1); CREATE TABLE other (id int PRIMARY KEY)""")
    mirror.options = ["--apply-drops"]
    mirror.sync()
    with mirror.running("--batch-rows", 3, every="1h"):
        source.run("DELETE FROM t WHERE a < 3")
        sent = "SELECT sent_lsn >= %s FROM pg_stat_replication WHERE state = 'streaming'"
        end = source.value("SELECT pg_current_wal_insert_lsn()")
        mirror.wait(lambda: source.rows(sent, [end]) == [(True,)], "the deletes")
        source.run("ALTER TABLE t DROP a; INSERT INTO other VALUES (1)")
        mirror.wait_for("other")
    mirror.assert_same("t")


def test_a_column_that_took_the_place_and_the_name_of_another_is_not_misread(mirror, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, a int); INSERT INTO t VALUES (1, 1)")
    mirror.sync()
    source.run("ALTER TABLE t DROP a, ADD a int; INSERT INTO t VALUES (2, 2)")
    source.run("ALTER TABLE t RENAME a TO b")
    mirror.sync()
    mirror.assert_same("t", columns="id,b")


def test_a_renamed_table_goes_on_under_the_name_that_picked_it(mirror, source):
    source.run("CREATE SCHEMA s; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    mirror.options = ["--table", "t"]
    mirror.sync()
    source.run("INSERT INTO t VALUES (2); ALTER TABLE t RENAME TO u; ALTER TABLE u SET SCHEMA s")
    mirror.sync()
    source.run("ALTER TABLE s.u RENAME id TO number; INSERT INTO s.u VALUES (3)")
    mirror.sync()
    mirror.assert_same("s.u")
    assert mirror.snapshots() == {"public.t": 1}


def test_tables_may_swap_their_names(mirror, source):
    source.run("""
        CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1);
        CREATE TABLE b (id text PRIMARY KEY); INSERT INTO b VALUES ('b')""")
    mirror.sync()
    source.run("""
        ALTER TABLE a RENAME TO c; ALTER TABLE b RENAME TO a; ALTER TABLE c RENAME TO b;
        INSERT INTO a VALUES ('now a')""")
    assert mirror.sync()["rows"] == 0
    mirror.assert_same("a", "b")


def test_what_is_dropped_keeps_its_data_on_the_target(mirror, source):
    source.run("""
        CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 1, 1);
        CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)""")
    mirror.sync()
    source.run("ALTER TABLE t DROP a; INSERT INTO t VALUES (2, 2); INSERT INTO u VALUES (2)")
    source.run("DROP TABLE u")
    assert mirror.sync()["rows"] == 0
    assert mirror.target.rows("SELECT * FROM t ORDER BY 1") == [(1, 1, 1), (2, None, 2)]
    assert mirror.target.rows("SELECT * FROM u ORDER BY 1") == [(1,), (2,)]


def test_new_tables_that_match_join_with_their_earlier_rows(mirror, source):
    source.run("CREATE SCHEMA s; CREATE TABLE s.a (id int PRIMARY KEY)")
    with mirror.running("--table", "s.*", "--exclude", "s.scratch*"):
        mirror.wait_for("s.a")
        for name in ["s.scratch1", "public.b", "s.b"]:
            source.run(f"CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1)")
        source.run("INSERT INTO s.b VALUES (2)")
        mirror.wait_for("s.b")
        source.run("UPDATE s.b SET id = id + 10")
        mirror.wait_for("s.b")
    assert published(source) == {"s.a", "s.b"}


def test_a_new_table_without_an_identity_is_reported_and_not_published(mirror, source):
    source.run("CREATE TABLE a (id int PRIMARY KEY)")
    mirror.sync()
    source.run("CREATE TABLE b AS SELECT 1 AS v; INSERT INTO a VALUES (1)")
    run = mirror.sync(code=3)
    assert run["left_out"] == ["public.b"]
    assert 'ALTER TABLE "public"."b" REPLICA IDENTITY FULL;' in run["log"]
    mirror.assert_same("a")
    source.run("UPDATE b SET v = 2; ALTER TABLE b REPLICA IDENTITY FULL")
    mirror.sync()
    mirror.assert_same("b")


def test_a_table_that_loses_its_key_is_unpublished_until_it_has_one(mirror, source):
    source.run(TABLE)
    with mirror.running():
        mirror.wait_for("t")
        before = contents(source, "t")
        source.run("ALTER TABLE t DROP CONSTRAINT t_pkey")
        mirror.wait(lambda: published(source) == {"other"}, "t to be unpublished")
        source.run("UPDATE t SET z = 0; INSERT INTO other VALUES (1)")
        end = source.value("SELECT pg_current_wal_insert_lsn()")
        source.run("INSERT INTO other VALUES (2)")
        captured = """SELECT confirmed_flush_lsn > %s FROM pg_replication_slots
                      WHERE database = current_database() AND NOT temporary"""
        mirror.wait(lambda: source.value(captured, [end]), "capture to go on")
        assert (contents(mirror.target, "t"), contents(mirror.target, "other")) == (before, {})
        source.run("ALTER TABLE t ADD PRIMARY KEY (id)")
        mirror.wait_for("other")
        mirror.assert_same("t")


def test_a_backlog_is_not_published_with_a_definition_from_its_future(mirror, source, caravan):
    source.run("CREATE TABLE t (id int PRIMARY KEY)")
    first = mirror.sync()["version"]
    for i in range(3):
        source.run(f"INSERT INTO t VALUES ({i})")
    source.run("ALTER TABLE t ADD c int DEFAULT 7")
    last = mirror.sync("--batch-rows", 1)["version"]
    assert last > first + 2
    states = {
        caravan("copy", mirror.store, "-", "--table", "t", "--version", version).stdout
        for version in range(first, last + 1)
    }
    assert {tuple(sorted(state.split())) for state in states} == {
        ("id",),
        ("0,7", "1,7", "2,7", "id,c"),
    }


def test_resync_copies_one_table_for_a_running_replicate_or_the_next(mirror, source, caravan):
    source.run(TABLE)
    mirror.sync()
    caravan("resync", mirror.store, "--table", "t")
    assert mirror.sync()["rows"] == 3
    assert mirror.sync()["rows"] == 0
    with mirror.running():
        caravan("resync", mirror.store, "--table", "t")
        source.run("DELETE FROM t WHERE id = 1")
        mirror.wait(lambda: mirror.snapshots()["public.t"] == 3, "the copy")
        mirror.wait_for("t")
    assert mirror.snapshots()["public.other"] == 1
    assert "no table" in caravan("resync", mirror.store, "--table", "nothing", code=1).stderr


def test_an_open_transaction_delays_a_new_table_and_no_other(mirror, source):
    source.run("CREATE TABLE a (id int PRIMARY KEY)")
    with mirror.running(), source.connect() as slow:
        mirror.wait_for("a")
        slow.execute("BEGIN; INSERT INTO a VALUES (1)")
        source.run("CREATE TABLE b (id int PRIMARY KEY)")
        mirror.wait_for_log("copying public.b")
        source.run("INSERT INTO a VALUES (2)")
        mirror.wait_for("a")
        slow.execute("INSERT INTO b VALUES (1); COMMIT")
        source.run("INSERT INTO b VALUES (2)")
        mirror.wait_for("a", "b")


def test_a_detached_partition_is_captured_as_a_table(mirror):
    mirror.source.run(PARTITIONED)
    mirror.sync()
    mirror.source.run("ALTER TABLE t DETACH PARTITION t2; INSERT INTO t VALUES (4, 4)")
    mirror.sync()
    for table in ("t", "t2"):
        assert contents(mirror.target, table) == contents(mirror.source, table)


# By table: the column's type, a value with a label in place of %, and whether its rows are checked.
HOLDERS = {
    "plain": ("mood", "'%'", True),
    "list": ("mood[]", "ARRAY[['ok', NULL], ['NULL', '%']]::mood[]", True),
    "domain": ("feeling", "'%'", True),
    "domains": ("feeling[]", "array_fill('%'::feeling, '{2}', '{0}')", True),
    "domain_of_list": ("moods", "ARRAY['%']::mood[]", True),
    "lists": ("moods[]", "ARRAY[ARRAY['%']::mood[]::moods]", False),
    "composite": ("pair", "ROW(1, '%')", False),
    "span": ("moodrange", "moodrange('ok', '%')", False),
}


def test_a_label_that_was_renamed_unseen_leads_to_a_copy(mirror, source):
    def add_label(label, key):
        source.run(f"ALTER TYPE mood ADD VALUE '{label}'")
        for table, (_, value, _) in HOLDERS.items():
            source.run(f"INSERT INTO {table} VALUES ({key}, {value.replace('%', label)})")

    source.run("""
        CREATE TYPE mood AS ENUM ('ok', 'NULL'); CREATE DOMAIN feeling AS mood;
        CREATE DOMAIN moods AS mood[]; CREATE TYPE pair AS (n int, m mood);
        CREATE TYPE moodrange AS RANGE (subtype = mood)""")
    for table, (type, _, _) in HOLDERS.items():
        source.run(f"CREATE TABLE {table} (id int PRIMARY KEY, m {type})")
    mirror.sync()
    add_label(r'{so, "so"\\}', 1)
    mirror.sync()
    copied_again = {table for table, count in mirror.snapshots().items() if count > 1}
    assert copied_again == {f"public.{table}" for table in HOLDERS if not HOLDERS[table][2]}
    add_label("hapy", 2)
    source.run("ALTER TYPE mood RENAME VALUE 'hapy' TO 'happy'")
    mirror.sync()
    for table in HOLDERS:
        assert contents(mirror.target, table) == contents(source, table)


def test_a_partition_that_came_and_went_unseen_leaves_no_row_behind(mirror, source):
    source.run(PARTITIONED)
    mirror.options = ["--table", "t"]
    mirror.sync()
    source.run(ATTACHED)
    source.run("UPDATE t SET id = 202 WHERE id = 1; UPDATE t SET id = 4 WHERE id = 201")
    source.run("ALTER TABLE t DETACH PARTITION t3")
    mirror.sync()
    mirror.assert_same("t")


@pytest.mark.parametrize(
    ("away", "back"),
    [("SET UNLOGGED", "t SET LOGGED"), ("SET SCHEMA s", "s.t SET SCHEMA public")],
    ids=["unlogged", "in another schema"],
)
def test_a_table_that_left_its_publication_for_a_while_is_copied(mirror, source, away, back):
    if int(source.value("SHOW server_version_num")) < 150000:
        pytest.skip("this PostgreSQL cannot publish a schema")
    source.run("CREATE SCHEMA s; CREATE TABLE t (id int PRIMARY KEY)")
    source.run("CREATE PUBLICATION p FOR TABLES IN SCHEMA public")
    mirror.sync("--publication", "p")
    for sql in [f"ALTER TABLE t {away}", "SET search_path = public, s; INSERT INTO t VALUES (1)"]:
        source.run(sql)
    source.run(f"ALTER TABLE {back}")
    mirror.sync()
    mirror.assert_same("t")


def test_a_dropped_table_is_kept_when_its_name_is_used_again(mirror):
    mirror.source.run(TABLE)
    for change in ("SELECT 1", "DROP TABLE t", "CREATE TABLE t (id int PRIMARY KEY)"):
        mirror.source.run(change)
        mirror.sync()
    kept = mirror.target.value("SELECT tablename FROM pg_tables WHERE tablename ~ '^t_dropped_'")
    assert (len(contents(mirror.target, kept)), len(contents(mirror.target, "t"))) == (3, 0)


def test_the_source_is_not_its_own_target(caravan, source):
    assert "target too" in caravan("replicate", source, source, "--mode=replace", code=2).stderr
