"""What is written opens, with the right values and types, in readers that share no code with us."""

import csv
import datetime as dt
import gzip
import io
import json
import subprocess
from decimal import Decimal

import chdb
import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

ROWS = 120_000
SMALL_MEMORY = ["--jobs", 4, "--memory", "100MiB"]  # Many slices, many pieces.

# Columns with few values, many, both in turn, and none; all but the first have NULLs.
MIXED = f"""
    CREATE TABLE t AS SELECT i AS id, nullif(i % 7, 3)::smallint AS small,
        nullif(hashint8extended(i, 0), hashint8extended(5, 0)) AS big,
        nullif(hashint4(i), hashint4(9)) AS noise,
        (nullif(i % 1000, 0) / -7.0)::numeric(9,2) AS price,
        (nullif(i, 2) * 12345.6789)::numeric(18,4) AS total,
        (nullif(i, 2) * 1e20 + 0.5)::numeric(38,9) AS huge,
        nullif(i, 4) / 3::float8 AS ratio, nullif(i % 5, 0)::real AS weight,
        nullif(i % 3, 0) = 1 AS flag, date '1990-01-01' + nullif(i % 9000, 1) AS day,
        timestamp '2020-01-01' + nullif(i, 8) * interval '1.000001 s' AS seen,
        timestamptz '1960-01-01 00:00+00' + nullif(i, 8) * interval '1 h' AS paid,
        (ARRAY['', 'é', 'a longer value, of more than 24 bytes', NULL])[i % 4 + 1] AS kind,
        CASE WHEN i % 11 > 0 THEN md5(i::text) END AS note,
        CASE WHEN i < 9000 THEN 'same' ELSE repeat(i::text, 9) END AS shifting,
        NULL::text AS nothing, CASE WHEN i % 6 > 0 THEN ARRAY[i, NULL] END AS list
    FROM generate_series(1, {ROWS}) i"""
MIXED_TYPES = {
    "id": (pa.int32(), "INTEGER", "Int32"),
    "small": (pa.int16(), "SMALLINT", "Int16"),
    "big": (pa.int64(), "BIGINT", "Int64"),
    "price": (pa.decimal128(9, 2), "DECIMAL(9,2)", "Decimal(9, 2)"),
    "total": (pa.decimal128(18, 4), "DECIMAL(18,4)", "Decimal(18, 4)"),
    "huge": (pa.decimal128(38, 9), "DECIMAL(38,9)", "Decimal(38, 9)"),
    "ratio": (pa.float64(), "DOUBLE", "Float64"),
    "weight": (pa.float32(), "FLOAT", "Float32"),
    "flag": (pa.bool_(), "BOOLEAN", "Bool"),
    "day": (pa.date32(), "DATE", "Date32"),
    "seen": (pa.timestamp("us"), "TIMESTAMP", "DateTime64(6"),
    "paid": (pa.timestamp("us", "UTC"), "TIMESTAMP WITH TIME ZONE", "DateTime64(6, 'UTC')"),
    "note": (pa.string(), "VARCHAR", "String"),
    "list": (pa.list_(pa.int32()), "INTEGER[]", "Array(Nullable(Int32))"),
}


@pytest.fixture(scope="module")
def mixed(postgres):
    with postgres.fresh_database() as database:
        database.run(MIXED)
        yield database


@pytest.fixture(scope="module")
def expected(mixed):
    with mixed.connect() as connection:
        cursor = connection.execute("SELECT * FROM t ORDER BY id")
        names = [column.name for column in cursor.description]
        columns = map(pa.array, zip(*cursor.fetchall(), strict=True))
        return pa.table(dict(zip(names, columns, strict=True)))


def assert_same(table, expected):
    assert table.column_names == expected.column_names
    for name in table.column_names:
        assert table[name].equals(expected[name].cast(table[name].type)), name


def test_parquet_has_the_same_rows_and_types_in_three_readers(caravan, mixed, expected, tmp_path):
    path = tmp_path / "t.parquet"
    caravan("copy", mixed, path, "--table", "t", *SMALL_MEMORY)
    file = pq.ParquetFile(path, page_checksum_verification=True)
    assert file.num_row_groups > 3
    assert_same(file.read().sort_by("id"), expected)
    in_duckdb = duckdb.sql(f"FROM '{path}' ORDER BY id")
    assert_same(in_duckdb.to_arrow_table(), expected)
    # ClickHouse has no NULL array.
    in_clickhouse = chdb.query(f"SELECT * EXCEPT list FROM file('{path}') ORDER BY id", "Arrow")
    assert_same(pa.ipc.open_file(in_clickhouse.bytes()).read_all(), expected.drop_columns("list"))

    duckdb_types = dict(zip(in_duckdb.columns, map(str, in_duckdb.types), strict=True))
    described = json.loads(chdb.query(f"DESCRIBE file('{path}')", "JSON").bytes())["data"]
    clickhouse_types = {column["name"]: column["type"] for column in described}
    for name, (arrow_type, duckdb_type, clickhouse_type) in MIXED_TYPES.items():
        assert file.schema_arrow.field(name).type == arrow_type
        assert duckdb_types[name] == duckdb_type
        assert clickhouse_type in clickhouse_types[name]


@pytest.mark.parametrize(
    "condition", ["id = 77777", "note < '001'", "kind = 'é'", "price < -142", "note IS NULL"]
)
def test_readers_that_skip_by_statistics_miss_no_row(caravan, mixed, tmp_path, condition):
    path = tmp_path / "t.parquet"
    caravan("copy", mixed, path, "--table", "t", "--columns", "id,note,kind,price", *SMALL_MEMORY)
    count = mixed.value(f"SELECT count(*) FROM t WHERE {condition}")
    assert duckdb.sql(f"SELECT count(*) FROM '{path}' WHERE {condition}").fetchone() == (count,)
    query = f"SELECT count() FROM file('{path}') WHERE {condition}"
    assert int(chdb.query(query).bytes()) == count > 0


def test_nan_and_negative_zero_survive_and_are_not_skipped(caravan, db, tmp_path):
    db.run("""CREATE TABLE t AS SELECT x::float8 FROM generate_series(1, 9),
              unnest(ARRAY['0', '-0', 'NaN', '1']) x""")
    caravan("copy", db, "t.parquet", "--table", "t")
    values = pq.read_table(tmp_path / "t.parquet")["x"].to_pylist()
    assert sorted(map(str, values)) == sorted(["0.0", "-0.0", "nan", "1.0"] * 9)
    assert duckdb.sql(f"SELECT count(*) FROM '{tmp_path}/t.parquet' WHERE x > 5").fetchone() == (9,)


def test_a_table_of_1600_columns(caravan, db, tmp_path):
    kinds = ["(i + {})::smallint", "(i + {}) % 3 = 0", "chr(65 + (i + {}) % 9)"]
    columns = ", ".join(f"{kinds[n % 3].format(n)} AS c{n}" for n in range(1600))
    db.run(f"CREATE TABLE t AS SELECT {columns} FROM generate_series(1, 1000) i")
    caravan("copy", db, "t.parquet", "--table", "t", *SMALL_MEMORY)
    table = pq.read_table(tmp_path / "t.parquet").sort_by("c0")
    rows = list(zip(*table.to_pydict().values(), strict=True))
    assert rows == db.rows("SELECT * FROM t ORDER BY c0")


def read(path):
    """Any file that Caravan writes, through pyarrow or DuckDB."""
    if path.suffix == ".parquet":
        return pq.read_table(path)
    if path.suffix == ".arrow":
        return pa.ipc.open_file(path).read_all()
    return duckdb.sql(f"FROM '{path}'").to_arrow_table()


@pytest.mark.parametrize("name", ["parquet", "arrow", "csv", "tsv.gz", "csv.zst", "jsonl.gz"])
def test_the_order_of_a_file_is_kept_across_threads(caravan, tmp_path, name):
    ids = [n * 7919 % 400_000 for n in range(400_000)]
    source = pa.table({"id": ids, "text": [f"row {n}" * 4 for n in ids]})
    pq.write_table(source, tmp_path / "in.parquet", row_group_size=9000)
    caravan("copy", "in.parquet", f"out.{name}", *SMALL_MEMORY)
    assert_same(read(tmp_path / f"out.{name}"), source)


@pytest.mark.parametrize("name", ["parquet", "arrow"])
def test_nested_and_dictionary_columns_pass_from_file_to_file(caravan, tmp_path, name):
    words = pa.array([f"w{n // 50}" for n in range(1000)]).dictionary_encode()
    source = pa.table({"a": [{"b": "x", "c": [1]}, None] * 500, "a.b": range(1000), "word": words})
    pq.write_table(source, tmp_path / "in.parquet", row_group_size=100)
    caravan("copy", "in.parquet", f"out.{name}")
    assert read(tmp_path / f"out.{name}").to_pylist() == source.to_pylist()


@pytest.mark.parametrize(
    ("option", "codec"),
    [
        ([], "ZSTD"),
        (["--compression", "zstd:12"], "ZSTD"),
        (["--compression", "snappy"], "SNAPPY"),
        (["--compression", "GZIP:1"], "GZIP"),
        (["--compression", "lz4"], "LZ4_RAW"),
        (["--compression", "none"], "UNCOMPRESSED"),
    ],
)
def test_parquet_codecs(caravan, mixed, expected, tmp_path, option, codec):
    path = tmp_path / "t.parquet"
    caravan("copy", mixed, path, "--query", "SELECT * FROM t WHERE id <= 999 ORDER BY id", *option)
    codecs = duckdb.sql(f"SELECT DISTINCT compression FROM parquet_metadata('{path}')")
    assert codecs.fetchall() == [(codec,)]
    assert_same(pq.read_table(path), expected[:999])


@pytest.mark.parametrize("codec", ["zstd", "lz4", "none"])
def test_arrow_codecs(caravan, mixed, expected, tmp_path, codec):
    caravan("copy", mixed, "t.arrow", "--table", "t", "--compression", codec)
    assert_same(read(tmp_path / "t.arrow").sort_by("id"), expected)
    total = chdb.query(f"SELECT sum(id) FROM file('{tmp_path}/t.arrow')").bytes()
    assert int(total) == ROWS * (ROWS + 1) // 2


@pytest.mark.parametrize(("ending", "tool"), [("gz", "gzip"), ("zst", "zstd")])
def test_compressed_text_is_read_whole(caravan, mixed, tmp_path, ending, tool):
    path = tmp_path / f"t.csv.{ending}"
    caravan("copy", mixed, path, "--table", "t", *SMALL_MEMORY)
    plain = caravan("copy", mixed, "-", "--table", "t", "--jobs", 1, text=False).stdout
    assert subprocess.run([tool, "-dc", path], check=True, capture_output=True).stdout == plain
    assert pyarrow.csv.read_csv(path).num_rows == ROWS
    assert duckdb.sql(f"SELECT count(DISTINCT id) FROM '{path}'").fetchone() == (ROWS,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["t.parquet", "--compression", "rar"], 'there is no compression "rar"'),
        (["t.parquet", "--compression", "zstd:23"], 'zstd has no level "23"'),
        (["t.parquet", "--compression", "snappy:1"], "snappy has no levels"),
        (["t.arrow", "--compression", "gzip"], ".arrow files cannot have --compression gzip"),
        (["t.csv", "--compression", "snappy"], ".csv files cannot have --compression snappy"),
        (["t.csv.gz", "--compression", "zstd"], ".csv.gz files cannot have --compression zstd"),
        (["t.csv", "--compression", "gzip"], "call it t.csv.gz"),
        (["t.parquet.gz"], "compressed inside"),
        (["t.csv", "--null", "a,b"], "--null cannot hold the delimiter"),
        (["t.parquet", "--mode", "merge", "--key", "id"], "needs a database"),
        (["-", "--file-size", "1MiB"], "standard output takes only one"),
    ],
)
def test_contradictions_are_usage_errors(caravan, mixed, tmp_path, arguments, message):
    assert message in caravan("copy", mixed, *arguments, "--table", "t", code=2).stderr
    assert not list(tmp_path.iterdir())


def test_an_empty_table_gives_valid_files(caravan, db, tmp_path):
    db.run("CREATE TABLE t (id int NOT NULL, day date)")
    for name in ["t.parquet", "t.arrow", "t.csv", "t.jsonl", "t.jsonl.gz"]:
        caravan("copy", db, name, "--table", "t")
    schema = pa.schema([pa.field("id", pa.int32(), nullable=False), ("day", pa.date32())])
    assert read(tmp_path / "t.parquet") == read(tmp_path / "t.arrow") == schema.empty_table()
    assert duckdb.sql(f"FROM '{tmp_path}/t.parquet'").fetchall() == []
    assert (tmp_path / "t.csv").read_text() == "id,day\n"
    assert (tmp_path / "t.jsonl").read_text() == ""
    subprocess.run(["gzip", "--test", tmp_path / "t.jsonl.gz"], check=True)


AWKWARD = [
    None,
    "",
    "NULL",
    "\\.",
    "\ufeffx",
    'a"b',
    "a,b",
    "a\tb",
    "a;b",
    "a\nb",
    "a\rb",
    " a ",
    "1",
]


@pytest.mark.parametrize(
    ("arguments", "copy_options"),
    [
        (["t.csv"], "HEADER"),
        (["t.tsv"], "HEADER, DELIMITER E'\\t'"),
        (["t.csv", "--null", "NULL", "--no-header"], "NULL 'NULL'"),
        (["t.csv", "--null", "1", "--delimiter", "."], "HEADER, NULL '1', DELIMITER '.'"),
    ],
)
@pytest.mark.parametrize("columns", ["text", "text, number"])
def test_postgres_reads_awkward_csv_back(caravan, db, tmp_path, arguments, copy_options, columns):
    db.run("CREATE TABLE t (text text, number numeric(3,1), n int); CREATE TABLE back (LIKE t)")
    db.run("INSERT INTO t SELECT unnest(%s::text[]), 1.5", [AWKWARD])
    caravan("copy", db, *arguments, "--table", "t", "--columns", columns)
    statement = f"COPY back ({columns}) FROM STDIN (FORMAT csv, {copy_options})"
    with db.connect() as connection, connection.cursor().copy(statement) as copy:
        copy.write((tmp_path / arguments[0]).read_bytes())
    assert db.rows(f"SELECT {columns} FROM back") == db.rows(f"SELECT {columns} FROM t")


def test_csv_quotes_only_what_it_must(caravan, db):
    query = """SELECT E'\\uFEFFa' AS "a,b", 1 AS "c""d", '' AS e, NULL AS f, 'x y' AS g"""
    text = caravan("copy", db, "-", "--query", query).stdout
    assert text == '"a,b","c""d",e,f,g\n"\ufeffa",1,"",,x y\n'
    assert next(csv.reader(io.StringIO(text))) == ["a,b", 'c"d', "e", "f", "g"]


def test_json_lines_keep_sql_null_apart_from_json_null(caravan, db):
    db.run("""CREATE TABLE t (doc jsonb, "a""b" numeric, raw json);
              INSERT INTO t VALUES (NULL, NULL, NULL), ('null', 'NaN', E'{"a":\\n1}'),
                                   ('"x"', 12345678901234567890.123456789, '[]')""")
    lines = caravan("copy", db, "-", "--table", "t", "--format", "jsonl").stdout.splitlines()
    assert [json.loads(line, parse_float=Decimal) for line in lines] == [
        {'a"b': None},
        {"doc": None, 'a"b': "NaN", "raw": {"a": 1}},
        {"doc": "x", 'a"b': Decimal("12345678901234567890.123456789"), "raw": []},
    ]


def test_every_format_goes_to_standard_output(caravan, db):
    def output(name):
        query = "SELECT date '2024-02-29' AS day"
        return caravan("copy", db, "-", "--query", query, "--format", name, text=False).stdout

    rows = [{"day": dt.date(2024, 2, 29)}]
    assert pq.read_table(pa.BufferReader(output("parquet"))).to_pylist() == rows
    assert pa.ipc.open_stream(output("arrow")).read_all().to_pylist() == rows
    assert gzip.decompress(output("tsv.gz")) == b"day\n2024-02-29\n"


def test_a_value_that_does_not_fit_stops_a_typed_file_only(caravan, db, tmp_path):
    db.run("CREATE TABLE t (x numeric(5,2)); INSERT INTO t VALUES (1), ('NaN')")
    assert "--cast x=text" in caravan("copy", db, "t.parquet", "--table", "t", code=1).stderr
    assert not list(tmp_path.iterdir())
    assert caravan("copy", db, "-", "--table", "t").stdout == "x\n1.00\nNaN\n"
