"""Loading into a table that exists."""

import pytest
from samples import caravan_sessions, contents, create_numbers, relations

from harness.postgres import wait_until

MODES = ["append", "replace", "recreate", "merge"]


def load(caravan, db, csv, mode, *arguments, **options):
    return caravan("copy", "-", db, "--into", "t", "--mode", mode, *arguments, input=csv, **options)


@pytest.fixture
def t(any_db):
    any_db.run(
        "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')"
    )
    return any_db


@pytest.mark.parametrize(
    ("mode", "rows"),
    [
        ("append", ["(1,a)", "(2,b)", "(3,c)"]),
        ("replace", ["(3,c)"]),
        ("recreate", ["(3,c)"]),
        ("merge", ["(1,a)", "(2,b)", "(3,c)"]),
    ],
)
def test_each_mode(caravan, t, mode, rows):
    load(caravan, t, "id,v\n3,c\n", mode)
    assert contents(t, "t") == rows
    assert t.value("SELECT reltuples FROM pg_class WHERE relname = 't'") == len(rows)


def test_create_is_the_default_and_refuses_a_table(caravan, t):
    result = caravan("copy", "-", t, "--table", "t", input="id,v\n3,c\n", code=1)
    assert result.stderr == (
        "error: table public.t exists\n"
        "       nothing was written\n"
        "hint:  choose --mode append, replace, recreate or merge\n"
    )


@pytest.mark.parametrize("mode", MODES)
def test_a_missing_table_is_created(caravan, db, mode):
    load(caravan, db, "id,v\n3,c\n", mode)
    assert contents(db, "t") == ["(3,c)"]


@pytest.mark.parametrize("mode", MODES)
def test_a_bad_row_at_the_end_changes_nothing(caravan, t, tmp_path, mode):
    rows = "".join(f"{i},x\n" for i in range(10, 200_000))
    (tmp_path / "t.csv").write_text(f"id,v\n{rows}oops,y\n")
    error = caravan("copy", "t.csv", t, "--mode", mode, "--cast", "id=int", code=1).stderr
    assert 't.csv, line 199992, column "id": "oops" is not a valid integer' in error
    assert contents(t, "t") == ["(1,a)", "(2,b)"]
    assert relations(t) == ["t", "t_pkey"]


@pytest.mark.parametrize("mode", MODES)
def test_many_tables_are_published_all_or_none(caravan, db, other_db, mode):
    db.run(
        "CREATE TABLE a AS SELECT 1 id; CREATE TABLE b AS SELECT 1 id, 'x' v UNION SELECT 2, 'x'"
    )
    other_db.run("CREATE TABLE a AS SELECT 0 id; CREATE TABLE b (id int, v int)")
    caravan("copy", db, other_db, "--mode", mode, "--key", "id", "--cast", "v=int", code=1)
    assert contents(other_db, "a") == ["(0)"]
    assert relations(other_db) == ["a", "b"]


def test_columns_match_by_name_and_the_rest_get_defaults(caravan, db):
    db.run("""CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, gone int, unit_price int,
        note text DEFAULT 'none', twice int GENERATED ALWAYS AS (unit_price * 2) STORED);
        ALTER TABLE t DROP gone""")
    load(caravan, db, "twice,Unit Price,ID\n0,5,7\n", "append")
    assert contents(db, "t") == ["(7,5,none,10)"]
    assert db.value("INSERT INTO t DEFAULT VALUES RETURNING id") == 8
    error = load(caravan, db, "id,coupon\n1,x\n", "append", code=1).stderr
    assert 'source column "coupon" is not in table public.t' in error


def test_replace_keeps_the_table_and_never_shows_it_empty(caravan, db, other_db):
    create_numbers(db, 30_000)
    create_numbers(other_db, 5)
    other_db.run("CREATE VIEW v AS TABLE numbers")
    with other_db.connect() as old_reader:
        old_reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        copy = caravan.start("copy", db, other_db, "--mode", "replace", "--max-rate", "4MiB")
        seen = set()
        while copy.poll() is None:
            seen.add(other_db.value("SELECT count(*) FROM v"))
        assert old_reader.execute("SELECT count(*) FROM v").fetchone() == (5,)
    assert copy.returncode == 0
    assert seen | {other_db.value("SELECT count(*) FROM v")} == {5, 30_000}
    error = caravan("copy", db, other_db, "--mode", "recreate", code=1).stderr
    assert "views depend on it: public.v" in error


@pytest.mark.parametrize("how", [["replace"], ["replace", "--truncate"], ["recreate"]])
def test_a_table_can_be_rewritten_from_itself(caravan, t, how):
    caravan("copy", t, t, "--table", "t", "--where", "id = 2", "--mode", *how)
    caravan("copy", t, t, "--query", "SELECT id + 1 id, v FROM t", "--into", "t", "--mode", *how)
    assert contents(t, "t") == ["(3,b)"]


FAMILY = """CREATE TABLE t (id int PRIMARY KEY, v text);
    CREATE TABLE child (id int PRIMARY KEY, t int REFERENCES t ON DELETE CASCADE);"""


def test_other_tables_rows_never_go_by_cascade(caravan, db):
    db.run(FAMILY + "INSERT INTO t VALUES (1, 'a'); INSERT INTO child VALUES (5, 1)")
    error = load(caravan, db, "id,v\n1,b\n", "replace", code=1).stderr
    assert "would delete or change rows of public.child" in error
    load(caravan, db, "id,v\n1,b\n", "merge")
    assert (contents(db, "t"), contents(db, "child")) == (["(1,b)"], ["(5,1)"])


@pytest.mark.parametrize("how", [["append"], ["merge"], ["replace"], ["replace", "--truncate"]])
def test_tables_with_foreign_keys_load_together(caravan, db, other_db, how):
    db.run(FAMILY + "INSERT INTO t VALUES (1, 'a'); INSERT INTO child VALUES (5, 1)")
    other_db.run(FAMILY + "INSERT INTO t VALUES (2, 'b'); INSERT INTO child VALUES (6, 2)")
    caravan("copy", db, other_db, "--mode", *how)
    assert contents(other_db, "child") == (["(5,1)"] if "replace" in how else ["(5,1)", "(6,2)"])


def test_a_partition_is_not_recreated_outside_its_table(caravan, db):
    db.run("CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE TABLE t PARTITION OF p DEFAULT")
    assert "part of another table" in load(caravan, db, "id\n1\n", "recreate", code=1).stderr
    load(caravan, db, "id\n1\n", "replace")
    assert contents(db, "p") == ["(1)"]


@pytest.mark.parametrize("mode", ["replace", "merge"])
def test_inheritance_children_are_neither_doubled_nor_emptied(caravan, db, other_db, mode):
    for each in (db, other_db):
        each.run("""CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child () INHERITS (t);
            INSERT INTO t VALUES (1); INSERT INTO child VALUES (2)""")
    copy = ["copy", db, other_db, "--mode", mode, "--key", "id", "--table", "t"]
    assert "public.child, which inherits from it" in caravan(*copy, code=1).stderr
    caravan(*copy, "--table", "child")
    caravan(*copy, "--exclude", "child")
    assert contents(other_db, "t") == ["(1)", "(2)"]


SPLIT = """CREATE SCHEMA parts; CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id);
    CREATE TABLE parts.one PARTITION OF t FOR VALUES IN (1);
    CREATE TABLE parts.rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (1), (2);"""


def test_a_foreign_key_to_a_partition_never_cascades(caravan, db):
    db.run(SPLIT + "CREATE TABLE c (id int REFERENCES parts.one ON DELETE CASCADE)")
    db.run("INSERT INTO c VALUES (1)")
    load(caravan, db, "id\n1\n", "merge")
    assert "public.c" in load(caravan, db, "id\n1\n", "replace", code=1).stderr
    assert contents(db, "c") == ["(1)"]


def test_partitions_are_loaded_once_and_an_excluded_one_is_never_emptied(caravan, db, other_db):
    db.run(SPLIT)
    other_db.run(SPLIT)
    copy = ["copy", db, other_db, "--mode", "replace", "--table", "t"]
    assert caravan.json(*copy, "--table", "parts.*")["rows"] == 2
    assert "excluded" in caravan(*copy, "--exclude", "parts.one", code=1).stderr
    assert contents(other_db, "t") == ["(1)", "(2)"]
    caravan("verify", db, other_db, "--table", "t", "--exclude", "parts.one")


def test_replace_fails_if_the_old_rows_stay(caravan, t):
    t.run("CREATE RULE keep AS ON DELETE TO t DO INSTEAD NOTHING")
    assert "keeps the old rows" in load(caravan, t, "id,v\n3,c\n", "replace", code=1).stderr
    assert contents(t, "t") == ["(1,a)", "(2,b)"]


def test_merge_never_puts_one_row_in_place_of_several(caravan, t):
    t.run("UPDATE t SET v = 'a'")
    error = load(caravan, t, "id,v\n3,a\n", "merge", "--key", "v", code=1).stderr
    assert "2 of its rows have the same key, (v) = (a)" in error


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("interval '1 day 3 hours'", "interval day"),
        ("tsrange('2020-01-01 10:00', '2020-01-03 11:00')", "daterange"),
        ("'abc'::text", '"char"'),
    ],
)
def test_a_value_that_the_server_would_cut_is_refused(caravan, db, value, kind):
    db.run(f"CREATE TABLE t (v {kind})")
    query = f"SELECT {value} v"
    caravan("copy", db, db, "--query", query, "--into", "t", "--mode", "append", code=1)
    assert contents(db, "t") == []


def test_a_descending_identity_goes_on_below_the_new_rows(caravan, db):
    db.run("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY (INCREMENT -1))")
    load(caravan, db, "id\n-1\n-5\n", "append")
    assert db.value("INSERT INTO t DEFAULT VALUES RETURNING id") == -6


@pytest.mark.parametrize("extra", ["", ", kept int DEFAULT 0"], ids=["whole", "some"])
def test_merge_matches_null_keys_and_keeps_absent_columns(caravan, db, extra):
    db.run(f"""CREATE TABLE t (a int, b text, v text{extra});
        INSERT INTO t (a, b, v)
        VALUES (1, NULL, 'x'), (NULL, NULL, 'x'), (1, '', 'x'), (2, 'b', 'x')""")
    if extra:
        db.run("UPDATE t SET kept = 7")
    load(caravan, db, "a,b,v\n1,,new\n,,new\n2,b,new\n,b,new\n", "merge", "--key", "a,b")
    old, new = (",7", ",0") if extra else ("", "")
    assert contents(db, "t") == sorted(
        [f"(1,,new{old})", f"(,,new{old})", f'(1,"",x{old})', f"(2,b,new{old})", f"(,b,new{new})"]
    )


def test_merge_can_swap_unique_values(caravan, t):
    t.run("CREATE UNIQUE INDEX ON t (v)")
    load(caravan, t, "id,v\n1,b\n2,a\n", "merge")
    assert contents(t, "t") == ["(1,b)", "(2,a)"]


def test_merge_by_another_key_leaves_an_identity_as_it_is(caravan, db):
    db.run("""CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, code text, v int, kept int);
        INSERT INTO t (code, v, kept) VALUES ('a', 1, 7)""")
    load(caravan, db, "id,code,v\n1,a,2\n5,b,3\n", "merge", "--key", "code")
    assert contents(db, "t") == ["(1,a,2,7)", "(5,b,3,)"]


def test_merge_refuses_a_repeated_key_and_needs_one(caravan, t):
    error = load(caravan, t, "id,v\n1,x\n1,y\n", "merge", code=1).stderr
    assert "2 rows have the same key, (id) = (1)" in error
    t.run("ALTER TABLE t DROP CONSTRAINT t_pkey")
    assert "--key" in load(caravan, t, "id,v\n1,x\n", "merge", code=2).stderr
    assert contents(t, "t") == ["(1,a)", "(2,b)"]


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_trigger_that_drops_rows_fails_the_load(caravan, t, mode):
    t.run("""CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 4) EXECUTE FUNCTION f()""")
    assert "trigger" in load(caravan, t, "id,v\n3,c\n4,d\n", mode, code=1).stderr
    assert contents(t, "t") == ["(1,a)", "(2,b)"]


def test_a_column_that_changes_type_meanwhile_stops_the_load(caravan, t, tmp_path):
    (tmp_path / "t.csv").write_text("id,v\n3,c\n")
    with t.connect(autocommit=False) as ddl:
        ddl.execute("LOCK t IN SHARE MODE")
        copy = caravan.start("copy", "t.csv", t, "--mode", "append")
        wait_until(lambda: caravan_sessions(t, "wait_event_type = 'Lock'"))
        ddl.execute("ALTER TABLE t ALTER id TYPE real")
    assert "have just changed" in copy.communicate()[1]
    assert contents(t, "t") == ["(1,a)", "(2,b)"]


def test_names_that_would_fall_together_are_refused(caravan, t):
    assert "both match column" in load(caravan, t, "id,ID\n3,4\n", "append", code=1).stderr
    t.run(f"CREATE TABLE {'x' * 63} (id int)")
    into = ["--into", "x" * 64, "--mode", "append"]
    assert "63 bytes" in caravan("copy", "-", t, *into, input="id\n1\n", code=1).stderr
    assert contents(t, "x" * 63) == []


def test_a_trigger_that_changes_rows_is_named_and_verify_sees_its_work(caravan, t, tmp_path):
    t.run("""CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN NEW.v = upper(NEW.v); RETURN NEW; END';
             CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()""")
    (tmp_path / "t.csv").write_text("id,v\n3,c\n")
    notes = caravan.json("copy", "t.csv", t, "--mode", "replace")["notes"]
    assert "may change rows as they arrive" in "".join(notes)
    caravan("verify", "t.csv", t, "--table", "t", code=3)


@pytest.mark.parametrize(
    ("kind", "value"), [("int", "{} - 300"), ("timestamptz", "to_timestamp({} * 0.000001)")]
)
def test_a_merge_into_hundreds_of_partitions_finds_every_old_row(caravan, db, kind, value):
    bounds = [value.format(i * 2) for i in range(701)]
    parts = (
        f"CREATE TABLE p{i} PARTITION OF t FOR VALUES FROM ({bounds[i]}) TO ({bounds[i + 1]})"
        for i in range(700)
    )
    db.run(f"""CREATE TABLE t ("K" {kind}, j int, v text) PARTITION BY RANGE ("K");
        {"; ".join(parts)}; CREATE TABLE rest PARTITION OF t DEFAULT;
        INSERT INTO t SELECT {value.format("nullif(i, 0)")}, j, 'old'
        FROM generate_series(0, 1500) i, generate_series(1, 3) j;
        CREATE TABLE new AS SELECT "K", j, 'new' v FROM t WHERE j < 3;
        CREATE TABLE merged AS TABLE new UNION ALL SELECT * FROM t WHERE j = 3""")
    caravan("copy", db, db, "--table", "new", "--into", "t", "--mode", "merge", "--key", "K,j")
    assert contents(db, "t") == contents(db, "merged")
