"""Runs a server that needs no user of its own."""

import os
import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from harness.postgres import HOST, Command, wait_until


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def daemon(
    command: Command, log: Path, is_ready: Callable[[], bool], env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Yields once the server is ready, and kills it afterwards. `env` adds to the environment."""
    with (
        log.open("w") as output,
        subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *map(str, command)],
            cwd=log.parent,
            env={**os.environ, **(env or {})},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as process,
    ):
        try:
            wait_until(lambda: process.poll() is not None or is_ready(), str(command[0]), 300)
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-6000:]}")
            yield process
        finally:
            process.kill()
