"""Places on a disk, a real S3 server and a real HDFS, with the environment that caravan needs.

Test modules import the fixtures that they use. The servers start on first use, and are shared by
all modules until the process ends.
"""

import atexit
import functools
import http.client
import json
import os
import uuid
from contextlib import ExitStack
from urllib.parse import quote, urlsplit

import boto3
import pytest
from botocore.config import Config

from harness.hdfs import hdfs_cluster
from harness.minio import minio_server
from harness.postgres import HOST
from harness.proxy import proxy_to

HDFS_USER = "etl"

_servers = ExitStack()
atexit.register(_servers.close)


@functools.cache
def shared_minio():
    return _servers.enter_context(minio_server())


@functools.cache
def shared_hdfs():
    return _servers.enter_context(hdfs_cluster())


class Place:
    """A folder that does not exist yet. `str(place)` and `place / "name"` are for caravan.

    `files()`, `read()`, `write()` and `remove()` go to the storage directly. Caravan goes through
    `proxy`, and the bytes of files through `data_proxy`; a disk has neither.
    """

    proxy = data_proxy = None

    def __str__(self):
        return self.url

    def __truediv__(self, name):
        return f"{self.url}/{name}"

    def unfinished(self):
        """Whatever has been uploaded and was neither published nor removed."""
        return [name for name in self.files() if ".caravan-" in name or "_unfinished/" in name]


class DiskPlace(Place):
    kind = "disk"

    def __init__(self, folder):
        self.folder = folder
        self.url = str(folder)

    def files(self):
        """The sorted relative names of all files, hidden ones too."""
        paths = [path for path in self.folder.rglob("*") if path.is_file()]
        return sorted(str(path.relative_to(self.folder)) for path in paths)

    def read(self, name):
        return (self.folder / name).read_bytes()

    def write(self, name, data):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(data)

    def remove(self, name):
        (self.folder / name).unlink()


class S3Place(Place):
    kind = "s3"

    def __init__(self, server, proxy):
        self.bucket, self.prefix = f"b-{uuid.uuid4().hex[:12]}", "place/"
        self.url = f"s3://{self.bucket}/place"
        self.proxy = self.data_proxy = proxy
        self.client = boto3.client(
            "s3",
            endpoint_url=f"{'https' if server.certificate else 'http'}://{HOST}:{server.port}",
            verify=server.certificate and str(server.certificate),
            aws_access_key_id=server.key,
            aws_secret_access_key=server.secret,
            region_name=server.region,
            config=Config(request_checksum_calculation="when_required"),
        )
        self.client.create_bucket(Bucket=self.bucket)

    def files(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
        return sorted(key.removeprefix(self.prefix) for key in keys)

    def read(self, name):
        return self.client.get_object(Bucket=self.bucket, Key=self.prefix + name)["Body"].read()

    def write(self, name, data):
        self.client.put_object(Bucket=self.bucket, Key=self.prefix + name, Body=data)

    def remove(self, name):
        self.client.delete_object(Bucket=self.bucket, Key=self.prefix + name)

    def unfinished(self):
        uploads = self.client.list_multipart_uploads(Bucket=self.bucket).get("Uploads", [])
        return super().unfinished() + [upload["Key"] for upload in uploads]


class HdfsPlace(Place):
    kind = "hdfs"

    def __init__(self, cluster, proxy):
        self.cluster, self.proxy, self.data_proxy = cluster, proxy, cluster.data_proxy
        self.path = f"/tmp/{uuid.uuid4().hex[:12]}/place"
        self.url = f"webhdfs://{HOST}:{proxy.port}{self.path}"

    def ask(self, method, name, query, body=None):
        """The status and body of a WebHDFS request about a file."""
        port, path = self.cluster.ports[self.cluster.active], quote(f"{self.path}/{name}")
        url = urlsplit(f"//{HOST}:{port}/webhdfs/v1{path}?user.name={HDFS_USER}&{query}")
        for sent in (None, body):
            connection = http.client.HTTPConnection(HOST, url.port, timeout=60)
            connection.request(method, f"{url.path}?{url.query}", sent)
            reply = connection.getresponse()
            data = reply.read()
            connection.close()
            if reply.status != 307:
                break
            url = urlsplit(reply.headers["Location"])
        assert reply.status < 300 or reply.status == 404, data
        return reply.status, data

    def files(self, folder=""):
        status, data = self.ask("GET", folder, "op=LISTSTATUS")
        names = []
        for entry in json.loads(data)["FileStatuses"]["FileStatus"] if status == 200 else []:
            name = folder + entry["pathSuffix"]
            names += self.files(name + "/") if entry["type"] == "DIRECTORY" else [name]
        return sorted(names)

    def read(self, name):
        status, data = self.ask("GET", name, "op=OPEN")
        assert status == 200, data
        return data

    def write(self, name, data):
        self.ask("PUT", name, "op=CREATE&overwrite=true", data)

    def remove(self, name):
        self.ask("DELETE", name, "op=DELETE")


def _open_s3(stack, monkeypatch):
    server = shared_minio()
    proxy = stack.enter_context(proxy_to(server.port))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ENDPOINT_URL": f"http://{HOST}:{proxy.port}",
        "AWS_ACCESS_KEY_ID": server.key,
        "AWS_SECRET_ACCESS_KEY": server.secret,
        "AWS_REGION": server.region,
    }.items():
        monkeypatch.setenv(name, value)
    return S3Place(server, proxy)


def _open_hdfs(stack, monkeypatch):
    cluster = shared_hdfs()
    stack.callback(cluster.data_proxy.heal)
    monkeypatch.setenv("HADOOP_USER_NAME", HDFS_USER)
    return HdfsPlace(cluster, stack.enter_context(proxy_to(cluster.ports[cluster.active])))


def _place(kind, monkeypatch, tmp_path):
    with ExitStack() as stack:
        if kind == "disk":
            yield DiskPlace(tmp_path / "place")
        else:
            monkeypatch.setenv("no_proxy", "*")
            yield (_open_s3 if kind == "s3" else _open_hdfs)(stack, monkeypatch)


@pytest.fixture
def s3_place(monkeypatch, tmp_path):
    yield from _place("s3", monkeypatch, tmp_path)


@pytest.fixture
def hdfs_place(monkeypatch, tmp_path):
    yield from _place("hdfs", monkeypatch, tmp_path)


@pytest.fixture(params=["s3", "hdfs"])
def remote_place(request, monkeypatch, tmp_path):
    yield from _place(request.param, monkeypatch, tmp_path)


@pytest.fixture(params=["disk", "s3", "hdfs"])
def any_place(request, monkeypatch, tmp_path):
    yield from _place(request.param, monkeypatch, tmp_path)
