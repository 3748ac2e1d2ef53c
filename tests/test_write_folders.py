"""Folders of files: sizes, Hive partitions and several tables."""

import base64
import resource
from urllib.parse import unquote

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("path", ["out", "out/", "new/deep/out"])
def test_a_name_without_an_ending_is_a_folder_of_parquet(caravan, db, tmp_path, path):
    caravan("copy", db, path, "--query", "SELECT 1 AS a")
    assert files_in(tmp_path / path) == ["part-000000.parquet"]


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl.zst"])
def test_file_size_splits_the_rows_in_order(caravan, db, tmp_path, kind):
    query = "SELECT i, md5(i::text) FROM generate_series(1, 100000) i"
    caravan("copy", db, "out", "--query", query, "--format", kind, "--file-size", "200KiB")
    files = sorted((tmp_path / "out").iterdir())
    assert len(files) > 5
    assert all(150_000 < file.stat().st_size < 260_000 for file in files[:-1])
    ids = [i for file in files for (i,) in duckdb.sql(f"SELECT i FROM '{file}'").fetchall()]
    assert ids == list(range(1, 100_001))


def test_no_partition_value_escapes_or_meets_another(caravan, db, other_db, tmp_path):
    values = ["", "..", "../../x", "a/b", "a%2Fb", "a=b c", "é\n", "NULL", "null", None]
    values.append("__HIVE_DEFAULT_PARTITION__")
    db.run("CREATE TABLE t (k text, n bigint)")
    db.run("INSERT INTO t SELECT * FROM unnest(%s::text[]) WITH ORDINALITY", [values])
    caravan("copy", db, "out", "--table", "t", "--partition-by", "k")
    found = {}
    for name in files_in(tmp_path):
        _, folder, _ = name.split("/")
        value = None if folder == "k=__HIVE_DEFAULT_PARTITION__" else unquote(folder[2:])
        found[value] = pq.ParquetFile(tmp_path / name).read().to_pylist()
    assert found == {value: [{"n": n}] for n, value in enumerate(values, 1)}
    in_duckdb = duckdb.sql(f"SELECT k FROM '{tmp_path}/out/*/*.parquet' ORDER BY n").fetchall()
    assert [k for (k,) in in_duckdb] == values
    caravan("copy", "out", other_db, "--into", "t")
    assert other_db.rows("SELECT * FROM t ORDER BY n") == db.rows("SELECT * FROM t ORDER BY n")


def test_partitioned_files_carry_the_whole_schema(caravan, db, tmp_path):
    db.run("CREATE TABLE t AS SELECT date '2024-01-31' AS day, 1 AS n, 7::smallint AS shop")
    caravan("copy", db, "out", "--table", "t", "--partition-by", "shop,day")
    [name] = files_in(tmp_path / "out")
    assert name == "shop=7/day=2024-01-31/part-000000.parquet"
    schema = pq.read_schema(tmp_path / "out" / name)
    assert schema.names == ["n"]
    whole = base64.b64decode(schema.metadata[b"caravan.partition_schema"])
    assert pa.ipc.read_schema(pa.py_buffer(whole)).types == [pa.date32(), pa.int32(), pa.int16()]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_unsorted_rows_give_one_ordered_file_for_each_partition(caravan, db, tmp_path, kind):
    query = "SELECT i, i % 1200 AS k, md5(i::text) FROM generate_series(1, 240000) i"
    caravan(
        *("copy", db, "out", "--query", query, "--partition-by", "k", "--format", kind),
        *("--jobs", 4, "--memory", "100MiB"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
    )
    assert len(files_in(tmp_path / "out")) == 1200
    rows = duckdb.sql(f"SELECT k, i FROM '{tmp_path}/out/*/*.{kind}'").fetchall()
    in_file_order = sorted(rows, key=lambda row: row[0])
    assert in_file_order == sorted((i % 1200, i) for i in range(1, 240_001))


def test_an_empty_partitioned_table_keeps_its_columns(caravan, db, tmp_path):
    db.run("CREATE TABLE t (k int, n int)")
    caravan("copy", db, "out", "--table", "t", "--partition-by", "k")
    table = duckdb.sql(f"FROM '{tmp_path}/out/*/*.parquet'")
    assert (table.columns, table.fetchall()) == (["n", "k"], [])


@pytest.mark.parametrize(
    ("query", "code", "message"),
    [
        ("SELECT repeat('/', 90) AS k, 1 AS n", 1, "makes a folder name of more than 255 bytes"),
        ("SELECT i AS k, 1 AS n FROM generate_series(0, 100000) i", 1, "more than 100000 folders"),
        ("SELECT 1 AS k", 2, "leaves no column"),
        ("SELECT 1 AS n", 1, 'there is no column "k"'),
    ],
)
def test_partitions_that_cannot_be_written(caravan, db, tmp_path, query, code, message):
    result = caravan("copy", db, "out", "--query", query, "--partition-by", "k", code=code)
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_each_table_gets_a_file_with_a_safe_name(caravan, db, other_db, tmp_path):
    db.run("""CREATE SCHEMA _s; CREATE TABLE _s.a AS SELECT 1 AS n;
              CREATE TABLE "../100%" AS SELECT 2 AS n; CREATE TABLE "A" AS SELECT 3 AS n""")
    caravan("copy", db, "out", "--format", "csv")
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {
        "%5Fs.a.csv": "n\n1\n",
        'public."..%2F100%25".csv': "n\n2\n",
        'public."A".csv': "n\n3\n",
        "_caravan_tables": "",
    }
    other_db.run("CREATE SCHEMA _s")
    caravan("copy", "out", other_db)
    assert other_db.rows('SELECT * FROM _s.a, "../100%", "A"') == [(1, 2, 3)]


@pytest.fixture
def two_tables(db):
    db.run("CREATE TABLE a AS SELECT 1 AS k, 1 AS n; CREATE TABLE b AS SELECT 2 AS k, 2 AS n")
    return db


def test_several_partitioned_tables_get_subfolders(caravan, two_tables, tmp_path):
    caravan("copy", two_tables, "out", "--partition-by", "k")
    assert files_in(tmp_path / "out") == [
        "_caravan_tables",
        "public.a/k=1/part-000000.parquet",
        "public.b/k=2/part-000000.parquet",
    ]


def test_several_tables_are_appended_together(caravan, two_tables, tmp_path):
    for _ in range(2):
        caravan("copy", two_tables, "out", "--mode", "append")
    assert pq.read_table(tmp_path / "out/public.a")["n"].to_pylist() == [1, 1]
    assert pq.read_table(tmp_path / "out/public.b")["n"].to_pylist() == [2, 2]


def test_replacing_several_tables_names_those_that_go(caravan, two_tables, tmp_path):
    caravan("copy", two_tables, "out")
    result = caravan("copy", two_tables, "out", "--table", "a", "--mode", "replace", code=1)
    assert "holds several tables" in result.stderr
    two_tables.run("ALTER TABLE b RENAME TO c")
    result = caravan("copy", two_tables, "out", "--mode", "replace")
    assert "out no longer holds public.b" in result.stdout
    assert files_in(tmp_path / "out") == ["_caravan_tables", "public.a.parquet", "public.c.parquet"]


def test_one_bad_table_publishes_none(caravan, two_tables, tmp_path):
    two_tables.run("CREATE TABLE z AS SELECT date 'infinity' AS day")
    caravan("copy", two_tables, "out", code=1)
    assert not list(tmp_path.iterdir())
