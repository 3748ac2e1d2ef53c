"""Runs libFuzzer on each target of src/fuzz in turn, or on some of them."""

import argparse
import re
import subprocess
import sys

from tools import CHECKOUT

BUILD = CHECKOUT / "build" / "fuzz"
CORPUS = BUILD / "corpus"
LIMITS = ["-max_len=4096", "-timeout=10", "-malloc_limit_mb=256"]


def fuzz(name: str, seconds: int) -> bool:
    """Prints what came of it, and returns whether nothing was found."""
    found = BUILD / f"{name}.found"
    found.unlink(missing_ok=True)
    command = ["fuzz", f"--target={name}", *LIMITS, "-print_funcs=0"]
    command += [f"-max_total_time={seconds}", f"-exact_artifact_path={found}", str(CORPUS / name)]
    result = subprocess.run(command, stderr=subprocess.PIPE, check=False)
    log = result.stderr.decode(errors="replace")
    progress = list(re.finditer(r"^#(\d+)\t\w+ +cov: (\d+).*\n", log, re.MULTILINE))
    runs, edges = map(int, progress[-1].groups()) if progress else (0, 0)
    print(f"{name:18}{runs:12,} runs{edges:8,} edges", flush=True)
    if result.returncode != 0:
        print(log[progress[-1].end() if progress else 0 :])
        print(f"To see it again: {BUILD}/bin/fuzz --target={name} {found}", flush=True)
    return result.returncode == 0


def main() -> int:
    subprocess.run(["fuzz", f"--sow={CORPUS}"], check=True)
    targets = sorted(folder.name for folder in CORPUS.iterdir())
    parser = argparse.ArgumentParser(prog="./run fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(targets))
    parser.add_argument("--seconds", type=int, default=60, metavar="N", help="for each; default 60")
    options = parser.parse_args()
    for name in set(options.names) - set(targets):
        parser.error(f"there is no target {name}; there are {', '.join(targets)}")
    passed = [fuzz(name, options.seconds) for name in options.names or targets]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
