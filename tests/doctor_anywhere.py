"""Tests of doctor for every kind of server. A module that imports them gives the fixture `site`."""

import shlex
from pathlib import Path

import pyarrow.parquet as pq
from doctor_fixtures import AWKWARD, SLEEP, apply_fix, rows

from harness.postgres import wait_until

NO_AUTOVACUUM = {"citus": "WITH (autovacuum_enabled = false)"}


def test_finds_a_session_idle_in_a_transaction(site, doctor):
    client = site.client("BEGIN", "SELECT txid_current(), 'hunter2'", application_name="report")
    site.client("SELECT 1")
    name = f"session {client.pid}"
    assert doctor(site.db, "idle-in-transaction")[name]["severity"] == "info"
    found = doctor(site.db, "idle-in-transaction", "--idle-for", "500ms")
    assert list(found) == [name]
    assert found[name]["severity"] == "warning"
    assert "with report, and last ran: SELECT txid_current(), ?" in found[name]["evidence"]

    client.connection.execute("SELECT 2")
    apply_fix(site.db, found[name])
    assert client.state() == "idle in transaction", "a fix does nothing once it is out of date"
    apply_fix(site.db, doctor(site.db, "idle-in-transaction", "--idle-for", "0")[name])
    wait_until(lambda: client.state() is None)


def test_finds_a_long_transaction(site, doctor):
    client = site.client().start(SLEEP)
    backup = site.client(application_name="caravan").start(SLEEP)
    site.db.run("SELECT txid_current()")
    assert not doctor(site.db, "long-transaction")
    found = doctor(site.db, "long-transaction", "--open-for", "1ms")
    own, finding = (found[f"session {each.pid}"] for each in (backup, client))
    assert (own["severity"], own["fix"][:13]) == ("info", "Let it finish")
    assert finding["severity"] == "warning"
    apply_fix(site.db, finding)
    assert "canceling" in client.error()


def test_names_the_head_of_a_lock_chain(site, doctor):
    site.table("t", rows(10))
    head = site.client("BEGIN", "SELECT count(*) FROM t")
    alter = site.client().start("ALTER TABLE t ADD COLUMN more int")
    site.wait_for_waiters(1)
    site.client().start("SELECT count(*) FROM t")
    site.wait_for_waiters(2)
    found = doctor(site.db, "lock-chain", "--blocked-for", "1ms")
    assert list(found) == [f"session {head.pid}"]
    [finding] = found.values()
    assert finding["severity"] == "warning"
    assert "blocks 2 sessions, 2 deep" in finding["evidence"]
    assert f"session {alter.pid} for public.t" in finding["evidence"]
    apply_fix(site.db, finding)
    assert alter.error() == ""


def test_passes_over_a_locked_table_and_says_so(site, doctor):
    site.table("held", rows(20_000))
    site.table("free", rows(20_000), options=NO_AUTOVACUUM.get(site.kind, ""))
    site.client("BEGIN", "TRUNCATE held")
    report = doctor.report(site.db, "--timeout", "120s")
    checks = {check["check"]: check for check in report["checks"]}
    assert [check for check in checks.values() if check["status"] == "failed"] == []
    assert checks["heap-bloat"]["status"] == "partial"
    assert "1 table" in checks["heap-bloat"]["reason"]
    assert "public.held" in checks["heap-bloat"]["reason"]
    found = {(f["check"], f["object"]) for f in report["findings"]}
    assert {("not-checked", "heap-bloat"), ("missing-statistics", "public.free")} <= found


def test_says_what_a_plain_role_cannot_see(site, doctor):
    site.table("t", rows(20_000))
    _, as_plain = site.role()
    checks = doctor.statuses(as_plain)
    assert [check for check in checks.values() if check["status"] == "failed"] == []
    for name in ("idle-in-transaction", "long-transaction", "lock-chain", "spill"):
        assert checks[name]["status"] == "partial"
        assert "cannot see the sessions of other roles" in checks[name]["reason"]
    assert "statistics of 1 table: public.t" in checks["missing-statistics"]["reason"]
    assert checks["inactive-slot"]["status"] == "done"


def test_finds_spill_by_query_and_node(site, doctor):
    client = site.spiller()
    nodes = {"postgres": ["the server"], "greenplum": ["segment 0", "segment 1"]}.get(
        site.kind
    ) or [f"worker 127.0.0.1:{worker.port}" for worker in site.server.workers]

    def on_every_node():
        finding = doctor(site.db, "spill").get(f"session {client.pid}")
        return finding and all(f" on {node}" in finding["evidence"] for node in nodes) and finding

    finding = wait_until(on_every_node)
    assert finding["severity"] == "info"
    assert "iB in " in finding["evidence"]
    apply_fix(site.db, finding)
    assert "canceling" in client.error()


def test_gives_the_copy_line_for_an_export(site, doctor, caravan, tmp_path):
    client = site.exporter(AWKWARD)
    site.client().start(SLEEP)
    found = doctor(site.db, "single-stream-export", "--export-for", "1ms")
    assert list(found) == [f"session {client.pid}"]
    [finding] = found.values()
    assert finding["severity"] == ("info" if site.kind == "postgres" else "warning")
    program, *arguments = shlex.split(finding["fix"])
    assert program == "caravan"
    caravan(*arguments)
    assert pq.read_metadata(tmp_path / "export.parquet").num_rows == 40


def test_finds_dead_rows_and_then_empty_space(site, doctor):
    site.table(AWKWARD, rows(30_000), options=NO_AUTOVACUUM.get(site.kind, ""))
    name = f"public.{AWKWARD}"
    site.db.run(f"ANALYZE {AWKWARD}")
    assert not doctor(site.db, "heap-bloat")
    site.db.run(f"DELETE FROM {AWKWARD} WHERE id % 10 > 0")
    finding = doctor.until(site.db, "heap-bloat", name)
    assert finding["severity"] == "warning"
    assert "dead rows" in finding["evidence"]
    apply_fix(site.db, finding)

    def as_empty_space():
        finding = doctor.until(site.db, "heap-bloat", name)
        return "empty space" in finding["evidence"] and finding

    apply_fix(site.db, wait_until(as_empty_space))
    assert not doctor(site.db, "heap-bloat")


def test_finds_missing_and_stale_statistics(site, doctor):
    site.table(AWKWARD, rows(20_000), options=NO_AUTOVACUUM.get(site.kind, ""))
    name = f"public.{AWKWARD}"
    finding = doctor(site.db, "missing-statistics")[name]
    assert finding["severity"] == "warning"
    assert not doctor(site.db, "stale-statistics")
    apply_fix(site.db, finding)
    assert not doctor(site.db, "missing-statistics")

    # From PostgreSQL 16 on, a COPY leaves empty pages, which take some of these rows.
    site.db.run(f"INSERT INTO {AWKWARD} {rows(60_000)}")
    assert "has grown" in doctor(site.db, "stale-statistics")[name]["evidence"]
    site.db.run(f"ANALYZE {AWKWARD}")
    site.db.run(f"DELETE FROM {AWKWARD} WHERE id > 2000")
    assert "rows changed" in doctor.until(site.db, "stale-statistics", name)["evidence"]


def test_sends_no_more_queries_for_more_tables(site, doctor):
    data = Path(site.db.value("SHOW data_directory"))
    log = data.with_suffix(".log") if site.kind == "greenplum" else data.with_name("log")
    logged = f"{site.db}?options=-c%20log_statement%3Dall"

    def count_queries(tables):
        for number in tables:
            site.table(f"t{number}", rows(100, "g AS id, g % 2 AS kind"), key="kind")
            site.db.run(f"ANALYZE t{number}")
        start = log.stat().st_size
        # The first repeats its probe if the machine is busy.
        doctor.report(logged, "--min-size", "1", "--skip", "slow-node")
        text = log.read_bytes()[start:]
        return text.count(b"statement: ") + text.count(b"execute <unnamed>")

    assert 10 < count_queries(range(1)) == count_queries(range(1, 8)) < 80
