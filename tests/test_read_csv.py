"""CSV and TSV files, as programs write them and as people save them."""

import gzip
import subprocess
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

CLEAN = 'id,name,price,day\n1,Ann,1234.50,2024-12-31\n2,"Bob, Jr",0.25,2024-02-01\n'
ROWS = [
    (1, "Ann", Decimal("1234.50"), date(2024, 12, 31)),
    (2, "Bob, Jr", Decimal("0.25"), date(2024, 2, 1)),
]
GERMAN = "id;name;price;day\n1;Ann;1.234,50;31.12.2024\n2;Bob, Jr;0,25;01.02.2024\n"
SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed endings": GERMAN.replace("\n", "\r\n", 1),
    "no last newline": CLEAN.rstrip(),
    "bom": "\ufeff" + CLEAN,
    "german": GERMAN,
    "pipes": CLEAN.replace(",", "|").replace("Bob|", "Bob,"),
    "title": "Sales report\n" + CLEAN,
    "title with a comma": "Sales, 2024\n\n" + GERMAN,
    "padded title": "Sales report,,,\n,,,\n" + CLEAN + ",,,\n",
    "sep line": "sep=;\n" + GERMAN,
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + "  \n",
    "delimiter ends lines": CLEAN.replace("\n", ",\n"),
    "space after commas": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "header spaces": CLEAN.replace("id,name", " id , name"),
    "american": CLEAN.replace("2024-12-31", "12/31/2024").replace("2024-02-01", "2/1/2024"),
    "month names": CLEAN.replace("2024-12-31", "31 Dec 2024").replace("2024-02-01", "1-Feb-2024"),
    "thousands": CLEAN.replace("1234.50", '"1,234.50"'),
    "single quotes": CLEAN.replace('"', "'"),
}


@pytest.fixture
def load(caravan, db, tmp_path):
    """Loads text into table t, which is made first if `columns` are given."""

    def run(text, *options, columns=None, name="in.csv", code=0):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        if columns:
            db.run(f"create table t ({columns})")
            options += ("--mode", "append")
        return caravan("copy", name, db, "--into", "t", *options, code=code)

    return run


def types(db):
    return db.value(
        "select array_agg(format_type(atttypid, atttypmod) order by attnum) from pg_attribute"
        " where attrelid = 't'::regclass and attnum > 0"
    )


@pytest.mark.parametrize("columns", [None, "id int, name text, price numeric(9,2), day date"])
@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_clean_rows(load, db, text, columns):
    load(text, columns=columns)
    assert db.rows("select id, name, price, day from t order by id") == ROWS


def test_a_title_is_named_in_the_summary(load):
    result = load("Sales report\n" + CLEAN)
    assert 'left out the title above it, "Sales report"' in result.stdout + result.stderr


def test_the_header_is_matched_loosely_and_in_any_order(load, db):
    load("Unit Price,ORDER-ID\n2,1\n", columns="order_id int, unit_price int")
    assert db.rows("table t") == [(1, 2)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1|-9223372036854775808", "bigint"),
        ("1|9223372036854775808", "numeric"),
        ("0.1|12345678901234567890.123456789012345678901234567890", "numeric"),
        ("1.5|2e+20", "double precision"),
        ("1.00000000000000000001|2e+20", "numeric"),
        ("true|false", "boolean"),
        ("2024-01-02|infinity", "date"),
        ("2024-01-02 03:04:05.000006", "timestamp without time zone"),
        ("2024-01-02 03:04:05+02", "timestamp with time zone"),
        ("2024-01-02 03:04:05+02|2024-01-02 03:04:05", "text"),
        ("2024-01-02 03:04:05.123456789", "text"),
        ("12|007", "text"),
        ("+4930123", "text"),
        ("f|f", "text"),
        ("192.168.100.200", "text"),
        ("12E3|7", "text"),
        ("0.5|inf|-inf|nan", "double precision"),
    ],
)
def test_a_new_table_gets_a_type_that_holds_each_value(load, db, cells, expected):
    values = cells.split("|")
    load("n,v\n" + "".join(f"{i},{value}\n" for i, value in enumerate(values)))
    assert types(db) == ["bigint", expected]
    for i, value in enumerate(values):
        assert db.value(f"select v = %s::text::{expected} from t where n = {i}", [value])


def test_decimals_become_a_decimal_in_parquet(caravan, tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN)
    caravan("copy", "in.csv", "out.parquet")
    assert pq.read_schema(tmp_path / "out.parquet").field("price").type == pa.decimal128(38, 2)


@pytest.mark.parametrize("late", ["x", "007", "1.5"])
def test_a_late_value_that_breaks_the_guess_names_the_cast(load, db, late):
    text = "n,v\n" + "1,1234567890\n" * 200_000 + f"2,{late}\n"
    error = load(text, code=1).stderr
    assert f'in.csv, line 200002, column "v": "{late}"' in error
    assert "--cast" in error
    load(text, "--cast", "v=text")
    assert db.value("select v from t where n = 2") == late


def test_a_cast_to_the_guessed_type_gives_up_leading_zeros(load, db):
    load("v\n" + "1234567890\n" * 200_000 + "007\n", "--cast", "v=bigint")
    assert db.value("select min(v) from t") == 7


@pytest.mark.parametrize(
    ("text", "kind", "option", "expected"),
    [
        ("n,v\n1,01/02/2024\n", "date", ("--date-format", "%d/%m/%Y"), date(2024, 2, 1)),
        ("n,v\n1,01.02.24\n", "date", ("--date-format", "%d.%m.%y"), date(2024, 2, 1)),
        ('n,v\n1,"1,234"\n', "numeric", ("--decimal", "."), 1234),
        ("n;v\n1;1,234\n", "numeric", ("--decimal", ","), Decimal("1.234")),
        ("n;v\n1;1.000\n", "int", ("--decimal", ","), 1000),
    ],
)
def test_an_ambiguous_value_stops_and_names_the_option(load, db, text, kind, option, expected):
    error = load(text, columns=f"n int, v {kind}", code=1).stderr
    assert 'line 2, column "v"' in error
    assert option[0] in error
    load(text, "--mode", "append", *option)
    assert db.value("select v from t") == expected


@pytest.mark.parametrize(
    ("value", "option", "expected"),
    [
        ("01/02/2024", ("--date-format", "%d/%m/%Y"), date(2024, 2, 1)),
        ("1,234", ("--decimal", "."), 1234),
        ("1,234", ("--cast", "v=text"), "1,234"),
    ],
)
def test_an_ambiguous_value_stops_a_copy_into_a_new_table_too(load, db, value, option, expected):
    text = f'n,v\n1,"{value}"\n'
    error = load(text, code=1).stderr
    assert f'line 2, column "v": "{value}" is ambiguous' in error
    assert option[0] in error
    load(text, *option)
    assert db.value("select v from t") == expected


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (CLEAN + "Total,,1234.75,\n", 4),
        (CLEAN.replace("day\n", "day\n,,EUR,UTC\n"), 2),
        (CLEAN + "id,name,price,day\n", 4),
    ],
    ids=["total", "units", "header again"],
)
def test_a_line_that_is_no_row_does_not_turn_a_new_table_into_text(load, db, text, line):
    assert f"in.csv, line {line}, column" in load(text, code=1).stderr
    load(text, "--rejects", "bad.jsonl", "--max-rejects", 1)
    assert db.rows("table t") == ROWS


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("name,v\na,1\nb,2\nTotal,3\n", "line 4 may be a total"),
        ("n\tv\n1\t\\N\n", "give --null '\\N'"),
        ("n,v\n1,31/12/24\n", "for dates, give --date-format"),
        ("n,v\n1,2024-01-01\n2,never\n3,2024-01-03\n", '"never" is not a date'),
    ],
)
def test_what_is_loaded_despite_a_doubt_is_named_in_the_summary(load, text, note):
    result = load(text)
    assert note in result.stdout + result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "1,Ann,2\n2,Bob,6\n",
        "Ann;31.12.2024\nBob;1.1.2025\n",
        "7\n8\n",
        "x,1,,y\nz,2,5,w\n",
        "1,NA\n2,5\n",
    ],
)
def test_a_first_row_is_not_taken_for_a_header(load, db, text):
    assert "--no-header" in load(text, code=1).stderr
    load(text, "--no-header")
    assert db.value("select count(*) from t") == 2


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("land,2023,2024", ()),
        ("land,2023,2024,", ()),
        ("land,2024-01-01,2024-02-01", ()),
        ("land,10,50", ("--columns", "land,10,50")),
    ],
)
def test_numbers_and_dates_may_name_columns(load, db, header, options):
    load(header + "\nPeru,1,2\n", *options)
    assert db.rows("table t") == [("Peru", 1, 2)]


def test_two_delimiters_that_fit_equally_well_are_named(load, db):
    text = "name;price, EUR\nx;2,5\n"
    assert 'parted by "," or by ";"' in load(text, code=1).stderr
    load(text, "--delimiter", ";")
    assert db.value("select name from t") == "x"


def test_quotes_in_a_tsv_file_may_be_text(load, db):
    load('n\tv\n1\t"Hi" she said\n2\t"5\n3\tx"\n', name="in.tsv")
    assert db.rows("table t") == [(1, '"Hi" she said'), (2, '"5'), (3, 'x"')]


def test_quotes_may_be_escaped_as_spark_does(load, db):
    load('n,v\n1,"a, \\"b\\""\n2,c\n')
    assert db.rows("table t") == [(1, 'a, "b"'), (2, "c")]


@pytest.mark.parametrize(
    "text", ['a,b\n"1,000",0.5\n', 'a,b\n1.000,"0,5"\n', "a;b\n1.000;0,5\n", "a\tb\n1 000\t0,5\n"]
)
def test_decimals_in_one_column_show_the_thousands_in_another(load, db, text):
    load(text, columns="a int, b numeric")
    assert db.rows("table t") == [(1000, Decimal("0.5"))]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id;v\n1;1.200,5\n2;12,50\n", []),
        ('id,v\n1,"1200,500"\n2,"12,500"\n', ["--decimal", ","]),
        ('id,v\n1,"$1,200.50"\n2,12.5\n', []),
    ],
)
def test_money_has_a_decimal_mark_as_numbers_do(load, db, text, options):
    load(text, *options, columns="id int, v money")
    assert db.rows("select v::numeric from t") == [(Decimal("1200.5"),), (Decimal("12.5"),)]


def test_an_empty_string_among_numbers_is_kept(load, db):
    load('v\n1\n""\n')
    assert db.rows("table t") == [("1",), ("",)]


def test_null_and_the_empty_string_stay_apart(load, db):
    load('a,b,c\n,"",""\n,,\n', columns="a text, b text, c int")
    assert db.rows("table t") == [(None, "", None), (None, None, None)]


def test_a_null_marker_counts_only_without_quotes(load, db):
    load('a,b,c,d\nNA,"NA",,NA\nx,x,x,1\n', "--null", "NA")
    assert db.rows("table t") == [(None, "NA", "", None), ("x", "x", "x", 1)]


def test_a_line_of_delimiters_is_no_row_where_it_cannot_be_one(load, db):
    load("a,b\n1,x\n,\n", columns="a int not null, b text")
    assert db.rows("table t") == [(1, "x")]


def test_without_a_header_the_table_names_the_columns(load, db):
    load("1|x|\n2|y|\n", "--no-header", columns="a int, b text")
    assert db.rows("table t") == [(1, "x"), (2, "y")]


AWKWARD = [
    ["a;b", "c;d", "e;f"],
    ["a|b|c", "1|2|3", "4|5|6"],
    ["id;n", "1;2", "3;4"],
    [None, "", " ", None],
    ["'a'", "'b,c'", "#d", " e", "\\.", "\\N", 'f\\"', '"', "g\r\nh", "\ufeffi", "\t"],
]


@pytest.mark.parametrize("values", AWKWARD)
@pytest.mark.parametrize("columns", ["v", "v, v || v as w"])
@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "psql.csv"])
def test_what_caravan_or_psql_wrote_reads_back_exactly(caravan, db, name, columns, values):
    db.run(f"create table s as select {columns} from unnest(%s::text[]) v", [values])
    if name == "psql.csv":
        copy = f"\\copy s to '{caravan.folder / name}' csv header"
        subprocess.run(["psql", "-Xq", db.url, "-c", copy], check=True)
    else:
        caravan("copy", db, name, "--table", "s")
    db.run("create table known (like s)")
    caravan("copy", name, db, "--into", "known", "--mode", "append")
    caravan("copy", name, db, "--into", "t")
    assert db.rows("table known") == db.rows("table t") == db.rows("table s")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,x\n2\n3,y\n", "line 3: expected 2 fields, found 1"),
        ("a,b\n1,x,y\n2,x,y\n3,x,y\n", "line 2: expected 2 fields, found 3"),
        ('a,b\n1,"x\ny"\n2,"x"y\n', "line 4: text follows a closing quote"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "line 2: a stray quote runs on to line 4"),
        ('a,b\n1,x\n2,"cut sh', "line 3: a quote is never closed"),
        (b"a,b\n1,x\n2,caf\xe9\n", "line 3: the text is not valid UTF-8"),
        ("a,b\n1,x\n".encode("utf-16"), "--encoding"),
        ("a,a\n1,2\n", 'two columns named "a"'),
        (",".join(f"c{i}" for i in range(5000)) + "\n", "more than 1600 columns"),
        ("", "is empty"),
    ],
    ids=range(10),
)
def test_a_malformed_file_is_refused_with_its_line(load, db, text, message):
    assert message in load(text, code=1).stderr
    assert db.value("select to_regclass('t')") is None


def test_rejects_account_for_every_record(load, db, tmp_path):
    text = b'a,b\n1,x\n2\nthree,y\n4,"a"b\n5,\xff\n6,z\n'
    load(text, "--rejects", "bad.jsonl", "--max-rejects", 9, columns="a int, b text")
    assert db.rows("table t") == [(1, "x"), (6, "z")]
    assert len((tmp_path / "bad.jsonl").read_text().splitlines()) == 4


def test_a_record_past_the_limit_is_refused(load):
    error = load('a,b\n1,"' + "x\n" * (9 << 20), "--memory", "32MiB", code=1).stderr
    assert "line 2: the record is longer than the limit of 16 MiB" in error


def test_slices_are_cut_between_records(load, db):
    text = "n,v\r\n" + "".join(f'{i},"{i},""\r\n{i},"\r\n' for i in range(200_000))
    small_slices = ("--memory", "64MiB", "--jobs", 3)
    assert "line 400002" in load(text + "x\r\n", *small_slices, code=1).stderr
    load(text, *small_slices)
    assert db.rows("select count(distinct n), every(v = n || e',\"\\r\\n' || n || ',') from t") == [
        (200_000, True)
    ]


@pytest.mark.parametrize("encoding", ["utf-16", "windows-1252"])
def test_another_encoding_is_converted(load, db, encoding):
    load("größe;n\n€;1\n".encode(encoding), "--encoding", encoding)
    assert db.rows("select größe from t") == [("€",)]


@pytest.mark.parametrize("text", ["", "a,b\n", "a;b"])
def test_a_file_without_rows_loads_none(load, db, text):
    load(text, columns="a int, b text")
    assert db.rows("table t") == []


@pytest.mark.parametrize(
    ("name", "pack"),
    [("in.CSV.GZ", gzip.compress), ("in.csv.zst", lambda b: pa.compress(b, "zstd", asbytes=True))],
)
def test_every_compressed_member_is_read_and_checked(load, db, name, pack):
    whole = pack(b"a,b\n1,x\n") + pack(b"2,y\n")
    for damaged in (whole[:-1], whole[:-6], whole + b"junk", b""):
        assert "damaged or cut short" in load(damaged, name=name, code=1).stderr
    load(whole, name=name)
    assert db.rows("table t") == [(1, "x"), (2, "y")]


@pytest.mark.parametrize("value", ["$1.200", "$12,500"])
def test_money_with_a_symbol_is_not_read_against_the_given_mark(load, db, value):
    load(f"id;v\n1;{value}\n", "--decimal", ",", columns="id int, v money", code=1)
    assert db.rows("table t") == []


@pytest.mark.parametrize("member", [0, 1])
def test_a_gzip_member_that_fails_its_checksum_is_refused(load, member):
    members = [gzip.compress(text, compresslevel=0) for text in (b"a,b\n1,good\n", b"2,good\n")]
    members[member] = members[member].replace(b"good", b"gold")
    assert "damaged or cut short" in load(b"".join(members), name="in.csv.gz", code=1).stderr
