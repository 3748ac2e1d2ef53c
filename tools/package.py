"""Puts the packages into dist/, and lists them."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools import CHECKOUT
from tools.spark_jar import version
from tools.tarball import make_tarball

DIST = CHECKOUT / "dist"


def tarball() -> Path:
    path = DIST / f"caravan-{version()}-linux-x86_64.tar.gz"
    make_tarball(CHECKOUT / "build/release/bin/caravan", path)
    return path


def jar() -> Path:
    path = DIST / f"caravan-spark-{version()}.jar"
    shutil.copy(os.environ["CARAVAN_SPARK_JAR"], path)
    return path


def conda() -> Path:
    """Builds afresh, against the libraries that the package asks for. dist/ becomes a channel."""
    with tempfile.TemporaryDirectory() as folder:
        recipe = ["--recipe", str(CHECKOUT / "conda"), "--channel", "conda-forge"]
        command = ["rattler-build", "build", *recipe, "--output-dir", folder]
        subprocess.run(command, stdout=sys.stderr, check=True)
        for platform in ("linux-64", "noarch"):
            shutil.rmtree(DIST / platform, ignore_errors=True)
            shutil.copytree(Path(folder) / platform, DIST / platform)
    return next(DIST.glob("linux-64/caravan-*.conda"))


def main() -> None:
    makers = {maker.__name__: maker for maker in (tarball, jar, conda)}
    parser = argparse.ArgumentParser(prog="./run package", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=makers, default=makers)
    DIST.mkdir(exist_ok=True)
    for name in parser.parse_args().only:
        print(makers[name](), flush=True)


if __name__ == "__main__":
    main()
