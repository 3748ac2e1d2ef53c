"""Packs the program and its libraries into a tarball that runs wherever it is unpacked."""

import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from tools import CHECKOUT

# Loaded by name, so the linker does not know of them.
PLUGINS = ["lib/libduckdb.so", "lib/sasl2/libgssapiv2.so"]
AUTHORITIES = "ssl/cacert.pem"
# Where the libraries look for optional settings. The builder's folder could be anybody's on
# another host.
NEUTRAL_PREFIX = b"/opt/caravan"


def needed_files(program: Path, prefix: Path) -> list[Path]:
    """What the program takes from the environment, relative to it."""
    listing = subprocess.check_output(["ldd", program, *(prefix / name for name in PLUGINS)])
    found = (Path(os.path.normpath(path)) for path in re.findall(r"=> (/.*) \(", listing.decode()))
    libraries = {path.relative_to(prefix) for path in found if path.is_relative_to(prefix)}
    return sorted({*libraries, *map(Path, [*PLUGINS, AUTHORITIES])})


def without_prefix(library: bytes, prefix: Path) -> bytes:
    """Each C string keeps its length, so that no address changes."""
    old = bytes(prefix)
    return re.sub(
        re.escape(old) + rb"[^\0]*",
        lambda text: text[0].replace(old, NEUTRAL_PREFIX).ljust(len(text[0]), b"\0"),
        library,
    )


def copy_licences(files: list[Path], prefix: Path, folder: Path) -> None:
    names = {str(path) for path in files}
    lines = []
    for record in sorted((prefix / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if names.isdisjoint(package["files"]):
            continue
        lines.append(f"{package['name']} {package['version']}: {package['license']}\n")
        texts = Path(package["extracted_package_dir"]) / "info" / "licenses"
        if texts.is_dir():
            shutil.copytree(texts, folder / package["name"])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "LIBRARIES.txt").write_text("".join(lines))
    shutil.copy(CHECKOUT / "LICENSE", folder)


def lay_out(program: Path, prefix: Path, top: Path) -> None:
    files = needed_files(program, prefix)
    for name in files:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(without_prefix((prefix / name).read_bytes(), prefix))
    (top / "bin").mkdir()
    packed = shutil.copy(program, top / "bin")
    # Unlike a RUNPATH, an RPATH wins over the LD_LIBRARY_PATH that greenplum_path.sh sets.
    subprocess.run(
        ["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", packed], check=True
    )
    copy_licences(files, prefix, top / "share" / "licenses")


def as_anyones(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    mode = 0o755 if entry.isdir() or entry.name.startswith("bin/") else 0o644
    return entry.replace(uid=0, gid=0, uname="", gname="", mode=mode, deep=False)


def make_tarball(program: Path, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        lay_out(program, Path(os.environ["CONDA_PREFIX"]), Path(folder))
        with tarfile.open(path, "w:gz", compresslevel=3) as tarball:
            for part in sorted(Path(folder).iterdir()):
                tarball.add(part, part.name, filter=as_anyones)
