"""Parquet and Arrow files from other writers."""

import io
import uuid
from datetime import date, datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def arrow_bytes(table, new=pa.ipc.new_file):
    out = io.BytesIO()
    with new(out, table.schema) as writer:
        writer.write_table(table)
    return out.getvalue()


def test_every_public_parquet_file_loads(caravan, db, shared_data):
    files = sorted((shared_data / "parquet").glob("*.parquet"))
    assert files
    for i, file in enumerate(files):
        caravan("copy", file, db, "--into", f"t{i}")
        assert db.value(f"select count(*) from t{i}") == pq.read_table(file).num_rows, file


@pytest.mark.parametrize("name", ["delta_binary_packed", "delta_encoding_optional_column"])
def test_a_public_file_matches_its_expected_csv(caravan, db, shared_data, name):
    caravan("copy", shared_data / "parquet" / f"{name}.parquet", db, "--into", "a")
    caravan("copy", shared_data / "parquet" / f"{name}_expect.csv", db, "--into", "b")
    assert db.rows("select a::text from a") == db.rows("select b::text from b")


def test_sparks_distant_int96_values_do_not_wrap(caravan, db, shared_data):
    caravan("copy", shared_data / "parquet" / "int96_from_spark.parquet", db, "--into", "t")
    years = db.value("select array_agg(extract(year from a)::int) from t")
    assert years == [2024, 2024, 9999, 2024, None, 290000]


def test_int96_nanoseconds_are_not_dropped(caravan, db, tmp_path):
    table = pa.table({"at": pa.array([1000, 1001], pa.timestamp("ns"))})
    pq.write_table(table, tmp_path / "in.parquet", use_deprecated_int96_timestamps=True)
    assert 'row 2, column "at"' in caravan("copy", "in.parquet", db, "--into", "t", code=1).stderr
    caravan("copy", "in.parquet", db, "--into", "t", "--cast", "at=text")
    assert db.value("select max(at) from t") == "1970-01-01 00:00:00.000001001"


@pytest.mark.parametrize(
    ("value", "code"), [(date(1000, 1, 1), 1), ([datetime(1899, 1, 1)], 1), (date(1600, 1, 1), 0)]
)
def test_old_dates_in_sparks_legacy_calendar_are_refused(caravan, tmp_path, value, code):
    table = pa.table({"v": [value]}, metadata={"org.apache.spark.legacyDateTime": ""})
    pq.write_table(table, tmp_path / "in.parquet")
    result = caravan("copy", "in.parquet", "out.csv", code=code)
    assert ("legacy calendar" in result.stderr) == bool(code)


def test_special_layouts_become_plain_types(caravan, db, tmp_path):
    key = uuid.UUID(int=255)
    keys = pa.array([key.bytes], pa.uuid())
    columns = {
        "coded": (pa.array(["a"]).dictionary_encode(), "text", "a"),
        "large": (pa.array([["a"]], pa.large_list(pa.large_string())), "text[]", ["a"]),
        "view": (pa.array(["a"], pa.string_view()), "text", "a"),
        "bytes": (pa.array([b"a"], pa.binary_view()), "bytea", b"a"),
        "fixed": (pa.array([[1, 2]], pa.list_(pa.int32(), 2)), "integer[]", [1, 2]),
        "listed": (pa.array([[1]], pa.list_view(pa.int64())), "bigint[]", [1]),
        "key": (keys, "uuid", key),
        "nested": (pa.StructArray.from_arrays([keys], ["k"]), "jsonb", {"k": str(key)}),
        "doc": (pa.array(["[1]"], pa.json_()), "jsonb", [1]),
    }
    table = pa.table({name: array for name, (array, _, _) in columns.items()})
    (tmp_path / "in.arrow").write_bytes(arrow_bytes(table))
    caravan("copy", "in.arrow", db, "--into", "t")
    for name, (_, kind, value) in columns.items():
        assert db.rows(f"select pg_typeof({name})::text, {name} from t") == [(kind, value)]


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_large_arrow_batch_comes_through_a_pipe_in_order(caravan, new):
    numbers = range(100_000)
    table = pa.table({"n": numbers, "s": [f"é{n}" for n in numbers], "l": [[n] for n in numbers]})
    data = arrow_bytes(table, new)
    piped = caravan("copy", "-", "-", "--format", "arrow", input=data, text=False).stdout
    assert pa.ipc.open_stream(piped.removeprefix(b"ARROW1\0\0")).read_all().to_pydict() == (
        table.to_pydict()
    )


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("cut", [1, 8, 20])
def test_a_truncated_arrow_file_is_refused(caravan, tmp_path, new, cut):
    (tmp_path / "in.arrow").write_bytes(arrow_bytes(pa.table({"n": range(9)}), new)[:-cut])
    assert "in.arrow is " in caravan("copy", "in.arrow", "out.csv", code=1).stderr
    assert not (tmp_path / "out.csv").exists()


def test_a_parquet_page_that_fails_its_checksum_is_refused(caravan, tmp_path):
    file = tmp_path / "in.parquet"
    table = pa.table({"s": ["needle"]})
    pq.write_table(table, file, compression="none", write_page_checksum=True)
    file.write_bytes(file.read_bytes().replace(b"needle", b"noodle", 1))
    assert "checksum" in caravan("copy", file, "out.csv", code=1).stderr


def test_text_that_is_not_utf8_is_refused_with_its_row(caravan, tmp_path):
    strings = pa.array([b"a", b"\xc3", b"\xa9"]).view(pa.string())
    pq.write_table(pa.table({"s": strings}), tmp_path / "in.parquet", row_group_size=1)
    error = caravan("copy", "in.parquet", "out.csv", "--jobs", 1, code=1).stderr
    assert 'in.parquet, row 2, column "s": the text is not valid UTF-8' in error


def test_columns_are_selected_and_ordered(caravan, tmp_path):
    table = pa.table({"a": [1], "b": [{"x": 1, "y": 2}], "c": ["z"]})
    pq.write_table(table, tmp_path / "in.parquet")
    caravan("copy", "in.parquet", "out.parquet", "--columns", "c,b")
    result = pq.read_table(tmp_path / "out.parquet")
    assert list(result.to_pydict().items()) == [("c", ["z"]), ("b", [{"x": 1, "y": 2}])]


def test_parquet_intervals_are_not_taken_for_bytes(caravan, db, tmp_path):
    values = "values (interval '14 months 3 days 1.5 seconds'), (null)"
    duckdb.sql(f"copy (from ({values}) t(v)) to '{tmp_path}/in.parquet'")
    caravan("copy", "in.parquet", db, "--into", "t")
    assert db.rows("select v::text from t") == [("1 year 2 mons 3 days 00:00:01.5",), (None,)]


def test_parquet_enums_are_text(caravan, db, tmp_path):
    file = tmp_path / "in.parquet"
    pq.write_table(pa.table({"v": ["é", None]}), file, store_schema=False)
    # No writer here marks a column so. After its name come its converted and its logical type.
    string, enum = b"\x01v\x25\x00\x4c\x1c", b"\x01v\x25\x08\x4c\x4c"
    file.write_bytes(file.read_bytes().replace(string, enum))
    assert pq.ParquetFile(file).schema.column(0).logical_type.type == "ENUM"
    caravan("copy", file, db, "--into", "t")
    assert db.rows("select pg_typeof(v)::text, v from t") == [("text", "é"), ("text", None)]


def test_one_large_row_group_is_shared_out_in_order(caravan, tmp_path):
    table = pa.table({"n": range(1_000_000)})
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=table.num_rows)
    caravan("copy", "in.parquet", "out.parquet", "--jobs", 4, "--memory", "64MiB")
    assert pq.read_table(tmp_path / "out.parquet")["n"] == table["n"]


def test_a_wide_arrow_file_is_not_written_in_crumbs(caravan, tmp_path):
    table = pa.table({f"c{i}": range(1000) for i in range(1000)})
    (tmp_path / "in.arrow").write_bytes(arrow_bytes(table))
    caravan("copy", "in.arrow", "out.arrow", "--jobs", 1, "--memory", "1GiB")
    written = pa.ipc.open_file(tmp_path / "out.arrow")
    assert written.num_record_batches == 1
    assert written.read_all().equals(table)


def test_int96_values_before_1970_are_exact(caravan, db, tmp_path):
    moments = [datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(1700, 1, 1, 0, 0, 0, 1)]
    table = pa.table({"at": pa.array(moments, pa.timestamp("us"))})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(table, tmp_path / "in.parquet", **options)
    caravan("copy", "in.parquet", db, "--into", "t")
    assert db.rows("select at::timestamp from t order by 1 desc") == [(at,) for at in moments]
