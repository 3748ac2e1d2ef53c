"""A rewrite from caravan advise means what the original does, or is not offered."""

import pytest
from advise_fixtures import ROWS, TABLES, advise, assert_same_result, found, random_correlated_query

from harness import tpcds

__all__ = ["advise"]


@pytest.fixture(scope="module")
def data(postgres):
    with postgres.fresh_database() as database:
        for sql in [
            *TABLES,
            *ROWS,
            "CREATE VIEW lucky AS SELECT * FROM b WHERE random() < 2",
            "CREATE VIEW luckier AS SELECT * FROM lucky",
            "CREATE VIEW ratios AS SELECT k, id / w AS r FROM b",
            "CREATE VIEW plain AS SELECT k, w + 1 AS w FROM b WHERE s <> 'x'",
            "CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int, initcond = 0)",
            "CREATE AGGREGATE variance(text) (sfunc = textcat, stype = text, initcond = '')",
        ]:
            database.run(sql)
        yield database


@pytest.mark.parametrize("seed", range(40))
def test_a_random_query_gives_the_same_rows(advise, data, seed):
    sql = random_correlated_query(seed)
    report = advise(data, sql)
    assert report["rewrite"], (sql, report["not_rewritten"])
    assert_same_result(data, sql, report["rewrite"])
    assert report["not_rewritten"] == []


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM a WHERE 0 = (SELECT count(*) FROM b WHERE b.k = a.k)",
        "SELECT id FROM a WHERE v > (SELECT avg(v) FROM a x WHERE k = a.k)",
        "SELECT a.id, 'é' key_1, (SELECT max(w) FROM b WHERE b.k = a.k) value_1"
        " FROM a grouped_1, a",
        "SELECT (SELECT sum(w) FROM plain WHERE k = a.k) FROM a",
        "SELECT (SELECT sum(v * id * 2) FROM a x WHERE k = a.k) FROM a",
        "SELECT id, ((SELECT max(w) FROM b WHERE b.k = a.k)) FROM a",
        "SELECT (SELECT sum(w) / count(w) FROM b WHERE b.k = a.k) FROM a WHERE k = 3",
        "SELECT (SELECT sum(w::numeric / 7) FROM b WHERE b.k = a.k AND s ~ 'a') FROM a",
        "SELECT date '2020-01-31' + interval '1 month', 7 / 2, s ^@ 'a' FROM a"
        " WHERE 2 ^ 2 > (SELECT count(*) FROM b WHERE b.k = a.k)",
        'SELECT (SELECT sum("Z") FROM b JOIN "C" USING (k) WHERE j = a.j) FROM a',
    ],
)
def test_keeps_the_meaning_of(advise, data, sql):
    report = advise(data, sql, "--check")
    assert report["check"]["same_rows"], report["not_rewritten"]
    assert_same_result(data, sql, report["rewrite"])


@pytest.mark.parametrize(
    ("subquery", "reason"),
    [
        ("SELECT sum(w) FROM b WHERE b.k < a.k", "not an equality"),
        ("SELECT sum(w) FROM b WHERE b.k = a.k AND b.id > a.id", "not an equality"),
        ("SELECT sum(w) FROM b WHERE b.k = a.k OR w = 1", "not an equality"),
        ("SELECT sum(w) FROM b WHERE b.k IS NOT DISTINCT FROM a.k", "not an equality"),
        ("SELECT sum(w) FROM b WHERE b.k = a.k + w", "not an equality"),
        ("SELECT sum(w) FROM b WHERE NOT b.k <> a.k", "not an equality"),
        ("SELECT sum(w) FROM b WHERE b.k = a.k LIMIT 0", "such as LIMIT"),
        ("SELECT sum(w) FROM b WHERE b.k = a.k GROUP BY b.k", "such as LIMIT"),
        ("SELECT sum(w) FROM b WHERE b.k = a.k HAVING count(*) > 1", "such as LIMIT"),
        (
            "SELECT sum(w) FROM (SELECT w FROM b WHERE k = a.k LIMIT 2) x WHERE w = a.j",
            "FROM clause",
        ),
        ("SELECT sum(w + a.v) FROM b WHERE b.k = a.k", "refers to the outer query"),
        ("SELECT w FROM b WHERE b.id = a.id", "not made of"),
        ("SELECT total(w) FROM b WHERE b.k = a.k", "database's own"),
        ("SELECT variance(b.s) FROM b WHERE b.k = a.k", "database's own"),
        ("SELECT count(*) + regr_count(w, w) FROM b WHERE b.k = a.k", "not made of"),
        ("SELECT string_agg(b.s, '') FROM b WHERE b.k = a.k", "not made of"),
        ("SELECT count(*) OVER () FROM b WHERE b.id = a.id", "window"),
        ("SELECT sum(w * random()) FROM b WHERE b.k = a.k", "random, which is volatile"),
        ("SELECT sum(w) FROM luckier b WHERE b.k = a.k", "random, which is volatile"),
        ("SELECT sum(r) FROM ratios WHERE ratios.k = a.k", "in the view ratios"),
        ("SELECT sum(w * w) FROM b WHERE b.k = a.k", "might fail"),
        ("SELECT max(w::smallint) FROM b WHERE b.k = a.k", "might fail"),
        ("SELECT max(w::numeric(3, 1)) FROM b WHERE b.k = a.k", "might fail"),
        ("SELECT sum(1 / w) FROM b WHERE b.k = a.k", "might fail"),
        ("SELECT sum(b.s::int) FROM b WHERE b.k = a.k", "might fail"),
        ("SELECT sum(w) FROM b WHERE b.k = a.k AND ln(w) > 0", "might fail"),
        ("SELECT sum(w) FROM b WHERE b.k = a.v::float8", "different types"),
        ("SELECT sum(w) FROM b WHERE b.s = a.s::char(3)", "different types"),
        ('SELECT sum(w) FROM b WHERE b.s = a.s COLLATE "C"', "COLLATE"),
        ("SELECT sum(w) FROM b WHERE (b.k, b.j) = (a.k, a.j)", "might fail"),
    ],
)
def test_offers_nothing_where_the_meaning_could_change(advise, data, subquery, reason):
    report = advise(data, f"SELECT id, ({subquery}) FROM a")
    assert found(report, "correlated-subquery")
    assert report["rewrite"] is None
    assert reason in report["not_rewritten"][0]


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ('SELECT * FROM a JOIN "C" USING (k) WHERE v > {}', "would gain columns"),
        ("SELECT k, {} FROM a GROUP BY k", "the server refuses"),
        ("WITH b AS (SELECT j, s::int w FROM b) SELECT {} FROM a", "a cast might fail"),
        ("UPDATE a SET v = {}", "only a plain SELECT"),
    ],
)
def test_offers_nothing_that_would_not_fit_the_outer_query(advise, data, sql, reason):
    report = advise(data, sql.format("(SELECT sum(w) FROM b WHERE b.j = a.k)"))
    assert report["rewrite"] is None
    assert reason in report["not_rewritten"][0]


def test_offers_nothing_for_text_that_two_collations_compare_differently(advise, db):
    db.run(
        """CREATE COLLATION blind
            (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TABLE a (s text COLLATE blind); CREATE TABLE b (s text)"""
    )
    report = advise(db, "SELECT (SELECT count(*) FROM b WHERE b.s = a.s) FROM a")
    assert "nondeterministic" in report["not_rewritten"][0]


def test_rewrites_the_queries_of_tpcds_that_have_the_pattern(advise, db):
    for sql in tpcds.schema():
        db.run(sql)
    queries = tpcds.queries()
    for number in (1, 6, 30, 32, 81, 92):
        rewrite = advise(db, queries[number])["rewrite"]
        assert_same_result(db, queries[number], rewrite)
        assert "SubPlan" not in str(db.rows("EXPLAIN " + rewrite))
