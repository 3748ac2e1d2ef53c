"""Helpers for the tests of what a restore keeps besides rows."""

import re
import subprocess
from typing import Any

from harness.postgres import Database, environment_bin


def dump(database: Database) -> set[str]:
    """The statements of `pg_dump --schema-only`, without what Caravan keeps for itself."""
    text = subprocess.run(
        [environment_bin() / "pg_dump", "-s", "-N", "caravan", database.url],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    statements, settings = set(), {}
    for statement in re.sub(r"^(--|\\).*\n", "", text, flags=re.M).split(";\n"):
        statement = statement.strip()
        if statement.startswith("SET default_tablespace"):
            settings["tablespace"] = statement
        elif re.match(r"CREATE (UNLOGGED |UNIQUE )?(TABLE|INDEX|MATERIALIZED)", statement):
            statements.add(f"{statement} -- {settings.get('tablespace')}")
        elif "_caravan_watch" not in statement and not statement.startswith("SET "):
            statements.add(statement)
    return statements


def differences(source: Database, target: Database) -> tuple[list[str], list[str]]:
    """The statements that only the source has, and those that only the target has."""
    one, other = dump(source), dump(target)
    return sorted(one - other), sorted(other - one)


def mirror(caravan: Any, source: Database, target: Database, *options: str) -> str:
    """Backs the source up and restores it. Returns all that the restore said."""
    caravan("backup", source, "store")
    result = caravan("restore", "store", target, *options)
    return str(result.stdout + result.stderr)
