"""What replicate checks, makes and removes at the source."""

import uuid

import pytest
from replicate_fixtures import Mirror, contents, logical, mirror, published, slots, source

__all__ = ["logical", "mirror", "source"]

TWO_TABLES = """
    CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1);
    CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1)"""


def assert_untouched(mirror, source):
    assert (slots(source), source.rows("SELECT * FROM pg_publication")) == ([], [])
    assert not mirror.store.exists()


def run_fixes(source, message):
    for line in map(str.strip, message.splitlines()):
        if line.startswith(("ALTER", "GRANT")):
            source.run(line.partition("; or")[0])


@pytest.fixture
def role(logical, source):
    """A role that may log in and nothing else, and its URL."""
    name = f"role_{uuid.uuid4().hex[:8]}"
    source.run(f"CREATE ROLE {name} LOGIN")
    return name, logical.database(source.value("SELECT current_database()"), user=name)


def test_one_command_sets_up_and_says_what_remains(caravan, source, db):
    source.run(TWO_TABLES)
    run = caravan("replicate", source, db, "--until-caught-up")
    store = source.value("SELECT current_database()") + ".store"
    [(slot,)] = slots(source)
    assert f"into {store}" in run.stderr
    assert f"the slot {slot} remains" in run.stdout
    assert f"--store {store} --drop" in run.stdout
    assert db.rows("SELECT * FROM a") == [(1,)]
    assert "Dropped the slot" in caravan("replicate", source, "--drop").stdout
    assert (slots(source), published(source)) == ([], set())


def test_a_stop_is_no_error_and_tells_of_the_slot(mirror, source):
    source.run(TWO_TABLES)
    with mirror.running():
        mirror.wait_for("a")
    assert "remains, and the source keeps its log" in mirror.log.read_text()


def test_a_dry_run_shows_the_plan_and_changes_nothing(mirror, source):
    source.run(TWO_TABLES)
    plan = mirror.sync("--dry-run", "--exclude", "b", "--slot", "planned")
    assert plan["tables"] == ["public.a"]
    assert plan["steps"][1:] == [
        'ALTER PUBLICATION "planned" ADD TABLE ONLY "public"."a"',
        "make the slot planned",
    ]
    assert_untouched(mirror, source)


def test_wal_level_is_checked(caravan, db):
    db.run(TWO_TABLES)
    mirror = Mirror(caravan, db, None)
    assert "ALTER SYSTEM SET wal_level = logical;" in mirror.refusal()
    assert_untouched(mirror, db)


def test_no_table_is_published_whose_updates_would_fail(mirror, source):
    source.run("""
        CREATE TABLE keyless (a int);
        CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
        CREATE TABLE computed (n int, id int GENERATED ALWAYS AS (n + 1) STORED PRIMARY KEY);
        CREATE TABLE tree (id int PRIMARY KEY) PARTITION BY LIST (id);
        CREATE TABLE good PARTITION OF tree FOR VALUES IN (1);
        CREATE TABLE bad PARTITION OF tree FOR VALUES IN (2);
        ALTER TABLE bad REPLICA IDENTITY NOTHING""")
    message = mirror.refusal()
    for table in ["keyless", "deferred", "computed"]:
        assert f'ALTER TABLE "public"."{table}" REPLICA IDENTITY FULL;' in message
    assert 'ALTER TABLE "public"."bad" REPLICA IDENTITY DEFAULT;' in message
    assert_untouched(mirror, source)
    run_fixes(source, message)
    assert len(mirror.sync()["tables"]) == 4


def test_a_keyless_table_does_not_publish_its_future_partitions(mirror, source):
    source.run("""
        CREATE TABLE t (a int) PARTITION BY LIST (a);
        CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); ALTER TABLE t1 REPLICA IDENTITY FULL""")
    mirror.sync()
    source.run("CREATE TABLE t2 PARTITION OF t DEFAULT; INSERT INTO t VALUES (1), (2)")
    source.run("UPDATE t SET a = 3 WHERE a = 2")
    run_fixes(source, mirror.refusal())
    mirror.sync()
    mirror.assert_same("t")


def test_missing_privileges_come_with_the_sql_that_grants_them(mirror, source, role):
    source.run(f"{TWO_TABLES}; ALTER TABLE b ENABLE ROW LEVEL SECURITY")
    name, mirror.source = role
    message = mirror.refusal()
    for problem in ["not replicate", "not make a publication", "not read public.a", "hides rows"]:
        assert problem in message
    assert f'ALTER TABLE "public"."a" OWNER TO "{name}";' in message
    assert_untouched(mirror, source)
    run_fixes(source, message)
    mirror.sync()
    mirror.assert_same("a", "b")


def test_what_no_stream_holds_is_named_at_setup(mirror, source):
    source.run(f"""{TWO_TABLES}; CREATE UNLOGGED TABLE u (id int PRIMARY KEY);
                   CREATE VIEW v AS TABLE a; SELECT lo_create(0)""")
    assert "SET LOGGED" in mirror.refusal("--table", "u")
    assert "public.v is not a table" in mirror.refusal("--table", "v")
    assert "there is no table nothing" in mirror.refusal("--table", "nothing")
    assert "no table matches x*" in mirror.refusal("--table", "x*")
    run = mirror.sync()
    assert run["tables"] == ["public.a", "public.b"]
    assert "public.u is unlogged" in run["log"]
    assert "large objects" in run["log"]


def test_a_table_and_a_target_can_be_added_later(mirror, source, other_db):
    source.run(TWO_TABLES)
    mirror.sync("--table", "a")
    source.run("INSERT INTO a VALUES (2); INSERT INTO b VALUES (2)")
    mirror.sync("--table", "a", "--table", "b")
    mirror.assert_same("a", "b")
    mirror.target = other_db
    assert mirror.sync()["rows"] == 0
    mirror.assert_same("a", "b")
    assert mirror.snapshots() == {"public.a": 1, "public.b": 1}


def test_a_table_that_is_no_longer_chosen_is_kept_and_copied_when_it_returns(mirror, source):
    source.run(TWO_TABLES)
    mirror.sync()
    source.run("INSERT INTO b VALUES (2)")
    mirror.sync("--exclude", "b", "--apply-drops")
    assert published(source) == {"a"}
    assert mirror.target.rows("SELECT * FROM b") == [(1,)]
    mirror.sync()
    mirror.assert_same("b")


def test_an_excluded_partition_is_in_neither_the_copy_nor_the_stream(mirror, source):
    source.run("""
        CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE old PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE new PARTITION OF t DEFAULT; INSERT INTO t VALUES (1), (11)""")
    mirror.sync("--exclude", "old")
    source.run("INSERT INTO t VALUES (2), (12)")
    mirror.sync("--exclude", "old")
    assert contents(mirror.target, "t") == contents(source, "new")


def test_a_publication_of_the_users_own_is_used_and_never_changed(mirror, source, role):
    name, mirror.source = role
    source.run(f"""{TWO_TABLES}; ALTER ROLE {name} REPLICATION; GRANT SELECT ON a, b TO {name};
                   CREATE PUBLICATION "it's mine" FOR TABLE a WITH (publish = 'insert')""")
    mirror.options = ["--publication", "it's mine"]
    message = mirror.refusal()
    assert "leaves out some changes" in message
    assert "lacks public.b" in message
    run_fixes(source, message)
    mirror.sync()
    source.run("UPDATE a SET id = 2")
    assert len(mirror.sync("--table", "a", "--drop")["dropped"]) == 1
    mirror.assert_same("a")
    assert (slots(source), published(source)) == ([], {"a", "b"})


def test_a_publication_that_is_tampered_with_loses_nothing(mirror, source):
    source.run(TWO_TABLES)
    name = mirror.sync()["publication"]
    source.run(f"ALTER PUBLICATION {name} DROP TABLE a")
    source.run("INSERT INTO a VALUES (2)")
    source.run(f"ALTER PUBLICATION {name} ADD TABLE a")
    mirror.sync()
    mirror.assert_same("a")
    if int(source.value("SHOW server_version_num")) >= 150000:
        source.run(f"ALTER PUBLICATION {name} SET TABLE a WHERE (id < 3), b")
        source.run("INSERT INTO a VALUES (3)")
        assert "has a filter or a column list for public.a" in mirror.sync()["log"]
        mirror.assert_same("a")
    source.run(f"DROP PUBLICATION {name}")
    assert f"the publication {name} is gone" in mirror.refusal()


def test_another_slot_or_producer_is_left_alone(mirror, source, caravan):
    source.run(TWO_TABLES)
    source.run("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')")
    assert "which is not this store's" in mirror.refusal("--slot", "theirs")
    assert "cannot be the name of a slot" in mirror.sync("--slot", "A b", code=2)["error"]
    mirror.sync("--slot", "ours")
    assert mirror.sync()["slot"] == "ours"
    assert "a table has one producer" in mirror.refusal("--slot", "second")
    assert sorted(slots(source)) == [("ours",), ("theirs",)]


@pytest.mark.parametrize(
    ("publication", "message"),
    [
        ("t WITH (publish_via_partition_root = true)", "hides partitions"),
        ("t1 (id)", "has a filter or a column list"),
    ],
)
def test_a_publication_that_would_hide_changes_is_refused(mirror, source, publication, message):
    if int(source.value("SHOW server_version_num")) < 150000:
        pytest.skip("this PostgreSQL has no column lists")
    source.run(f"""
        CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY LIST (id);
        CREATE TABLE t1 PARTITION OF t DEFAULT; CREATE PUBLICATION p FOR TABLE {publication}""")
    assert message in mirror.refusal("--publication", "p")
    assert slots(source) == []
