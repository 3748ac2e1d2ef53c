"""Fixtures for the end-to-end tests: real servers, and the binary that is first on PATH."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness.postgres import environment_bin, postgres_server

# Otherwise the AWS SDK looks for credentials and a region on the network.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# A closed port, so that a test that forgets its S3 fixture cannot reach the real one.
os.environ["AWS_ENDPOINT_URL"] = "http://127.0.0.1:9"

CHECKOUT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def postgres():
    """The PostgreSQL 17 of the environment."""
    with postgres_server(environment_bin()) as server:
        yield server


@pytest.fixture(scope="session")
def postgres15():
    bin_folder = Path(os.environ.get("CARAVAN_PG15_BIN", "/usr/lib/postgresql/15/bin"))
    if not (bin_folder / "postgres").exists():
        pytest.skip("PostgreSQL 15 is not installed; name its bin folder in CARAVAN_PG15_BIN")
    with postgres_server(bin_folder) as server:
        yield server


@pytest.fixture
def db(postgres):
    """An empty database on PostgreSQL 17."""
    with postgres.fresh_database() as database:
        yield database


@pytest.fixture
def other_db(postgres):
    """A second one."""
    with postgres.fresh_database() as database:
        yield database


@pytest.fixture(params=["postgres", "postgres15"], ids=["pg17", "pg15"])
def any_db(request):
    """An empty database; the test runs once for each version of PostgreSQL."""
    with request.getfixturevalue(request.param).fresh_database() as database:
        yield database


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public test files, which are kept outside the project."""
    folder = Path(os.environ.get("CARAVAN_SHARED_DATA", CHECKOUT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no public test files; name their folder in CARAVAN_SHARED_DATA")
    return folder.resolve()


class Caravan:
    """Runs the binary in one folder. Arguments may be strings, numbers, paths or databases."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def __call__(self, *arguments, code=0, input="", text=True, **options):
        """Runs to the end and asserts the exit code. With text=False, the streams are bytes."""
        process = self.start(*arguments, stdin=subprocess.PIPE, text=text, **options)
        stdout, stderr = process.communicate(input or None, timeout=300)
        assert process.returncode == code, (
            f"{' '.join(process.args)}\nexited with {process.returncode}, not {code}:\n{stderr}"
        )
        return subprocess.CompletedProcess(process.args, code, stdout, stderr)

    def json(self, *arguments, **options):
        """Runs with --json and returns the document."""
        return json.loads(self(*arguments, "--json", **options).stdout)

    def start(self, *arguments, env=None, **options):
        """Returns a Popen that is killed after the test. `env` adds to the environment."""
        defaults = {
            "cwd": self.folder,
            "env": {**os.environ, **(env or {})},
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
        }
        process = subprocess.Popen(["caravan", *map(str, arguments)], **defaults | options)
        self.started.append(process)
        return process


@pytest.fixture
def caravan(tmp_path):
    runner = Caravan(tmp_path)
    yield runner
    for process in runner.started:
        with process:
            process.kill()
