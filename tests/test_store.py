"""A store by itself: versions, reading, damage, expiry, rebasing and a second site."""

import json
import random
import shutil
import time
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest
from samples import EVERY_TYPE, MISFITS, checksum, contents, create_numbers, create_samples

FIXTURES = Path(__file__).parent / "fixtures"


def files_of(store, pattern="data/**/*.parquet"):
    return sorted(store.glob(pattern))


def amounts(caravan, store, *options):
    """The sum of numbers.amount, read with no database."""
    text = caravan("copy", store, "-", "--table=numbers", "--columns=amount", *options).stdout
    return sum(map(int, text.split()[1:]))


@pytest.fixture
def store(caravan, db, tmp_path):
    """Three versions of 1,000 numbers: a snapshot and two sets of changes."""
    create_numbers(db, 1000)
    caravan("backup", db, "store")
    for change in ("UPDATE numbers SET amount = 101", "DELETE FROM numbers"):
        db.run(change + " WHERE id <= 10")
        caravan("backup", db, "store")
    return tmp_path / "store"


SUMS = {1: 100_000, 2: 100_010, 3: 99_000}


def test_each_version_is_listed_and_read_with_no_database(caravan, store, tmp_path):
    listed = caravan.json("versions", store, "--table", "numbers")["versions"]
    assert [(v["version"], v["tables"][0]["kind"], v["rows"]) for v in listed] == [
        (1, "snapshot", 1000),
        (2, "changes", 10),
        (3, "changes", 10),
    ]
    for version in listed:
        number = version["version"]
        assert amounts(caravan, store, "--version", number) == SUMS[number]
        assert amounts(caravan, store, "--at", version["time"]) == SUMS[number]
    caravan("copy", store, "old.parquet", "--table", "numbers", "--version", 2)
    assert pq.read_table(tmp_path / "old.parquet").column_names == ["id", "amount", "filler"]
    assert amounts(caravan, store, "--version=2", "--where", "id between 10 and 11") == 201
    assert "--last" in caravan("versions", store, "--last", 1).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--version", 4], "version 4 of store does not exist"),
        (["--at", "2001-01-01"], "no version as old as 2001-01-01T00:00:00"),
        (["--table", "others"], "no table others"),
    ],
)
def test_what_the_store_lacks_is_named(caravan, store, options, message):
    assert message in caravan("copy", "store", "x.csv", *options, code=1).stderr


@pytest.mark.parametrize("samples", [EVERY_TYPE, MISFITS], ids=["types", "misfits"])
def test_every_value_survives_a_snapshot_changes_and_a_rebase(caravan, db, other_db, samples):
    create_samples(db, samples)
    db.run("INSERT INTO samples (id) SELECT generate_series(100, 200)")
    db.run("ALTER TABLE samples ADD PRIMARY KEY (id)")
    caravan("backup", db, "store")
    db.run("UPDATE samples SET id = id + 1000 WHERE id < 100")
    caravan("backup", db, "store")
    assert caravan.json("versions", "store")["versions"][-1]["tables"][0]["kind"] == "changes"
    for name in ("chain", "rebased"):
        caravan("restore", "store", other_db, "--table=samples", "--into", name)
        assert contents(other_db, name) == contents(db, "samples")
        caravan("verify", db, "store")
        caravan("rebase", "store")


def test_its_files_are_plain_parquet(store):
    first = json.loads(files_of(store, "log/*")[0].read_text())
    paths = [str(store / file["path"]) for file in first["entries"][0]["parts"][0]["files"]]
    assert duckdb.execute("SELECT sum(amount) FROM read_parquet(?)", [paths]).fetchall() == [
        (SUMS[1],)
    ]


def test_a_store_is_never_taken_for_loose_files(caravan, db, store):
    for source in ("store/data", "store/data/*/*.parquet"):
        assert "store" in caravan("copy", source, "x.csv", code=1).stderr
    caravan("copy", db, store, "--mode=replace", code=1)
    caravan("verify", store)


def test_a_folder_of_other_files_does_not_become_a_store(caravan, db, tmp_path):
    create_numbers(db, 1)
    (tmp_path / "notes.txt").write_text("mine")
    assert "notes.txt" in caravan("backup", db, ".", code=1).stderr
    assert "no store" in caravan("versions", "nowhere", code=1).stderr


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-9])


@pytest.mark.parametrize("harm", [flip_a_byte, cut_short, Path.unlink])
@pytest.mark.parametrize(
    "victim", ["data/**/*.parquet", "data/**/*.jsonl", "log/*2.json", "caravan-store.json"]
)
def test_damage_is_named_before_a_target_is_touched(caravan, other_db, store, harm, victim):
    path = files_of(store, victim)[0]
    harm(path)
    name = str(path.relative_to(store))
    [problem] = caravan.json("verify", store, code=3)["problems"]
    assert name in problem
    restore = caravan("restore", store, other_db, code=1)
    assert name in restore.stderr + restore.stdout
    assert other_db.value("SELECT to_regclass('numbers')") is None
    assert name in caravan("copy", store, "site", code=1).stderr


@pytest.mark.parametrize("name", ["caravan-store.json", "log/*3.json"])
def test_a_newer_format_is_refused(caravan, db, store, name):
    [path] = files_of(store, name)
    path.write_text(path.read_text().replace('"format":1', '"format":2'))
    for command in (["versions"], ["verify"], ["backup", db], ["expire", "--keep=0", "--apply"]):
        assert "use a newer Caravan" in caravan(*command, store, code=1).stderr


@pytest.mark.parametrize("victims", ["data/**/*.parquet", "data/**/*.jsonl"])
def test_a_backup_mends_a_table_whose_chain_is_damaged(caravan, db, other_db, store, victims):
    for path in files_of(store, victims):
        path.unlink()
    db.run("DELETE FROM numbers WHERE id = 11")
    caravan("backup", db, store)
    caravan("restore", store, other_db)
    caravan("verify", db, other_db)


def test_expire_shows_its_plan_and_keeps_what_the_latest_needs(caravan, store):
    assert caravan.json("expire", store, "--keep=30d", "--apply")["versions"] == 0
    assert caravan.json("expire", store, "--keep=0s", "--apply")["files"] == 0
    assert "has expired" in caravan("copy", store, "x.csv", "--version=2", code=1).stderr
    assert len(caravan.json("rebase", store)["tables"]) == 1
    before = files_of(store, "**/*.*")
    assert caravan.json("expire", store, "--keep=0s")["files"] == 3
    assert files_of(store, "**/*.*") == before
    caravan("expire", store, "--keep=0s", "--apply")
    assert len(files_of(store)) == 1
    assert amounts(caravan, store) == SUMS[3]
    caravan("verify", store)


@pytest.mark.parametrize("options", [[], ["--keep=30"], ["--keep=-1d"], ["--keep=1 fortnight"]])
def test_expire_needs_a_length_of_time(caravan, store, options):
    caravan("expire", store, "--apply", *options, code=2)


def test_a_dropped_table_is_kept_until_it_is_given_up(caravan, db, store):
    db.run("CREATE TABLE other AS SELECT 1 AS one; DROP TABLE numbers")
    caravan("backup", db, store)
    caravan("expire", store, "--keep=0", "--apply")
    assert amounts(caravan, store) == SUMS[3]
    assert len(caravan.json("copy", store, "all", "--format=csv")["tables"]) == 1
    expiry = caravan.json("expire", store, "--keep=0", "--dropped-tables", "--apply")
    assert (expiry["dropped_tables"], len(files_of(store))) == (["public.numbers"], 1)
    caravan("verify", store)


def test_a_second_site_is_kept_in_step_and_can_be_followed(caravan, db, other_db, store, tmp_path):
    assert caravan.json("copy", store, "site", "--dry-run")["versions"] == 3
    assert not (tmp_path / "site").exists()
    caravan("copy", store, "site")
    caravan("restore", store, other_db)
    db.run("UPDATE numbers SET amount = 0 WHERE id = 500")
    caravan("backup", db, store)
    copied = caravan.json("copy", store, "site")
    assert (copied["versions"], copied["files"], copied["rows"]) == (1, 1, 1)
    caravan("restore", "site", other_db)
    assert checksum(other_db, "numbers") == checksum(db, "numbers")
    caravan("verify", store, "site")

    caravan("rebase", "site", code=1)
    caravan("expire", "site", "--keep=0", "--apply")
    assert amounts(caravan, "site", "--version=1") == SUMS[1]
    caravan("copy", store, "site", "--table=numbers", code=2)
    caravan("backup", db, "another")
    assert "another store" in caravan("copy", store, "another", code=1).stderr


def test_a_target_is_compared_at_the_version_that_it_has(caravan, db, other_db, store):
    caravan("restore", store, other_db, "--version=2", "--table=numbers", "--into=renamed")
    caravan("verify", store, other_db)
    caravan("verify", store, other_db, "--table=numbers", "--into=renamed", "--version=3", code=3)
    caravan("verify", store, db)
    other_db.run("UPDATE renamed SET amount = 7 WHERE id = 77")
    [table] = caravan.json("verify", store, other_db, code=3)["tables"]
    assert [sample["key"] for sample in table["samples"]] == [{"id": "77"}]


@pytest.mark.parametrize("seed", [1, 2])
def test_random_kills_of_rebase_expire_and_copy_lose_nothing(caravan, db, tmp_path, seed):
    dice = random.Random(seed)
    create_numbers(db, 20_000)
    commands = [
        ["rebase", "store"],
        ["expire", "store", "--keep=0", "--apply"],
        ["copy", "store", "site"],
        ["expire", "site", "--keep=0", "--apply"],
    ]
    caravan("backup", db, "store")
    start = time.monotonic()
    caravan("copy", "store", "site")
    usual = time.monotonic() - start
    for _ in range(12):
        db.run(f"UPDATE numbers SET amount = amount + 1 WHERE id % 50 = {dice.randrange(50)}")
        caravan("backup", db, "store")
        for process in [caravan.start(*command) for command in dice.sample(commands, 3)]:
            time.sleep(dice.uniform(0, usual))
            process.kill()
            process.wait()
        caravan("verify", "store")
        caravan("verify", "site")
        assert amounts(caravan, "store") == db.value("SELECT sum(amount) FROM numbers")
    caravan("copy", "store", "site")
    caravan("verify", db, "site")


def test_a_store_of_format_1_opens_whole(caravan, db, tmp_path):
    """The fixture is never made again. Beside it is what the source held at each version."""
    shutil.copytree(FIXTURES / "store-1", tmp_path / "store")
    caravan("verify", "store")
    for version, tables in json.loads((FIXTURES / "store-1.json").read_text()).items():
        caravan("restore", "store", db, "--version", version)
        assert {table: contents(db, table) for table in tables} == tables
    caravan("rebase", "store")
    caravan("expire", "store", "--keep=0", "--apply")
    caravan("verify", "store", db)
