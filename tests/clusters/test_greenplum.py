"""Copying to and from Greenplum, over each of its routes."""

import pytest
from samples import (
    EVERY_TYPE,
    MISFITS,
    checksum,
    columns_of,
    contents,
    create_numbers,
    create_samples,
    relations,
)
from test_export import PARTITIONED

ROUTES = pytest.mark.parametrize("route", ["gpfdist", "segments", "coordinator"])
COLUMN_STORE = "WITH (appendonly=true, orientation=column, compresstype=zstd)"
BY_RANGE = """PARTITION BY RANGE (id) SUBPARTITION BY LIST (kind)
    SUBPARTITION TEMPLATE (SUBPARTITION a VALUES ('a', 'it''s'), DEFAULT SUBPARTITION rest)
    (START (1) END (2001) EVERY (1000), DEFAULT PARTITION later WITH (appendonly=true))"""
LAYOUTS = {
    "hashed": "DISTRIBUTED BY (id)",
    "two keys": "WITH (appendonly=true) DISTRIBUTED BY (kind, id)",
    "random": f"{COLUMN_STORE} DISTRIBUTED RANDOMLY",
    "replicated": "DISTRIBUTED REPLICATED",
    "float key": "DISTRIBUTED BY (share)",
    "partitioned": f"DISTRIBUTED BY (id) {BY_RANGE}",
}


def create_table(db, layout, rows=3000):
    db.run(f"""CREATE TABLE t (id integer, kind text, share float8) {layout};
        INSERT INTO t SELECT nullif(i, 7), (ARRAY['a', 'b', NULL])[i % 3 + 1], i / 7.0::float8
        FROM generate_series(1, {rows}) i""")


def rows_of(db, table="t"):
    """With every bit of the floats, whatever the server prints."""
    return sorted(db.rows(f"SELECT id, kind, float8send(share) FROM {table}"), key=repr)


def layout_of(db, table="t"):
    return db.rows(
        "SELECT pg_get_table_distributedby(oid), relstorage, reloptions,"
        " pg_get_partition_def(oid, true, false) FROM pg_class WHERE oid = %s::regclass",
        [table],
    )[0]


def misplaced(db, table):
    """Rows that are not on the segment where the server itself would put them."""
    db.run(f"CREATE TABLE placed (LIKE {table}); INSERT INTO placed SELECT * FROM {table}")
    where = "SELECT gp_segment_id, whole::text FROM {} whole"
    rows = db.rows(f"{where.format(table)} EXCEPT ALL {where.format('placed')}")
    db.run("DROP TABLE placed")
    return rows


@ROUTES
@pytest.mark.parametrize("layout", LAYOUTS)
def test_to_a_cluster_of_another_size(caravan, gp_db, gp3_db, route, layout):
    create_table(gp_db, LAYOUTS[layout])
    assert caravan.json("copy", gp_db, "t.parquet", "--route", route)["route"] == route
    caravan("verify", gp_db, "t.parquet", "--route", route)
    if route == "segments" and layout in ("replicated", "float key"):
        assert (
            "the route segments cannot"
            in caravan("copy", gp_db, gp3_db, "--route", route, code=1).stderr
        )
        return
    result = caravan.json("copy", gp_db, gp3_db, "--route", route)
    assert (result["rows"], result["route"]) == (3000, route)
    assert rows_of(gp3_db) == rows_of(gp_db)
    assert layout_of(gp3_db) == layout_of(gp_db)
    assert relations(gp3_db) == relations(gp_db)
    caravan("verify", gp_db, gp3_db)


@ROUTES
@pytest.mark.parametrize("samples", [EVERY_TYPE, MISFITS], ids=["every", "misfits"])
def test_every_type_goes_there_and_back(caravan, db, other_db, gp_db, route, samples):
    # Greenplum is often built without XML.
    create_samples(db, {kind: values for kind, values in samples.items() if kind != "xml"})
    caravan("copy", db, gp_db, "--route", route)
    caravan("copy", gp_db, other_db, "--route", route)
    assert columns_of(other_db, "samples") == columns_of(db, "samples")
    assert contents(other_db, "samples") == contents(db, "samples")


def test_floats_are_equal_to_verify_although_the_servers_spell_them_differently(caravan, db, gp_db):
    create_table(db, "")
    db.run("ALTER TABLE t ADD place point DEFAULT point(1 / 3.0, 0.1)")
    caravan("copy", db, gp_db)
    assert caravan.json("verify", db, gp_db)["tables"][0]["hashed_on_servers"]
    gp_db.run("UPDATE t SET share = share * (1 + 3e-16::float8) WHERE id = 1")
    assert 'id = "1"' in caravan("verify", db, gp_db, "--key", "id", code=3).stdout


KEYS = {
    "smallint": "(i - 300)::smallint",
    "bigint": "(i - 300) * 12345678901",
    "numeric(12,3)": "CASE i WHEN 1 THEN 'NaN' ELSE (i - 300) * 1000 / 8.0 END",
    "numeric": "(i - 300) * 10 ^ (i % 20 - 10)::numeric",
    "text": "repeat('é ', i % 20) || i",
    "char(8)": "i",
    "uuid": "md5(i::text)::uuid",
    "date": "CASE WHEN i < 3 THEN (ARRAY['infinity', '-infinity'])[i]::date"
    " ELSE '1999-06-01'::date + i END",
    "timestamptz": "CASE i WHEN 1 THEN '-infinity' WHEN 2 THEN '294276-01-01'"
    " ELSE to_timestamp(i * 3e6) END",
}


@pytest.mark.parametrize("kind", KEYS)
def test_each_row_is_served_to_its_own_segment(caravan, db, gp3_db, kind):
    db.run(f"""CREATE TABLE t (k {kind}); INSERT INTO t VALUES (NULL);
        INSERT INTO t SELECT {KEYS[kind]} FROM generate_series(1, 600) i""")
    caravan("copy", db, gp3_db, "--distributed-by", "k", "--route", "segments")
    assert contents(gp3_db, "t") == contents(db, "t")
    assert misplaced(gp3_db, "t") == []


def test_legacy_hashing_is_left_to_the_server(caravan, db, gp_db):
    create_numbers(db, 100_000)
    gp_db.run("""CREATE TABLE numbers (id integer, amount integer, filler text)
        DISTRIBUTED BY (id cdbhash_int4_ops)""")
    assert caravan.json("copy", db, gp_db, "--mode", "append")["route"] == "gpfdist"
    assert gp_db.value("SELECT count(*) FROM numbers WHERE id = 5") == 1


@ROUTES
@pytest.mark.parametrize("layout", ["hashed", "random", "partitioned"])
@pytest.mark.parametrize("mode", ["append", "replace", "recreate", "merge"])
def test_modes(caravan, db, gp_db, route, layout, mode):
    create_table(gp_db, LAYOUTS[layout], rows=10)
    db.run("CREATE TABLE t (id integer, kind text, share float8)")
    db.run("INSERT INTO t VALUES (3, 'b', 0.1), (NULL, 'a', 1e-300), (5000, NULL, NULL)")
    before, new, names = rows_of(gp_db), rows_of(db), relations(gp_db)
    key = ["--key", "id"] if mode == "merge" else []
    caravan("copy", db, gp_db, "--mode", mode, "--route", route, *key)
    kept = {"append": before, "merge": [row for row in before if row[0] not in (3, None)]}
    assert rows_of(gp_db) == sorted(kept.get(mode, []) + new, key=repr)
    assert relations(gp_db) == (["t"] if mode == "recreate" else names)


@pytest.mark.parametrize("layout", ["hashed", "two keys", "random", "replicated"])
def test_merging_some_columns_keeps_the_others(caravan, gp_db, layout):
    create_table(gp_db, LAYOUTS[layout], rows=2)
    arguments = ["--into", "t", "--mode", "merge", "--key", "id"]
    caravan("copy", "-", gp_db, *arguments, input="id,share\n1,5\n9,6\n")
    assert gp_db.rows("SELECT id, kind, share::int FROM t ORDER BY id") == [
        (1, "b", 5),
        (2, None, 0),
        (9, None, 6),
    ]


@ROUTES
def test_conditions_columns_views_and_queries(caravan, gp_db, route):
    create_table(gp_db, LAYOUTS["partitioned"])
    gp_db.run("""CREATE TABLE r AS SELECT generate_series(1, 5) id DISTRIBUTED REPLICATED;
        CREATE VIEW v AS TABLE r""")

    def count(*arguments):
        return caravan.json(
            "copy", gp_db, "/dev/null", "--format", "csv", "--route", route, *arguments
        )["rows"]

    assert count("--table", "t", "--where", "id <= 10", "--columns", "share") == 9
    assert count("--table", "t", "--exclude", "*later*") == 1999
    assert count("--table", "t", "--where", "false") == 0
    assert count("--table", "v") == count("--table", "r", "--where", "id > 0") == 5
    assert count("--query", "SELECT kind, count(*) FROM t JOIN r USING (id) GROUP BY 1") == 3


def test_a_large_query_goes_through_the_segments_unless_it_is_ordered(caravan, gp_db, tmp_path):
    create_numbers(gp_db, 200_000)
    gp_db.run("ANALYZE numbers")
    query = "SELECT * FROM numbers"
    assert caravan.json("copy", gp_db, "a.csv", "--query", query)["route"] == "gpfdist"
    result = caravan.json("copy", gp_db, "b.csv", "--query", query + " ORDER BY id", "--no-header")
    assert result["route"] == "coordinator"
    lines = (tmp_path / "b.csv").read_text().splitlines()
    assert [int(line.split(",")[0]) for line in lines] == list(range(1, 200_001))


@ROUTES
def test_a_row_of_many_megabytes(caravan, db, other_db, gp_db, route):
    db.run(
        "CREATE TABLE t AS SELECT 1 id, repeat(E'a\\n\\\\.\\n', 4000000) v UNION ALL SELECT 2, ''"
    )
    caravan("copy", db, gp_db, "--route", route)
    caravan("copy", gp_db, other_db, "--route", route)
    assert checksum(other_db, "t") == checksum(db, "t")


def test_the_distribution_and_storage_of_a_new_table(caravan, db, gp_db):
    create_numbers(db, 10)
    db.run("CREATE TABLE loose (a int, b int)")
    notes = caravan.json("copy", db, gp_db)["notes"]
    assert layout_of(gp_db, "numbers")[0] == "DISTRIBUTED BY (id)"
    assert layout_of(gp_db, "loose")[0] == "DISTRIBUTED RANDOMLY"
    assert 'public.numbers is DISTRIBUTED BY ("id"), its primary key' in notes[1]

    again = ["copy", db, gp_db, "--table", "loose", "--mode", "recreate"]
    caravan(*again, "--distributed-by", "b,a", "--with", "appendonly=true,orientation=column")
    assert layout_of(gp_db, "loose")[:2] == ("DISTRIBUTED BY (b, a)", "c")
    caravan(*again, "--reference")
    assert layout_of(gp_db, "loose")[0] == "DISTRIBUTED REPLICATED"
    caravan(*again, "--with", "appendonly=true); DROP TABLE numbers; --", code=1)
    assert relations(gp_db) == ["loose", "numbers", "numbers_pkey"]


def test_indexes_sequences_and_column_compression_are_carried(caravan, gp_db, gp3_db):
    gp_db.run(f"""CREATE TABLE t (id serial, v text ENCODING (compresstype=rle_type),
        CHECK (id > 0)) {COLUMN_STORE} DISTRIBUTED BY (id)
        PARTITION BY LIST (v) (PARTITION p VALUES ('x'));
        CREATE INDEX by_v ON t USING bitmap (v); INSERT INTO t (v) VALUES ('x')""")
    assert caravan.json("copy", gp_db, gp3_db)["notes"] == []
    assert relations(gp3_db) == relations(gp_db)
    encodings = "SELECT attrelid::regclass::text, attnum, attoptions"
    encodings += " FROM pg_attribute_encoding ORDER BY 1, 2"
    assert gp3_db.rows(encodings) == gp_db.rows(encodings)
    gp3_db.run("INSERT INTO t (v) VALUES ('x')")
    assert gp3_db.value("SELECT count(DISTINCT id) FROM t") == 2


def test_partitions_are_translated_both_ways(caravan, db, gp_db, gp3_db):
    create_table(gp_db, LAYOUTS["partitioned"])
    leaves = "SELECT count(*) FROM t GROUP BY tableoid ORDER BY 1"
    caravan("copy", gp_db, db)
    assert db.rows(leaves) == gp_db.rows(leaves)
    caravan("copy", db, gp3_db)
    assert gp3_db.rows(leaves) == gp_db.rows(leaves)
    assert relations(gp3_db) == relations(gp_db)


def test_a_name_with_no_room_for_its_partitions_is_refused(caravan, gp_db):
    create_table(gp_db, LAYOUTS["partitioned"], rows=1)
    names = relations(gp_db)
    assert "no room" in caravan("copy", gp_db, gp_db, "--into", "x" * 56, code=1).stderr
    assert relations(gp_db) == names


def test_what_greenplum_6_lacks_is_listed(caravan, db, gp_db):
    db.run(
        PARTITIONED
        + """CREATE TABLE g (id int GENERATED ALWAYS AS IDENTITY,
        twice int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO g DEFAULT VALUES"""
    )
    notes = "\n".join(caravan.json("copy", db, gp_db)["notes"])
    for what in ("partitions of a kind", 'how "twice" is generated', 'the identity of "id"'):
        assert what in notes
    caravan("verify", db, gp_db)
    gp_db.run("INSERT INTO g DEFAULT VALUES")
    assert contents(gp_db, "g") == ["(1,2)", "(2,)"]


def test_rejects_are_set_aside(caravan, gp_db, tmp_path):
    gp_db.run("CREATE TABLE t (id int CHECK (id <> 5), v text) DISTRIBUTED BY (id)")
    rows = "".join(f"{i},{'x' * 100}\n" for i in range(100_000))
    (tmp_path / "t.csv").write_text(f"id,v\n{rows}oops,y\n")
    result = caravan.json("copy", "t.csv", gp_db, "--mode", "append", "--rejects", "bad.csv")
    assert (result["rows"], result["rejected"]) == (99_999, 2)
    assert gp_db.value("SELECT count(*) FROM t") == 99_999


@ROUTES
def test_a_double_keeps_its_last_bit(caravan, db, gp_db, route):
    """Greenplum 6 misreads this one in its shortest spelling."""
    db.run("CREATE TABLE t AS SELECT 1 AS id, x, ARRAY[x] AS xs FROM float8(333.3682090136667) x")
    caravan("copy", db, gp_db, "--route", route)
    bits = "SELECT float8send(x), float8send(xs[1]) FROM t"
    assert gp_db.rows(bits) == db.rows(bits)
