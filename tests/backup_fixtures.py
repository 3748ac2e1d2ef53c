"""Helpers for the tests of `caravan backup`."""

import json
from collections import Counter

STAMP = "processed_dttm"


def kinds(document):
    """What became of each table, without `public.`."""
    return {each["table"].removeprefix("public."): each["kind"] for each in document["tables"]}


def only(document):
    [table] = document["tables"]
    return table


def bag(lines):
    return Counter(tuple(json.loads(line).items()) for line in lines)


def stored(caravan, table, version=None, store="store"):
    """A table's rows in the store, in any order."""
    at = [] if version is None else ["--version", version]
    result = caravan("copy", store, "-", "--table", table, "--format", "jsonl", "-q", *at)
    return bag(result.stdout.splitlines())


def live(db, table):
    """The same for the source, by its own means. For columns of integers, text and dates."""
    return bag(row for (row,) in db.rows(f"SELECT row_to_json(t)::text FROM {table} t"))


class Etl:
    """A main table and its diff table, with jobs that work as the manual describes."""

    def __init__(self, db, caravan, stamp_type="int", first=1, tail=""):
        self.db, self.caravan = db, caravan
        columns = f"(id int, day int, note text, {STAMP} {stamp_type})"
        db.run(f"CREATE TABLE main {columns} {tail}")
        db.run(f"CREATE TABLE diffs {columns}")
        db.run(
            f"INSERT INTO main SELECT i / 2, i % 2, 'row ' || i, '{first}'"
            " FROM generate_series(0, 199) i"
        )

    def job(self, value, ids, where="true", diff=True):
        """Gives each id one row in place of those that it had."""
        rows = ", ".join(f"({i}, 1, 'job {value}', '{value}')" for i in ids)
        keys = ", ".join(str(i) for i in ids)
        self.db.run(
            (f"INSERT INTO diffs VALUES {rows};" if diff else "")
            + f"DELETE FROM main WHERE id IN ({keys}) AND {where}; INSERT INTO main VALUES {rows}"
        )

    def arguments(self, value, key="id"):
        diff = ["--diff-table", "diffs", "--diff-column", STAMP, "--diff-value", value]
        return ["backup", self.db, "store", "--table", "main", *diff, "--key", key]

    def send(self, value, *more, key="id", **options):
        return self.caravan.json(*self.arguments(value, key), *more, **options)

    def expect(self, value, kind, reason, *more, key="id"):
        document = self.send(value, *more, key=key)
        table = only(document)
        assert table["kind"] == kind and reason in table["reason"], table
        assert document["committed"] == (kind != "unchanged")
        return table

    def plain(self, *more):
        return self.caravan.json("backup", self.db, "store", "--table", "main", *more)

    def check(self):
        """Less the stamp, which a job's note repeats and JSON may spell in several ways."""

        def unstamped(rows):
            return Counter(
                tuple(cell for cell in row if cell[0] != STAMP) for row in rows.elements()
            )

        assert unstamped(stored(self.caravan, "main")) == unstamped(live(self.db, "main"))
