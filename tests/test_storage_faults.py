# ruff: noqa: F811
"""S3 and HDFS when the network, a server or Caravan itself fails, and HDFS with Kerberos."""

import json
import re
import signal
import subprocess
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from storage_fixtures import hdfs_place, remote_place, s3_place, shared_minio  # noqa: F401

from harness.hdfs import hdfs_cluster
from harness.kerberos import kerberos_realm
from harness.postgres import HOST, free_port, wait_until

ROWS = "id,city\n1,Oslo\n2,Riga\n3,Oslo\n"
BIG = "id,text\n" + "".join(f"{number},{'x' * 990}\n" for number in range(12_000))
IN_PARTS = ["--storage-part-size", "5MiB"]
IMPATIENT = ["--storage-timeout", "1s"]


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS)
    (tmp_path / "big.csv").write_text(BIG)


def finish(process, code=0):
    _, said = process.communicate(timeout=120)
    assert process.returncode == code, said
    return said


def test_an_outage_is_outwaited(remote_place, caravan):
    with remote_place.proxy.outage():
        copy = caravan.start("copy", "rows.csv", remote_place / "x.csv")
        wait_until(lambda: remote_place.proxy.refused >= 3)
    finish(copy)
    assert remote_place.read("x.csv") == ROWS.encode()


def test_a_long_outage_fails_and_can_be_cancelled(remote_place, caravan):
    url, proxy = remote_place / "x.csv", remote_place.proxy
    with proxy.outage():
        said = caravan("copy", url, "-", *IMPATIENT, code=1).stderr
        assert f"cannot look up {url}" in said
        assert "gave up after 1 s" in said
        before = proxy.refused
        copy = caravan.start("copy", "rows.csv", url)
        wait_until(lambda: proxy.refused > before)
        copy.send_signal(signal.SIGINT)
        assert "cancelled" in finish(copy, 1)


def test_a_silent_server_gets_a_new_connection(remote_place, caravan):
    remote_place.write("x.csv", ROWS.encode())
    fault = remote_place.proxy.hang(b"x.csv")
    assert caravan("copy", remote_place / "x.csv", "-", "--storage-timeout", "4s").stdout == ROWS
    assert fault.hits == 1


def test_connections_are_reused(remote_place, caravan):
    for number in range(10):
        remote_place.write(f"{number}.csv", ROWS.encode())
    assert caravan.json("copy", remote_place, "x.csv", "--jobs", "1")["rows"] == 30
    assert remote_place.proxy.connections == 1


@pytest.mark.parametrize("source", ["rows.csv", "big.csv"])
def test_a_lost_reply_is_not_taken_for_a_rival(remote_place, caravan, tmp_path, source):
    if remote_place.kind == "hdfs":
        requests = [b"op=RENAME", b"op=CONCAT"][: 1 if source == "rows.csv" else 2]
    else:
        requests = [b"/x.csv?uploadId" if source == "big.csv" else b"PUT /%s/place/x.csv"]
        requests = [text.replace(b"%s", remote_place.bucket.encode()) for text in requests]
    faults = [remote_place.proxy.drop_reply(request, after=5) for request in requests]
    caravan("copy", source, remote_place / "x.csv", *IN_PARTS)
    assert [fault.hits for fault in faults] == [1] * len(faults)
    assert remote_place.read("x.csv") == (tmp_path / source).read_bytes()
    assert remote_place.unfinished() == []


def test_doubt_is_reported(s3_place, caravan):
    s3_place.proxy.drop_reply(f"PUT /{s3_place.bucket}/place/x.csv".encode(), times=1000)
    said = caravan("copy", "rows.csv", s3_place / "x.csv", *IMPATIENT, code=1).stderr
    assert "may or may not have been written" in said


def test_cut_transfers_are_repeated(remote_place, caravan):
    is_s3, proxy = remote_place.kind == "s3", remote_place.data_proxy
    upload = proxy.cut(b"x.csv?partNumber" if is_s3 else b"op=CREATE", after=1 << 20, times=3)
    caravan("copy", "big.csv", remote_place / "x.csv", *IN_PARTS)
    download = proxy.drop_reply(b"if-match" if is_s3 else b"op=OPEN", after=99_999, times=3, skip=1)
    assert caravan("copy", remote_place / "x.csv", "-").stdout == BIG
    assert (upload.hits, download.hits) == (3, 3)
    assert remote_place.unfinished() == []


def test_s3_notices_damage_on_the_way(s3_place, caravan):
    damaged = []

    def damage(piece):
        if damaged or b"Riga" not in piece:
            return piece
        damaged.append(piece)
        return piece.replace(b"Riga", b"Rome")

    s3_place.proxy.rewrite = damage
    caravan("copy", "rows.csv", s3_place / "x.csv")
    assert damaged
    assert s3_place.read("x.csv") == ROWS.encode()


class Forwarder(BaseHTTPRequestHandler):
    """Stands before MinIO, and itself answers the first requests that would complete an upload."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.command == "POST" and "/x.csv?uploadId" in self.path and self.server.replies:
            status, data = self.server.replies.pop(0)
            headers = [("Content-Length", len(data))]
        else:
            minio = HTTPConnection(HOST, shared_minio().port)
            minio.request(self.command, self.path, body, dict(self.headers))
            reply = minio.getresponse()
            status, headers, data = reply.status, reply.getheaders(), reply.read()
            minio.close()
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PUT = do_POST = do_DELETE = forward


def test_an_s3_reply_of_200_is_not_yet_success(s3_place, caravan):
    with ThreadingHTTPServer((HOST, 0), Forwarder) as server:
        server.replies = [
            (200, b"  <Error><Code>InternalError</Code><Message>Try again</Message></Error>"),
            (200, b"<Error><Code>Unheard</Code></Error>"),
            (200, b"   "),
        ]
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        s3_place.proxy.target_port = server.server_port
        caravan("copy", "big.csv", s3_place / "x.csv", *IN_PARTS)
        server.shutdown()
    assert server.replies == []
    assert s3_place.read("x.csv") == BIG.encode()


def test_s3_credentials_are_renewed_during_an_upload(s3_place, caravan, tmp_path, monkeypatch):
    def issue(secret):
        expiry = time.strftime("%FT%TZ", time.gmtime())
        keys = {"AccessKeyId": shared_minio().key, "SecretAccessKey": secret}
        (tmp_path / "next").write_text(json.dumps({"Version": 1, **keys, "Expiration": expiry}))
        (tmp_path / "next").replace(tmp_path / "keys")

    (tmp_path / "config").write_text("[default]\ncredential_process = cat keys\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", "config")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    issue(shared_minio().secret)
    fault = s3_place.proxy.hang(b"x.csv?uploads")
    copy = caravan.start("copy", "big.csv", s3_place / "x.csv", *IN_PARTS)
    wait_until(lambda: fault.hits)
    issue("another")
    s3_place.proxy.cut_all()
    assert "SignatureDoesNotMatch" in finish(copy, 1), "the new secret is the one in use"
    # Caravan cannot abort with that secret, and MinIO would list the upload in every bucket.
    client, bucket = s3_place.client, s3_place.bucket
    for upload in client.list_multipart_uploads(Bucket=bucket).get("Uploads", []):
        client.abort_multipart_upload(Bucket=bucket, Key=upload["Key"], UploadId=upload["UploadId"])


def test_hdfs_syncs_a_files_blocks(hdfs_place, caravan):
    def syncs():
        node = HTTPConnection(HOST, hdfs_place.data_proxy.target_port)
        node.request("GET", "/jmx?qry=Hadoop:service=DataNode,name=DataNodeActivity*")
        with node.getresponse() as reply:
            return json.load(reply)["beans"][0]["FsyncCount"]

    caravan("copy", "rows.csv", hdfs_place / "x.csv")
    wait_until(syncs, "a sync, which no other client of this DataNode asks for")


def test_an_hdfs_file_that_is_closed_short_is_not_published(hdfs_place, caravan, monkeypatch):
    def shorten(piece):
        length = b"Content-Length: %d"
        return piece.replace(length % len(ROWS), length % (len(ROWS) - 7)).replace(b"3,Oslo\n", b"")

    monkeypatch.setattr(hdfs_place.data_proxy, "rewrite", shorten)
    said = caravan("copy", "rows.csv", hdfs_place / "x.csv", code=1).stderr
    assert "the server holds 22 of its 29 bytes" in said
    assert hdfs_place.files() == []


@pytest.mark.parametrize("target", ["x.csv", "folder"])
def test_a_failed_copy_leaves_nothing(remote_place, caravan, tmp_path, target):
    (tmp_path / "bad.csv").write_text(BIG + BIG[8:] + "oops,x\n")
    copy = ["copy", "bad.csv", remote_place / target, "--format", "csv", "--cast", "id=integer"]
    fault = remote_place.data_proxy.cut(b"PUT ", after=1 << 40, times=1000)  # Only counts.
    assert "oops" in caravan(*copy, *IN_PARTS, "--jobs", "1", "--memory", "100MiB", code=1).stderr
    assert fault.hits > 0
    assert remote_place.files() == remote_place.unfinished() == []


def test_a_file_that_is_replaced_is_not_read_as_a_mix(remote_place, caravan):
    remote_place.write("x.csv", BIG.encode())
    fault = remote_place.proxy.hang(b"bytes=4194304" if remote_place.kind == "s3" else b"t=4194304")
    copy = caravan.start("copy", remote_place / "x.csv", "y.csv")
    wait_until(lambda: fault.hits)
    remote_place.write("x.csv", BIG.replace("x", "y").encode())
    remote_place.proxy.cut_all()
    assert "changed or removed while it was being read" in finish(copy, 1)


@pytest.mark.parametrize("target", ["x.csv", "big.csv", "folder"])
def test_one_of_racing_creators_wins(remote_place, caravan, target):
    command = ["copy", "-", remote_place / target, "--format", "csv", *IN_PARTS]
    copies = [caravan.start(*command, stdin=subprocess.PIPE) for _ in range(3)]
    rows = [f"id,text\n{number},x\n" + BIG[8:] * (target == "big.csv") for number in range(3)]
    remote_place.proxy.delay = 0 if target == "big.csv" else 0.02
    for copy, text in zip(copies, rows, strict=True):
        copy.stdin.write(text)
    for copy in copies:
        copy.stdin.close()
    assert sorted(copy.wait(120) for copy in copies) == [0, 1, 1]
    [name] = remote_place.files()
    for copy, text in zip(copies, rows, strict=True):
        if copy.returncode == 0:
            assert remote_place.read(name) == text.encode()
        else:
            assert "already exists" in copy.stderr.read()
    assert remote_place.unfinished() == []


def test_a_server_that_ignores_if_none_match_is_refused(s3_place, caravan, monkeypatch):
    # The header is signed, so it can be taken out only of anonymous requests.
    policy = """{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*",
        "Action": "s3:*", "Resource": ["arn:aws:s3:::B", "arn:aws:s3:::B/*"]}]}"""
    bucket = s3_place.bucket
    s3_place.client.put_bucket_policy(Bucket=bucket, Policy=policy.replace(":B", f":{bucket}"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    for method, source, target in (
        (b"PUT", "rows.csv", "x.csv"),
        (b"PUT", "rows.csv", "folder"),
        (b"POST", "big.csv", "x.csv"),
    ):
        s3_place.proxy.rewrite = lambda piece, method=method: (
            re.sub(rb"if-none-match: \*\r\n", b"", piece) if piece.startswith(method) else piece
        )
        said = caravan("copy", source, s3_place / target, *IN_PARTS, code=1).stderr
        assert "ignores If-None-Match" in said
        assert s3_place.files() == s3_place.unfinished() == []


def cut_off_while_publishing(place, caravan, copy):
    """Kills a copy that has shown the rows of Oslo, and not those of Riga."""
    if place.kind == "s3":
        name = b"Riga/part-000000.parquet?uploadId"
        fault = place.proxy.hang(name)
    else:
        fault = place.proxy.hang(b"Riga", times=1000)
    process = caravan.start(*copy)
    wait_until(lambda: fault.hits and any("Oslo/part" in name for name in place.files()))
    process.kill()
    process.wait()
    place.proxy.heal()
    for source in (place, place / "city=Oslo", place / "*/*.parquet"):
        assert "is not whole" in caravan("copy", source, "-", code=1).stderr


def test_a_cut_off_append_is_finished_and_not_doubled(hdfs_place, caravan):
    copy = ["copy", "rows.csv", hdfs_place, "--partition-by", "city", "--mode", "append"]
    cut_off_while_publishing(hdfs_place, caravan, copy)
    assert "has now been finished" in caravan(*copy, "--storage-timeout", "3s", code=1).stderr
    caravan("verify", "rows.csv", hdfs_place)
    assert hdfs_place.unfinished() == []


def test_a_cut_off_s3_folder_is_finished_by_the_same_copy(s3_place, caravan):
    copy = ["copy", "rows.csv", s3_place, "--partition-by", "city"]
    cut_off_while_publishing(s3_place, caravan, copy)
    assert "has now been finished" in caravan(*copy, "--storage-timeout", "2s", code=1).stderr
    caravan("verify", "rows.csv", s3_place)
    assert s3_place.unfinished() == []


def test_a_marker_with_no_changes_only_delays_a_copy(s3_place, caravan):
    s3_place.write("_caravan_publishing", b'{"add": [], "remove": []}')
    caravan("copy", "rows.csv", s3_place, "--mode", "append", *IMPATIENT)
    caravan("verify", "rows.csv", s3_place)


def test_a_marker_from_another_folder_changes_nothing_there(s3_place, caravan):
    s3_place.write("a/x.csv", ROWS.encode())
    s3_place.write("b/_caravan_publishing", b'{"add": [], "remove": ["place/a/x.csv"]}')
    copy = ["copy", "rows.csv", s3_place / "b", "--mode", "append", *IMPATIENT]
    assert "--mode replace" in caravan(*copy, code=1).stderr
    assert s3_place.read("a/x.csv") == ROWS.encode()


def test_a_cut_off_s3_replace_has_removed_nothing(s3_place, caravan):
    copy = ["copy", "rows.csv", s3_place, "--partition-by", "city", "--mode", "replace"]
    s3_place.write("city=Bern/old.parquet", b"old")
    cut_off_while_publishing(s3_place, caravan, copy)
    assert s3_place.read("city=Bern/old.parquet") == b"old"
    for upload in s3_place.client.list_multipart_uploads(Bucket=s3_place.bucket)["Uploads"]:
        s3_place.client.abort_multipart_upload(
            Bucket=s3_place.bucket, Key=upload["Key"], UploadId=upload["UploadId"]
        )
    caravan(*copy, "--storage-timeout", "2s")
    assert s3_place.files() == [f"city={city}/part-000000.parquet" for city in ("Oslo", "Riga")]


def test_an_hdfs_swap_that_fails_puts_the_old_folder_back(hdfs_place, caravan):
    caravan("copy", "rows.csv", hdfs_place / "x")
    old = hdfs_place.read("x/part-000000.parquet")
    hdfs_place.proxy.cut(b"/new?op=RENAME", times=1000, skip=1)
    copy = ["copy", "big.csv", hdfs_place / "x", "--mode", "replace", "--storage-timeout", "3s"]
    assert "its old and new files are in" in caravan(*copy, code=1).stderr
    assert hdfs_place.read("x/part-000000.parquet") == old


def test_hdfs_refusals_of_a_large_file_are_not_retried(hdfs_place, caravan):
    hdfs_place.ask("PUT", "", "op=MKDIRS&permission=755")
    as_ann = (hdfs_place / "x.csv").replace("//", "//ann@")
    said = caravan("copy", "big.csv", as_ann, "--storage-timeout", "10s", code=1).stderr
    assert "Permission denied: user=ann" in said
    assert "gave up" not in said


def test_hdfs_fails_over(hdfs_place, caravan):
    cluster = hdfs_place.cluster
    dead, active, standby = free_port(), hdfs_place.proxy.port, cluster.ports[1 - cluster.active]
    url = f"webhdfs://{HOST}:{dead},{HOST}:{standby},{HOST}:{active}{hdfs_place.path}/x.csv"
    fault = hdfs_place.proxy.hang(b"op=CONCAT")
    copy = caravan.start("copy", "big.csv", url, *IN_PARTS)
    wait_until(lambda: fault.hits)
    cluster.fail_over()
    hdfs_place.proxy.cut_all()
    finish(copy)
    assert hdfs_place.read("x.csv") == BIG.encode()
    said = caravan("copy", hdfs_place / "x.csv", "-", *IMPATIENT, code=1).stderr
    assert "is on standby, and the URL names no other" in said


@pytest.fixture(scope="module")
def secure_cluster():
    with kerberos_realm(skew_seconds=2) as realm, hdfs_cluster(realm) as cluster:
        yield realm, cluster, realm.keytab("ann")


@pytest.fixture
def secure(secure_cluster, monkeypatch):
    """The realm, the cluster, a folder's URL, and the options that log in."""
    realm, cluster, keytab = secure_cluster
    for name, value in {**realm.env, "SSL_CERT_FILE": cluster.certificate, "no_proxy": "*"}.items():
        monkeypatch.setenv(name, str(value))
    hosts = ",".join(f"localhost:{port}" for port in cluster.ports)
    return realm, cluster, f"swebhdfs://{hosts}/tmp", ["--keytab", keytab, "--principal", "ann"]


def test_kerberos_with_a_keytab_or_the_users_tickets(secure, caravan, tmp_path):
    realm, cluster, url, login = secure
    caravan("copy", "big.csv", f"{url}/a.csv", *login, *IN_PARTS)
    assert not (realm.folder / "no-tickets").exists()
    cluster.fail_over()
    assert "run kinit" in caravan("copy", f"{url}/a.csv", "-", code=1).stderr
    realm.run("kinit", "-k", "-t", str(login[1]), "-c", str(tmp_path / "tickets"), "ann")
    assert caravan("copy", f"{url}/a.csv", "-", env={"KRB5CCNAME": "tickets"}).stdout == BIG


def test_wrong_keys_and_certificates_are_named(secure, caravan, monkeypatch):
    _, _, url, login = secure
    copy = ["copy", "rows.csv", f"{url}/b.csv"]
    assert "cannot log in as bob" in caravan(*copy, *login[:3], "bob", code=1).stderr
    assert "--principal" in caravan(*copy, *login[:2], code=2).stderr
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "SSL_CERT_FILE" in caravan(*copy, *login, code=1).stderr


def test_a_job_outlives_its_ticket(secure, caravan):
    realm, _, url, _ = secure
    login = ["--keytab", realm.keytab("brief", life="4 seconds"), "--principal", "brief"]
    copy = caravan.start("copy", "-", f"{url}/c.csv", *login, *IN_PARTS, stdin=subprocess.PIPE)
    copy.stdin.write(BIG)
    copy.stdin.flush()
    wait_until(lambda: realm.logins("brief"))
    time.sleep(6.5)  # The ticket's life, and the skew that the server allows.
    finish(copy)
    assert realm.logins("brief") >= 2
    assert caravan("copy", f"{url}/c.csv", "-", *login).stdout == BIG
