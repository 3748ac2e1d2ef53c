"""Running caravan advise, and random queries for its rewrites."""

import json
import random
from collections import Counter

import pytest

TABLES = [
    "CREATE TABLE a (id int, k int, j bigint, s text, v numeric)",
    "CREATE TABLE b (id int, k int, j int, s varchar(9), w int)",
    'CREATE TABLE "C" (k smallint, "Z" int)',
]
# With NULL keys, keys that one side lacks, duplicates, and groups of nothing but NULLs.
ROWS = [
    """INSERT INTO a SELECT i, nullif(i % 9, 4), nullif(i % 3, 2), chr(97 + i % 5), nullif(i % 7, 0)
       FROM generate_series(1, 40) i""",
    """INSERT INTO b SELECT i, nullif(i % 7, 1), nullif(i % 4, 3), chr(97 + i % 3),
       CASE WHEN i % 7 <> 2 THEN i % 5 END FROM generate_series(1, 60) i""",
    'INSERT INTO "C" SELECT nullif(i % 6, 0), i FROM generate_series(1, 8) i',
    "ANALYZE a",
    "ANALYZE b",
]


@pytest.fixture
def advise(caravan, tmp_path):
    """Gives the JSON report on some SQL, whether or not it has warnings."""

    def run(database, sql, *arguments, **options):
        (tmp_path / "query.sql").write_text(sql)
        process = caravan.start("advise", database, "query.sql", "--json", *arguments, **options)
        stdout, stderr = process.communicate(timeout=300)
        assert process.returncode in (0, 3), stderr
        return json.loads(stdout) | {"code": process.returncode}

    return run


def found(report, check):
    return [finding for finding in report["findings"] if finding["check"] == check]


def assert_same_result(database, original, rewrite):
    """By the server alone: the names and types of the columns, and the text of the rows."""

    def result(sql):
        with database.connect() as connection:
            cursor = connection.execute(sql)
            columns = [(column.name, column.type_code) for column in cursor.description]
            return columns, Counter(map(repr, cursor.fetchall()))

    assert result(rewrite) == result(original), f"{original}\n\n{rewrite}"


def random_correlated_query(seed):
    """Over TABLES. Each of its subqueries can be rewritten."""
    pick = random.Random(seed)

    def subquery(outer_keys):
        value = pick.choice(
            [
                "count(*)",
                "count(w)",
                "count(DISTINCT b.s) AS n",
                "sum(w)",
                "avg(w) * 1.2",
                "min(w) + count(*)",
                "coalesce(max(b.w), -1)",
                "count(*) - a.id % 3",
                "CASE WHEN count(*) = 0 THEN 9 ELSE sum(w) / count(*) END",
                "sum(CASE WHEN w > 1 AND b.id > 5 THEN w / 2 END)",
                "count(*) FILTER (WHERE w IS NULL)",
                "bool_or(w > 3)::int",
            ]
        )
        keys = ["b.k = a.k", "a.j = j", "b.s = a.s", "k + 1 = a.j * 2", "(b.k = a.id)", *outer_keys]
        others = [
            "w BETWEEN 1 AND 3",
            "(w > 2 OR b.j IS NULL)",
            "b.s ~ 'a|b'",
            "v > 2",
            "(b.id > 9 AND NOT w = 4)",
            'b.k IN (SELECT k FROM "C")',
            "w::numeric / 3 < 1 -- and so on\n",
        ]
        conditions = pick.sample(keys, pick.randint(1, 2)) + pick.sample(others, pick.randint(0, 2))
        pick.shuffle(conditions)
        return f"(SELECT {value} FROM b WHERE {' AND '.join(conditions)})"

    source, outer_keys = pick.choice(
        [
            ("a", []),
            ("(SELECT * FROM a WHERE id > 3) a", []),
            ('a, "C"', ['b.j = "Z"', 'b.k = "C".k + a.k']),
            ('"C" c LEFT JOIN a ON a.k = c.k', ["w = c.k"]),
            ('a FULL JOIN "C" c ON a.id = c."Z", (VALUES (1), (2)) n(i)', ["b.j = i"]),
        ]
    )
    first, second = subquery(outer_keys), subquery(outer_keys)
    query = pick.choice(
        [
            f"SELECT a.id, {first} FROM {source}",
            f"SELECT * FROM {source} WHERE v > {first}",
            f"SELECT a.id FROM {source} WHERE {first} IS NULL OR NOT {second} > 1",
            f"SELECT DISTINCT {first}::text, {second} x FROM {source}",
            f"SELECT a.s, sum({first}), count(*) FROM {source} GROUP BY a.s",
            f"SELECT a.id FROM {source} WHERE{first}<3 ORDER BY 1 LIMIT 7",
        ]
    )
    return pick.choice(
        [
            query,
            query,
            f"WITH b AS (SELECT * FROM b WHERE id % 2 = 0) {query}",
            f"WITH q AS ({query}), b AS (SELECT 1) SELECT * FROM q",
            f"({query}) UNION ALL ({query})",
        ]
    )
