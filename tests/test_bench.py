"""caravan bench on two databases of one PostgreSQL."""

import pytest


@pytest.fixture
def queries(tmp_path):
    def write(**files):
        (tmp_path / "queries").mkdir(exist_ok=True)
        for name, sql in files.items():
            (tmp_path / "queries" / f"{name}.sql").write_text(sql)
        return ["--queries", "queries"]

    return write


def test_times_every_query_and_keeps_its_plan(caravan, tmp_path, db, other_db, queries):
    folder = queries(q10="SELECT 1; SELECT ';' -- two", q9="SELECT generate_series(1, 5)")
    (tmp_path / "caravan.toml").write_text(f'[places]\nold = "{db}"\nnew = "{other_db}"\n')
    outputs = ["--plans", "plans", "--html", "bench.html"]
    report = caravan.json("bench", "@old", "@new", *folder, "--runs", 2, *outputs)
    assert [(query["name"], query["agree"]) for query in report["queries"]] == [
        ("q9", True),
        ("q10#1", True),
        ("q10#2", True),
    ]
    old, new = report["queries"][0]["results"]
    assert (old["database"], old["status"], old["rows"], len(old["runs"])) == ("old", "ok", 5, 2)
    assert new["seconds"] == pytest.approx(sum(new["runs"]) / 2)
    assert new["plan"].startswith("ProjectSet")
    assert (tmp_path / "plans/new/q9.txt").read_text() == new["plan"]
    assert (tmp_path / "bench.html").read_text().count("<svg") == 6
    assert "█" in caravan("bench", db, *folder).stdout


def test_goes_on_past_every_kind_of_failure(caravan, db, other_db, queries):
    db.run("CREATE TABLE t AS SELECT 1 AS id")
    folder = queries(
        a="SELECT * FROM t",
        b="SELECT pg_sleep(600)",
        c="SELECT pg_terminate_backend(pg_backend_pid())",
        d="SELECT set_config('statement_timeout', '0', false), generate_series(1, 1e12)",
        e="",
        f="SELECT 1",
    )
    allowed = ["--allow-function", "set_config", "--allow-function", "pg_terminate_backend"]
    report = caravan.json("bench", db, other_db, *folder, *allowed, "--timeout", "1s", code=3)
    results = [query["results"] for query in report["queries"]]
    assert [[result["status"] for result in each] for each in results] == [
        ["ok", "failed"],
        ["timeout", "timeout"],
        ["failed", "failed"],
        ["timeout", "timeout"],
        ["failed", "failed"],
        ["ok", "ok"],
    ]
    assert (results[0][1]["sqlstate"], report["queries"][0]["agree"]) == ("42P01", None)
    assert results[1][0]["plan"]


def test_changes_nothing(caravan, db, queries):
    db.run("CREATE TABLE t AS SELECT 1 AS id")
    folder = queries(
        a="DELETE FROM t",
        b="SELECT 1; COMMIT; DROP TABLE t",
        c="WITH gone AS (DELETE FROM t RETURNING id) SELECT * FROM gone",
        d="WITH one AS (SELECT 1) DELETE FROM t RETURNING id",
        e="SELECT * INTO copied FROM t",
        f="SELECT 1) TO PROGRAM 'true' --",
        g="SELECT pg_create_physical_replication_slot('lasting')",
    )
    report = caravan.json("bench", db, *folder, code=3)
    assert [query["results"][0]["status"] for query in report["queries"]] == ["failed"] * 7
    assert db.rows("SELECT id, to_regclass('copied') FROM t") == [(1, None)]
    assert db.rows("SELECT FROM pg_replication_slots WHERE slot_name = 'lasting'") == []


def test_queries_run_in_each_databases_own_time_zone(caravan, db, other_db, queries):
    db.run(f"ALTER DATABASE {db.value('SELECT current_database()')} SET timezone = 'Asia/Tokyo'")
    moment = "timestamptz '2020-01-01 20:00:00.5+00'"
    folder = queries(a=f"SELECT {moment}", b=f"SELECT {moment}::date")
    report = caravan.json("bench", db, other_db, *folder, code=3)
    assert [query["agree"] for query in report["queries"]] == [True, False]


MANY = "SELECT i, repeat('x', 100) FROM generate_series(1, 100000) i"
RESULTS = [
    ("VALUES (1), (2)", "VALUES (2), (1)", True),
    ("VALUES (1), (1), (2)", "VALUES (1), (2), (2)", False),
    ("VALUES (1.50, 2::bigint, 100.0)", "VALUES (1.5, 2.000, 100)", True),
    ("SELECT '1.50'", "SELECT '1.5'", False),
    ("SELECT NULL::text", "SELECT ''", False),
    ("VALUES (0.1::float8 + 0.2, 'NaN'::float8)", "VALUES (0.3, 'NaN'::float8)", True),
    ("SELECT 0.3::float8", "SELECT 0.300001::float8", False),
    ("SELECT 20000::real", "SELECT 20001::real", False),
    ("SELECT 1e10::float8", "SELECT 1e10::float8 + 9", False),
    (
        "SELECT 123456789.0123456789::numeric(30,10)",
        "SELECT 123456789.0123456788::numeric(30,10)",
        False,
    ),
    ("SELECT 2 / 3.0", "SELECT 0.6666666666666667", True),
    ("SELECT 1234567890123456.01", "SELECT 1234567890123456.02", False),
    ("SELECT 9007199254740993", "SELECT 9007199254740992", False),
    ("SELECT 1 AS a", "SELECT 1 AS a, 2 AS b", False),
    (MANY, MANY + " ORDER BY i DESC", True),
    (MANY, MANY.replace("SELECT i", "SELECT nullif(i, 777)"), False),
]


def test_compares_rows_by_value(caravan, db, other_db, queries):
    for i, (first, second, _) in enumerate(RESULTS):
        db.run(f"CREATE VIEW v{i} AS {first}")
        other_db.run(f"CREATE VIEW v{i} AS {second}")
    folder = queries(**{f"q{i}": f"TABLE v{i}" for i in range(len(RESULTS))})
    report = caravan.json("bench", db, other_db, *folder, "--runs", 1, code=3)
    assert [query["agree"] for query in report["queries"]] == [same for *_, same in RESULTS]
    assert [query["rounded"] for query in report["queries"][:6]] == [False] * 5 + [True]
    first, second = (database["name"] for database in report["databases"])
    assert report["queries"][1]["difference"] == f"{first} gave (1), and {second} (2)"


def test_needs_queries_and_every_database(caravan, tmp_path, db, queries):
    assert "holds no .sql files" in caravan("bench", db, *queries(), code=1).stderr
    error = caravan("bench", db, f"{db}_missing", *queries(a="SELECT 1"), code=1).stderr
    assert "cannot connect" in error
