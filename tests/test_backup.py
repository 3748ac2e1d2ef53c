"""`caravan backup`: which tables, their history, comparing, partitions, and tables that fail."""

import uuid

import pytest
from backup_fixtures import kinds, live, only, stored

SALES = """
    CREATE TABLE sales (id int, month int, note text) PARTITION BY LIST (month);
    CREATE TABLE sales_1 PARTITION OF sales FOR VALUES IN (1);
    CREATE TABLE sales_2 PARTITION OF sales FOR VALUES IN (2);
    CREATE TABLE sales_3 PARTITION OF sales FOR VALUES IN (3) PARTITION BY HASH (id);
    CREATE TABLE sales_3a PARTITION OF sales_3 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE sales_3b PARTITION OF sales_3 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO sales SELECT i, i % 3 + 1, 'old' FROM generate_series(1, 90) i"""


def create(db, name, rows=1000, key="PRIMARY KEY"):
    db.run(f"CREATE TABLE {name} (id int {key}, note text)")
    db.run(f"INSERT INTO {name} SELECT i, 'row ' || i FROM generate_series(1, {rows}) i")


@pytest.fixture
def backup(db, caravan):
    return lambda *more, **options: caravan.json("backup", db, "store", *more, **options)


@pytest.fixture
def reader(db):
    """A role with no privileges, and the database as it sees it."""
    role = f"reader_{uuid.uuid4().hex[:8]}"
    db.run(f"CREATE ROLE {role} LOGIN")
    return role, db.url.replace("//postgres@", f"//{role}@")


def test_keeps_every_table_at_every_version(any_db, caravan):
    create(any_db, "keyed")
    create(any_db, '"Odd ""one"""', key="")
    create(any_db, "empty", rows=0)
    any_db.run(SALES)
    tables = ["keyed", '"Odd ""one"""', "empty", "sales"]
    history = {}
    for version in (1, 2):
        assert caravan.json("backup", any_db, "store")["version"] == version
        history[version] = {table: live(any_db, table) for table in tables}
        for table in tables:
            any_db.run(f"UPDATE {table} SET note = NULL WHERE id < 10")
    for version, expected in history.items():
        assert {table: stored(caravan, table, version) for table in tables} == expected
    caravan("verify", "store")


def test_commits_a_version_without_files_if_nothing_changed(db, backup, tmp_path):
    create(db, "keyed")
    create(db, "keyless", key="")
    db.run(SALES)
    backup()
    files = set((tmp_path / "store").rglob("*.parquet"))
    again = backup()
    assert again["version"] == 2
    assert set(kinds(again).values()) == {"unchanged"}
    assert set((tmp_path / "store").rglob("*.parquet")) == files
    assert set(kinds(backup("--full")).values()) == {"snapshot"}


def test_stores_few_changes_as_changes_and_many_as_a_snapshot(db, backup, caravan):
    create(db, "t")
    backup()
    db.run("UPDATE t SET note = 'new' WHERE id < 4; DELETE FROM t WHERE id = 9")
    db.run("INSERT INTO t VALUES (0, NULL)")
    table = only(backup())
    assert (table["kind"], table["rows"], table["read"]) == ("changes", 5, 1000)
    assert stored(caravan, "t") == live(db, "t")
    assert kinds(backup()) == {"t": "unchanged"}
    db.run("COMMENT ON TABLE t IS 'new'")
    table = only(backup())
    assert (table["kind"], table["rows"]) == ("changes", 0)
    for change in ["UPDATE t SET note = 'all'", "ALTER TABLE t DROP note, ADD note text"]:
        db.run(change)
        assert kinds(backup()) == {"t": "snapshot"}
        assert stored(caravan, "t") == live(db, "t")


def test_compares_by_a_given_key_only_while_it_is_unique(db, backup, caravan):
    create(db, "t", key="")
    backup()
    for change, kind in [
        ("UPDATE t SET id = NULL WHERE id = 1", "changes"),
        ("INSERT INTO t VALUES (5, 'twin')", "snapshot"),
        ("DELETE FROM t WHERE note = 'twin'", None),
    ]:
        db.run(change)
        assert kind in (None, only(backup("--key", "id"))["kind"])
        assert stored(caravan, "t") == live(db, "t")
    assert "--key" in backup("--key", "nothing", code=2)["error"]


def test_sees_a_renamed_label_of_an_enum(db, backup, caravan):
    db.run("CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t AS SELECT 'sad'::mood AS m")
    backup()
    db.run("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'")
    backup()
    assert stored(caravan, "t") == live(db, "t")


def test_does_not_build_on_a_damaged_file(db, backup, caravan, tmp_path):
    create(db, "t")
    backup()
    [file] = (tmp_path / "store").rglob("*.parquet")
    file.write_bytes(file.read_bytes()[::-1])
    assert kinds(backup()) == {"t": "snapshot"}
    assert stored(caravan, "t") == live(db, "t")


def test_rebases_a_long_chain(db, backup, caravan):
    create(db, "t")
    rebased = []
    for i in range(1, 5):
        db.run(f"DELETE FROM t WHERE id = {i}")
        rebased.append(backup("--max-chain", 2)["rebased"])
    assert rebased == [[], [], [], ["public.t"]]
    assert stored(caravan, "t") == live(db, "t")


def test_records_a_drop_only_where_the_run_covers_it(db, backup, caravan):
    db.run("CREATE SCHEMA a; CREATE SCHEMA b")
    for name in ["a.stays", "a.goes", "a.excluded", "b.goes", "b.stays"]:
        create(db, name, rows=3)
    backup()
    db.run("DROP TABLE a.goes, a.excluded, b.goes")
    assert kinds(backup("--table", "a.*", "--exclude", "a.excluded")) == {
        "a.goes": "dropped",
        "a.stays": "unchanged",
    }
    assert kinds(backup("--table", "b.goes")) == {"b.goes": "dropped"}
    assert "no table b.goes" in backup("--table", "b.goes", code=1)["error"]
    assert "no table matches" in backup("--table", "c.*", code=1)["error"]
    assert len(stored(caravan, "a.goes", 1)) == 3
    create(db, "a.goes", rows=5)
    assert kinds(backup("--table", "a.goes")) == {"a.goes": "snapshot"}


def test_a_table_that_became_a_partition_is_kept_once(db, backup):
    db.run(SALES + "; CREATE TABLE sales_4 (LIKE sales)")
    backup()
    db.run("ALTER TABLE sales ATTACH PARTITION sales_4 FOR VALUES IN (4)")
    assert kinds(backup()) == {"sales": "snapshot", "sales_4": "dropped"}


def test_refuses_another_producers_table_until_taken_over(db, other_db, backup, caravan):
    for each in (db, other_db):
        create(each, "shared")
    create(db, "mine")
    create(other_db, "theirs")
    backup()
    refused = caravan.json("backup", other_db, "store", code=1)
    assert kinds(refused) == {"shared": "failed", "theirs": "snapshot"}
    assert "--take-over" in refused["error"]
    caravan("backup", other_db, "store", "--take-over")
    assert kinds(backup(code=1)) == {"mine": "unchanged", "shared": "failed"}


@pytest.mark.parametrize("jobs", [1, 3])
def test_commits_the_rest_when_tables_fail(db, caravan, reader, jobs):
    role, url = reader
    for name in ["a_fine", "b_closed", "c_policy", "d_column", "f_fine"]:
        create(db, name)
    db.run(f"""
        CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE TABLE e_broken (id int) PARTITION BY LIST (id);
        CREATE TABLE e_1 PARTITION OF e_broken FOR VALUES IN (1);
        CREATE FOREIGN TABLE e_2 PARTITION OF e_broken FOR VALUES IN (2)
          SERVER files OPTIONS (program 'yes 2 | head -n 100000; echo x');
        GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}""")
    caravan("backup", url, "store", "--exclude", "e_broken")
    db.run(f"""
        REVOKE SELECT ON b_closed, d_column FROM {role}; GRANT SELECT (id) ON d_column TO {role};
        ALTER TABLE c_policy ENABLE ROW LEVEL SECURITY;
        TRUNCATE a_fine; DELETE FROM f_fine WHERE id > 5""")
    document = caravan.json("backup", url, "store", "--jobs", jobs, code=1)
    failed = {name for name, kind in kinds(document).items() if kind == "failed"}
    assert failed == {"b_closed", "c_policy", "d_column", "e_broken"}
    assert {each["name"] for each in document["failed"]} == {f"public.{name}" for name in failed}
    assert document["version"] == 2
    for name in ["a_fine", "b_closed", "c_policy", "d_column", "f_fine"]:
        assert stored(caravan, name) == live(db, name)
    caravan("verify", "store")


def test_keeps_inheritance_children_apart_and_lists_what_it_leaves(db, backup, caravan):
    create(db, "parent", rows=2)
    db.run("""
        CREATE TABLE child (extra int) INHERITS (parent); INSERT INTO child VALUES (7, 'x', 8);
        CREATE TABLE bare (); CREATE MATERIALIZED VIEW summary AS SELECT 1 AS one""")
    alone = backup("--table", "parent")
    assert "public.child" in [each["name"] for each in alone["not_kept"]]
    document = backup()
    assert kinds(document).keys() == {"parent", "child"}
    assert {"public.bare", "public.summary"} <= {each["name"] for each in document["not_kept"]}
    assert stored(caravan, "parent") == live(db, "ONLY parent")
    assert stored(caravan, "child") == live(db, "child")
    assert "is a view" in backup("--table", "summary", code=2)["error"]


def test_takes_the_named_partitions_and_reuses_the_others(db, backup, caravan):
    db.run(SALES)
    assert "no earlier version" in backup("--partition", "sales_1")["notes"][0]
    db.run("""
        UPDATE sales SET note = 'new'; DROP TABLE sales_2;
        CREATE TABLE sales_4 PARTITION OF sales FOR VALUES IN (4);
        INSERT INTO sales VALUES (0, 4, 'new')""")
    table = only(backup("--partition", "sales_3"))
    assert (table["parts_taken"], table["parts_reused"], table["read"]) == (3, 1, 31)
    db.run("UPDATE sales SET note = 'old' WHERE month = 1")
    assert stored(caravan, "sales") == live(db, "sales")
    assert "sales_9" in backup("--partition", "sales_9", code=2)["error"]
    assert "--partition" in backup("--table", "sales_1", code=2)["hint"]


def test_takes_the_default_partition_that_a_new_one_was_split_from(db, backup, caravan):
    db.run(
        SALES + "; CREATE TABLE rest PARTITION OF sales DEFAULT; INSERT INTO sales VALUES (0, 4)"
    )
    backup()
    db.run("""
        TRUNCATE rest; CREATE TABLE sales_4 PARTITION OF sales FOR VALUES IN (4);
        INSERT INTO sales VALUES (0, 4)""")
    backup("--partition", "sales_4")
    assert stored(caravan, "sales") == live(db, "sales")


def test_keeps_the_schemas_that_it_covers_whole(db, other_db, backup, caravan):
    db.run("CREATE SCHEMA a; CREATE SCHEMA gone; CREATE SCHEMA left_out")
    create(db, "a.t")
    db.run("""
        CREATE VIEW a.total AS SELECT count(*) FROM a.t; CREATE VIEW gone.one AS SELECT 1;
        CREATE FUNCTION a.nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER idle AFTER DELETE ON a.t EXECUTE FUNCTION a.nothing()""")
    single = backup("--table", "a.t")
    assert single["schemas"] == []
    assert {"name": "a.t", "what": "triggers"} in single["not_kept"]
    assert backup("--table", "a.*")["schemas"] == ["a"]
    assert sorted(backup("--exclude", "left_out.*")["schemas"]) == ["a", "gone", "public"]
    db.run("DROP SCHEMA gone CASCADE; DELETE FROM a.t WHERE id = 1")
    backup("--exclude", "left_out.*")
    caravan("restore", "store", other_db)
    assert other_db.value("SELECT * FROM a.total") == 999
    assert other_db.rows("SELECT to_regnamespace('gone'), to_regnamespace('left_out')") == [
        (None, None)
    ]


def test_a_dry_run_and_a_wrong_name_make_no_store(db, backup, tmp_path):
    create(db, "t")
    assert kinds(backup("--dry-run")) == {"t": "snapshot"}
    backup("--table", "missing", code=1)
    backup("--on-segments", "--dry-run", code=2)
    assert not (tmp_path / "store").exists()
    backup()
    assert backup("--dry-run")["committed"] is False
    assert backup()["version"] == 2
