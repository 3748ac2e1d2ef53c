"""Builds the Spark connector's jar: python -m tools.spark_jar JAR"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.maven import classpath
from tools import CHECKOUT

SOURCES = CHECKOUT / "spark" / "src" / "main"
# The oldest that the jar serves. It runs on Spark 4 and Scala 2.13 as it is.
OLDEST_SPARK = "org.apache.spark:spark-sql_2.12:3.5.7"
QUICK_START = "-J-XX:TieredStopAtLevel=1"


def version() -> str:
    text = (CHECKOUT / "CMakeLists.txt").read_text()
    return str(re.findall(r"project\(caravan VERSION (\S+)", text)[0])


def compile_java(classes: Path, *options: str) -> bool:
    """Newer JDKs warn of Java 8 as a target, and some jars name others that are not there."""
    command = ["javac", QUICK_START, "--release", "8", "-proc:none", "-encoding", "UTF-8", *options]
    command += ["-Xlint:-options,-path", "-cp", classpath([OLDEST_SPARK]), "-d", str(classes)]
    return subprocess.call([*command, *sorted(SOURCES.rglob("*.java"))]) == 0


def build(jar: Path) -> None:
    jar.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=jar.parent) as folder:
        classes, draft = Path(folder) / "classes", Path(folder) / jar.name
        if not compile_java(classes):
            sys.exit("the Spark connector did not compile")
        (classes / "caravan" / "spark" / "version").write_text(version() + "\n")
        contents = ["-C", str(classes), ".", "-C", str(SOURCES / "resources"), "."]
        subprocess.run(["jar", QUICK_START, "--create", "--file", draft, *contents], check=True)
        draft.rename(jar)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
