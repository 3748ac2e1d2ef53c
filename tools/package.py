"""Puts the packages of the release build into a folder, and lists them."""

import os
import shutil
import sys
from pathlib import Path

from tools import CHECKOUT
from tools.spark_jar import version
from tools.tarball import make_tarball


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tarball = folder / f"caravan-{version()}-linux-x86_64.tar.gz"
    make_tarball(CHECKOUT / "build/release/bin/caravan", tarball)
    print(tarball)
    print(shutil.copy(os.environ["CARAVAN_SPARK_JAR"], folder / f"caravan-spark-{version()}.jar"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
