"""An interrupted copy publishes nothing, and the next run clears what it left."""

import signal
import socket
import threading
from contextlib import suppress

import pytest
from samples import caravan_sessions, checksum, contents, create_numbers, relations

from harness.postgres import HOST, wait_until

IS_COPYING = "query LIKE 'COPY%' AND state = 'active'"


@pytest.fixture
def source(db):
    create_numbers(db, 100_000)
    return db


def start_slowly(caravan, source, target, *arguments):
    copy = caravan.start("copy", source, target, "--max-rate", "2MiB", "--jobs", 2, *arguments)
    wait_until(lambda: caravan_sessions(target, IS_COPYING))
    return copy


@pytest.mark.parametrize("mode", ["append", "replace", "recreate", "merge"])
@pytest.mark.parametrize("fault", ["ctrl-c", "kill-9", "source killed", "target killed"])
def test_an_interrupted_load(caravan, source, other_db, mode, fault):
    other_db.run("CREATE TABLE numbers AS SELECT 0 id, 0 amount, '' filler")
    copy = start_slowly(caravan, source, other_db, "--mode", mode)
    if fault.endswith("killed"):
        victim = source if fault == "source killed" else other_db
        victim.run("SELECT pg_terminate_backend(unnest(%s::int[]))", [caravan_sessions(victim)])
    else:
        copy.send_signal(signal.SIGINT if fault == "ctrl-c" else signal.SIGKILL)
    assert copy.wait() == (-signal.SIGKILL if fault == "kill-9" else 1)
    wait_until(lambda: not caravan_sessions(other_db))
    assert contents(other_db, "numbers") == ['(0,0,"")']
    if fault != "kill-9":
        assert relations(other_db) == ["numbers"]

    caravan("copy", source, other_db, "--mode", "replace")
    assert checksum(other_db, "numbers") == checksum(source, "numbers")
    assert relations(other_db) == ["numbers"]


def test_says_why_the_target_ended_a_load(caravan, source, other_db):
    other_db.run("CREATE TABLE numbers (id int, amount numeric, filler text)")
    copy = start_slowly(caravan, source, other_db, "--mode", "append")
    loader = caravan_sessions(other_db, IS_COPYING)
    other_db.run("SELECT pg_terminate_backend(unnest(%s::int[]))", [loader])
    assert "due to administrator command" in copy.communicate()[1]


def test_a_live_runs_tables_are_left_alone_and_only_one_create_wins(caravan, source, other_db):
    slow = start_slowly(caravan, source, other_db)
    slow.send_signal(signal.SIGSTOP)
    caravan("copy", source, other_db, "--where", "id = 1")
    assert len(relations(other_db)) == 3
    slow.send_signal(signal.SIGCONT)
    assert '"numbers" already exists' in slow.communicate()[1]
    assert relations(other_db) == ["numbers", "numbers_pkey"]
    assert len(contents(other_db, "numbers")) == 1


def test_ctrl_c_ends_a_wait_for_a_lock(caravan, source):
    with source.connect(autocommit=False) as holder:
        holder.execute("LOCK numbers")
        copy = caravan.start("copy", source, "out")
        wait_until(lambda: caravan_sessions(source, "wait_event_type = 'Lock'"))
        copy.send_signal(signal.SIGINT)
        assert copy.wait() == 1
        wait_until(lambda: not caravan_sessions(source))


def test_an_error_late_in_a_query_publishes_nothing(caravan, source, tmp_path):
    query = "SELECT id, 1 / (100000 - id) x FROM numbers"
    assert "division by zero" in caravan("copy", source, "t.csv", "--query", query, code=1).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_stream_that_a_timeout_cuts_is_not_taken_for_its_end(caravan, source, tmp_path):
    copy = caravan.start("copy", source, "t.csv", "--table", "numbers", "--max-rate", "4MiB")
    sessions = wait_until(lambda: caravan_sessions(source, "wait_event = 'ClientWrite'"))
    source.run("SELECT pg_cancel_backend(unnest(%s::int[]))", [sessions])
    assert "canceling statement" in copy.communicate()[1]
    assert list(tmp_path.iterdir()) == []


def relay(listener, port, deliver_commit):
    """Passes sessions on, and cuts one at its commit, before or after the server has that."""

    def serve(client):
        with client, socket.create_connection((HOST, port)) as server:
            muted = threading.Event()

            def replies():
                with suppress(OSError):
                    while (data := server.recv(65536)) and not muted.is_set():
                        client.sendall(data)

            answering = threading.Thread(target=replies, daemon=True)
            answering.start()
            publishing = False
            while data := client.recv(65536):
                if publishing and b"COMMIT" in data:
                    muted.set()
                    if deliver_commit:
                        server.sendall(data)
                        answering.join()
                    break
                publishing = publishing or b"txid_current" in data
                server.sendall(data)
            muted.set()
            server.shutdown(socket.SHUT_RDWR)

    try:
        while True:
            threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()
    except OSError:
        return


@pytest.mark.parametrize("committed", [True, False])
def test_a_lost_commit_reply_is_looked_up(caravan, postgres, db, committed):
    db.run("CREATE TABLE t (a int)")
    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(
            target=relay, args=[listener, postgres.port, committed], daemon=True
        ).start()
        url = db.url.replace(str(postgres.port), str(listener.getsockname()[1]), 1)
        code = 0 if committed else 1
        caravan("copy", "-", url, "--into", "t", "--mode", "append", input="a\n1\n", code=code)
        listener.shutdown(socket.SHUT_RDWR)
    assert contents(db, "t") == (["(1)"] if committed else [])
