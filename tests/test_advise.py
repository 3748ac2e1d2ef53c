"""caravan advise on PostgreSQL: what it finds in a plan, and that it writes nothing."""

import pytest
from advise_fixtures import advise, found

__all__ = ["advise"]

CORRELATED = "SELECT id FROM t WHERE id < 50 AND v > (SELECT avg(v) FROM t x WHERE x.k = t.k)"


@pytest.fixture(scope="module")
def data(postgres):
    with postgres.fresh_database() as database:
        database.run(
            """CREATE TABLE t AS SELECT i AS id, i % 100 AS k, i % 100 AS twin, i % 7 AS v
                FROM generate_series(1, 30000) i;
            CREATE UNIQUE INDEX ON t (id);
            CREATE TABLE p (day date, n int) PARTITION BY RANGE (day);
            CREATE TABLE p1 PARTITION OF p FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
            CREATE TABLE p2 PARTITION OF p FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
            CREATE SEQUENCE s;
            CREATE FUNCTION reset() RETURNS int STABLE
                BEGIN ATOMIC SELECT 1 FROM pg_stat_reset(); END;
            CREATE VIEW resetting AS SELECT reset();
            CREATE FUNCTION dynamic() RETURNS void LANGUAGE plpgsql
                AS 'BEGIN EXECUTE ''SELECT''; END';
            CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM t';
            ANALYZE"""
        )
        yield database


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT k, sum(v) FROM t GROUP BY k",
        "SELECT * FROM t LIMIT 1",
        "SELECT id FROM t WHERE v > (SELECT avg(v) FROM t)",
        "SELECT id FROM t WHERE id < 9 OR id NOT IN (SELECT k FROM t)",
        "SELECT * FROM p",
        "SELECT random(), pg_relation_size('t') FROM pg_locks LIMIT 1",
        "SELECT * FROM p WHERE day = '2020-05-05' AND n = 1",
        "SELECT * FROM p WHERE day < now() - interval '900 years'",
    ],
)
def test_a_healthy_query_has_no_findings(advise, data, sql):
    report = advise(data, sql, "--analyze")
    assert (report["findings"], report["rewrite"], report["code"]) == ([], None, 0)


def test_shows_where_a_correlated_subquery_spends_its_time(advise, data):
    report = advise(data, CORRELATED, "--analyze", "--check")
    [finding] = found(report, "correlated-subquery")
    assert (finding["object"], finding["severity"], report["code"]) == ("t", "warning", 3)
    assert "It ran 49 times" in finding["evidence"]
    [scan] = [step for step in report["steps"] if step["step"] == "Seq Scan on t x"]
    assert (scan["loops"], scan["rows"]) == (49, 300)
    assert (
        0
        < scan["seconds"]
        <= sum(step["seconds"] for step in report["steps"])
        <= report["seconds"] * 1.05
    )
    check = report["check"]
    assert check["same_rows"]
    assert check["original"]["rows"] == check["rewrite"]["rows"] == len(data.rows(CORRELATED))


@pytest.mark.parametrize(
    ("sql", "check", "severity", "evidence"),
    [
        (
            "SELECT (SELECT v FROM t x WHERE x.id = t.k) FROM t",
            "correlated-subquery",
            "info",
            "looks up t",
        ),
        (
            "SELECT * FROM p1, LATERAL (SELECT sum(v) FROM t WHERE k = n) x",
            "correlated-subquery",
            "warning",
            "A lateral subquery runs once for each row of Seq Scan on p1",
        ),
        ("SELECT * FROM t ORDER BY v", "spill", "info", "will probably spill"),
        (
            "SELECT * FROM p WHERE extract(year FROM day) = 2020",
            "unpruned-partitions",
            "warning",
            "All 2",
        ),
        (
            "SELECT * FROM p WHERE day::text = '2020-05-05'",
            "unpruned-partitions",
            "warning",
            "a cast",
        ),
        (
            "SELECT * FROM p WHERE n = 1",
            "unpruned-partitions",
            "info",
            "no condition is on the key",
        ),
    ],
)
def test_finds_in_the_plan_alone(advise, data, sql, check, severity, evidence):
    [finding] = advise(data, sql, env={"PGOPTIONS": "-c work_mem=64kB"})["findings"]
    assert (finding["check"], finding["severity"]) == (check, severity)
    assert evidence in finding["evidence"]


@pytest.mark.parametrize(
    ("sql", "check", "evidence"),
    [
        (
            "SELECT * FROM t WHERE k = 1 AND twin = 1 ORDER BY v",
            "misestimate",
            "3 rows, and gave 300",
        ),
        ("SELECT * FROM t WHERE k < 50 AND twin >= 50", "misestimate", "and gave 0 rows"),
        ("SELECT * FROM t ORDER BY v", "spill", "Sort, over t, spilled"),
        ("SELECT * FROM t JOIN t x USING (id)", "spill", "batches"),
        ("SELECT count(*) OVER () FROM t", "spill", "WindowAgg, over t, spilled"),
    ],
)
def test_finds_by_running_the_query(advise, data, sql, check, evidence):
    settings = {"PGOPTIONS": "-c work_mem=64kB -c enable_mergejoin=off -c enable_nestloop=off"}
    [finding] = advise(data, sql, "--analyze", env=settings)["findings"]
    assert (finding["check"], finding["severity"]) == (check, "warning")
    assert evidence in finding["evidence"]


def test_a_query_that_outlasts_the_timeout_still_gets_its_rewrite(advise, data):
    sql = """SELECT count(*) FROM t WHERE v > (
        SELECT avg(x.v) FROM t x WHERE x.k + 0 = t.k AND x.v::text <> 'x')"""
    report = advise(data, sql, "--analyze", "--check", "--timeout", "2s")
    assert found(report, "timeout") and found(report, "correlated-subquery")
    check = report["check"]
    assert (check["original"]["timed_out"], check["rewrite"]["rows"]) == (True, 1)
    assert check["same_rows"] is None
    assert check["speedup"] == pytest.approx(2 / check["rewrite"]["seconds"])


@pytest.mark.parametrize(
    ("sql", "code", "message"),
    [
        ("SELECT 1; DELETE FROM t", 2, "holds 2 statements"),
        ("COMMIT; DELETE FROM t", 2, "holds 2 statements"),
        ("COMMIT", 2, 'starts with "commit"'),
        ("DELETE FROM t RETURNING id", 2, "would write"),
        ("SELECT * INTO copied FROM t", 2, "would write"),
        ("CREATE TABLE copied AS SELECT 1", 2, "would write"),
        ("WITH gone AS (DELETE FROM t RETURNING id) SELECT * FROM gone", 1, "read-only"),
        ("SELECT wipe()", 1, "read-only"),
        ("SELECT nextval('s')", 1, "give --allow-function nextval"),
        ("SELECT set_config('transaction_read_only', 'off', false), wipe()", 1, "calls set_config"),
        ("SELECT * FROM resetting", 1, "calls pg_stat_reset"),
        ("SELECT dynamic()", 1, "calls dynamic"),
        ("SELECT 1) TO PROGRAM 'true' --", 1, "syntax error"),
        ("SELECT * FROM nowhere", 1, 'relation "nowhere" does not exist'),
        ("-- nothing", 1, "holds no statement"),
    ],
)
def test_changes_nothing(caravan, data, sql, code, message):
    assert (
        message in caravan("advise", data, "-", "--analyze", "--check", input=sql, code=code).stderr
    )
    state = "SELECT count(*), to_regclass('copied'), (SELECT is_called FROM s) FROM t"
    assert data.rows(state) == [(30000, None, False)]


def test_reads_the_plan_of_a_statement_that_writes(advise, data):
    assert advise(data, "DELETE FROM t")["steps"][0]["step"] == "ModifyTable on t"
    assert data.value("SELECT count(*) FROM t") == 30000


def test_a_file_from_windows_gives_the_same_advice(caravan, tmp_path, data):
    sql = f"-- Über\n{CORRELATED.replace(' WHERE', chr(10) + 'WHERE')};\n/* ; */"
    (tmp_path / "clean.sql").write_text(sql)
    (tmp_path / "windows.sql").write_text(sql, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "wide.sql").write_text(sql, encoding="utf-16")
    clean, windows = (caravan.json("advise", data, f, code=3) for f in ("clean.sql", "windows.sql"))
    assert clean == windows
    assert "wide.sql is not UTF-8" in caravan("advise", data, "wide.sql", code=1).stderr
    assert f"\n{clean['rewrite']};\n" in caravan("advise", data, "clean.sql", code=3).stdout
