"""clang-tidy, skipping each translation unit that has passed before with the same inputs."""

import hashlib
import json
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import CHECKOUT

BUILD = CHECKOUT / "build" / "release"


def compile_commands() -> dict[Path, list[str]]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    return {Path(entry["file"]): shlex.split(entry["command"]) for entry in entries}


def project_inputs(command: list[str]) -> list[Path] | None:
    """The source and the project's headers that it includes, or None if one is missing."""
    output = command.index("-o")
    scan = [*command[:output], *command[output + 2 :], "-MM"]
    result = subprocess.run(scan, cwd=BUILD, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        return None
    _target, *names = shlex.split(result.stdout.replace("\\\n", " "))
    return [(BUILD / name).resolve() for name in names]


def fingerprint(words: list[str], inputs: list[Path]) -> str:
    """The same in every checkout. The words name the environment, and so the system's headers."""
    configs = {folder / ".clang-tidy" for path in inputs for folder in path.parents}
    files = inputs + sorted(
        path for path in configs if path.is_relative_to(CHECKOUT) and path.exists()
    )
    names = [word.replace(str(CHECKOUT), "") for word in [*words, *map(str, files)]]
    contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]
    return hashlib.sha256(json.dumps([names, contents]).encode()).hexdigest()


def check(files: list[Path]) -> bool:
    """Checks the sources among `files`, and those that include a header among them."""
    commands = compile_commands()
    passed = Path(os.environ["CARAVAN_CACHE"]) / "clang-tidy"
    passed.mkdir(exist_ok=True)
    version = subprocess.check_output(["clang-tidy", "--version"], text=True)
    sysroot = Path(os.environ["CONDA_PREFIX"]) / "x86_64-conda-linux-gnu" / "sysroot"
    # Compiler warnings are the build's to report, and clang's differ from GCC's.
    tidy = ["clang-tidy", "--quiet", f"-p={BUILD}", f"--extra-arg=--sysroot={sysroot}"]
    tidy += ["--extra-arg=-w"]
    wanted = set(files)

    def check_source(source: Path) -> bool:
        if source not in commands:
            print(f"{source}: error: no CMake target builds this file", flush=True)
            return False
        stamp = None
        if inputs := project_inputs(commands[source]):
            stamp = passed / fingerprint([version, *tidy, *commands[source]], inputs)
            if stamp.exists() or wanted.isdisjoint(inputs):
                return True
        result = subprocess.run([*tidy, source], capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
        elif stamp:
            stamp.touch()
        return result.returncode == 0

    sources = {path for path in files if path.suffix != ".h"}
    if sources != wanted:
        sources |= {path for path in commands if not path.is_relative_to(BUILD)}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(check_source, sorted(sources))))
