"""Makes a package of the `caravan` that is first on PATH, and prints its path."""

import argparse
import shutil
import subprocess
from pathlib import Path

from tools.tarball import make_tarball


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.package", description=__doc__)
    parser.add_argument("kind", choices=["tarball"])
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    program = Path(shutil.which("caravan") or parser.error("caravan is not on PATH"))
    version = subprocess.check_output([program, "--version"], text=True).split()[1]
    options.folder.mkdir(parents=True, exist_ok=True)
    path = options.folder / f"caravan-{version}-linux-x86_64.tar.gz"
    make_tarball(program, path)
    print(path)


if __name__ == "__main__":
    main()
