# ruff: noqa: F811
"""copy and verify with files on S3 and HDFS."""

import io
import json
import random
from os import environ

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from storage_fixtures import S3Place, any_place, hdfs_place, remote_place, s3_place  # noqa: F401

from harness.minio import minio_server
from harness.postgres import HOST, free_port

ROWS = "id,city\n1,Oslo\n2,Riga\n3,Oslo\n"


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS)
    return "rows.csv"


def lines(caravan, place, *options):
    return sorted(caravan("copy", place, "-", *options).stdout.splitlines()[1:])


@pytest.mark.parametrize("ending", ["parquet", "csv.gz", "jsonl.zst", "arrow"])
def test_a_file_goes_there_and_back(remote_place, caravan, rows, ending):
    url = remote_place / f"x.{ending}"
    assert caravan.json("copy", rows, url)["rows"] == 3
    assert remote_place.files() == [f"x.{ending}"]
    assert caravan("copy", url, "-").stdout == ROWS


def test_modes_of_a_file(remote_place, caravan, rows):
    url = remote_place / "x.csv"
    caravan("copy", rows, url, "--dry-run")
    assert remote_place.files() == []
    caravan("copy", rows, url)
    assert f"{url} already exists" in caravan("copy", rows, url, code=1).stderr
    assert "single file" in caravan("copy", rows, url, "--mode", "append", code=1).stderr
    caravan("copy", url, url, "--mode", "replace", "--where", "id = 2")
    assert remote_place.read("x.csv") == b"id,city\n2,Riga\n"
    assert remote_place.unfinished() == []


def test_modes_of_a_folder(remote_place, caravan, rows):
    copy = ["copy", rows, remote_place / "x", "--partition-by", "city"]
    caravan(*copy)
    assert "is not empty" in caravan(*copy, code=1).stderr
    caravan(*copy, "--mode", "append")
    caravan(*copy, "--mode", "append", "--where", "id = 2")
    assert lines(caravan, remote_place / "x", "--columns", "id") == list("1122233")
    caravan(*copy, "--mode", "replace", "--where", "id = 2")
    assert remote_place.files() == ["x/city=Riga/part-000000.parquet"]
    assert remote_place.unfinished() == []

    remote_place.write("x/notes.txt", b"mine")
    assert "notes.txt" in caravan(*copy, "--mode", "replace", code=1).stderr
    assert remote_place.read("x/notes.txt") == b"mine"


def test_tables_go_there_and_back_and_are_verified(remote_place, caravan, db, other_db):
    db.run("""CREATE TABLE "a/b 100%" AS SELECT g AS id FROM generate_series(1, 500) g;
              CREATE TABLE nothing (id int)""")
    caravan("copy", db, remote_place)
    caravan("verify", db, remote_place)
    caravan("copy", remote_place, other_db)
    assert other_db.value('SELECT sum(id) FROM "a/b 100%"') == 125250
    db.run("INSERT INTO nothing VALUES (1)")
    caravan("verify", db, remote_place, code=3)


def test_globs_follow_every_page_and_skip_bookkeeping(remote_place, caravan):
    count = 1005 if remote_place.kind == "s3" else 25
    for number in range(count):
        stem = "part" if number >= count - 3 else "other"
        remote_place.write(f"x/{stem}-{number}.csv", b"n\n1\n")
    remote_place.write("x/_SUCCESS", b"")
    remote_place.write("x/.part-0.csv", b"n\n2\n")
    remote_place.write("x/deep/er/part-1.csv", b"n\n3\n")
    assert lines(caravan, remote_place / "x/part-*.csv") == list("111")
    assert lines(caravan, remote_place / "**/p?rt-*.csv") == list("1113")
    assert "no file matches" in caravan("copy", remote_place / "x/*.tsv", "-", code=1).stderr
    assert "there is no file" in caravan("copy", remote_place / "y.csv", "-", code=1).stderr


def test_odd_characters_stay_as_they_are(remote_place, caravan, rows):
    name = "a b+c%20d&e=f;g,h#i'\"<ü雪>/$@~(x)?[1]\\"
    caravan("copy", rows, remote_place / f"{name}.csv")
    assert remote_place.files() == [f"{name}.csv"]
    assert caravan("copy", remote_place / f"{name}.csv", "-").stdout == ROWS
    assert caravan("copy", remote_place, "-").stdout.count("Oslo") == 2


def test_parquet_is_read_by_ranges(remote_place, caravan):
    noise = random.Random(1)
    table = pa.table({"id": range(4000), "blob": [noise.randbytes(1000) for _ in range(4000)]})
    file = io.BytesIO()
    pq.write_table(table, file, row_group_size=500)
    remote_place.write("x.parquet", file.getvalue())
    for options, rows in ((["--columns", "id"], 4000), (["--where", "id < 100"], 100)):
        before = remote_place.data_proxy.received
        copy = ["copy", remote_place / "x.parquet", "y.arrow", "--mode", "replace", *options]
        assert caravan.json(*copy)["rows"] == rows
        assert remote_place.data_proxy.received - before < file.tell() / 4


def test_a_large_file_goes_in_parts(remote_place, caravan, tmp_path):
    text = "".join(f"{number},{'x' * 990}\n" for number in range(27_000))
    (tmp_path / "big.csv").write_text("id,text\n" + text)
    url = remote_place / "a,b/big.csv"
    caravan("copy", "big.csv", url, "--storage-part-size", "5MiB")
    assert remote_place.read("a,b/big.csv") == (tmp_path / "big.csv").read_bytes()
    assert caravan("copy", url, "-").stdout == "id,text\n" + text
    assert remote_place.unfinished() == []


def test_rejects_can_go_there(remote_place, caravan, rows):
    rejects = ["--rejects", remote_place / "bad.csv"]
    caravan("copy", rows, "x.csv", "--cast", "city=integer", *rejects)
    assert remote_place.read("bad.csv").count(b"is not") == 3


def test_a_store_is_neither_read_nor_written_as_loose_files(any_place, caravan, rows):
    any_place.write("s/caravan-store.json", b"{}")
    any_place.write("s/data/x.csv", ROWS.encode())
    for source in (any_place, any_place / "s/data", any_place / "*/data/*.csv"):
        assert "is a store" in caravan("copy", source, "-", code=1).stderr
    for target in (any_place, any_place / "s/data", any_place / "s/data/x.csv"):
        assert "store" in caravan("copy", rows, target, "--mode", "replace", code=1).stderr
    assert any_place.files() == ["s/caravan-store.json", "s/data/x.csv"]


def test_a_delta_table_is_refused(remote_place, caravan):
    remote_place.write("_delta_log/0.json", b"{}")
    remote_place.write("x.csv", ROWS.encode())
    assert "is a Delta table" in caravan("copy", remote_place, "-", code=1).stderr


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("hdfs://localhost:8020/x.csv", "webhdfs://namenode:9870/path"),
        ("s3a://bucket/x.csv", "s3://bucket/path"),
        ("s3://key:hunter2@bucket/x.csv", "AWS_SECRET_ACCESS_KEY"),
        ("s3://key:hunter2/x@bucket/x.csv", "AWS_SECRET_ACCESS_KEY"),
        ("s3:///x.csv", "bucket's name"),
        ("webhdfs://ann:hunter2@localhost/x.csv", "takes no password"),
        ("webhdfs://localhost:1,/x.csv", "malformed"),
        ("webhdfs://localhost:1/a/../x.csv", "cannot have . or .."),
        ("kafka://localhost:1/topic", "cannot stand for files"),
    ],
)
def test_wrong_urls_get_advice(s3_place, caravan, rows, url, advice):
    said = caravan("copy", rows, url, code=2).stderr
    assert advice in said
    assert "hunter2" not in said


def test_s3_failures_are_not_taken_for_missing_files(s3_place, caravan):
    assert "NoSuchBucket" in caravan("copy", "s3://no-such-bucket/x.csv", "-", code=1).stderr
    wrong = {"AWS_SECRET_ACCESS_KEY": "hunter2"}
    said = caravan("copy", s3_place / "x.csv", "-", env=wrong, code=1).stderr
    assert "SignatureDoesNotMatch" in said
    assert "hunter2" not in said


def test_s3_takes_a_profile_and_finds_the_region(s3_place, caravan, rows, tmp_path, monkeypatch):
    (tmp_path / "config").write_text("[profile backup]\nregion = us-west-2\n")
    (tmp_path / "keys").write_text(
        f"[backup]\naws_access_key_id = {environ['AWS_ACCESS_KEY_ID']}\n"
        f"aws_secret_access_key = {environ['AWS_SECRET_ACCESS_KEY']}\n"
    )
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
        monkeypatch.delenv(name)
    # The address for S3 wins over the one for all services.
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{free_port()}")
    profile = {"AWS_CONFIG_FILE": "config", "AWS_SHARED_CREDENTIALS_FILE": "keys"}
    caravan("copy", rows, s3_place / "x.csv", env={**profile, "AWS_PROFILE": "backup"})
    assert s3_place.read("x.csv") == ROWS.encode()


def test_s3_over_tls(s3_place, caravan, rows, monkeypatch):
    with minio_server(tls=True) as server:
        place = S3Place(server, None)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://{HOST}:{server.port}")
        assert "AWS_CA_BUNDLE" in caravan("copy", rows, place, code=1).stderr
        monkeypatch.setenv("AWS_CA_BUNDLE", str(server.certificate))
        caravan("copy", rows, place)
        assert caravan("copy", place, "-").stdout == ROWS


def test_hdfs_has_users_and_keeps_permissions(hdfs_place, caravan, rows):
    def status(name):
        return json.loads(hdfs_place.ask("GET", name, "op=GETFILESTATUS")[1])["FileStatus"]

    for name in ("x.csv", "folder"):
        caravan("copy", rows, hdfs_place / name)
        hdfs_place.ask("PUT", name, "op=SETPERMISSION&permission=700")
        caravan("copy", rows, hdfs_place / name, "--mode", "replace")
        assert (status(name)["owner"], status(name)["permission"]) == ("etl", "700")
    as_ann = (hdfs_place / "x.csv").replace("//", "//ann@")
    assert "Permission denied: user=ann" in caravan("copy", as_ann, "-", code=1).stderr


def test_another_kind_of_server_is_not_taken_for_an_empty_one(s3_place, caravan):
    url = f"webhdfs://{HOST}:{s3_place.proxy.port}/x.csv"
    assert "the NameNode's web port" in caravan("copy", url, "-", code=1).stderr
