"""Class paths for the servers that run on Java, fetched by Maven once and then cached."""

import fcntl
import hashlib
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"


def classpath(coordinates: Sequence[str]) -> str:
    """For `java -cp`: each `group:artifact:version[:classifier]`, and all it needs to run."""
    dependencies = []
    for coordinate in coordinates:
        tags = zip(
            ("groupId", "artifactId", "version", "classifier"), coordinate.split(":"), strict=False
        )
        fields = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
        dependencies.append(f"<dependency>{fields}</dependency>")
    return pom_classpath(
        "<project><modelVersion>4.0.0</modelVersion>"
        "<groupId>caravan</groupId><artifactId>harness</artifactId><version>1</version>"
        f"<dependencies>{''.join(dependencies)}</dependencies></project>"
    )


def pom_classpath(pom: str) -> str:
    """The same for the text of a pom, which can also hold exclusions."""
    if "CARAVAN_CACHE" not in os.environ:
        raise RuntimeError("CARAVAN_CACHE is not set; start this through ./run")
    cache = Path(os.environ["CARAVAN_CACHE"]) / "maven"
    project = cache / hashlib.sha256(pom.encode()).hexdigest()[:12]
    project.mkdir(parents=True, exist_ok=True)
    result = project / "classpath"
    with (project / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not result.exists() or not all(
            Path(jar).exists() for jar in result.read_text().split(os.pathsep)
        ):
            (project / "pom.xml").write_text(pom)
            _resolve(project, cache / "repository").rename(result)
    return result.read_text()


def _resolve(project: Path, repository: Path) -> Path:
    draft = project / "classpath.draft"
    options = [f"-Dmaven.repo.local={repository}", f"-Dmdep.outputFile={draft}"]
    java = [os.environ.get("MAVEN_OPTS", ""), "-XX:TieredStopAtLevel=1", *_trust(project)]
    run = subprocess.run(
        ["mvn", "-B", "-q", "-DincludeScope=runtime", *options, f"{PLUGIN}:build-classpath"],
        cwd=project,
        env={**os.environ, "MAVEN_OPTS": " ".join(java)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if run.returncode != 0:
        raise RuntimeError(f"Maven failed in {project}:\n{run.stdout}{run.stderr}")
    return draft


def _trust(project: Path) -> list[str]:
    """Java ignores SSL_CERT_FILE, which names the authorities of a company's proxy or mirror."""
    if "SSL_CERT_FILE" not in os.environ:
        return []
    bundle, store = os.environ["SSL_CERT_FILE"], project / "authorities.p12"
    export = ["openssl", "pkcs12", "-export", "-nokeys", "-jdktrust", "anyExtendedKeyUsage"]
    subprocess.run([*export, "-in", bundle, "-out", store, "-passout", "pass:public"], check=True)
    return [f"-Djavax.net.ssl.trustStore={store}", "-Djavax.net.ssl.trustStorePassword=public"]
