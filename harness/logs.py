"""Servers that write their logs as those in production do."""

import uuid
from pathlib import Path

from harness.postgres import TEST_SETTINGS, Database, Server, wait_until

LOGGING = {**TEST_SETTINGS, "logging_collector": "on"}
POSTGRES_LOGGING = {**LOGGING, "log_destination": "csvlog,jsonlog", "log_rotation_size": 0}


class Recording:
    """What a server logs from now on."""

    def __init__(self, server: Server, data: Path, endings: tuple[str, ...]) -> None:
        self.server = server
        self.files = {ending: max(data.glob(f"*log/*.{ending}")) for ending in endings}
        self.starts = {ending: len(text) for ending, text in self._flushed().items()}

    def finish(self) -> dict[str, bytes]:
        """The whole records so far, by the ending of their file."""
        return {ending: text[self.starts[ending] :] for ending, text in self._flushed().items()}

    def _flushed(self) -> dict[str, bytes]:
        """Each file, as far as a mark that is logged now."""
        mark = uuid.uuid4().hex
        quiet = "?options=-clog_min_duration_statement%3D-1%20-clog_statement%3Dnone"
        admin = Database(self.server.database().url + quiet)
        admin.run(f"DO $$ BEGIN RAISE LOG '{mark}'; END $$")

        def read() -> dict[str, bytes] | None:
            texts = {ending: file.read_bytes() for ending, file in self.files.items()}
            ends = {ending: text.find(mark.encode()) for ending, text in texts.items()}
            if min(ends.values()) < 0:
                return None
            return {e: text[: text.rfind(b"\n", 0, ends[e]) + 1] for e, text in texts.items()}

        return wait_until(read, "the log") or {}
