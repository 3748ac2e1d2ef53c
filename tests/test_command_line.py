"""Usage, summaries, progress and secrets."""

import os
import pty

import pytest
from samples import create_numbers, relations

from harness.postgres import HOST, free_port


@pytest.mark.parametrize("command", ["copy", "verify"])
def test_help_has_examples(caravan, command):
    assert f"Examples:\n  caravan {command} " in caravan(command, "--help").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["fly"],
        ["copy", "a.csv"],
        ["copy", "a.csv", "b.csv", "--mode", "upsert"],
        ["copy", "a.csv", "b.csv", "--memory", "lots"],
        ["copy", "a.csv", "b.csv", "--jobs", "0"],
        ["copy", "a.csv", "b.csv", "--max-rejects", "1"],
        ["copy", "a.csv", "b.csv", "--truncate"],
        ["copy", "a.csv", "mysql://host/db"],
        ["copy", "a.csv", "@nowhere"],
    ],
)
def test_wrong_usage_exits_with_2(caravan, tmp_path, arguments):
    (tmp_path / "a.csv").write_text("a\n1\n")
    assert caravan(*arguments, code=2).stderr


def test_json_is_one_document_also_on_failure(caravan, db):
    create_numbers(db, 3)
    result = caravan.json("copy", db, "n.parquet", "--table", "numbers")
    assert (result["rows"], result["route"]) == (3, "copy")
    assert result["seconds"] > 0
    assert "exists" in caravan.json("copy", db, "n.parquet", "--table", "numbers", code=1)["error"]


def test_a_dry_run_checks_and_changes_nothing(caravan, db, other_db, tmp_path):
    create_numbers(db, 3)
    plan = caravan("copy", db, other_db, "--into-schema", "s", "--dry-run").stdout
    assert "Would copy public.numbers to s.numbers" in plan
    caravan("copy", db, "a/b.parquet", "--dry-run", "--rejects", "bad.csv")
    assert "exists" in caravan("copy", db, db, "--dry-run", code=1).stderr
    assert other_db.rows("SELECT 1 FROM pg_namespace WHERE nspname = 's'") == []
    assert (relations(other_db), list(tmp_path.iterdir())) == ([], [])


def test_a_route_that_neither_end_has_fails(caravan, db):
    create_numbers(db, 3)
    caravan("copy", db, "a.csv", "--route", "copy")
    assert (
        "has the route copy" in caravan("copy", "a.csv", "b.csv", "--route", "copy", code=1).stderr
    )


def test_a_terminal_gets_a_progress_bar(caravan, db):
    create_numbers(db, 100_000)
    ours, theirs = pty.openpty()
    copy = caravan.start("copy", db, "n.csv", "--max-rate", "8MiB", stderr=theirs)
    assert copy.wait() == 0
    screen = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert "rows/s" in screen
    assert "s left" in screen


def test_a_named_place(caravan, db, tmp_path):
    create_numbers(db, 3)
    (tmp_path / "caravan.toml").write_text(f'[places]\nprod = "{db}"\n')
    assert caravan.json("copy", "@prod", "n.csv")["rows"] == 3


@pytest.mark.parametrize(
    "arguments",
    [
        ["postgresql://ann:hunter2@ADDRESS/db", "x.csv"],
        ["postgresql://ann@ADDRESS/db?password=hunter2", "x.csv"],
        ["postgresql://ann:hunter2@ADDRESS/db?nonsense=1", "x.csv"],
        ["postgresql://ann:hunter2%zz@ADDRESS/db", "x.csv"],
        ["postgresql://ann:x@hunter2@ADDRESS/db", "x.csv"],
        ["postgresql://ann:hunter2/x@ADDRESS/db", "x.csv"],
        ["postgresql://ann:hunter2?x@ADDRESS/db", "x.csv"],
        ["postgresql:/ann:hunter2@ADDRESS/db", "x.csv"],
        ["postgress://ann:hunter2@ADDRESS/db", "x.csv"],
        ["x.csv", "y.csv", "postgresql://ann:hunter2@ADDRESS/db"],
        ["x.csv", "ann:hunter2@ADDRESS/db"],
        ["x.csv", "Host=ADDRESS;Password=hunter2"],
        ["x.csv", "host = 127.0.0.1 port = 1 password = hunter2"],
        ["x.csv", "y.csv", "--password=hunter2"],
    ],
)
def test_a_password_is_never_shown(caravan, arguments):
    address = f"{HOST}:{free_port()}"
    process = caravan.start("copy", *(a.replace("ADDRESS", address) for a in arguments), "--json")
    output = "".join(process.communicate())
    assert process.returncode in (1, 2)
    assert "hunter2" not in output
