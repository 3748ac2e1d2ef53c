"""Bad rows are named, or set aside so that read = loaded + rejected."""

import csv

import pytest
from samples import contents

TABLE = """CREATE TYPE mood AS ENUM ('ok');
    CREATE TABLE t (id int PRIMARY KEY, qty int NOT NULL CHECK (qty < 100), doc jsonb, mood mood)"""

# A line for each way of being bad, with the column and words that its message must have.
BAD = [
    ("2,many,,", "qty", '"many" is not a valid integer'),
    ("3,,,", "qty", "NOT NULL"),
    ("4,1,{oops,", "doc", '"{oops" was refused: invalid input syntax for type json'),
    ("5,1,,sad", "mood", '"sad" was refused: invalid input value for enum'),
    ("6,100,,", "", "violates check constraint"),
    ("1,1,,", "", "Key (id)=(1) already exists"),
    ("7,1,,,extra", "", "5"),
]
START = 'id,qty,doc,mood\n1,1,"[\n]",ok\n'


@pytest.mark.parametrize(("line", "column", "words"), BAD)
def test_a_bad_row_is_named_with_its_line(caravan, db, tmp_path, line, column, words):
    db.run(TABLE)
    good = "".join(f"{i},1,,\n" for i in range(100, 60_000))
    (tmp_path / "t.csv").write_text(f"{START}{good}{line}\n99,1,,\n")
    error = caravan("copy", "t.csv", db, "--mode", "append", code=1).stderr
    assert "t.csv, line 59904" + (f', column "{column}": ' if column else ": ") in error
    assert words in error
    assert contents(db, "t") == []


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_rejects_add_up(caravan, db, tmp_path, mode):
    db.run(TABLE)
    lines = "".join(f"{line}\n{100 + i},1,,\n" for i, (line, _, _) in enumerate(BAD))
    (tmp_path / "t.csv").write_text(START + lines)
    result = caravan.json("copy", "t.csv", db, "--mode", mode, "--rejects", "bad.csv")
    assert (result["read"], result["rows"], result["rejected"]) == (15, 8, 7)
    assert db.value("SELECT count(*) FROM t") == 8
    with (tmp_path / "bad.csv").open() as file:
        rejects = sorted(csv.DictReader(file), key=lambda row: int(row["line"]))
    assert [(row["file"], int(row["line"]), row["column"]) for row in rejects] == [
        ("t.csv", 4 + 2 * i, column) for i, (_, column, _) in enumerate(BAD)
    ]
    assert "many" in rejects[0]["record"]


def test_too_many_rejects_publish_nothing(caravan, db, tmp_path):
    db.run(TABLE)
    (tmp_path / "t.csv").write_text(START + "2,x,,\n3,y,,\n")
    arguments = ["copy", "t.csv", db, "--mode", "append", "--rejects", "bad.csv", "--max-rejects"]
    assert "more than 1 row" in caravan(*arguments, 1, code=1).stderr
    assert contents(db, "t") == []
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]
    assert caravan.json(*arguments, 2)["rejected"] == 2


def test_an_export_can_set_misfits_aside(caravan, db, tmp_path):
    db.run("CREATE TABLE t AS SELECT unnest('{2024-01-01,infinity}'::date[]) d")
    result = caravan.json("copy", db, "t.parquet", "--table", "t", "--rejects", "bad.jsonl")
    assert (result["rows"], result["rejected"]) == (1, 1)
    assert '"value":"infinity"' in (tmp_path / "bad.jsonl").read_text()


def test_the_rejects_never_replace_the_input(caravan, db, tmp_path):
    (tmp_path / "t.csv").write_text("a\n1\n")
    caravan("copy", "t.csv", db, "--rejects", "./t.csv", code=2)
    assert (tmp_path / "t.csv").read_text() == "a\n1\n"
