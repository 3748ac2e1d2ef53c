"""A throw-away HDFS with two NameNodes, open or with Kerberos and TLS."""

import getpass
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from harness.certificates import self_signed
from harness.daemon import daemon
from harness.kerberos import REALM, Realm
from harness.maven import classpath
from harness.postgres import HOST, free_port, wait_until
from harness.proxy import Proxy, proxy_to

ARTIFACTS = [f"org.apache.hadoop:hadoop-{name}:3.4.2" for name in ("common", "hdfs", "hdfs-client")]
# The DataNode gives this as its address, so that a proxy there sees the files' bytes.
DATA_HOST = "127.0.0.2"
PASSWORD = "only-for-tests"

Settings = Mapping[str, object]


@dataclass
class Hdfs:
    """Anyone may write in /tmp."""

    folder: Path
    ports: list[int]  # The NameNodes', for WebHDFS.
    data_proxy: Proxy
    process: subprocess.Popen[bytes]
    active: int = 0

    @property
    def certificate(self) -> Path:
        return self.folder / "certificate.pem"

    @property
    def rpc_address(self) -> str:
        """The active NameNode's."""
        name = f"dfs.namenode.rpc-address.test.n{self.active}"
        settings = ElementTree.parse(self.folder / "hdfs-site.xml")
        return settings.findtext(f"property[name='{name}']/value", "")

    def fail_over(self) -> None:
        """Makes the other NameNode the active one."""
        done = self.folder / "done"
        before = done.stat().st_size
        self.active = 1 - self.active
        assert self.process.stdin
        self.process.stdin.write(b"%d\n" % self.active)
        self.process.stdin.flush()
        wait_until(lambda: done.stat().st_size > before, "the failover")


def _write_settings(path: Path, settings: Settings) -> None:
    entries = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>\n"
        for name, value in settings.items()
    )
    path.write_text(f"<configuration>\n{entries}</configuration>\n")


def _layout(folder: Path, ports: list[int], data_port: int, scheme: str) -> Settings:
    settings: dict[str, object] = {
        "fs.defaultFS": "hdfs://test",
        "hadoop.tmp.dir": folder,
        "hadoop.security.group.mapping": "org.apache.hadoop.security.NullGroupsMapping",
        "hadoop.http.staticuser.user": getpass.getuser(),
        "dfs.nameservices": "test",
        "dfs.ha.namenodes.test": "n0,n1",
        "dfs.client.failover.proxy.provider.test": (
            "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        ),
        "dfs.client.failover.sleep.base.millis": 20,
        "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 10,
        "dfs.namenode.shared.edits.dir": (folder / "edits").as_uri(),
        "dfs.namenode.edits.noeditlogchannelflush": "true",
        "dfs.namenode.safemode.extension": 0,
        "dfs.namenode.redundancy.considerLoad": "false",
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
        "dfs.replication": 1,
        "dfs.blocksize": 8 << 20,
        "dfs.heartbeat.interval": 1,
        "dfs.ls.limit": 20,  # So that small folders take several pages too.
        "dfs.datanode.hostname": DATA_HOST,
        "dfs.datanode.address": f"{HOST}:0",
        "dfs.datanode.ipc.address": f"{HOST}:0",
        "dfs.datanode.http.address": f"{HOST}:0",
        f"dfs.datanode.{scheme}.address": f"{HOST}:{data_port}",
    }
    for node, port in enumerate(ports):
        settings[f"dfs.namenode.rpc-address.test.n{node}"] = f"{HOST}:{free_port()}"
        settings[f"dfs.namenode.http-address.test.n{node}"] = f"{HOST}:0"
        settings[f"dfs.namenode.{scheme}-address.test.n{node}"] = f"{HOST}:{port}"
    return settings


def _secure(folder: Path, realm: Realm) -> Settings:
    certificate, key, store = (folder / name for name in ("certificate.pem", "key.pem", "keys.p12"))
    self_signed(certificate, key, DATA_HOST)
    export = ["openssl", "pkcs12", "-export", "-passout", f"pass:{PASSWORD}"]
    subprocess.run([*export, "-in", certificate, "-inkey", key, "-out", store], check=True)
    keys = {"location": store, "type": "pkcs12", "password": PASSWORD, "keypassword": PASSWORD}
    _write_settings(
        folder / "ssl-server.xml", {f"ssl.server.keystore.{name}": keys[name] for name in keys}
    )
    keytab = realm.keytab("hdfs/localhost", "HTTP/localhost")
    (folder / "secret").write_text(PASSWORD)
    return {
        "hadoop.security.authentication": "kerberos",
        "hadoop.http.authentication.type": "kerberos",
        "hadoop.http.authentication.kerberos.principal": f"HTTP/localhost@{REALM}",
        "hadoop.http.authentication.kerberos.keytab": keytab,
        "hadoop.http.authentication.signature.secret.file": folder / "secret",
        "hadoop.http.authentication.token.validity": 2,  # Seconds, so that tickets matter.
        "dfs.web.authentication.kerberos.principal": f"HTTP/localhost@{REALM}",
        "dfs.web.authentication.kerberos.keytab": keytab,
        "dfs.namenode.kerberos.principal": f"hdfs/localhost@{REALM}",
        "dfs.namenode.keytab.file": keytab,
        "dfs.datanode.kerberos.principal": f"hdfs/localhost@{REALM}",
        "dfs.datanode.keytab.file": keytab,
        "dfs.block.access.token.enable": "true",
        "dfs.data.transfer.protection": "authentication",
        "dfs.http.policy": "HTTPS_ONLY",
    }


@contextmanager
def hdfs_cluster(realm: Realm | None = None) -> Iterator[Hdfs]:
    """With a realm it takes only Kerberos over TLS, under the name localhost."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="caravan-")))
        ports, data_port = [free_port(), free_port()], free_port()
        settings = _layout(folder, ports, data_port, "https" if realm else "http")
        if realm:
            settings = {**settings, **_secure(folder, realm)}
        for name in ("core-site.xml", "hdfs-site.xml"):
            _write_settings(folder / name, settings)
        for name in ("hdfs", "datanode", "static"):  # The web pages come in no artifact.
            (folder / "webapps" / name).mkdir(parents=True)
        (folder / "log4j.properties").write_text(
            "log4j.rootLogger=WARN,out\n"
            "log4j.appender.out=org.apache.log4j.ConsoleAppender\n"
            "log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n"
        )
        java = ["java", "-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        java += ["--add-opens=java.base/java.lang=ALL-UNNAMED"]
        java += [f"-Djava.security.krb5.conf={realm.config}"] if realm else []
        java += ["-cp", f"{folder}{os.pathsep}{classpath(ARTIFACTS)}"]
        proxy = stack.enter_context(proxy_to(data_port, (DATA_HOST, data_port)))
        command = [*java, str(Path(__file__).with_name("Hdfs.java"))]
        process = stack.enter_context(daemon(command, folder / "log", (folder / "done").exists))
        yield Hdfs(folder, ports, proxy, process)
