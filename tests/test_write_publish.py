"""Files appear whole or not at all, whatever is in the way and however a run ends."""

import os
import pty
import resource
import signal
import stat
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from harness.postgres import wait_until

MANY = "SELECT i % 3 AS k, md5(i::text) FROM generate_series(1, 300000) i"
TARGETS = [["t.parquet"], ["t.csv.gz"], ["out"], ["out", "--partition-by", "k"]]


def snapshot(folder):
    """Every name below `folder`, hidden ones too, with each file's bytes."""
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


@pytest.fixture
def write(caravan, db):
    """Copies one row, with the value `n`."""
    return lambda n, *arguments, **options: caravan(
        "copy", db, *arguments, "--query", f"SELECT 0 AS k, {n} AS n", **options
    )


@pytest.fixture
def halfway(caravan, db):
    """Starts a copy, and holds it once it has written rows. It goes on when the block ends."""

    @contextmanager
    def start(*arguments):
        query = f"{MANY} UNION ALL SELECT 0, pg_advisory_xact_lock_shared(1)::text"
        with db.connect() as gate:
            gate.execute("SELECT pg_advisory_lock(1)")
            process = caravan.start("copy", db, *arguments, "--query", query)
            wait_until(lambda: db.rows("SELECT 1 FROM pg_locks WHERE NOT granted"))
            yield process

    return start


@pytest.mark.parametrize("target", TARGETS, ids=" ".join)
def test_create_refuses_what_exists(write, tmp_path, target):
    write(1, *target)
    before = snapshot(tmp_path)
    error = write(2, *target, code=1).stderr
    assert "already exists" in error
    assert "--mode replace" in error
    assert snapshot(tmp_path) == before


def test_create_takes_an_empty_folder(write, tmp_path):
    (tmp_path / "out").mkdir(mode=0o750)
    write(1, "out")
    assert pq.read_table(tmp_path / "out").num_rows == 1
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o750


def test_create_loses_to_a_file_that_appears_meanwhile(halfway, tmp_path):
    with halfway("t.csv") as process:
        (tmp_path / "t.csv").write_text("mine")
    assert process.wait() == 1
    assert snapshot(tmp_path) == {"t.csv": b"mine"}


@pytest.mark.parametrize("target", TARGETS, ids=" ".join)
def test_a_dry_run_touches_nothing(write, tmp_path, target):
    write(1, f"new/{target[0]}", *target[1:], "--dry-run")
    assert snapshot(tmp_path) == {}


@pytest.mark.parametrize("mode", ["replace", "recreate"])
def test_replace_keeps_permissions_and_links(write, tmp_path, mode):
    real = tmp_path / "real.csv"
    real.write_text("old")
    real.chmod(0o640)
    (tmp_path / "link.csv").symlink_to("real.csv")
    write(2, "link.csv", "--mode", mode)
    assert (tmp_path / "link.csv").is_symlink()
    assert snapshot(tmp_path) == {"link.csv": b"k,n\n0,2\n", "real.csv": b"k,n\n0,2\n"}
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


def test_replace_never_mixes_with_older_parts(write, tmp_path):
    write(1, "out", "--partition-by", "k")
    (tmp_path / "out/_SUCCESS").touch()
    write(2, "out", "--mode", "replace")
    assert sorted(snapshot(tmp_path)) == ["out", "out/part-000000.parquet"]
    assert pq.read_table(tmp_path / "out")["n"].to_pylist() == [2]


@pytest.mark.parametrize("other", ["notes.txt", ".git/config", "a.parquet", "old/a.csv", "k=1/x"])
def test_replace_spares_a_folder_that_holds_other_things(write, tmp_path, other):
    write(1, "out", "--format", "csv")
    (tmp_path / "out" / other).parent.mkdir(exist_ok=True)
    (tmp_path / "out" / other).write_text("precious")
    before = snapshot(tmp_path)
    error = write(2, "out", "--format", "csv", "--mode", "replace", code=1).stderr
    assert "will not replace out" in error
    assert snapshot(tmp_path) == before


def test_replace_spares_what_arrives_during_the_copy(write, halfway, tmp_path):
    write(1, "out")
    with halfway("out", "--mode", "replace") as process:
        (tmp_path / "out/notes.txt").write_text("precious")
    assert process.wait() == 1
    assert (tmp_path / "out/notes.txt").exists()


def test_the_current_folder_is_not_swapped_from_under_the_shell(write):
    assert "name a folder inside it" in write(1, ".", code=1).stderr


@pytest.mark.parametrize("kind", ["parquet", "csv.gz", "jsonl"])
@pytest.mark.parametrize("layout", [[], ["--partition-by", "k"]], ids=["flat", "partitioned"])
def test_append_adds_files_that_sort_last(write, tmp_path, kind, layout):
    write(1, "out", "--format", kind, *layout)
    (tmp_path / "out/README.md").write_text("kept")
    for n in (2, 3):
        write(n, "out", "--format", kind, *layout, "--mode", "append")
    assert duckdb.sql(f"SELECT n FROM '{tmp_path}/out/**/*.{kind}'").fetchall() == [
        (1,),
        (2,),
        (3,),
    ]
    assert (tmp_path / "out/README.md").read_text() == "kept"
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("parquet", ["SELECT 0 AS k, 'x' AS n"], 'its column "n" is int32, not string'),
        ("arrow", ["SELECT 0 AS k"], 'it has the columns "k", "n", not "k"'),
        ("csv.zst", ["SELECT 0 AS n, 1 AS k"], 'its header is "k,n", not "n,k"'),
        ("jsonl", ["SELECT 0 AS k, 1 AS m"], 'it has no key "m"'),
        ("parquet", ["SELECT 0 AS k, 1 AS n", "--partition-by", "k"], "it has no partitions"),
    ],
)
def test_append_refuses_other_columns(caravan, db, write, tmp_path, kind, arguments, message):
    write(1, "out", "--format", kind)
    before = snapshot(tmp_path)
    options = ["--format", kind, "--mode", "append", "--query", *arguments]
    assert message in caravan("copy", db, "out", *options, code=1).stderr
    assert snapshot(tmp_path) == before


def test_append_refuses_another_format_and_a_single_file(write):
    write(1, "out", "--format", "csv")
    assert "give --format csv" in write(2, "out", "--mode", "append", code=1).stderr
    write(1, "t.parquet")
    assert "a folder such as t/" in write(2, "t.parquet", "--mode", "append", code=1).stderr


@pytest.mark.parametrize("target", TARGETS, ids=" ".join)
def test_a_disk_that_takes_no_more_changes_nothing(caravan, db, write, tmp_path, target):
    write(1, *target)
    before = snapshot(tmp_path)
    result = caravan(
        *("copy", db, *target, "--query", MANY, "--mode", "replace"),
        code=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
    )
    assert f"cannot write {target[0]}" in result.stderr
    assert "File too large" in result.stderr
    assert snapshot(tmp_path) == before


def test_a_full_device_is_reported(write):
    assert "No space left on device" in write(1, "/dev/full", code=1).stderr


@pytest.mark.parametrize("target", TARGETS, ids=" ".join)
def test_ctrl_c_changes_nothing(write, halfway, tmp_path, target):
    write(1, *target)
    before = snapshot(tmp_path)
    with halfway(*target, "--mode", "replace") as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) != 0
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("target", TARGETS, ids=" ".join)
def test_the_next_run_clears_what_a_kill_left(write, halfway, tmp_path, target):
    write(1, *target)
    before = snapshot(tmp_path)
    with halfway(*target, "--mode", "replace") as process:
        process.kill()
        process.wait()
    assert {name: data for name, data in snapshot(tmp_path).items() if name[0] != "."} == before
    write(1, *target, "--mode", "replace")
    assert snapshot(tmp_path) == before


def test_a_running_copy_is_left_alone_by_its_neighbour(write, halfway, tmp_path):
    with halfway("out") as process:
        write(1, "other")
    assert process.wait() == 0
    assert pq.read_table(tmp_path / "out").num_rows == 300_001
    assert sorted(path.name for path in tmp_path.iterdir()) == ["other", "out"]


def test_a_named_pipe_is_written_to_and_not_replaced(caravan, db, tmp_path):
    pipe = tmp_path / "pipe.jsonl"
    os.mkfifo(pipe)
    process = caravan.start("copy", db, pipe, "--query", "SELECT 1 AS n", "--mode", "replace")
    assert pipe.read_text() == '{"n":1}\n'
    assert process.wait() == 0
    assert pipe.is_fifo()


def test_a_closed_pipe_stops_the_copy(caravan, db):
    process = caravan.start("copy", db, "-", "--query", MANY)
    assert process.stdout.readline() == "k,md5\n"
    process.stdout.close()
    assert process.wait(timeout=60) == 1
    assert len(process.stderr.readlines()) <= 1


def test_ctrl_c_does_not_wait_for_a_stalled_reader(caravan, db):
    process = caravan.start("copy", db, "-", "--query", MANY)

    def bytes_written():
        counters = Path(f"/proc/{process.pid}/io").read_text().split()
        return int(counters[counters.index("wchar:") + 1])

    wait_until(lambda: bytes_written() > 60_000)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) != 0


def test_binary_data_is_kept_from_a_terminal(caravan, db):
    ends = pty.openpty()
    try:
        query = ["--query", "SELECT 1 AS n"]
        result = caravan("copy", db, "-", *query, "--format", "parquet", stdout=ends[1], code=2)
        assert "will not write .parquet data to a terminal" in result.stderr
    finally:
        for end in ends:
            os.close(end)
