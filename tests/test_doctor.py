"""caravan doctor on PostgreSQL."""

# ruff: noqa: F811

from html.parser import HTMLParser

import pytest
from doctor_anywhere import *  # noqa: F403
from doctor_fixtures import (  # noqa: F401
    AWKWARD,
    apply_fix,
    doctor,
    patient,
    rows,
    site,
    warnings,
)

from harness.postgres import server_folder, wait_until


def test_a_healthy_server_gives_no_warning(site, doctor, caravan):
    site.table("orders", rows(50_000))
    site.table("padded", rows(50_000), options="WITH (fillfactor = 30)")
    site.table(
        "flags", "SELECT true a, 1::int8 b, true c, 1::int8 d FROM generate_series(1, 99999)"
    )
    site.db.run("ALTER TABLE orders ADD PRIMARY KEY (id)")
    wait_until(lambda: site.db.value("SELECT pg_stat_get_live_tuples('flags'::regclass)"))
    site.db.run("VACUUM ANALYZE")
    report = doctor.report(site.db)
    assert warnings(report) == []
    assert {check["status"] for check in report["checks"]} == {"done"}
    found = {(f["check"], f["object"]) for f in report["findings"]}
    assert found == {("spill-limits", "temp_file_limit"), ("routes", "copy")}
    assert "0 critical, 0 warnings and 2 for information" in caravan("doctor", site.db).stdout


def test_runs_every_check_on_each_version(any_db, doctor):
    assert {check["status"] for check in doctor.statuses(any_db).values()} == {"done"}


def test_finds_every_inactive_slot(site, doctor):
    site.db.run("SELECT pg_create_logical_replication_slot('forgotten', 'pgoutput')")
    site.db.run("SELECT pg_create_physical_replication_slot('unused')")
    found = doctor(site.db, "inactive-slot")
    assert {name: f["severity"] for name, f in found.items()} == {
        "forgotten": "warning",
        "unused": "warning",
    }
    for finding in found.values():
        apply_fix(site.db, finding)
    assert not doctor(site.db, "inactive-slot")


def test_finds_a_prepared_transaction_and_whom_it_blocks(site, doctor):
    site.table("t", rows(1))
    site.client("BEGIN", "LOCK t", "PREPARE TRANSACTION 'it''s'")
    waiter = site.client().start("SELECT * FROM t")
    site.wait_for_waiters(1)
    assert "prepared transaction" in doctor(site.db, "lock-chain")["an unseen holder"]["evidence"]
    assert doctor(site.db, "prepared-transaction")["it's"]["severity"] == "info"
    finding = doctor(site.db, "prepared-transaction", "--idle-for", "1ms")["it's"]
    assert finding["severity"] == "warning"
    apply_fix(site.db, finding)
    assert waiter.state() == "active", "the fix leaves the choice to its reader"
    site.db.run(finding["fix"].splitlines()[-1].removeprefix("-- "))
    assert waiter.error() == ""


def test_never_offers_to_roll_back_a_part_of_a_citus_commit(site, doctor):
    site.client("BEGIN", "PREPARE TRANSACTION 'citus_0_1_2_3'")
    site.cleanup.callback(site.db.run, "ROLLBACK PREPARED 'citus_0_1_2_3'")
    assert not doctor(site.db, "prepared-transaction")
    [finding] = doctor(site.db, "prepared-transaction", "--idle-for", "0").values()
    assert finding["fix"].endswith("SELECT recover_prepared_transactions();")


def test_finds_a_circle_of_locks(site, doctor):
    patient_clients = [
        site.client("SET deadlock_timeout = '1h'", f"SELECT pg_advisory_lock({n})") for n in (0, 1)
    ]
    for n, client in enumerate(patient_clients):
        client.start(f"SELECT pg_advisory_lock({1 - n})")
    site.wait_for_waiters(2)
    [finding] = doctor(site.db, "lock-chain", "--blocked-for", "0").values()
    assert finding["severity"] == "info", "a wait for an advisory lock may be meant"
    assert "waits in that circle itself" in finding["evidence"]


@pytest.mark.parametrize(("age", "severity"), [(700, "warning"), (1600, "critical")])
@pytest.mark.parametrize(
    ("column", "of"), [("datfrozenxid", "transaction"), ("datminmxid", "multixact")]
)
def test_finds_wraparound(site, doctor, age, severity, column, of):
    site.db.run(
        f"UPDATE pg_database SET {column} = ({2**32 - age * 10**6})::text::xid"
        " WHERE datname = current_database()"
    )
    found = doctor(site.db, "wraparound")
    assert {name: f["severity"] for name, f in found.items()} == {f"database {site.name}": severity}
    assert f"oldest {of} ID" in found[f"database {site.name}"]["evidence"]
    apply_fix(site.db, *found.values())
    assert not doctor(site.db, "wraparound")


def test_finds_catalog_bloat(site, doctor):
    columns = ", ".join(f"c{n} int" for n in range(1000))
    site.db.run(f"CREATE TEMP TABLE churn ({columns}); DROP TABLE churn;" * 25)
    finding = doctor.until(site.db, "catalog-bloat", "pg_catalog.pg_attribute")
    assert finding["severity"] == "warning"
    assert not doctor(site.db, "heap-bloat")


def test_warns_of_spill_near_its_limit_and_of_a_limit_turned_off(site, doctor):
    client = site.spiller()
    name, _ = site.role()
    site.db.run(f"ALTER ROLE {name} SET temp_file_limit = -1")
    limited = f"{site.db}?options=-c%20temp_file_limit%3D64"
    finding = doctor.until(limited, "spill", f"session {client.pid}")
    assert finding["severity"] == "warning"
    assert "of temp_file_limit" in finding["evidence"]
    [finding] = doctor(limited, "spill-limits").values()
    assert finding["evidence"] == f"It is turned off for ROLE {name}."
    apply_fix(site.db, finding)
    assert not doctor(limited, "spill-limits")


def test_counts_the_files_of_a_parallel_join(site, doctor):
    site.table("t", rows(60_000))
    site.db.run(
        "CREATE FUNCTION nap(text) RETURNS int PARALLEL SAFE LANGUAGE plpgsql"
        " AS 'BEGIN PERFORM pg_sleep(600); RETURN 1; END'; ANALYZE t"
    )
    client = site.client(
        "SET work_mem = '64kB'; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;"
        " SET min_parallel_table_scan_size = 0; SET enable_mergejoin = off"
    ).start("SELECT sum(nap(a.note || b.note)) FROM t a JOIN t b USING (id)")
    sets = "SELECT count(*) FROM pg_ls_dir('base/pgsql_tmp', true, false) f WHERE f ~ 'fileset'"
    wait_until(lambda: site.db.value(sets))
    doctor.until(site.db, "spill", f"session {client.pid}")
    _, as_monitor = site.role("IN ROLE pg_monitor")
    assert "parallel joins" in doctor.statuses(as_monitor, "--only", "spill")["spill"]["reason"]


@pytest.mark.parametrize(
    ("condition", "query"),
    [("id = id", "'SELECT * FROM exported WHERE id = id'"), ("repeat <> 'hunter2'", '"$QUERY"')],
)
def test_takes_a_select_that_waits_for_its_client_as_an_export(site, doctor, condition, query):
    client = site.exporter(sql="SELECT * FROM {} WHERE " + condition)
    options = ["--export-for", "0"]
    finding = doctor.until(site.db, "single-stream-export", f"session {client.pid}", *options)
    assert finding["fix"].endswith(f"--query {query}")
    assert "hunter2" not in str(finding)


def test_says_so_if_the_server_counts_nothing(site, doctor):
    checks = doctor.statuses(f"{site.db}?options=-c%20track_counts%3Doff")
    assert "track_counts is off" in checks["catalog-bloat"]["reason"]


def test_finds_tables_on_the_wrong_disks(site, doctor):
    for name in ("nvme", "bulk"):
        folder = site.cleanup.enter_context(server_folder())
        site.db.run(f"CREATE TABLESPACE {name} LOCATION '{folder}'")
        site.cleanup.callback(site.db.run, f"DROP TABLESPACE {name}")
    for name in ("nvme", "bulk"):
        for use in ("hot", "cold"):
            site.table(f"{use}_{name}", rows(10_000), options=f"TABLESPACE {name}")
        site.db.run(f"CREATE INDEX ON hot_{name} (id)")
        site.db.run(f"SELECT FROM hot_{name} WHERE id = 1;" * 120)
    wait_until(lambda: set(doctor(site.db, "tablespace")) == {"public.cold_nvme"})
    doctor.until(site.db, "tablespace", "public.hot_bulk", "--slow-tablespace", "bulk")

    site.db.run("ALTER TABLESPACE nvme SET (random_page_cost = 1.1)")
    site.db.run("ALTER TABLESPACE bulk SET (random_page_cost = 8)")
    found = doctor(site.db, "tablespace")
    assert {name: f["severity"] for name, f in found.items()} == {
        "public.hot_bulk": "warning",
        "public.cold_nvme": "info",
    }
    for finding in found.values():
        apply_fix(site.db, finding)
    assert not doctor(site.db, "tablespace")


def test_a_check_that_meets_a_lock_fails_and_the_others_go_on(site, doctor):
    site.client("BEGIN", "LOCK pg_inherits")
    report = doctor.report(site.db, "--timeout", "120s")
    checks = {check["check"]: check for check in report["checks"]}
    assert checks["heap-bloat"]["reason"] == "it would have waited for a lock"
    assert (checks["heap-bloat"]["status"], checks["routes"]["status"]) == ("failed", "done")
    assert ("not-checked", "heap-bloat") in {(f["check"], f["object"]) for f in warnings(report)}


def test_a_check_that_runs_out_of_time_fails(site, doctor):
    site.db.run(
        "SET allow_system_table_mods = on;"
        " ALTER VIEW pg_prepared_xacts RENAME TO quick;"
        " CREATE VIEW pg_catalog.pg_prepared_xacts AS"
        " SELECT quick.* FROM pg_sleep(600) LEFT JOIN quick ON true"
    )
    checks = doctor.statuses(site.db, "--only", "prepared-transaction,routes", "--timeout", "2s")
    assert checks["prepared-transaction"]["reason"] == "it ran out of time"
    assert checks["routes"]["status"] == "done"


def test_changes_nothing(site, doctor):
    site.table("t", rows(20_000))
    next_transaction = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text"
    before = site.db.value(next_transaction)
    doctor.report(site.db)
    assert site.db.value(next_transaction) == before


def test_writes_a_page_in_which_names_stay_text(site, caravan, tmp_path):
    site.table(AWKWARD, rows(20_000))
    site.table('"esc\x1b[2J"', rows(20_000))
    secret = site.db.url.replace("postgres@", "postgres:hunter2@")
    output = caravan("doctor", secret, "--html", "report.html", code=3).stdout
    page = (tmp_path / "report.html").read_text()
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(page)
    assert "svg" in dict(tags)
    assert not [t for t, attributes in tags if t in ("b", "script", "link") or "src" in attributes]
    assert f'ANALYZE "public".{AWKWARD};' in "".join(texts)
    assert not [bad for bad in ("hunter2", "\x1b") if bad in page + output]


def test_prints_the_first_few_findings_unless_asked_for_all(site, caravan):
    for number in range(7):
        site.table(f"t{number}", rows(100 * (number + 1)))
    options = ["doctor", site.db, "--only", "missing-statistics", "--min-size", "1"]
    text = caravan(*options, code=3).stdout
    assert text.index("public.t6") < text.index("public.t2") < text.index("and 2 more")
    assert "public.t0" in caravan(*options, "--all", code=3).stdout


def test_refuses_what_it_cannot_do(site, caravan):
    assert "the checks are" in caravan("doctor", site.db, "--skip", "skwe", code=2).stderr
    assert "for PostgreSQL" in caravan("doctor", site.db, "--only", "skew", code=2).stderr
    assert "needs a database" in caravan("doctor", "orders.csv", code=2).stderr
    assert "does not exist" in caravan("doctor", site.server.database("absent"), code=1).stderr
