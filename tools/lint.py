"""Checks the format and the code of C++, Python, Java, JavaScript and shell files."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tools import CHECKOUT, clang_tidy, java

Check = Callable[[list[Path]], bool]
WEB = CHECKOUT / "src" / "service" / "web"


def project_files(paths: list[Path]) -> list[Path]:
    """The files at or under `paths` that git tracks or would track."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    names = subprocess.check_output([*command, *paths], cwd=CHECKOUT, text=True).split("\0")
    return sorted({CHECKOUT / name for name in names if (CHECKOUT / name).is_file()})


def is_shell(path: Path) -> bool:
    return path.suffix == ".sh" or path.name == "run"


def tool(*command: str) -> Check:
    def check(files: list[Path]) -> bool:
        names = [str(path.relative_to(CHECKOUT)) for path in files]
        return subprocess.call([*command, *names], cwd=CHECKOUT) == 0

    return check


def check_page_types(_files: list[Path]) -> bool:
    # Its launcher looks for it under CONDA_PREFIX, which ./run points at the build environment.
    environment = {**os.environ, "CONDA_PREFIX": sys.prefix}
    return subprocess.call(["tsc", "--project", WEB], cwd=CHECKOUT, env=environment) == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run lint", description=__doc__)
    parser.add_argument("--fix", action="store_true", help="format, and apply ruff's safe fixes")
    parser.add_argument("paths", nargs="*", type=Path, metavar="FILE", help="default: every file")
    options = parser.parse_args()
    for path in options.paths:
        if not path.exists() or not path.resolve().is_relative_to(CHECKOUT):
            parser.error(f"{path} is not a file or folder of this checkout")

    files = project_files([path.resolve() for path in options.paths])
    cpp = [path for path in files if path.suffix in (".cc", ".h")]
    python = [path for path in files if path.suffix == ".py"]
    typed = [path for path in python if not path.is_relative_to(CHECKOUT / "tests")]
    web = [path for path in files if path.is_relative_to(WEB) or path.name == "openapi.json"]
    web = [path for path in web if path.suffix in (".js", ".css", ".html", ".json")]
    connector = [path for path in files if path.is_relative_to(CHECKOUT / "spark")]
    connector = [path for path in connector if path.suffix == ".java"]
    fix = options.fix
    checks: list[tuple[str, Check, list[Path]]] = [
        ("clang-format", tool("clang-format", "--Werror", "-i" if fix else "--dry-run"), cpp),
        ("ruff format", tool("ruff", "format", "--quiet", *([] if fix else ["--diff"])), python),
        ("ruff check", tool("ruff", "check", "--quiet", "--fix" if fix else "--no-fix"), python),
        ("mypy", tool("mypy", "--no-error-summary"), typed),
        ("shellcheck", tool("shellcheck", "--external-sources"), list(filter(is_shell, files))),
        ("biome", tool("biome", "check", "--error-on-warnings", *["--write"] * fix), web),
        ("tsc", check_page_types, [path for path in web if path.suffix == ".js"]),
        ("google-java-format", lambda paths: java.check_format(paths, fix), connector),
        ("checkstyle", java.check_style, connector),
        ("javac", java.check_warnings, connector),
        ("clang-tidy", clang_tidy.check, cpp),
    ]
    failed = []
    for name, check, its_files in checks:
        if its_files:
            print(f"{name}: {len(its_files)} files", flush=True)
            if not check(its_files):
                failed.append(name)
    print(f"lint failed: {', '.join(failed)}" if failed else "lint is clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
