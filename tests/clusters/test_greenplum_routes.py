"""How a route is chosen, and what failures on the way leave behind."""

import signal
import socket

import pytest
from samples import caravan_sessions, checksum, create_numbers, relations

from harness.greenplum import greenplum_cluster
from harness.postgres import HOST, free_port, server_folder, wait_until

PARALLEL = pytest.mark.parametrize("route", ["gpfdist", "segments"])
ROWS = 120_000


@pytest.fixture
def large(gp_db):
    create_numbers(gp_db, ROWS)
    return gp_db


def round_trip(caravan, db, *arguments):
    """The results of an export and of a load."""
    out = caravan.json(
        "copy", db, "n.parquet", "--table", "numbers", "--mode", "replace", *arguments
    )
    back = caravan.json("copy", "n.parquet", db, "--into", "back", "--mode", "recreate", *arguments)
    assert checksum(db, "back") == checksum(db, "numbers")
    return out, back


def routes(results):
    return [result["route"] for result in results]


def test_size_chooses(caravan, gp_db):
    create_numbers(gp_db, 10)
    assert routes(round_trip(caravan, gp_db)) == ["coordinator", "coordinator"]
    gp_db.run("DROP TABLE numbers")
    create_numbers(gp_db, ROWS)
    assert routes(round_trip(caravan, gp_db)) == ["gpfdist", "segments"]


def test_a_plain_role_is_told_what_to_be_granted(caravan, greenplum, gp_db):
    role = gp_db.value("SELECT current_database()")
    gp_db.run(f"CREATE ROLE {role} LOGIN")
    plain = greenplum.database(role, user=role)
    create_numbers(plain, ROWS)
    results = round_trip(caravan, plain)
    assert routes(results) == ["coordinator", "coordinator"]
    assert "CREATEEXTTABLE" in caravan("copy", plain, "x", "--route", "gpfdist", code=1).stderr
    for result in results:
        [note] = [note for note in result["notes"] if "ALTER ROLE" in note]
        gp_db.run(note[note.index("ALTER ROLE") : note.index("'gpfdist')") + 10])
    assert routes(round_trip(caravan, plain)) == ["gpfdist", "gpfdist"]


@pytest.mark.parametrize("silent", [False, True], ids=["refused", "silent"])
def test_an_unreachable_endpoint_falls_back_and_says_what_to_open(caravan, large, silent):
    port = free_port()
    arguments = ["--listen", f"{HOST}:{port}", "--advertise", "127.0.0.2"]
    with socket.socket() as black_hole:
        black_hole.bind(("127.0.0.2", port))
        if silent:
            black_hole.listen()
        for result in round_trip(caravan, large, *arguments):
            assert result["route"] == "coordinator"
            assert f"to reach 127.0.0.2:{port}" in "".join(result["notes"])
        caravan("copy", large, "x", "--route", "gpfdist", *arguments, code=1)


@PARALLEL
def test_mutual_tls(caravan, greenplum, large, route):
    folder = greenplum.install_gpfdists_certificates()
    assert routes(round_trip(caravan, large, "--tls", folder, "--route", route)) == [route, route]


def test_a_url_that_demands_tls_gets_no_plaintext_route(caravan, gphome):
    # On a Unix socket libpq needs no certificates, whatever the URL demands.
    with (
        server_folder() as folder,
        greenplum_cluster(gphome, 1, settings={"unix_socket_directories": folder}) as cluster,
    ):
        create_numbers(cluster.database(), ROWS)
        url = f"postgresql://postgres@/postgres?host={folder}&port={cluster.port}&sslmode=require"
        result = caravan.json("copy", url, "a.parquet")
        assert result["route"] == "coordinator"
        assert "--allow-plaintext" in result["route_reason"]
        assert caravan.json("copy", url, "b.parquet", "--allow-plaintext")["route"] == "gpfdist"


@PARALLEL
def test_after_a_failover(caravan, mirrored_greenplum, route):
    database = mirrored_greenplum.database()
    create_numbers(database, 1000)
    mirrored_greenplum.fail_over(0)
    assert routes(round_trip(caravan, database, "--route", route)) == [route, route]


@PARALLEL
def test_an_error_on_one_segment_publishes_no_file(caravan, large, tmp_path, route):
    where = f"1 / ({ROWS} - id) >= 0"
    error = caravan("copy", large, "n.csv", "--where", where, "--route", route, code=1).stderr
    assert "division by zero" in error
    assert list(tmp_path.iterdir()) == []
    assert relations(large) == ["numbers", "numbers_pkey"]


@PARALLEL
def test_a_row_that_a_segment_refuses_is_named(caravan, db, gp_db, route):
    create_numbers(db, ROWS)
    gp_db.run(f"CREATE TABLE numbers (id int CHECK (id <> {ROWS}), amount int, filler text)")
    error = caravan("copy", db, gp_db, "--mode", "append", "--route", route, code=1).stderr
    assert "violates check constraint" in error
    assert gp_db.value("SELECT count(*) FROM numbers") == 0


@PARALLEL
@pytest.mark.parametrize("mode", ["append", "recreate", "merge"])
@pytest.mark.parametrize("fault", ["ctrl-c", "kill-9", "source killed", "segment killed"])
def test_an_interrupted_load(caravan, greenplum, db, gp_db, route, mode, fault):
    create_numbers(db, ROWS)
    create_numbers(gp_db, 1)
    copy = caravan.start("copy", db, gp_db, "--mode", mode, "--route", route, "--max-rate", "2MiB")
    wait_until(lambda: caravan_sessions(db, "query LIKE 'COPY%'"))
    loading = "state = 'active' AND query ~ '^(INSERT|COPY)'"
    wait_until(lambda: caravan_sessions(gp_db, loading))
    if fault == "source killed":
        db.run("SELECT pg_terminate_backend(unnest(%s::int[]))", [caravan_sessions(db)])
    elif fault == "segment killed":
        kill = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {loading}"
        wait_until(lambda: greenplum.primaries[1].utility_database().rows(kill))
    else:
        copy.send_signal(signal.SIGINT if fault == "ctrl-c" else signal.SIGKILL)
    assert copy.wait() == (-signal.SIGKILL if fault == "kill-9" else 1)
    wait_until(lambda: not caravan_sessions(gp_db))
    assert gp_db.value("SELECT count(*) FROM numbers") == 1
    if fault != "kill-9":
        assert relations(gp_db) == ["numbers", "numbers_pkey"]

    caravan("copy", db, gp_db, "--mode", "replace", "--route", route, "--where", "id < 10")
    assert relations(gp_db) == ["numbers", "numbers_pkey"]


@PARALLEL
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_export(caravan, gp_db, tmp_path, route, number):
    create_numbers(gp_db, 4 * ROWS)
    copy = caravan.start("copy", gp_db, "n.parquet", "--route", route, "--max-rate", "1MiB")
    wait_until(
        lambda: caravan_sessions(gp_db, "state = 'active' AND query ~ '^(INSERT|COPY).*numbers'")
    )
    copy.send_signal(number)
    copy.wait()
    wait_until(lambda: not caravan_sessions(gp_db))
    assert relations(gp_db) == ["numbers", "numbers_pkey"]
    assert list(tmp_path.iterdir()) == []


def test_many_tables_come_from_one_moment(caravan, large, other_db):
    create_numbers(large, ROWS, "second")
    copy = caravan.start("copy", large, other_db, "--max-rate", "16MiB")
    wait_until(lambda: len(relations(other_db)) > 0)
    large.run("DELETE FROM second")
    assert copy.wait() == 0
    assert other_db.value("SELECT count(*) FROM second") == ROWS


@PARALLEL
def test_schemas_that_trade_names_never_give_the_other_table(caravan, gp_db, tmp_path, route):
    gp_db.run("CREATE SCHEMA live; CREATE TABLE live.t AS SELECT 1 id")
    create_numbers(gp_db, 20_000)
    tables = ["--table", "numbers", "--table", "live.t"]
    copy = caravan.start(
        "copy", gp_db, "out", *tables, "--route", route, "--jobs", 1, "--max-rate", "1MiB"
    )
    reading = "query ~ '^((INSERT|COPY).*numbers|DROP EXTERNAL|$)' AND xact_start IS NOT NULL"
    wait_until(lambda: caravan_sessions(gp_db, reading))
    gp_db.run("""ALTER SCHEMA live RENAME TO old;
        CREATE SCHEMA live; CREATE TABLE live.t AS SELECT 2 id""")
    assert "the schema of live.t was renamed" in copy.communicate()[1]
    assert list(tmp_path.iterdir()) == []
