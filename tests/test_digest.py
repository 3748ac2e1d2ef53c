"""caravan digest, on logs that a real server has just written, and on pg_stat_statements."""

import gzip
import os
import re
import threading
from contextlib import suppress

import psycopg
import pyarrow as pa
import pytest

from harness.logs import POSTGRES_LOGGING, Recording
from harness.postgres import environment_bin, postgres_server, wait_until

SETTINGS = {
    **POSTGRES_LOGGING,
    "log_min_duration_statement": 0,
    "log_temp_files": 0,
    "log_lock_waits": "on",
    "deadlock_timeout": "10ms",
    "log_timezone": "Europe/Berlin",
    "shared_preload_libraries": "pg_stat_statements",
}
LOOKUP = "select name from people where id = ?"
SLEEP = "select pg_sleep(?)"
CATALOG = "SELECT relname FROM pg_catalog.pg_class WHERE oid = %s"
SECRETS = [
    "SELECT 'xyzzy', 'it''s xyzzy', E'it\\'s xyzzy', U&'xyzzy', $$xyzzy$$, $a$ $$ xyzzy $a$, 31337",
    "SELECT E'a'\n'it\\'s xyzzy' /* xyzzy /* xyzzy */ xyzzy */ -- xyzzy",
    'SELECT \'a\n2026-01-01 00:00:00.000 UTC,"xyzzy",,\n{"error_severity":"xyzzy"}\r\nxyzzy\'',
    "CREATE ROLE carol PASSWORD 'xyzzy'",
    "ALTER ROLE carol PASSWORD xyzzy",
    "SET app.key = xyzzy",
    "DO $$ BEGIN RAISE EXCEPTION 'xyzzy' USING DETAIL = 'xyzzy', HINT = 'xyzzy'; END $$",
    "INSERT INTO people VALUES (31337, 'xyzzy'), (31337, 'xyzzy')",
    "SELECT 'xyzzy'::int",
    "SELECT * FROM people WHERE name = 'O'xyzzy xyzzy''",
    'SELECT * FROM people WHERE name = "xyzzy@example.com"',
    "UPDATE people SET name = ‘xyzzy’ || xyzzy",
    "INSERT INTO people VALUES (1, xyzzy)",
    "BEGIN; SELECT 1 / 0",
    'SELECT 1 FROM people WHERE name = "xyzzy"',
    "ROLLBACK",
    "CREATE FUNCTION f() RETURNS int AS $$ SELECT 1 $$ LANGUAGE sql SET app.key = xyzzy",
    "SET log_statement = 'all'",
    'SELECT 1 FROM pg_class WHERE relname = "xyzzy"',
    "PREPARE p AS SELECT $1::text",
    "EXECUTE p('xyzzy')",
    "SET standard_conforming_strings = off",
    "SELECT 'it\\'s xyzzy', 'it\\'s'",
]


@pytest.fixture(scope="module")
def server():
    with postgres_server(environment_bin(), SETTINGS) as running:
        running.database().run(
            """CREATE EXTENSION pg_stat_statements; CREATE ROLE ann LOGIN; CREATE ROLE bob LOGIN;
            CREATE TABLE people (id int PRIMARY KEY, name text); GRANT ALL ON people TO PUBLIC"""
        )
        yield running


def record(server):
    return Recording(server, server.data, ("csv", "json"))


def send(database, *statements):
    with database.connect() as connection:
        for sql in statements:
            with suppress(psycopg.Error):
                connection.execute(sql)


@pytest.fixture(scope="module")
def day(server):
    """The logs of some work, which pg_stat_statements has too."""
    server.database().run("SELECT pg_stat_statements_reset()")
    recording = record(server)
    with server.database(user="ann").connect() as ann:
        for i in range(10):
            ann.execute(f"SELECT name\n  FROM people -- why\n WHERE id={i}")
            ann.execute("select name from people where id = %s", [i])
        ann.execute("SELECT %s::text", ["xyzzy"])
        for i in range(100):
            ann.execute("INSERT INTO people VALUES (%s, 'x')", [i])
    send(
        server.database(user="bob"),
        "SELECT name FROM people WHERE id = -1",
        "SELECT pg_sleep(0.3)",
        "SET work_mem = '64kB'",
        "SELECT i FROM generate_series(1, 20000) i ORDER BY i DESC OFFSET 19999",
        "SET statement_timeout = 50",
        "SELECT 1 FROM pg_sleep(60)",
    )
    with psycopg.connect(server.database(user="bob").url, application_name="DataGrip") as editor:
        for i in range(600):
            editor.execute(CATALOG, [i])
    send(server.database(), *SECRETS)
    return recording.finish()


def shape(report, query):
    [found] = [each for each in report["shapes"] if each["query"] == query]
    return found


def rules(found):
    return [advice["rule"] for advice in found["advice"]]


@pytest.fixture
def digest(caravan, tmp_path):
    def run(text, *arguments, name="log.csv"):
        (tmp_path / name).write_bytes(text)
        return caravan.json("digest", name, "--top", 100, *arguments)

    return run


@pytest.mark.parametrize("ending", ["csv", "json"])
def test_groups_statements_by_shape_and_by_user(digest, day, ending):
    report = digest(day[ending], name=f"log.{ending}")
    assert (report["damaged"], report["notes"]) == (0, [])

    lookup = shape(report, LOOKUP)
    assert lookup["calls"] == 21
    assert {user["user"]: user["calls"] for user in lookup["users"]} == {"ann": 20, "bob": 1}
    assert shape(report, SLEEP)["max_seconds"] >= 0.3
    assert rules(shape(report, "insert into people values (...)")) == ["row-by-row"]
    assert rules(shape(report, "select ? from pg_sleep(?)")) == ["cancelled"]
    assert shape(report, "insert into people values (...), ...")["sqlstate"] == "23505"
    sort = shape(report, "select i from generate_series(?, ?) i order by i desc offset ?")
    assert (sort["calls"], rules(sort)) == (1, ["spill", "offset"])
    assert report["failing"][0]["query"] == "select ? from pg_sleep(?)"
    assert all(each["advice"] for each in report["shapes"])

    users = {user["user"]: user for user in report["users"]}
    assert users["ann"]["calls"] == 121
    assert SLEEP in [each["query"] for each in users["bob"]["shapes"]]
    assert sum(user["calls"] for user in users.values()) == report["total"]["calls"]

    [client] = report["catalog_clients"]
    named = [client[key] for key in ("user", "application", "host", "calls", "storm")]
    assert named == ["bob", "DataGrip", "127.0.0.1", 600, True]


@pytest.mark.parametrize("form", [[], ["--json"], ["--html"]])
@pytest.mark.parametrize("source", ["log.csv", "log.json", "database"])
def test_no_literal_gets_out(caravan, tmp_path, server, day, source, form):
    for ending, text in day.items():
        assert text.count(b"xyzzy") > 25
        (tmp_path / f"log.{ending}").write_bytes(text)
    place = server.database() if source == "database" else source
    result = caravan("digest", place, "--top", 100, *form)
    assert "create role carol password ?" in result.stdout
    assert not re.search(r"xyzzy|\b31337", result.stdout + result.stderr)


def test_literals_are_shown_on_request_but_never_a_password(digest, day):
    report = digest(day["csv"], "--literals")
    assert shape(report, SLEEP)["example"] == "SELECT pg_sleep(0.3)"
    assert "example" not in shape(report, "create role carol password ?")
    assert "example" not in shape(report, "set app.key = ?")


@pytest.mark.parametrize("ending", ["csv", "json"])
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("log.{}.gz", gzip.compress),
        ("log.{}.1.zst", lambda text: pa.compress(text, "zstd", asbytes=True)),
        ("no-ending", lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n").rstrip()),
        ("latin1.{}", lambda text: text.replace(b"-- why", b"-- w\xe4y")),
    ],
)
def test_a_log_reads_the_same_however_it_is_saved(digest, day, ending, name, save):
    clean, other = digest(day[ending]), digest(save(day[ending]), name=name.format(ending))
    assert (other["shapes"], other["damaged"]) == (clean["shapes"], 0)


@pytest.mark.parametrize("ending", ["csv", "json"])
def test_a_log_may_be_cut_off_at_either_end(digest, day, ending):
    text = day[ending]
    for cut in [found.start() + 2 for found in re.finditer(b"xyzzy", text)][::6]:
        head, tail, joined = digest(text[:cut]), digest(text[cut:]), digest(text[:cut] + text)
        assert head["damaged"] == 1
        assert head["notes"][0].startswith("left out 1 record cut off or damaged, the first at")
        assert shape(head, LOOKUP)["calls"] >= 20
        assert shape(joined, LOOKUP)["calls"] >= 41
        assert "zzy" not in str([head, tail, joined])


def test_a_folder_with_both_formats_counts_each_statement_once(caravan, tmp_path, day):
    (tmp_path / "log").mkdir()
    for ending, text in {**day, "log": b"2026-01-01 00:00:00.000 UTC [1] LOG:  ready\n"}.items():
        (tmp_path / "log" / f"monday.{ending}").write_bytes(text)
    (tmp_path / "log" / "tuesday.csv").write_bytes(day["csv"])
    (tmp_path / "log" / "wednesday.csv").touch()
    (tmp_path / "log" / "wednesday.json").write_bytes(day["json"])
    report = caravan.json("digest", "log", "log/tuesday.csv", "--top", 100)
    assert shape(report, LOOKUP)["calls"] == 63
    assert "such as log/monday.json, which repeats log/monday.csv" in report["notes"][1]
    assert "left out 1 file of another format, such as log/monday.log" in report["notes"]


@pytest.mark.parametrize("durations", [0, -1])
def test_a_statement_logged_as_it_starts_counts_once(digest, server, durations):
    recording = record(server)
    settings = f"-clog_statement=all -clog_min_duration_statement={durations}"
    with psycopg.connect(server.database().url, options=settings, autocommit=True) as connection:
        connection.execute("SELECT pg_sleep(0.05)")
        connection.execute("SELECT pg_sleep(%s)", [0.05])
        with suppress(psycopg.DataError):
            connection.execute("SELECT 1 / 0")
    report = digest(recording.finish()["csv"])
    assert shape(report, SLEEP)["calls"] == 2
    assert (shape(report, SLEEP)["seconds"] >= 0.1) == (durations == 0)
    assert [shape(report, "select ? / ?")[key] for key in ("calls", "errors")] == [1, 1]


def test_names_a_wait_for_a_lock(digest, server):
    database, recording = server.database(), record(server)
    with database.connect(autocommit=False) as holder:
        holder.execute("LOCK people")
        waiter = threading.Thread(target=database.run, args=["SELECT count(*) FROM people"])
        waiter.start()
        wait_until(lambda: b"still waiting" in recording.finish()["csv"])
    waiter.join()
    assert rules(shape(digest(recording.finish()["csv"]), "select count(*) from people")) == [
        "locks"
    ]


def test_a_period_is_read_in_the_logs_own_zone(caravan, tmp_path, digest, server):
    database, recording = server.database(), record(server)
    database.run("SELECT 1 AS early, pg_sleep(0.01)")
    moment = database.value("SELECT now()::text FROM pg_sleep(0.01)")
    database.run("SELECT 1 AS late")
    text = recording.finish()["csv"]

    def found(text, *period):
        queries = " ".join(each["query"] for each in digest(text, *period)["shapes"])
        return re.findall("early|late", queries)

    assert found(text, "--since", moment) == ["late"]
    assert found(text, "--until", moment) == ["early"]
    assert found(text, "--since", "1h") == ["early", "late"]
    offset = "+02" if b"CEST" in text else "+01"
    ambiguous = re.sub(b"CES?T", b"IST", text)
    assert found(ambiguous, "--since", moment, "--log-offset", offset) == ["late"]
    assert "--log-offset" in caravan("digest", "log.csv", "--since", moment, code=2).stderr


def test_memory_does_not_grow_with_the_number_of_shapes(caravan, tmp_path, day):
    line = next(each for each in day["json"].splitlines() if b"statement: SELECT pg_sleep" in each)
    light = re.sub(rb"duration: [\d.]+", b"duration: 0.1", line)

    def peak(shapes):
        with (tmp_path / "log.json").open("wb") as log:
            for i in range(shapes):
                log.write(
                    light.replace(b"pg_sleep", b"f%d" % i).replace(b"bob", b"u%d" % i) + b"\n"
                )
                if i % 1000 == 999:
                    log.write(line + b"\n")
        process = caravan.start("digest", "log.json", "--top", 1, "--markdown", "out.md")
        usage = os.wait4(process.pid, 0)[2]
        page = (tmp_path / "out.md").read_text()
        assert f"{shapes + shapes // 1000:,} calls" in page
        assert f"```sql\n{SLEEP}\n```\n\n{shapes // 1000} calls" in page
        return usage.ru_maxrss

    assert peak(250_000) < peak(50_000) + 8 * 1024


def test_reads_pg_stat_statements(caravan, server, day):
    report = caravan.json("digest", server.database(), "--top", 100)
    assert shape(report, LOOKUP)["calls"] == 21
    assert shape(report, SLEEP)["max_seconds"] >= 0.3
    assert [(each["user"], each["storm"]) for each in report["catalog_clients"]] == [("bob", True)]
    as_ann = caravan.json("digest", server.database(user="ann"), "--top", 100)
    assert shape(as_ann, LOOKUP)["calls"] == 20
    assert "pg_read_all_stats" in as_ann["notes"][0]


def test_says_what_is_wrong_with_its_input(caravan, tmp_path, db, day):
    (tmp_path / "orders.csv").write_text("id,name\n1,x\n")
    (tmp_path / "short.csv.gz").write_bytes(gzip.compress(day["csv"])[:-500])
    for arguments, code, message in [
        (["orders.csv"], 1, "orders.csv is not a csvlog, a jsonlog or Greenplum's CSV log"),
        (["short.csv.gz"], 1, "short.csv.gz is damaged or cut short"),
        (["none.csv"], 1, "there is no file or folder none.csv"),
        ([db], 1, "does not have the extension pg_stat_statements"),
        ([db, "--since", "1d"], 2, "only totals since its last reset"),
        ([db, "orders.csv"], 2, "either one database or some logs"),
        (["--html", "orders.csv", "short.csv.gz"], 2, "--html would overwrite orders.csv"),
    ]:
        assert message in caravan("digest", *arguments, code=code).stderr
