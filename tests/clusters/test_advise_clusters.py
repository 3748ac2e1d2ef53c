"""advise, bench and digest on Greenplum and Citus."""

from contextlib import suppress

import psycopg
import pytest
from advise_fixtures import ROWS, TABLES, advise, assert_same_result, found, random_correlated_query

from harness.greenplum import greenplum_cluster
from harness.logs import LOGGING, Recording

__all__ = ["advise"]

SALES = [
    'CREATE TABLE sales (id int, buyer int, item int, amount int, "user" int DEFAULT 1)',
    'CREATE TABLE buyers (id int, name text, "user" int DEFAULT 2)',
    "CREATE TABLE clicks (id int, item int)",
]
SALES_ROWS = [
    """INSERT INTO sales SELECT i, CASE WHEN i % 10 < 3 THEN i % 997 END, i % 500, i % 7
       FROM generate_series(1, 5000) i""",
    "INSERT INTO buyers SELECT i / 2, 'n' || i % 5 FROM generate_series(1, 6000) i",
    "INSERT INTO clicks SELECT i, i % 500 FROM generate_series(1, 120000) i",
    *(f"ANALYZE {table}" for table in ("sales", "buyers", "clicks")),
]
ABOVE_AVERAGE = """WITH totals AS (SELECT item, amount % 3 AS kind, sum(amount) AS total
        FROM sales GROUP BY 1, 2)
    SELECT b.name FROM totals t, buyers b WHERE b.id = t.item
    AND total > (SELECT avg(total) * 1.2 FROM totals u WHERE u.kind = t.kind)"""
REPARTITIONING = {"PGOPTIONS": "-c citus.enable_repartition_joins=on"}


@pytest.fixture(scope="module")
def gp(greenplum3):
    with greenplum3.fresh_database() as database:
        for sql in [*SALES, *SALES_ROWS, *TABLES, *ROWS]:
            database.run(sql)
        yield database


@pytest.fixture(scope="module")
def ci(citus):
    with citus.fresh_database() as database:
        for sql in SALES:
            database.run(sql)
            table = sql.split()[2]
            database.run(f"SELECT create_distributed_table('{table}', 'id', shard_count := 2)")
        for sql in SALES_ROWS:
            database.run(sql)
        yield database


@pytest.fixture(params=["gp", "ci"])
def cluster(request):
    return request.getfixturevalue(request.param)


def test_a_join_in_place_has_no_findings(advise, cluster):
    report = advise(cluster, "SELECT count(*) FROM sales JOIN clicks USING (id)", "--analyze")
    assert (report["findings"], report["code"]) == ([], 0)
    assert "Seq Scan on clicks" in [step["step"] for step in report["steps"]]


def test_rewrites_a_subquery_like_that_of_tpcds_query_1(advise, cluster):
    report = advise(cluster, ABOVE_AVERAGE, "--check")
    assert found(report, "correlated-subquery")
    assert report["check"]["same_rows"]
    assert report["check"]["rewrite"]["rows"] > 0


def test_a_segment_cannot_write(caravan, gp):
    gp.run("CREATE SEQUENCE tickets")
    arguments = ["advise", gp, "-", "--analyze", "--allow-function", "nextval"]
    error = caravan(*arguments, input="SELECT nextval('tickets') FROM sales", code=1).stderr
    assert "in a read-only transaction" in error


def test_citus_is_not_made_to_write_over_other_connections(caravan, ci):
    sql = "SELECT run_command_on_shards('sales', 'DELETE FROM %s')"
    error = caravan("advise", ci, "-", "--analyze", input=sql, code=1).stderr
    assert "calls run_command_on_shards" in error
    assert ci.value("SELECT count(*) FROM sales") == 5000


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM sales s LEFT JOIN buyers b ON s.buyer = b.id WHERE amount > 1 OR item = 1",
        "SELECT s.id, b.id, name FROM sales s LEFT JOIN buyers b ON b.id = buyer AND name > 'n1'"
        " ORDER BY s.id, 2, name LIMIT 50",
        "SELECT b.name, count(*), count(b.id) n, sum(s.id)::text FROM sales s"
        " LEFT JOIN buyers b ON (s.buyer = b.id) GROUP BY name HAVING min(amount) < 5 ORDER BY n",
        "WITH x AS (SELECT DISTINCT s.amount, b.name FROM sales s LEFT JOIN buyers b"
        ' ON s.buyer = b.id LEFT JOIN "C" c ON c.k = b.id) SELECT * FROM x',
        "SELECT count(*) FROM sales LEFT JOIN buyers b ON buyer = b.id WHERE b.id IS NULL",
        "SELECT s.user, b.user, user, count(*) FROM sales s LEFT JOIN buyers b ON buyer = b.id"
        " GROUP BY 1, 2",
        "SELECT s.id, name FROM sales s, buyers b WHERE s.buyer = b.id AND amount < 6",
        "SELECT s.id, name FROM buyers b LEFT JOIN sales s ON s.buyer = b.id",
    ],
)
def test_greenplum_splits_off_null_keys(advise, gp, sql):
    report = advise(gp, sql)
    [finding] = found(report, "null-join-key")
    assert finding["evidence"].startswith("70% of sales.buyer is NULL")
    assert report["rewrite"], report["not_rewritten"]
    assert_same_result(gp, sql, report["rewrite"])
    assert not found(advise(gp, report["rewrite"]), "null-join-key")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("sales s FULL JOIN", "FULL"),
        ("sales s JOIN (SELECT id FROM sales LIMIT 4000) x USING (id) LEFT JOIN", "LIMIT may pick"),
    ],
)
def test_greenplum_splits_nothing_where_rows_could_change(advise, gp, source, reason):
    report = advise(gp, f"SELECT s.id, name FROM {source} buyers b ON s.buyer = b.id")
    assert report["rewrite"] is None
    assert reason in report["not_rewritten"][0]


@pytest.mark.parametrize(
    ("sql", "check", "table"),
    [
        ("SELECT count(*) FROM clicks c JOIN clicks d ON c.item = d.id", "not-colocated", "clicks"),
        ("SELECT count(*) FROM clicks c JOIN clicks d ON c.id < d.id", "broadcast", "clicks"),
        (
            "SELECT (SELECT max(id) FROM clicks WHERE item < amount) FROM sales",
            "broadcast",
            "clicks",
        ),
        (
            "SELECT (SELECT max(id) FROM buyers WHERE id < amount) FROM sales",
            "correlated-subquery",
            "buyers",
        ),
    ],
)
def test_greenplum_finds_in_the_plan(advise, gp, sql, check, table):
    [finding] = found(advise(gp, sql), check)
    assert (finding["object"], finding["severity"]) == (table, "warning")


def test_finds_spills_and_wrong_estimates_on_other_nodes(advise, cluster):
    sql = """SELECT id, rank() OVER (PARTITION BY id ORDER BY item), repeat('x', 30 + id % 2)
        FROM clicks WHERE id + 0 = id ORDER BY 3"""
    settings = {"PGOPTIONS": "-c statement_mem=1MB"}
    if cluster.rows("SELECT FROM pg_extension WHERE extname = 'citus'"):
        cluster.run("CREATE ROLE frugal SUPERUSER LOGIN")
        cluster.run("ALTER ROLE frugal SET work_mem = '64kB'")
        cluster, settings = cluster.url.replace("postgres@", "frugal@"), {}
    report = advise(cluster, sql, "--analyze", env=settings)
    assert found(report, "spill")
    [finding] = found(report, "misestimate")
    assert finding["fix"].startswith("ANALYZE clicks;")


def test_greenplum_finds_unpruned_partitions(advise, gp):
    gp.run(
        """CREATE TABLE days (id int, day date) PARTITION BY RANGE (day)
        (START ('2020-01-01') END ('2020-04-01') EVERY (interval '1 month'))"""
    )
    [finding] = advise(gp, "SELECT * FROM days WHERE extract(month FROM day) = 1")["findings"]
    assert (finding["object"], finding["severity"]) == ("days", "warning")
    assert advise(gp, "SELECT * FROM days WHERE day >= '2020-02-01'")["findings"] == []


def test_greenplum_rewrites_random_queries_as_postgres_reads_them(advise, gp, db):
    for sql in [*TABLES, *ROWS]:
        db.run(sql)
    for seed in range(100, 112):
        sql = random_correlated_query(seed)
        rewrite = advise(gp, sql)["rewrite"]
        assert sorted(map(repr, gp.rows(rewrite))) == sorted(map(repr, db.rows(sql))), sql


def test_citus_names_a_join_that_is_not_colocated(advise, ci):
    sql = "SELECT count(*) FROM sales s JOIN buyers b ON s.buyer = b.id"
    refused, moved = advise(ci, sql), advise(ci, sql, "--check", env=REPARTITIONING)
    assert (len(found(refused, "refused")), found(moved, "refused")) == (1, [])
    for report in (refused, moved):
        [finding] = found(report, "not-colocated")
        assert (
            "sales.buyer is joined to buyers.id, but sales is distributed by id"
            in finding["evidence"]
        )
    assert found(moved, "null-join-key")[0]["object"] == "sales.buyer"
    assert moved["rewrite"] == sql + " AND s.buyer IS NOT NULL"
    assert moved["check"]["same_rows"]
    assert not found(advise(ci, moved["rewrite"], env=REPARTITIONING), "null-join-key")


def test_citus_runs_the_rewrite_of_a_query_that_it_refuses(advise, ci, db):
    sql = (
        "SELECT id, (SELECT count(*) FROM buyers b WHERE b.id = s.buyer) FROM sales s WHERE id < 99"
    )
    report = advise(ci, sql, "--check")
    assert found(report, "refused") and found(report, "correlated-subquery")
    assert report["check"]["original"]["error"]
    db.run(";".join([*SALES, *SALES_ROWS[:2]]))
    assert sorted(ci.rows(report["rewrite"])) == sorted(db.rows(sql))


@pytest.mark.parametrize("arguments", [[], ["--analyze"]])
def test_citus_names_a_large_intermediate_result(advise, ci, arguments):
    report = advise(ci, "SELECT * FROM sales WHERE item IN (SELECT item FROM clicks)", *arguments)
    [finding] = found(report, "broadcast")
    assert finding["object"] == "clicks"


def test_bench_compares_the_three_kinds(caravan, tmp_path, db, gp, ci):
    db.run(";".join([*SALES, *SALES_ROWS[:2]]))
    (tmp_path / "a.sql").write_text(
        "SELECT item, avg(amount), sum(id / 7.0::float8) FROM sales GROUP BY 1"
    )
    (tmp_path / "b.sql").write_text("SELECT item, sum(amount) FROM sales GROUP BY ROLLUP (item)")
    (tmp_path / "c.sql").write_text("SELECT count(*) FROM clicks")
    report = caravan.json("bench", db, gp, ci, "--queries", ".", "--runs", 1, code=3)
    assert [each["name"] for each in report["databases"]] == ["PostgreSQL", "Greenplum", "Citus"]
    assert [query["agree"] for query in report["queries"]] == [True, True, False]
    assert [result["status"] for result in report["queries"][1]["results"]] == [
        "ok",
        "ok",
        "failed",
    ]


def test_digest_reads_greenplums_log(caravan, tmp_path, gphome):
    settings = {**LOGGING, "log_statement": "all", "log_min_duration_statement": 0}
    with greenplum_cluster(gphome, segments=1, settings=settings) as cluster:
        recording = Recording(cluster, cluster.coordinator.data, ("csv",))
        with cluster.database().connect() as connection:
            connection.execute("SET application_name = 'DBeaver 24'")
            connection.execute("CREATE TABLE t (id int, s text)")
            for i in range(500):
                connection.execute("SELECT typname FROM pg_type WHERE typlen = %s", [i])
            for i in range(3):
                connection.execute(f"INSERT INTO t\nVALUES ({i}, 'a \"xyzzy\",\nb')")
            connection.execute("SELECT pg_sleep(0.2) FROM t WHERE id = 1")
            with suppress(psycopg.DataError):
                connection.execute("SELECT s::int FROM t")
        (tmp_path / "coordinator.csv").write_bytes(recording.finish()["csv"])
        report = caravan.json("digest", "coordinator.csv", f"{cluster.primaries[0].data}/*log")
    shapes = {shape["query"]: shape for shape in report["shapes"]}
    assert shapes["insert into t values (...)"]["calls"] == 3
    assert shapes["select pg_sleep(?) from t where id = ?"]["max_seconds"] >= 0.2
    assert [shapes["select s::int from t"][key] for key in ("calls", "errors")] == [1, 1]
    [client] = report["catalog_clients"]
    assert (client["application"], client["host"], client["calls"]) == (
        "DBeaver 24",
        "127.0.0.1",
        500,
    )
    assert "xyzzy" not in str(report)
