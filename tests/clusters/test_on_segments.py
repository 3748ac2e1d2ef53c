"""--on-segments: each of Greenplum's segments runs Caravan on shared storage."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import (
    EVERY_TYPE,
    caravan_sessions,
    checksum,
    columns_of,
    contents,
    create_numbers,
    create_samples,
    relations,
)
from test_greenplum import LAYOUTS, create_table, misplaced, rows_of

from harness.postgres import server_folder, wait_until


@pytest.fixture(scope="module")
def program():
    """Caravan, installed where the servers' user may run it."""
    with server_folder() as folder:
        yield Path(shutil.copy(shutil.which("caravan"), folder))


@pytest.fixture
def shared(caravan):
    """Storage that the segments can reach. Caravan runs in it."""
    with server_folder() as folder:
        caravan.folder = folder
        yield folder


@pytest.fixture
def copy(caravan, shared, program):
    """Returns the JSON document. `through` is the program that the segments run."""

    def run(*arguments, through=program, **options):
        on_segments = ["--on-segments", "--segment-program", through]
        return caravan.json("copy", *arguments, *on_segments, **options)

    return run


@pytest.fixture
def script(program):
    """Makes a shell script that stands in for Caravan: $4 is the segment's number."""

    def make(text):
        path = program.with_name("script")
        path.write_text(f"#!/bin/sh\n{text.replace('CARAVAN', str(program))}\n")
        path.chmod(0o755)
        return path

    return make


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_out_of_two_segments_and_into_three(copy, shared, gp_db, gp3_db, layout):
    create_table(gp_db, LAYOUTS[layout])
    result = copy(gp_db, "out", "--table", "t")
    assert (result["rows"], result["route"]) == (3000, "segments")
    assert "runs Caravan" in result["tables"][0]["route_reason"]
    assert pq.read_table(shared / "out").num_rows == 3000

    create_table(gp3_db, LAYOUTS[layout], rows=0)
    before = relations(gp3_db)
    assert copy("out", gp3_db, "--into", "t", "--mode", "append")["rows"] == 3000
    assert rows_of(gp3_db) == rows_of(gp_db)
    assert relations(gp3_db) == before
    if layout in ("hashed", "two keys"):
        assert misplaced(gp3_db, "t") == []


def test_every_type_goes_out_and_back(copy, caravan, gp_db, gp3_db):
    # Greenplum may be built without XML.
    create_samples(gp3_db, {kind: EVERY_TYPE[kind] for kind in EVERY_TYPE if kind != "xml"})
    copy(gp3_db, "samples", "--table", "samples")
    caravan("verify", gp3_db, "samples", "--table", "samples")
    copy("samples", gp_db)
    assert columns_of(gp_db, "samples") == columns_of(gp3_db, "samples")
    assert contents(gp_db, "samples") == contents(gp3_db, "samples")


def test_many_tables_with_awkward_names_into_an_awkward_folder(copy, shared, gp_db, gp3_db):
    table = '''"it's $(touch x) <SEGID>/é"'''
    folder = "a b;'\"`touch y` <SEGID>\n$HOME"
    gp_db.run(f"""CREATE TABLE {table} (id integer PRIMARY KEY, "$(a)'" text);
        INSERT INTO {table} VALUES (1, repeat('é\n', 1000000)), (2, NULL);
        CREATE TABLE empty (a integer, b date)""")
    assert copy(gp_db, folder)["rows"] == 2
    assert names(shared / folder / "public.empty") == ["part-000000.parquet"]
    assert copy(shared / folder, gp3_db)["rows"] == 2
    assert relations(gp3_db) == relations(gp_db)
    assert contents(gp3_db, table) == contents(gp_db, table)
    assert columns_of(gp3_db, "empty") == columns_of(gp_db, "empty")


def test_options_of_an_export(copy, shared, gp_db):
    create_numbers(gp_db, 40_000)
    rows = ["--table", "numbers", "--columns", "filler,id", "--where", "id > 1000"]
    files = ["--cast", "id=bigint", "--compression", "gzip", "--file-size", "200KiB"]
    copy(gp_db, "out", *rows, *files)
    table = pq.read_table(shared / "out")
    assert (table.column_names, table["id"].type) == (["filler", "id"], pa.int64())
    assert sorted(table["id"].to_pylist()) == list(range(1001, 40_001))
    assert len(names(shared / "out")) > 2
    first = pq.read_metadata(shared / "out" / "part-000000.parquet")
    assert first.row_group(0).column(0).compression == "GZIP"

    copy(gp_db, "sum", "--query", "SELECT count(*) AS n FROM numbers")
    assert pq.read_table(shared / "sum").to_pylist() == [{"n": 40_000}]


def test_modes_and_permissions_of_a_folder(copy, shared, gp_db):
    create_numbers(gp_db, 100)
    export = [gp_db, "out", "--table", "numbers"]
    copy(*export, umask=0o027)
    for path in (shared / "out").iterdir():
        assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) == (0o640, os.geteuid())
    assert "already exists" in copy(*export, code=1)["error"]
    for mode, rows in [("append", 200), ("replace", 100)]:
        copy(*export, "--mode", mode)
        assert pq.read_table(shared / "out").num_rows == rows
    assert list(shared.iterdir()) == [shared / "out"]


def test_modes_and_options_of_a_load(copy, shared, gp3_db):
    for part, ids in enumerate([[1, 2], [3]]):
        rows = {"Note": ["new"] * len(ids), "extra": ids, "ID": ids}
        pq.write_table(pa.table(rows), shared / f"{part}.parquet")
    gp3_db.run(
        "CREATE TABLE t (id integer, note text); INSERT INTO t VALUES (1, 'old'), (9, 'old')"
    )
    load = ["*.parquet", gp3_db, "--into", "t", "--columns", "Note,ID"]
    new = ["(1,new)", "(2,new)", "(3,new)"]
    copy(*load, "--mode", "merge", "--key", "id")
    assert contents(gp3_db, "t") == [*new, "(9,old)"]
    copy(*load, "--mode", "replace")
    assert contents(gp3_db, "t") == new
    copy(*load, "--mode", "recreate", "--cast", "ID=numeric(3,1)")
    assert contents(gp3_db, "t") == ["(new,1.0)", "(new,2.0)", "(new,3.0)"]
    assert relations(gp3_db) == ["t"]


def test_segments_share_the_row_groups_of_one_file(copy, caravan, script, shared, gp_db, gp3_db):
    create_numbers(gp_db, 100_000)
    caravan("copy", gp_db, "one.parquet")
    rows = pq.read_table(shared / "one.parquet")
    pq.write_table(rows, shared / "numbers.parquet", row_group_size=7000)
    counting = script(f'CARAVAN "$@" | tee {shared}/share$4')
    copy("numbers.parquet", gp3_db, "--memory", "100MiB", through=counting)
    shares = [len(path.read_text().splitlines()) for path in shared.glob("share*")]
    assert [share > 25_000 for share in shares] == [True] * 3
    assert checksum(gp3_db, "numbers") == checksum(gp_db, "numbers")


def test_a_thousand_columns(copy, shared, gp_db):
    pq.write_table(pa.table({f"measure_{i}": [i] for i in range(1000)}), shared / "wide.parquet")
    copy("wide.parquet", gp_db)
    copy(gp_db, "out", "--table", "wide")
    assert pq.read_table(shared / "out").equals(pq.read_table(shared / "wide.parquet"))


def test_a_misfit_names_the_cast_that_keeps_it(copy, shared, gp_db):
    gp_db.run("""CREATE TABLE t AS
        SELECT i, (CASE i WHEN 5 THEN 'NaN' ELSE '1' END)::numeric(5,2) AS n
        FROM generate_series(1, 500000) i""")
    failure = copy(gp_db, "out", "--table", "t", code=1)
    assert failure["error"].startswith('public.t, column "n": "NaN" has no place')
    assert failure["hint"] == "keep it with --cast n=text"
    assert names(shared) == []
    assert copy(gp_db, "out", "--table", "t", "--cast", "n=text")["rows"] == 500_000


def test_a_bad_value_names_its_place(copy, shared, gp_db):
    pq.write_table(pa.table({"n": [1, 2, 70000]}), shared / "t.parquet")
    gp_db.run("CREATE TABLE t (n smallint); INSERT INTO t VALUES (9)")
    failure = copy("t.parquet", gp_db, "--mode", "replace", code=1)
    assert failure["error"].startswith('t.parquet, row 3, column "n": "70000" ')
    assert contents(gp_db, "t") == ["(9)"]


def test_an_error_on_one_segment_publishes_nothing(copy, shared, gp_db):
    create_numbers(gp_db, 50_000)
    where = ["--where", "1 / (id - 49000) < 5"]
    assert "division by zero" in copy(gp_db, "out", "--table", "numbers", *where, code=1)["error"]
    wait_until(lambda: not caravan_sessions(gp_db))
    assert names(shared) == []


FAULTS = {
    "fails": ('[ "$4" = 1 ] && { echo disk on fire >&2; exit 3; }; CARAVAN "$@"', "disk on fire"),
    "is killed": ('CARAVAN "$@"; [ "$4" = 0 ] || kill -9 $$', "cannot "),
    "loses a row": (
        'if [ "$2" = read ]; then CARAVAN "$@" | sed 1d; else sed 1d | CARAVAN "$@"; fi',
        "1000 rows",
    ),
    "is another version": (
        'CARAVAN segment read 92a5302e302e3080 "$4" "$5"',  # ["0.0.0", {}]
        "but the copy runs 0.0.0",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_program_changes_nothing(copy, script, shared, gp_db, fault):
    text, message = FAULTS[fault]
    create_numbers(gp_db, 1000)
    export = [gp_db, "out", "--table", "numbers", "--mode", "replace"]
    copy(*export)
    before = names(shared), relations(gp_db), checksum(gp_db, "numbers")
    for arguments in [
        export,
        ["out", gp_db, "--into", "numbers", "--mode", "replace"],
        ["out", gp_db, "--into", "new"],
    ]:
        error = copy(*arguments, through=script(text), code=1)["error"]
        assert message in error
        assert len(error) < 1000
    wait_until(lambda: not caravan_sessions(gp_db))
    assert (names(shared), relations(gp_db), checksum(gp_db, "numbers")) == before
    assert pq.read_table(shared / "out").num_rows == 1000


@pytest.mark.parametrize("loading", [False, True], ids=["export", "load"])
def test_a_rerun_clears_up_after_kill_9(caravan, copy, script, shared, gp_db, loading):
    create_numbers(gp_db, 1000)
    copy(gp_db, "first", "--table", "numbers")
    arguments = (
        ["first", gp_db, "--into", "new"] if loading else [gp_db, "new", "--table", "numbers"]
    )
    with server_folder() as signs:
        waits = script(f'CARAVAN "$@"; touch {signs}/$4; while [ -d {signs} ]; do sleep 0.05; done')
        process = caravan.start("copy", *arguments, "--on-segments", "--segment-program", waits)
        wait_until(lambda: len(names(signs)) == 2)
        for hidden in shared.glob(".caravan-*"):
            assert stat.S_IMODE(hidden.stat().st_mode) == 0o711
        process.kill()
        process.wait()
    wait_until(lambda: not caravan_sessions(gp_db))
    assert not (shared / "new").exists()

    assert copy(*arguments)["rows"] == 1000
    entries = sorted(path.name for path in shared.iterdir())
    assert entries == (["first"] if loading else ["first", "new"])
    tables = [name for name in relations(gp_db) if not name.endswith("_pkey")]
    assert tables == (["new", "numbers"] if loading else ["numbers"])


def test_a_missing_program_is_named(copy, shared, gp_db):
    create_numbers(gp_db, 20_000)
    copy(gp_db, "out", "--table", "numbers")
    for arguments in [[gp_db, "new"], ["out", gp_db]]:
        failure = copy(*arguments, through=shared / "nothing", code=1)
        assert f"has no program {shared}/nothing" in failure["error"]


@pytest.mark.skipif(os.geteuid() != 0, reason="the servers' user can reach all that this one can")
def test_storage_that_is_not_shared(copy, caravan, tmp_path, gp_db):
    tmp_path.chmod(0o700)
    create_numbers(gp_db, 20_000)
    caravan("copy", gp_db, tmp_path / "t.parquet")
    for arguments in [[gp_db, tmp_path / "out"], [tmp_path / "t.parquet", gp_db]]:
        assert "does not share the storage" in copy(*arguments, code=1)["error"]
    assert names(tmp_path) == ["t.parquet"]


def test_by_default_segments_run_this_same_program(shared, program, gp_db):
    create_numbers(gp_db, 10)
    subprocess.run([program, "copy", gp_db.url, shared / "out", "--on-segments"], check=True)
    assert pq.read_table(shared / "out" / "public.numbers").num_rows == 10


def test_refusals(copy, shared, gp_db, db):
    create_numbers(gp_db, 10)
    create_numbers(db, 10)
    (shared / "t.csv").write_text("a\n1\n")
    for arguments, message in [
        ([gp_db, db], "between Greenplum and files"),
        ([db, "out"], "is for Greenplum"),
        ([gp_db, "/dev/null"], "takes only one"),
        ([gp_db, "out", "--format", "csv"], "only Parquet"),
        ([gp_db, "out", "--partition-by", "id"], "--partition-by"),
        ([gp_db, "out", "--rejects", "bad.csv"], "--rejects"),
        ([gp_db, "out", "--route", "gpfdist"], "--route"),
        (["t.csv", gp_db], "only Parquet"),
        (["t.csv", gp_db, "--where", "a = 1"], "--where"),
    ]:
        assert message in copy(*arguments, code=2)["error"]
    for unsafe in ["/bin/caravan; id", "/opt/<SEGID>", "caravan"]:
        assert "absolute path" in copy(gp_db, "out", through=unsafe, code=2)["hint"]
    copy(gp_db, "out", "--dry-run")

    gp_db.run("CREATE ROLE on_segments LOGIN; GRANT SELECT ON numbers TO on_segments")
    plain = gp_db.url.replace("postgres@", "on_segments@")
    assert "needs a superuser" in copy(plain, "out", code=1)["error"]
    assert names(shared) == ["t.csv"]
