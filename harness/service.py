"""A running `caravan serve`, and a client of its API."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.parse
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.postgres import wait_until

TOKEN = "the-operators-token"


def configuration(places: Mapping[str, object], rest: str = "", serve: str = "") -> str:
    """A file that listens on any free port. `serve` goes under [serve], and `rest` at the end."""
    lines = "".join(f"{name} = {json.dumps(str(place))}\n" for name, place in places.items())
    return (
        '[serve]\nlisten = "127.0.0.1:0"\nstate = "caravan.db"\ntoken_env = "CARAVAN_TOKEN"\n'
        f"{serve}\n[places]\n{lines}{rest}\n"
    )


def mirror(targets: Sequence[str], more: str = "") -> str:
    """Mirrors the place `etl` through the place `store`."""
    return f'[[mirror]]\nsource = "etl"\nstore = "store"\ntargets = {json.dumps(targets)}\n{more}\n'


class Service:
    """Runs in `folder`, from the caravan.toml there. Each thread has a connection of its own."""

    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.env = {**os.environ, "CARAVAN_TOKEN": TOKEN, **(env or {})}
        self.url = ""
        self.process: subprocess.Popen[bytes] | None = None
        self._log = folder / "serve.log"
        self._connections: dict[int, http.client.HTTPConnection] = {}

    def write(self, text: str) -> None:
        (self.folder / "caravan.toml").write_text(text)

    def start(self) -> None:
        with self._log.open("ab") as log:
            before = len(self.log("listening"))
            process = self.process = subprocess.Popen(
                ["caravan", "serve", "caravan.toml"],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stderr=log,
            )
        wait_until(lambda: process.poll() is not None or self.log("listening")[before:], "serve")
        if process.poll() is not None:
            raise RuntimeError(f"caravan serve did not start:\n{self._log.read_text()}")
        self.url = self.log("listening")[-1]["url"]

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        """Returns its exit code."""
        while self._connections:
            self._connections.popitem()[1].close()
        assert self.process is not None
        self.process.send_signal(how)
        return self.process.wait(timeout=120)

    def reload(self, text: str) -> dict[str, Any]:
        """Returns the line of the log that says how it went."""
        outcomes = ("reloaded", "the configuration was not reloaded")
        before = len(self.log(*outcomes))
        self.write(text)
        assert self.process is not None
        self.process.send_signal(signal.SIGHUP)
        return wait_until(lambda: self.log(*outcomes)[before:], "the reload")[0]

    def log(self, *messages: str) -> list[dict[str, Any]]:
        """The lines with one of these messages, or all."""
        whole = self._log.read_text().split("\n")[:-1]
        lines = [json.loads(line) for line in whole if line.startswith("{")]
        return [line for line in lines if not messages or line["message"] in messages]

    def request(self, method: str, path: str, body: object = None) -> tuple[int, bytes]:
        connection = self._connections.setdefault(
            threading.get_ident(),
            http.client.HTTPConnection(urllib.parse.urlsplit(self.url).netloc, timeout=120),
        )
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}

        def send() -> tuple[int, bytes]:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read()

        try:
            return send()
        except ConnectionError:  # The server closes a connection that is idle.
            connection.close()
            return send()

    def call(self, method: str, path: str, body: object = None, status: int | None = None) -> Any:
        """`path` is below /api/v1. Without `status`, any success will do."""
        got, reply = self.request(method, f"/api/v1/{path}", body)
        if got != status and (status is not None or got >= 300):
            raise RuntimeError(f"{method} {path} gave {got}: {reply.decode()}")
        return json.loads(reply)

    def get(self, path: str, **query: object) -> Any:
        return self.call("GET", f"{path}?{urllib.parse.urlencode(query)}" if query else path)

    def submit(self, table: str, **more: object) -> str:
        """Returns the id of the event, whose source is `etl`."""
        event = {"id": uuid.uuid4().hex, "source": "etl", "table": table, **more}
        self.call("POST", "events", event, status=202)
        return str(event["id"])

    def wait(self, event: str, state: str = "done", timeout: float = 120) -> Any:
        """Returns the event once it has ended, which it must in that state."""

        def ended() -> Any:
            view = self.get(f"events/{event}")
            return view if view["state"] in ("done", "failed") else None

        view = wait_until(ended, f"event {event}", timeout)
        if view["state"] != state:
            raise RuntimeError(f"the event is not {state}: {view}")
        return view


@contextmanager
def serving(folder: Path, text: str, env: Mapping[str, str] | None = None) -> Iterator[Service]:
    service = Service(folder, env)
    service.write(text)
    try:
        service.start()
        yield service
    finally:
        if service.process is not None:
            service.stop(signal.SIGKILL)


def alter_state(state: Path, script: str) -> None:
    """In a process of its own: sqlite3 does not load once a wheel has loaded an older libstdc++."""
    program = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())"
    subprocess.run([sys.executable, "-c", program, state], input=script, text=True, check=True)


def add_history(state: Path, targets: Sequence[str], tables: int, jobs: int) -> None:
    """Gives a stopped service with one `mirror(targets)` a past, as if it had run for weeks.

    The tables are dds.past_N. They are in the state file only, so none can be restored.
    """
    turn = len(targets) + 1  # One backup, and a restore for each target.
    now = int(time.time() * 1e6)
    values = {"tables": tables, "jobs": jobs, "turn": turn, "now": now, "first": 10**7}
    values["step"] = 20 * 86400 * 10**6 // jobs
    count = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < :{})"
    places = " ".join(f"WHEN {i + 1} THEN '{name}'" for i, name in enumerate(targets))
    place = f"CASE i % :turn WHEN 0 THEN 'etl' {places} END"
    moment = ":now - (:jobs - i) * :step"
    statements = [
        f"""{count.format("jobs")}
            INSERT INTO jobs (id, kind, place, store, table_id, queue, cause, state, open, attempts,
              events, created, due, started, finished, outcome, version, rows)
            SELECT :first + i, iif(i % :turn, 'restore', 'backup'), {place}, 'store',
              :first + i / :turn % :tables, {place}, 'event', iif(i % 997 = 1, 'failed', 'done'),
              0, 1, 1, {moment}, {moment}, {moment}, {moment}, 'changes', i / :turn + 1, i % 5000
            FROM n""",
        """INSERT INTO versions SELECT table_id, version, finished,
              iif(version <= :tables, 'snapshot', 'changes'), rows, 40 * rows, ''
            FROM jobs WHERE id >= :first AND kind = 'backup'""",
        """INSERT INTO tables (id, store, name, version, base, links)
            SELECT table_id, 'store', 'dds.past_' || (table_id - :first), max(version),
              min(version), count(*) - 1
            FROM versions WHERE table_id >= :first GROUP BY table_id""",
        *(
            f"""INSERT INTO positions (table_id, target, applied)
                SELECT id, '{name}', version FROM tables WHERE id >= :first"""
            for name in targets
        ),
        """INSERT INTO events (id, table_id, job, body, state, accepted, finished)
            SELECT 'past-' || j.id, table_id, j.id, json_object('source', 'etl', 'table', name),
              'done', created, finished
            FROM jobs j JOIN tables t ON t.id = table_id
            WHERE j.id >= :first AND kind = 'backup'""",
        """INSERT INTO deliveries SELECT id - (id - :first) % :turn, id FROM jobs
            WHERE id >= :first AND kind = 'restore'""",
        """INSERT OR REPLACE INTO minutes
            SELECT finished / 60000000 * 60000000, count(*), sum(rows), 40 * sum(rows),
              (:turn - 1) * sum(rows), 40 * (:turn - 1) * sum(rows), 0, 0
            FROM jobs WHERE id >= :first AND kind = 'backup' GROUP BY 1""",
    ]
    script = re.sub(r":(\w+)", lambda name: str(values[name[1]]), ";".join(statements))
    alter_state(state, f"BEGIN; {script}; COMMIT")
