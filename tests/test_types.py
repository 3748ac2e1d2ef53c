"""A value arrives exactly, or the copy stops and names it."""

import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import EVERY_TYPE, MISFITS, columns_of, contents, create_samples, relations

# Without the types that have only a text codec, the table travels in binary.
BINARY_TYPES = {
    kind: EVERY_TYPE[kind]
    for kind in EVERY_TYPE
    if kind.startswith(("bool", "small", "integer", "big", "real", "double", "num", "text", "js"))
    or kind.startswith(("varchar", "char", "name", "bytea", "date", "timestamp", "uuid"))
    if kind not in ("uuid[]", "jsonb[]")
}
SETS = pytest.mark.parametrize("samples", [EVERY_TYPE, BINARY_TYPES], ids=["text", "binary"])


@SETS
@pytest.mark.parametrize("name", ["t.parquet", "t.arrow"])
def test_every_type_comes_back_from_a_typed_file(caravan, any_db, samples, name):
    create_samples(any_db, samples)
    caravan("copy", any_db, name, "--table", "samples")
    caravan("copy", name, any_db, "--into", "back")
    assert columns_of(any_db, "back") == columns_of(any_db, "samples")
    assert contents(any_db, "back") == contents(any_db, "samples")
    caravan("verify", any_db, name, "--table", "samples")


@pytest.mark.parametrize("samples", [EVERY_TYPE, MISFITS], ids=["every", "misfits"])
@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.jsonl.zst"])
def test_every_type_comes_back_from_a_text_file(caravan, db, samples, name):
    create_samples(db, samples)
    db.run("CREATE TABLE back (LIKE samples)")
    caravan("copy", db, name, "--table", "samples")
    caravan("copy", name, db, "--into", "back", "--mode", "append")
    assert contents(db, "back") == contents(db, "samples")
    caravan("verify", db, name, "--table", "samples")


@pytest.mark.parametrize("samples", [EVERY_TYPE, BINARY_TYPES, MISFITS])
def test_every_value_passes_between_databases(caravan, any_db, other_db, samples):
    create_samples(any_db, samples)
    caravan("copy", any_db, other_db, "--table", "samples")
    assert columns_of(other_db, "samples") == columns_of(any_db, "samples")
    assert contents(other_db, "samples") == contents(any_db, "samples")
    caravan("verify", any_db, other_db)


def test_the_servers_settings_change_nothing(caravan, db, other_db):
    create_samples(db, EVERY_TYPE)
    before = contents(db, "samples")
    odd = "-c DateStyle=SQL,DMY -c IntervalStyle=sql_standard -c TimeZone=Asia/Kathmandu"
    odd += " -c extra_float_digits=-5 -c bytea_output=escape -c array_nulls=off"
    odd += " -c xmloption=document -c default_transaction_isolation=serializable"
    caravan("copy", db, other_db, env={"PGOPTIONS": odd, "PGCLIENTENCODING": "LATIN1"})
    assert contents(other_db, "samples") == before


def test_the_hosts_zone_changes_nothing(caravan, db):
    db.run("CREATE TABLE t (plain timestamp, zoned timestamptz)")
    far = {"env": {"TZ": "XXX-13:45", "PGTZ": "Pacific/Chatham"}}
    text = "plain,zoned\n31 Mar 2024 02:30,2024-03-31 02:30\n"
    caravan("copy", "-", db, "--into", "t", "--mode", "append", input=text, **far)
    caravan("copy", db, "t.parquet", "--table", "t", **far)
    result = caravan("copy", "t.parquet", "-", "--where", "hour(zoned) = 2", **far)
    assert result.stdout == "plain,zoned\n2024-03-31 02:30:00,2024-03-31 02:30:00+00\n"


@pytest.mark.parametrize("kind", MISFITS)
def test_a_misfit_stops_an_export_and_the_named_cast_keeps_it(caravan, db, tmp_path, kind):
    create_samples(db, {kind: MISFITS[kind]})
    error = caravan("copy", db, "t.parquet", "--table", "samples", code=1).stderr
    value = db.value("SELECT c0::text FROM samples WHERE id = 1")
    assert f'public.samples, column "c0": "{value}"' in error
    assert "--cast c0=text" in error
    assert list(tmp_path.iterdir()) == []

    caravan("copy", db, "t.parquet", "--table", "samples", "--cast", "c0=text")
    db.run("CREATE TABLE back (LIKE samples)")
    caravan("copy", "t.parquet", db, "--into", "back", "--mode", "append")
    assert contents(db, "back") == contents(db, "samples")


def test_a_cast_of_a_type_covers_its_columns_and_never_rounds(caravan, db, tmp_path):
    db.run(
        "CREATE TABLE t (a numeric, b numeric(4,1), c numeric); INSERT INTO t VALUES (1.5, 2, 3)"
    )
    casts = ["--cast", "numeric=decimal(38,9)", "--cast", "c=bigint"]
    caravan("copy", db, "t.parquet", "--table", "t", *casts)
    table = pq.read_table(tmp_path / "t.parquet")
    assert table.schema.types == [pa.decimal128(38, 9), pa.decimal128(38, 9), pa.int64()]
    assert table.to_pylist() == [{"a": Decimal("1.5"), "b": 2, "c": 3}]

    db.run("INSERT INTO t VALUES (0.1234567891, 0, 0)")
    error = caravan("copy", db, "u.parquet", "--table", "t", *casts, code=1).stderr
    assert '"0.1234567891" would have to be rounded to fit numeric(38,9)' in error


@pytest.mark.parametrize("cast", ["nothing=text", "a=integr", "a", "a=int; DROP TABLE t"])
def test_a_cast_that_makes_no_sense_is_wrong_usage(caravan, db, cast):
    db.run("CREATE TABLE t (a integer)")
    caravan("copy", db, "t.parquet", "--table", "t", "--cast", cast, code=2)
    caravan("copy", db, db, "--table", "t", "--into", "u", "--cast", cast, code=2)
    assert relations(db) == ["t"]


@pytest.mark.parametrize(
    ("values", "kind", "outcome"),
    [
        (pa.array([7], pa.int64()), "smallint", "7"),
        (pa.array([7], pa.int32()), "real", "7"),
        (pa.array([7], pa.int64()), "numeric(5,2)", "7.00"),
        (pa.array([0.1], pa.float32()), "double precision", "0.10000000149011612"),
        (pa.array([datetime.date(2024, 2, 29)]), "timestamp", "2024-02-29 00:00:00"),
        (pa.array([-1000], pa.timestamp("ns")), "timestamp", "1969-12-31 23:59:59.999999"),
        (pa.array([2**63 - 1], pa.timestamp("us")), "timestamp", "infinity"),
        (pa.array([1 - 2**31], pa.date32()), "date", "-infinity"),
        (pa.array([2**64 - 1], pa.uint64()), "numeric", "18446744073709551615"),
        (
            pa.array([-1], pa.timestamp("ms", "Asia/Tokyo")),
            "timestamptz",
            "1969-12-31 23:59:59.999+00",
        ),
        (pa.array([1], pa.time32("ms")), "time", "00:00:00.001"),
        (pa.array([[1, None]]), "jsonb", "[1, null]"),
        (pa.array([b"caf\xc3\xa9"]), "text", "café"),
        (pa.array([70000]), "smallint", None),
        (pa.array([2**53 + 1]), "double precision", None),
        (pa.array([0.1 + 0.2]), "real", None),
        (pa.array([Decimal("1.005")]), "numeric(5,2)", None),
        (pa.array([1], pa.timestamp("ns")), "timestamp", None),
        (pa.array([1], pa.timestamp("us")), "timestamp(3)", None),
        (pa.array([1], pa.timestamp("s")), "date", None),
        (pa.array([[Decimal("1.005")]]), "numeric(50,2)[]", None),
        (pa.array([2**63], pa.uint64()), "bigint", None),
        (pa.array(["12,50"]), "money", None),
        (pa.array(["abc "]), "varchar(3)", None),
        (pa.array(["a\0"]), "text", None),
        (pa.array([b"\xff"]), "text", None),
    ],
)
def test_a_load_encodes_for_the_target_column(caravan, db, tmp_path, values, kind, outcome):
    pq.write_table(pa.table({"v": values}), tmp_path / "v.parquet")
    db.run(f"CREATE TABLE t (v {kind})")
    code = 0 if outcome else 1
    result = caravan("copy", "v.parquet", db, "--into", "t", "--mode", "append", code=code)
    assert db.rows("SELECT v::text FROM t") == ([(outcome,)] if outcome else [])
    assert outcome or 'v.parquet, row 1, column "v"' in result.stderr


def test_a_files_metadata_is_never_run_as_sql(caravan, db, tmp_path):
    types = ["text); CREATE TABLE extra (a int", "text --", "text DEFAULT 'x'", "no_such_type"]
    fields = [
        pa.field(f"c{i}", pa.string(), metadata={"caravan.type": t}) for i, t in enumerate(types)
    ]
    pq.write_table(pa.table([["x"]] * 4, pa.schema(fields)), tmp_path / "t.parquet")
    caravan("copy", "t.parquet", db)
    assert relations(db) == ["t"]
    assert [kind for _, kind, _ in columns_of(db, "t")] == ["text"] * 4


def test_other_encodings_are_converted_and_unknown_bytes_refused(caravan, postgres, tmp_path):
    options = "TEMPLATE template0 LOCALE 'C' ENCODING "
    fill = "CREATE TABLE t AS SELECT convert_from('\\xe9', current_setting('server_encoding')) v"
    with postgres.fresh_database(options + "LATIN1") as latin:
        latin.run(fill)
        assert caravan("copy", latin, "-", "--table", "t").stdout == "v\né\n"
    with postgres.fresh_database(options + "SQL_ASCII") as unknown:
        unknown.run(fill)
        error = caravan("copy", unknown, "t.parquet", "--table", "t", code=1).stderr
    assert "invalid byte sequence" in error
    assert list(tmp_path.iterdir()) == []


def test_one_huge_value(caravan, db):
    db.run("CREATE TABLE t AS SELECT 1 id, repeat('0123456789', 4000000) v UNION ALL SELECT 2, ''")
    caravan("copy", db, "t.parquet", "--table", "t")
    caravan("copy", "t.parquet", db, "--into", "back")
    assert db.value("SELECT count(*) FROM t JOIN back USING (id, v)") == 2


def test_the_money_locale_and_the_timeouts_are_pinned(caravan, db):
    """By the settings, since a machine need have no locale but C."""
    odd = "-c lc_monetary=POSIX -c statement_timeout=1h -c idle_in_transaction_session_timeout=1h"
    pinned = {
        "lc_monetary": "C",
        "statement_timeout": "0",
        "idle_in_transaction_session_timeout": "0",
        "tcp_keepalives_idle": "60",  # Which frees the locks of a machine that has vanished.
    }
    query = "SELECT " + ", ".join(f"current_setting('{name}') {name}" for name in pinned)
    result = caravan("copy", db, "-", "--query", query, "--no-header", env={"PGOPTIONS": odd})
    assert result.stdout.strip().split(",") == list(pinned.values())


def test_the_search_path_does_not_spell_a_name(caravan, db):
    db.run("CREATE SCHEMA s; CREATE TABLE s.a (); CREATE TABLE t AS SELECT 's.a'::regclass r")
    path = {"PGOPTIONS": "-c search_path=s,public"}
    assert caravan("copy", db, "-", "--table", "t", env=path).stdout == "r\ns.a\n"
