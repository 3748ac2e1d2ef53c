"""The linters of the Spark connector's Java, which come from Maven."""

import subprocess
import tempfile
from pathlib import Path

from harness.maven import classpath
from tools import CHECKOUT
from tools.spark_jar import compile_java

FORMATTER = "com.google.googlejavaformat:google-java-format:1.28.0"
CHECKSTYLE = "com.puppycrawl.tools:checkstyle:10.26.1"
COMPILER_PARTS = ["api", "code", "file", "parser", "tree", "util"]


def run(artifact: str, *arguments: str | Path) -> bool:
    command = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", classpath([artifact])]
    return subprocess.call([*command, *arguments]) == 0


def check_format(files: list[Path], fix: bool) -> bool:
    exports = [
        f"--add-exports=jdk.compiler/com.sun.tools.javac.{p}=ALL-UNNAMED" for p in COMPILER_PARTS
    ]
    options = ["--replace"] if fix else ["--dry-run", "--set-exit-if-changed"]
    return run(FORMATTER, *exports, "com.google.googlejavaformat.java.Main", *options, *files)


def check_style(files: list[Path]) -> bool:
    rules = CHECKOUT / "spark" / "checkstyle.xml"
    return run(CHECKSTYLE, "com.puppycrawl.tools.checkstyle.Main", "-c", rules, *files)


def check_warnings(_files: list[Path]) -> bool:
    with tempfile.TemporaryDirectory() as classes:
        return compile_java(Path(classes), "-Xlint:all", "-Werror")
