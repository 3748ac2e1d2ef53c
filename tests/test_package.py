"""The tarball, run elsewhere with nothing of the environment; the recipe; generated docs."""

import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from tools import CHECKOUT, chart
from tools.spark_jar import version
from tools.tarball import make_tarball


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    make_tarball(Path(shutil.which("caravan")), folder / "caravan.tar.gz")
    with tarfile.open(folder / "caravan.tar.gz") as tarball:
        tarball.extractall(folder / "with space", filter="data")
    return folder / "with space"


def test_the_tarball_copies_and_backs_up_with_its_own_libraries(unpacked, db, other_db, tmp_path):
    def run(*arguments):
        command = [unpacked / "bin/caravan", *map(str, arguments)]
        result = subprocess.run(
            command, env={"LD_DEBUG": "files"}, cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr[-2000:]
        assert os.environ["CONDA_PREFIX"] not in result.stderr
        return result.stderr

    (tmp_path / "t.csv").write_text("id;name\n1;Zoë\n2;Bo\n")
    assert "libduckdb.so" in run("copy", "t.csv", db, "--into", "t")
    run("backup", db, "store")
    run("restore", "store", other_db)
    assert other_db.rows("SELECT name FROM t ORDER BY id") == [("Zoë",), ("Bo",)]


def test_no_library_looks_into_the_folder_that_it_was_built_in(unpacked):
    prefix = os.environ["CONDA_PREFIX"].encode()
    libraries = list((unpacked / "lib").rglob("*.so*"))
    assert libraries
    assert [path.name for path in libraries if prefix in path.read_bytes()] == []
    assert "libarrow 25" in (unpacked / "share/licenses/LIBRARIES.txt").read_text()


def test_the_tarball_asks_no_more_of_glibc_than_the_manual_says(unpacked):
    files = [unpacked / "bin/caravan", *(unpacked / "lib").rglob("*.so*")]
    symbols = subprocess.check_output(["x86_64-conda-linux-gnu-readelf", "-V", *files], text=True)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols))) <= 28


def test_the_conda_recipe_has_the_version_and_libraries_that_are_tested():
    def listed(text):
        return set(re.findall(r"^ +- (\S+)", text, re.MULTILINE))

    recipe = (CHECKOUT / "conda/recipe.yaml").read_text()
    needed = listed(recipe.split("\nrequirements:")[1].split("\ntests:")[0])
    tested = listed((CHECKOUT / "environment.yml").read_text().split("dependencies:")[1])
    assert needed == tested - {"ccache", "mold", "postgresql=17", "gtest", "gmock"}
    assert f"version: {version()}\n" in recipe


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("caravan ver", ["verify", "versions"]),
        ("caravan copy a.csv --max-r", ["--max-rejects", "--max-rate"]),
        ("caravan expire x --ke", ["--keep", "--keytab"]),
        ("caravan copy a", []),
        ("caravan segm", []),
    ],
)
def test_bash_completes_commands_and_options(line, offered):
    script = """source <(caravan completions bash)
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _caravan; echo "${COMPREPLY[@]}" """
    output = subprocess.check_output(["bash", "-c", script, "bash", *line.split()], text=True)
    assert sorted(output.split()) == sorted(offered)


def test_the_reference_of_commands_is_up_to_date(caravan):
    page = Path(__file__).parent.parent / "docs" / "commands.md"
    assert caravan("reference").stdout == page.read_text(), "run: caravan reference > " + page.name


def test_the_chart_shows_the_figures_of_the_readme():
    drawn = (CHECKOUT / "docs" / "speed.svg").read_text()
    assert chart.draw() == drawn, "run: python -m tools.chart > docs/speed.svg"
