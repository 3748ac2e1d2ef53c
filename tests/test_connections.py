"""A session's corners: lists of hosts, TLS, a cancel with no answer, and a commit in a crash."""

import os
import signal
import socket
import ssl
import threading

import pytest
from samples import caravan_sessions, contents
from spark_fixtures import Reading, Writing

from harness.certificates import self_signed
from harness.postgres import (
    HOST,
    SUPERUSER,
    environment_bin,
    free_port,
    postgres_server,
    server_folder,
    wait_until,
)
from harness.proxy import proxy_to

CANCEL_REQUEST = (80877102).to_bytes(4)
LARGEST_TLS_RECORD = 1 << 14


def at_port(db, port):
    place, name = db.url.rsplit("/", 1)
    return f"{place.rsplit(':', 1)[0]}:{port}/{name}"


def load_by_several_sessions(caravan, url, db, tmp_path):
    (tmp_path / "rows.csv").write_text("id\n1\n2\n")
    caravan.json("copy", "rows.csv", url, "--into", "t")
    assert db.rows("TABLE t") == [(1,), (2,)]


def second_of_two_addresses(postgres, db):
    servers = f"host=a,b hostaddr={HOST},{HOST} port={free_port()},{postgres.port}"
    return f"{servers} user={SUPERUSER} dbname={db.value('SELECT current_database()')}"


def test_every_session_reaches_the_address_that_answered(caravan, postgres, db, tmp_path):
    load_by_several_sessions(caravan, second_of_two_addresses(postgres, db), db, tmp_path)


def test_sparks_tasks_reach_it_too(caravan, postgres, db):
    db.run("CREATE TABLE t AS SELECT 1 id")
    url = second_of_two_addresses(postgres, db)
    writing = Writing(caravan, db, "append", url=url)
    writing.stage(0, [2])
    writing.driver.ask(rows=1)
    reading = Reading(caravan, db, url=url)
    assert reading.ids() == [[1, 2]]
    assert "relay" not in reading.routes
    reading.holder.end()


def test_a_list_of_hosts_needs_no_ports(caravan, tmp_path):
    with (
        server_folder() as sockets,
        postgres_server(environment_bin(), {"unix_socket_directories": sockets}) as server,
    ):
        (sockets / ".s.PGSQL.5432").symlink_to(f".s.PGSQL.{server.port}")
        # The ports are what libpq makes of postgresql://a,b/.
        url = f"host={tmp_path},{sockets} port=, user={SUPERUSER} dbname=postgres"
        load_by_several_sessions(caravan, url, server.database(), tmp_path)


def end_tls(listener, context, port):
    """Passes one session on, and ends each long reply with a record of the largest size."""
    client = listener.accept()[0]
    client.recv(8)
    client.sendall(b"S")
    with (
        context.wrap_socket(client, server_side=True) as tls,
        socket.create_connection((HOST, port)) as server,
    ):
        while (request := tls.recv(1 << 16)) and not request.startswith(b"X"):
            server.sendall(request)
            reply = b""
            while not reply[-6:].startswith(b"Z\0\0\0\5"):
                reply += server.recv(1 << 16)
            tls.sendall(reply[:-LARGEST_TLS_RECORD])
            tls.sendall(reply[-LARGEST_TLS_RECORD:])


def test_a_reply_that_ends_with_a_large_tls_record_is_read(caravan, postgres, db, tmp_path):
    columns = [f"c{number}" for number in range(400)]  # For a long reply from the catalog.
    db.run(f"CREATE TABLE wide ({' int, '.join(columns)} int)")
    self_signed(tmp_path / "certificate", tmp_path / "key", HOST)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    with socket.create_server((HOST, 0)) as listener:
        arguments = [listener, context, postgres.port]
        threading.Thread(target=end_tls, args=arguments, daemon=True).start()
        url = at_port(db, listener.getsockname()[1]) + "?sslmode=require&gssencmode=disable"
        copy = caravan.start("copy", url, "-", "--table", "wide", "--jobs", 1)
        assert copy.communicate(timeout=30)[0].split() == [",".join(columns)]


@pytest.mark.parametrize("answered", [True, False])
def test_ctrl_c_cancels_the_statement_but_does_not_wait_for_ever(caravan, postgres, db, answered):
    with proxy_to(postgres.port) as proxy:
        if not answered:
            proxy.hang(CANCEL_REQUEST)
        logged = postgres.log.stat().st_size
        copy = caravan.start("copy", at_port(db, proxy.port), "-", "--query", "SELECT pg_sleep(99)")
        wait_until(lambda: caravan_sessions(db, "wait_event = 'PgSleep'"))
        copy.send_signal(signal.SIGINT)
        assert copy.wait(30) == 1
        wait_until(lambda: not caravan_sessions(db))
        assert (b"due to user request" in postgres.log.read_bytes()[logged:]) == answered


@pytest.mark.parametrize("victim", ["server", "backend"])
def test_a_commit_lost_in_a_crash_is_not_taken_for_the_next_with_its_id(caravan, victim):
    # Nothing of the load reaches the log before the crash.
    settings = {"fsync": "off", "wal_writer_delay": "10s", "wal_level": "minimal"}
    settings |= {"max_wal_senders": 0, "autovacuum": "off"}
    with postgres_server(environment_bin(), settings) as server, proxy_to(server.port) as proxy:
        db = server.database()
        db.run("CREATE TABLE t (a int)")

        def lose_the_commit(piece):
            if b"txid_current()" in piece:
                commits.append(proxy.hang(b"COMMIT"))
            return piece

        commits, proxy.rewrite = [], lose_the_commit
        (caravan.folder / "rows.csv").write_text("a\n1\n")
        url = at_port(db, proxy.port)
        load = caravan.start("copy", "rows.csv", url, "--into", "t", "--mode", "append")
        wait_until(lambda: commits and commits[0].hits)
        load.send_signal(signal.SIGSTOP)
        if victim == "server":
            server.restart(crash=True)
        else:
            os.kill(caravan_sessions(db, "backend_xid IS NOT NULL")[0], signal.SIGKILL)
            wait_until(lambda: server.log.read_text().count("ready to accept") == 2)
        with db.connect() as other:
            for _ in range(10):
                other.execute("SELECT txid_current()")
        load.send_signal(signal.SIGCONT)
        said = load.communicate(timeout=60)[1]
        assert (load.returncode, contents(db, "t")) == (1, [])
        assert "all the rows are there or none" in said
