"""caravan verify, between every pair of kinds of place."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import create_numbers

DRIFT = """UPDATE numbers SET amount = NULL WHERE id = 7; DELETE FROM numbers WHERE id = 8;
    INSERT INTO numbers VALUES (0, 0, '')"""


@pytest.mark.parametrize("first", ["db", "a.parquet", "a.csv"])
@pytest.mark.parametrize("second", ["db", "b.arrow", "b.jsonl"])
def test_any_pair_shows_the_rows_that_differ(caravan, db, other_db, first, second):
    def place(name, database):
        if name != "db":
            caravan("copy", database, name, "--table", "numbers", "--mode", "replace")
        return database if name == "db" else name

    create_numbers(db, 30_000)
    caravan("copy", db, other_db)
    arguments = ["--table", "numbers", "--key", "id"]
    assert caravan.json("verify", place(first, db), place(second, other_db), *arguments)["equal"]

    other_db.run(DRIFT)
    result = caravan.json("verify", place(first, db), place(second, other_db), *arguments, code=3)
    [table] = result["tables"]
    assert table["hashed_on_servers"] == (first == second == "db")
    assert (table["rows_a"], table["rows_b"]) == (30_000, 30_000)
    assert table["samples"] == [
        {"key": {"id": "0"}, "rows_a": 0, "rows_b": 1, "columns": {}},
        {
            "key": {"id": "7"},
            "rows_a": 1,
            "rows_b": 1,
            "columns": {"amount": {"a": "100", "b": None}},
        },
        {"key": {"id": "8"}, "rows_a": 1, "rows_b": 0, "columns": {}},
    ]


@pytest.mark.parametrize("through_file", [False, True])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("('a', NULL)", "(NULL, 'a')"),
        ("('a', NULL)", "('a', '')"),
        ("('a,b', 'c')", "('a', 'b,c')"),
        ("('a', 'b'), ('a', 'b'), ('c', 'd')", "('c', 'd'), ('c', 'd'), ('c', 'd')"),
        ("('a', 'b'), ('c', 'd')", "('a', 'd'), ('c', 'b')"),
        ("('a', 'b')", "('a ', 'b')"),
    ],
)
def test_near_misses_differ(caravan, db, first, second, through_file):
    db.run(f"""CREATE TABLE a (x text, y text); CREATE TABLE b (LIKE a);
        INSERT INTO a VALUES {first}; INSERT INTO b VALUES {second}""")
    caravan("copy", db, "b.parquet", "--table", "b")
    other = ["b.parquet"] if through_file else [db, "--into", "b"]
    assert "Different" in caravan("verify", db, *other, "--table", "a", code=3).stdout


def test_values_are_compared_not_their_spellings(caravan, db, tmp_path):
    db.run("""CREATE TABLE a (n int, d numeric(5,1), c char(3), j jsonb);
        CREATE TABLE b (j jsonb, c char(3), d numeric(9,4), n bigint);
        INSERT INTO a VALUES (1, 1.5, 'x', '{"b": 1.0, "a": "é"}');
        INSERT INTO b SELECT j, c, d, n FROM a""")
    caravan("verify", db, db, "--table", "a", "--into", "b")
    values = {"n": ["01"], "d": [1.5], "c": ["x"], "j": [{"b": 1, "a": "é"}]}
    pq.write_table(pa.table(values), tmp_path / "a.parquet")
    caravan("verify", "a.parquet", db, "--table", "a")
    pq.write_table(pa.table(values | {"d": [1.54]}), tmp_path / "a.parquet")
    caravan("verify", "a.parquet", db, "--table", "a", code=3)


def test_between_tables_a_value_that_lost_its_spelling_differs_both_ways(caravan, db):
    db.run("CREATE TABLE a AS SELECT '007'::text v; CREATE TABLE b AS SELECT 7 v")
    caravan("verify", db, db, "--table", "a", "--into", "b", code=3)
    caravan("verify", db, db, "--table", "b", "--into", "a", code=3)


def test_a_cast_says_how_to_compare(caravan, tmp_path):
    (tmp_path / "a.csv").write_text("v\n1.5\n")
    (tmp_path / "b.csv").write_text("v\n1.50\n")
    caravan("verify", "a.csv", "b.csv")
    caravan("verify", "a.csv", "b.csv", "--cast", "v=text", code=3)


def test_missing_tables_and_columns_are_differences(caravan, db, other_db):
    db.run("CREATE TABLE same (a int); CREATE TABLE t (a int, b int); CREATE TABLE here (a int)")
    other_db.run("CREATE TABLE same (a int); CREATE TABLE t (a int); CREATE TABLE there (a int)")
    assert caravan("verify", db, other_db, code=3).stdout == (
        "Different: public.here is only in A\n"
        "Equal: public.same, 0 rows\n"
        "Different: public.t, 0 rows in A and 0 in B\n"
        '  columns only in A: "b"\n'
        "  the other columns are equal\n"
        "Different: public.there is only in B\n"
        "3 of 4 tables differ\n"
    )
    caravan("verify", db, other_db, "--table", "t", "--columns", "a")


def test_a_folder_of_tables_and_a_condition(caravan, db, other_db):
    create_numbers(db, 10)
    db.run("CREATE TABLE empty (a int)")
    caravan("copy", db, "all")
    caravan("copy", "all", other_db)
    caravan("verify", db, "all")
    caravan("verify", "all", other_db)
    other_db.run(DRIFT)
    caravan("verify", "all", other_db, code=3)
    caravan("verify", "all", other_db, "--table", "numbers", "--where", "id BETWEEN 1 AND 6")


def test_more_partitions_than_the_servers_stack_has_room_for_in_one_list(caravan, db):
    name = db.value("SELECT current_database()")
    parts = (f"CREATE TABLE p{i} PARTITION OF t FOR VALUES IN ({i})" for i in range(800))
    db.run(f"""CREATE TABLE t (id int) PARTITION BY LIST (id); {"; ".join(parts)};
        INSERT INTO t SELECT generate_series(0, 799);
        ALTER DATABASE {name} SET max_stack_depth = '100kB'""")
    [table] = caravan.json("verify", db, db, "--table", "t")["tables"]
    assert (table["rows_a"], table["rows_b"], table["hashed_on_servers"]) == (800, 800, True)
