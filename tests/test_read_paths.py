"""Files, globs, folders and pipes as sources."""

import os
import signal
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@pytest.fixture
def files(tmp_path):
    """Writes files from a dict: text, or the columns of a Parquet file."""

    def write(contents):
        for name, content in contents.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_text(content)
            else:
                pq.write_table(pa.table(content), path)

    return write


@pytest.fixture
def read(caravan):
    return lambda *arguments, **options: caravan("copy", *arguments, "-", **options).stdout


@pytest.mark.parametrize(
    ("path", "numbers"),
    [
        ("d", [2, 10, 3, 4]),
        ("d/*.csv", [2, 10]),
        ("d/**/*.csv", [2, 10, 3, 4]),
        ("**/**/x?.csv", [2, 3]),
        ("d/z/[x].csv", [4]),
    ],
)
def test_a_path_picks_its_files_in_order(files, read, path, numbers):
    names = ["d/x2", "d/x10", "d/y/x3", "d/z/[x]", "d/z/.x", "d/_temporary/x5"]
    files({f"{name}.csv": f"n\n{n}\n" for name, n in zip(names, [2, 10, 3, 4, 0, 0], strict=True)})
    files({"d/_SUCCESS": "", "d/y/empty.csv": ""})
    assert read(path).split() == ["n", *map(str, numbers)]


def test_files_are_matched_by_name_and_their_types_widened(files, read):
    files({"t/1.csv": "a,b\n1,\n", "t/2.csv": "B;A\n007;1,5\n"})
    assert read("t") == "a,b\n1,\n1.5,007\n"
    files({"p/1.parquet": {"a": pa.array([1], pa.int8()), "b": [None]}})
    files({"p/2.parquet": {"b": ["x"], "a": [2**40]}})
    assert read("p") == f"a,b\n1,\n{2**40},x\n"
    files({"j/1.jsonl": '{"a": 1}', "j/2.jsonl": '{"b": 2}'})
    assert read("j") == "a,b\n1,\n,2\n"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"d/1.csv": "a,b\n1,2\n", "d/2.csv": "a,c\n1,2\n"}, "copy each file by itself"),
        ({"d/1.csv": "a,b\n1,2\n", "d/2.csv": "a\n1\n"}, 'd/2.csv has no column "b"'),
        ({"d/1.parquet": {"a": [1]}, "d/2.parquet": {"a": ["x"]}}, "is text in d/2.parquet"),
        ({"d/1.parquet": {"a": [1]}, "d/2.csv": "a\n1\n"}, "different formats"),
        ({"d/k=1/1.csv": "a\n1\n", "d/2.csv": "a\n1\n"}, "not partitioned by the same"),
        ({"d/_SUCCESS": ""}, "holds no files"),
        ({}, "there is no file or folder d"),
    ],
)
def test_files_that_are_not_one_table_are_refused(files, caravan, contents, message):
    files(contents)
    assert message in caravan("copy", "d", "out.csv", code=1).stderr


def test_hive_folders_become_columns(files, caravan, db):
    null = "__HIVE_DEFAULT_PARTITION__"
    files({"d/y=2024/zip=007/s=a%2Fb+c/0.parquet": {"n": [1]}})
    files({f"d/y={null}/zip=12/s=/0.parquet": {"n": [2]}})
    caravan("copy", "d", db, "--into", "t")
    assert db.rows("table t order by n") == [(1, 2024, "007", "a/b+c"), (2, None, "12", "")]


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_a_partitioned_export_gets_its_types_and_order_back(caravan, db, kind):
    db.run("create table s (k varchar(3), n smallint, v int); insert into s values ('1', 2, 3)")
    caravan("copy", db, "out/", "--table", "s", "--partition-by", "n,k", "--format", kind)
    caravan("copy", "out", db, "--into", "t")
    assert db.rows("select *, pg_typeof(k)::text, pg_typeof(n)::text from t") == [
        ("1", 2, 3, "character varying", "smallint")
    ]


def test_an_export_of_many_tables_loads_as_many(caravan, db, other_db):
    db.run('create table "A/b%" as select 1 n; create table _csv as select 2 m')
    caravan("copy", db, "out/", "--table", "public.*")
    caravan("copy", "out", other_db)
    assert other_db.rows('select n, m from "A/b%", _csv') == [(1, 2)]


def test_a_named_pipe_is_read_once(caravan, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    process = caravan.start("copy", "pipe", "-")
    (tmp_path / "pipe").write_text("a;b\n1;x\n")
    assert process.communicate()[0] == "a,b\n1,x\n"


def test_parquet_comes_through_standard_input(files, caravan, db, tmp_path):
    files({"in.parquet": {"n": [1]}})
    data = (tmp_path / "in.parquet").read_bytes()
    caravan("copy", "-", db, "--into", "t", "--format", "parquet", input=data, text=False)
    assert db.rows("table t") == [(1,)]


def test_a_silent_standard_input_can_be_interrupted(caravan, tmp_path):
    process = caravan.start("copy", "-", "out.csv", stdin=subprocess.PIPE)
    # More than a pipe holds, so the write returns only once Caravan is reading.
    process.stdin.write("a,b\n" + "1,2\n" * 100_000)
    process.stdin.flush()
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) != 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("log", ["_delta_log", ".hoodie", "_spark_metadata"])
def test_a_folder_with_a_log_is_not_read_as_loose_files(caravan, tmp_path, log):
    (tmp_path / "d" / log).mkdir(parents=True)
    (tmp_path / "d/deleted.csv").write_text("a\n1\n")
    assert "only its log tells which files count" in caravan("copy", "d", "-", code=1).stderr
    assert caravan("copy", "d/**/*.csv", "-").stdout == "a\n1\n"


@pytest.mark.parametrize("name", ["000001_0", "b.csv.bz2"])
def test_a_file_that_seems_to_hold_rows_is_not_left_out(caravan, tmp_path, name):
    (tmp_path / "d").mkdir()
    for file in ("a.csv", name):
        (tmp_path / "d" / file).write_text("a\n1\n")
    assert f"d/{name} does not tell its format" in caravan("copy", "d", "-", code=2).stderr
