"""--where and --query on files."""

import signal
import subprocess
from datetime import date, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.postgres import wait_until

TYPES = (
    "select array_agg(format_type(atttypid, atttypmod) order by attnum) from pg_attribute"
    " where attrelid = %s::regclass and attnum > 0"
)


@pytest.fixture
def orders(db):
    db.run("""
        create table orders (id smallint primary key, code varchar(5), amount numeric,
                             at timestamptz, key uuid, tags int[]);
        insert into orders values (1, '007', 9.50, '2024-01-01 23:30Z', gen_random_uuid(), '{1}'),
                                  (2, '', 10.125, '2024-01-02 00:30Z', null, '{2,null}'),
                                  (3, null, null, null, null, null)""")


@pytest.mark.parametrize("name", ["o.parquet", "o.arrow", "o.csv.gz", "o.jsonl"])
@pytest.mark.parametrize(
    ("where", "ids"),
    [("amount > 10", [2]), ("t.at::date = '2024-01-01' -- UTC", [1]), ("code is null", [3])],
)
@pytest.mark.usefixtures("orders")
def test_where_changes_nothing_but_which_rows_come(caravan, db, name, where, ids):
    caravan("copy", db, name, "--table", "orders")
    caravan("copy", name, db, "--into", "whole")
    caravan("copy", name, db, "--into", "part", "--where", where, env={"TZ": "Asia/Tokyo"})
    assert db.rows("table part") == db.rows("select * from whole where id = any(%s)", [ids])
    assert db.value(TYPES, ["part"]) == db.value(TYPES, ["whole"])


@pytest.mark.usefixtures("orders")
def test_a_query_keeps_the_types_of_untouched_columns(caravan, db):
    caravan("copy", db, "o.parquet", "--table", "orders")
    query = "select key as k, * replace (upper(code) as code) from t order by id desc limit 2;"
    caravan("copy", "o.parquet", db, "--into", "t", "--query", query)
    assert db.value(TYPES, ["t"]) == [
        *["uuid", "smallint", "text", "numeric", "timestamp with time zone", "uuid", "integer[]"]
    ]
    assert db.rows("table t") == db.rows("select key, * from orders where id > 1 order by id desc")


def test_a_query_may_read_standard_input_twice(caravan):
    query = "select k, sum(v) s from t where v > (select min(v) from t) group by k order by k"
    text = "k;v\na;0,10\nb;0,20\nb;0,30\n"
    assert caravan("copy", "-", "-", "--query", query, input=text).stdout == "k,s\nb,0.50\n"


def test_where_may_use_a_column_that_is_not_selected(caravan):
    result = caravan("copy", "-", "-", "--where", "a = 2", "--columns", "b", input="a,b\n1,x\n2,y")
    assert result.stdout == "b\ny\n"


def test_a_bad_value_keeps_its_line_under_where(caravan, db):
    db.run("create table t (a int, b int not null)")
    arguments = ["--into", "t", "--mode", "append", "--where", "a > 1"]
    error = caravan("copy", "-", db, *arguments, input="a,b\n1,\n2,2\n3,\n", code=1).stderr
    assert "standard input, line 4" in error


@pytest.fixture
def half_broken(tmp_path):
    """Rows 0 to 99 in two row groups, the first of which cannot be read."""
    numbers = range(100)
    table = pa.table(
        {
            "n": numbers,
            "s": [f"s{n:02}" for n in numbers],
            "d": [date(2024, 1, 1) + timedelta(n) for n in numbers],
            "m": [Decimal(n) / 10 for n in numbers],
        }
    )
    file = tmp_path / "in[1].parquet"
    pq.write_table(table, file, row_group_size=50)
    with file.open("r+b") as bytes_:
        bytes_.seek(4)
        bytes_.write(b"\xff" * 20)
    return file


@pytest.mark.parametrize(
    "where",
    [
        "n >= 98",
        "97 < n and s like 's%'",
        "n in (98, 99) or n between 200 and 300",
        "s > 's97'",
        "d >= date '2024-04-08'",
        "m > 9.75",
    ],
)
def test_row_groups_that_cannot_match_are_not_read(caravan, half_broken, where):
    query = f"select n from t where {where}"
    for options in (["--where", where, "--columns", "n"], ["--query", query]):
        assert caravan("copy", half_broken, "-", *options).stdout == "n\n98\n99\n"


@pytest.mark.parametrize("where", ["n > 97 or n % 2 = 0", "not n > 97", "n <= 0", "49 >= n"])
def test_row_groups_that_may_match_are_read(caravan, half_broken, where):
    assert "damaged" in caravan("copy", half_broken, "out.csv", "--where", where, code=1).stderr


def test_partitions_that_cannot_match_are_not_read(caravan, tmp_path):
    for year, text in [(2023, "a,b\nbroken\n"), (2024, "a,b\n1,2\n")]:
        (tmp_path / f"d/y={year}").mkdir(parents=True)
        (tmp_path / f"d/y={year}/0.csv").write_text(text)
    assert caravan("copy", "d", "-", "--where", "y = 2024").stdout == "a,b,y\n1,2,2024\n"


@pytest.mark.parametrize("option", ["--where", "--query"])
def test_a_late_error_publishes_nothing(caravan, tmp_path, option):
    pq.write_table(pa.table({"n": range(500_000)}), tmp_path / "in.parquet")
    sql = "case when n < 499999 then true else error('late') end"
    sql = sql if option == "--where" else f"select {sql} as v from t"
    assert "late" in caravan("copy", "in.parquet", "out.csv", option, sql, code=1).stderr
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("option", "sql", "code", "message"),
    [
        ("--where", "a >", 2, "syntax error"),
        ("--where", "true limit 1", 2, "use --query"),
        ("--where", "a > (select avg(a) from t)", 2, "use --query"),
        ("--where", "b = 1", 1, '"b" not found'),
        ("--query", "drop table t", 2, "only a SELECT"),
        ("--query", "select 1; select 2", 2, "just one statement"),
    ],
)
def test_wrong_sql_is_explained(caravan, option, sql, code, message):
    assert message in caravan("copy", "-", "-", option, sql, input="a\n1\n", code=code).stderr


def test_every_public_parquet_file_comes_through_a_query_unchanged(caravan, shared_data):
    files = sorted((shared_data / "parquet").glob("*.parquet"))
    assert files
    for file in files:
        plain = caravan("copy", file, "-").stdout
        assert caravan("copy", file, "-", "--query", "from t").stdout == plain, file


def test_an_endless_query_can_be_interrupted(caravan, tmp_path):
    query = "select sum(hash(r)) from t, range(1000000000000) x(r)"
    process = caravan.start("copy", "-", "out.csv", "--query", query, stdin=subprocess.PIPE)
    process.stdin.write("a\n" + "1\n" * 100_000)
    process.stdin.close()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(timeout=1)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) != 0
    assert not list(tmp_path.iterdir())


def test_a_query_spills_and_the_next_run_clears_what_a_killed_one_left(caravan, tmp_path):
    spill = tmp_path / "spill"
    spill.mkdir()
    pq.write_table(pa.table({"s": ["x" * 1000] * 100_000}), tmp_path / "in.parquet")
    endless = "select sum(hash(r, s)) from t, range(1000000000000) x(r)"
    options = {"env": {"TMPDIR": str(spill)}}
    arguments = ["copy", "in.parquet", "-", "--memory", "128MiB", "--query"]
    process = caravan.start(*arguments, endless, **options)
    wait_until(lambda: list(spill.glob("*/duckdb*")), "the spill")
    process.kill()
    process.wait()
    total = caravan(*arguments, "select sum(length(s)) n from t", **options).stdout
    assert total == "n\n100000000\n"
    assert not list(spill.iterdir())
