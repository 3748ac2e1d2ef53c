"""A throw-away S3 server."""

import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path

from harness.certificates import self_signed
from harness.daemon import daemon
from harness.postgres import HOST, free_port


@dataclass(frozen=True)
class Minio:
    port: int
    certificate: Path | None  # If it speaks TLS.
    key: str = "caravan"
    secret: str = "only-for-tests"
    region: str = "eu-north-1"

    def is_ready(self) -> bool:
        connection = HTTPConnection(HOST, self.port, timeout=10)
        if self.certificate:
            trust = ssl.create_default_context(cafile=self.certificate)
            connection = HTTPSConnection(HOST, self.port, timeout=10, context=trust)
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()


@contextmanager
def minio_server(tls: bool = False) -> Iterator[Minio]:
    with tempfile.TemporaryDirectory(prefix="caravan-") as name:
        folder = Path(name)
        server = Minio(free_port(), folder / "public.crt" if tls else None)
        if server.certificate:
            self_signed(server.certificate, folder / "private.key", HOST)
        settings = {
            "MINIO_ROOT_USER": server.key,
            "MINIO_ROOT_PASSWORD": server.secret,
            "MINIO_SITE_REGION": server.region,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",  # It would ask its makers for a newer release.
        }
        options = ["--quiet", f"--address={HOST}:{server.port}", f"--certs-dir={folder}"]
        command = ["minio", "server", *options, f"{folder}/data"]
        with daemon(command, folder / "log", server.is_ready, settings):
            yield server
