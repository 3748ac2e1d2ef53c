"""Copying to and from Citus, through the coordinator and straight to the shards."""

import itertools
import signal
import threading
from contextlib import contextmanager

import pyarrow.parquet as pq
import pytest
from samples import (
    EVERY_TYPE,
    MISFITS,
    caravan_sessions,
    checksum,
    contents,
    create_numbers,
    create_samples,
    relations,
)
from test_create import SHOP
from test_greenplum import KEYS, LAYOUTS, create_table, layout_of, rows_of

from harness.postgres import wait_until

ROUTES = pytest.mark.parametrize("route", ["shards", "coordinator"])
BY_ID = ["--distributed-by", "id"]


def distribute(db, table, rows):
    create_numbers(db, rows, table)
    db.run(f"SELECT create_distributed_table('{table}', 'id', shard_count => 8)")
    db.run(f"SELECT truncate_local_data_after_distributing_table('{table}')")


def distribution_of(db, table):
    return db.rows(
        "SELECT citus_table_type, distribution_column, shard_count, colocation_id"
        " FROM citus_tables WHERE table_name = %s::regclass",
        [table],
    )


def shards_on_workers(citus, db):
    show = "SET citus.show_shards_for_app_name_prefixes = '*'"
    count = 0
    for worker in citus.on_workers(db):
        with worker.connect() as connection:
            connection.execute(show)
            query = "SELECT count(*) FROM pg_class WHERE relname ~ '^_caravan'"
            count += connection.execute(query).fetchone()[0]
    return count


def move_a_shard(db, table, mode):
    db.run(f"""SELECT citus_move_shard_placement(shardid, s.nodename, s.nodeport, n.nodename,
            n.nodeport, shard_transfer_mode => '{mode}')
        FROM (SELECT * FROM pg_dist_shard JOIN pg_dist_shard_placement USING (shardid)
              WHERE logicalrelid = '{table}'::regclass ORDER BY shardid DESC LIMIT 1) s
        JOIN pg_dist_node n ON groupid > 0 AND n.nodeport <> s.nodeport""")


@ROUTES
@pytest.mark.parametrize("samples", [EVERY_TYPE, MISFITS], ids=["every", "misfits"])
def test_every_type_goes_there_and_back(caravan, db, other_db, citus_db, route, samples):
    create_samples(db, samples)
    assert caravan.json("copy", db, citus_db, "--route", route, *BY_ID)["route"] == route
    assert caravan.json("copy", citus_db, other_db, "--route", route)["route"] == route
    assert contents(other_db, "samples") == contents(db, "samples")
    caravan("verify", db, citus_db)


def test_each_row_is_in_the_shard_where_lookups_find_it(caravan, db, citus_db):
    for kind, value in KEYS.items():
        db.run(f"""DROP TABLE IF EXISTS t; CREATE TABLE t (k {kind});
            INSERT INTO t SELECT {value} FROM generate_series(1, 600) i""")
        caravan(
            "copy", db, citus_db, "--distributed-by", "k", "--route", "shards", "--mode", "recreate"
        )
        assert contents(citus_db, "t") == contents(db, "t")
        ranges = citus_db.rows("""SELECT shardminvalue::int, shardmaxvalue::int, result::int[]
            FROM run_command_on_shards('t', 'SELECT ARRAY(SELECT worker_hash(k) FROM %s)')
            JOIN pg_dist_shard USING (shardid)""")
        assert all(low <= each <= high for low, high, hashes in ranges for each in hashes), kind


def test_size_chooses_the_route(caravan, db, citus_db):
    create_numbers(db, 100_000)
    create_numbers(db, 10, "small")
    there = caravan.json("copy", db, citus_db, *BY_ID)
    back = caravan.json("copy", citus_db, "out")
    for result in (there, back):
        assert [table["route"] for table in result["tables"]] == ["shards", "coordinator"]
    assert checksum(citus_db, "numbers") == checksum(db, "numbers")
    assert relations(citus_db) == relations(db)
    caravan("verify", db, "out")


def test_distributed_reference_and_colocated_tables(caravan, citus, db, citus_db):
    create_numbers(db, 10)
    distribute(citus_db, "anchor", 1)
    load = ["copy", db, citus_db, "--into"]
    caravan(*load, "beside", "--colocate-with", "anchor")
    caravan(*load, "everywhere", "--reference")
    assert "coordinator alone" in caravan(*load, "here").stdout
    assert distribution_of(citus_db, "beside") == distribution_of(citus_db, "anchor")
    assert distribution_of(citus_db, "everywhere")[0][0] == "reference"
    assert distribution_of(citus_db, "here") == []

    with citus.fresh_database() as second:
        result = caravan.json("copy", citus_db, second)
        assert [table["rows"] for table in result["tables"]] == [1, 10, 10, 10]
        assert distribution_of(second, "beside") == distribution_of(second, "anchor")
        for table in ("anchor", "everywhere"):
            assert distribution_of(second, table)[0][:3] == distribution_of(citus_db, table)[0][:3]


@pytest.mark.parametrize("how", [BY_ID, ["--reference"]], ids=["distributed", "reference"])
def test_a_table_keeps_what_citus_allows_and_the_rest_is_listed(caravan, db, citus_db, how):
    db.run(SHOP)
    notes = "\n".join(caravan.json("copy", db, citus_db, *how)["notes"])
    caravan("verify", db, citus_db)
    assert ("customers_email_key" in notes) == (how == BY_ID)
    assert citus_db.value("INSERT INTO shop.customers (email) VALUES ('c') RETURNING id") == 3
    assert citus_db.value("INSERT INTO shop.orders (net) VALUES (1) RETURNING id") == 20


@ROUTES
@pytest.mark.parametrize("mode", ["append", "replace", "recreate", "merge"])
def test_modes(caravan, citus, db, citus_db, route, mode):
    distribute(citus_db, "numbers", 3)
    first = 4 if mode == "append" else 3
    db.run(
        f"CREATE TABLE numbers AS SELECT i id, 7 amount, '' filler"
        f" FROM generate_series({first}, 5) i"
    )
    caravan("copy", db, citus_db, "--mode", mode, "--route", route, *BY_ID)
    kept = {"append": [1, 2, 3], "merge": [1, 2]}.get(mode, [])
    expected = [(i, 100) for i in kept] + [(i, 7) for i in range(first, 6)]
    assert citus_db.rows("SELECT id, amount FROM numbers ORDER BY id") == expected
    assert shards_on_workers(citus, citus_db) == 0


@pytest.mark.parametrize("columns", ["id,code,v", "code,v"])
@pytest.mark.parametrize("kind", ["distributed_table('t', 'id')", "reference_table('t')"])
@pytest.mark.parametrize("key", ["code", "id,code"])
def test_merges_by_other_keys_and_of_some_columns(caravan, citus_db, columns, kind, key):
    if "id" not in columns and "id" in key:
        columns = "id,code"
    citus_db.run(f"""CREATE TABLE t (id int DEFAULT 9, code text, v int); SELECT create_{kind};
        INSERT INTO t VALUES (1, 'a', 0), (2, NULL, 0), (3, 'c', 0)""")
    source = "SELECT * FROM (VALUES (1, 'a', 5), (2, NULL, 5), (9, 'z', 5)) t(id, code, v)"
    arguments = ["--query", source, "--columns", columns, "--mode", "merge", "--key", key]
    caravan("copy", citus_db, citus_db, "--into", "t", *arguments)
    old, new = (5, 5) if "v" in columns else (0, "")
    assert contents(citus_db, "t") == [f"(1,a,{old})", f"(2,,{old})", "(3,c,0)", f"(9,z,{new})"]


def test_a_reference_table_is_replaced_with_the_tables_that_refer_to_it(caravan, db, citus_db):
    tables = "CREATE TABLE r (id int PRIMARY KEY); CREATE TABLE t (id int, r int REFERENCES r)"
    db.run(tables + "; INSERT INTO r VALUES (1); INSERT INTO t VALUES (2, 1)")
    citus_db.run(tables)
    citus_db.run("SELECT create_reference_table('r')")
    citus_db.run("SELECT create_distributed_table('t', 'id')")
    for _ in range(2):
        caravan("copy", db, citus_db, "--mode", "replace")
    caravan("verify", db, citus_db)


def test_columnar_tables_and_sharded_schemas(caravan, citus_db):
    citus_db.run("CREATE EXTENSION IF NOT EXISTS citus_columnar")
    citus_db.run("CREATE TABLE t USING columnar AS SELECT 1 id; CREATE SCHEMA tenant")
    citus_db.run("SELECT citus_schema_distribute('tenant')")
    copy = ["copy", citus_db, citus_db, "--table", "t", "--into"]
    caravan(*copy, "twin")
    assert "--truncate" in caravan(*copy, "twin", "--mode", "replace", code=1).stderr
    caravan(*copy, "twin", "--mode", "replace", "--truncate")
    caravan(*copy, "tenant.t", *BY_ID)
    assert contents(citus_db, "tenant.t") == contents(citus_db, "twin") == ["(1)"]


@ROUTES
def test_a_null_key_is_a_bad_row(caravan, citus_db, route):
    arguments = ["copy", "-", citus_db, "--into", "t", "--route", route, *BY_ID]
    assert 'line 3, column "id"' in caravan(*arguments, input="id,v\n1,a\n,b\n", code=1).stderr
    assert relations(citus_db) == []


@ROUTES
def test_partitions_conditions_and_subqueries(caravan, db, citus_db, route):
    db.run("""CREATE TABLE t (id int, v int) PARTITION BY RANGE (v);
        CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (50);
        CREATE TABLE t_high PARTITION OF t DEFAULT; CREATE INDEX ON t (v);
        INSERT INTO t SELECT i, i FROM generate_series(0, 79) i""")
    caravan("copy", db, citus_db, "--route", route, *BY_ID)
    assert relations(citus_db) == relations(db)

    def count(*arguments):
        return caravan.json(
            "copy", citus_db, "/dev/null", "--format", "csv", "--table", "t", *arguments
        )["rows"]

    assert count("--route", route) == 80
    assert count("--route", route, "--exclude", "t_low") == 30
    assert count("--route", route, "--where", "t.v % 2 = 0", "--columns", "id") == 40
    assert count("--where", "id IN (SELECT max(id) FROM t)") == 1
    both = ["--table", "t", "--exclude", "t_low", "--where", "id IN (SELECT id FROM t)"]
    assert "cannot leave out partitions" in caravan("copy", citus_db, "t.csv", *both, code=1).stderr


@contextmanager
def writing(db, sql_of_step):
    """Commits one transaction after another meanwhile."""
    done = threading.Event()

    def write():
        with db.connect() as connection:
            for step in itertools.count():
                connection.execute(f"BEGIN; {sql_of_step(step)}; COMMIT")
                if done.is_set():
                    return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()


@ROUTES
def test_an_export_sees_one_moment_of_all_workers(caravan, citus_db, tmp_path, route):
    def transfer(step):
        return f"""UPDATE numbers SET amount = amount + {step} WHERE id = {step % 200 + 1};
            UPDATE numbers SET amount = amount - {step} WHERE id = {step * 7 % 200 + 1}"""

    distribute(citus_db, "numbers", 200)
    seen = set()
    with writing(citus_db, transfer):
        for _ in range(15):
            caravan("copy", citus_db, "n.parquet", "--route", route, "--mode", "replace")
            amounts = pq.read_table(tmp_path / "n.parquet").sort_by("id")["amount"].to_pylist()
            assert sum(amounts) == 200 * 100
            seen.add(tuple(amounts))
    assert len(seen) > 1


def test_tables_of_one_shard_come_from_one_moment(caravan, citus_db, tmp_path):
    citus_db.run("CREATE SCHEMA tenant; SELECT citus_schema_distribute('tenant')")
    tables = [f"tenant.t{i}" for i in range(6)]
    for table in tables:
        citus_db.run(f"CREATE TABLE {table} (n int); INSERT INTO {table} VALUES (0)")
    with writing(citus_db, lambda _: ";".join(f"UPDATE {t} SET n = n + 1" for t in tables)):
        for _ in range(3):
            caravan("copy", citus_db, "out", "--format", "csv", "--mode", "replace", "--jobs", 3)
            assert len({(tmp_path / f"out/{t}.csv").read_text() for t in tables}) == 1


@ROUTES
def test_a_shard_with_two_placements_is_read_once(caravan, citus_db, route):
    citus_db.run("""SET citus.shard_replication_factor = 2; CREATE TABLE t (id int);
        SELECT create_distributed_table('t', 'id', shard_count => 2)""")
    citus_db.run("INSERT INTO t SELECT generate_series(1, 20)")
    assert caravan.json("copy", citus_db, "t.csv", "--route", route)["rows"] == 20


@ROUTES
def test_writers_go_on_during_an_export(caravan, citus_db, tmp_path, route):
    distribute(citus_db, "numbers", 60_000)
    copy = caravan.start("copy", citus_db, "n.parquet", "--route", route, "--max-rate", "3MiB")
    wait_until(lambda: caravan_sessions(citus_db, "query = 'ROLLBACK'"))
    citus_db.run("DELETE FROM numbers")
    assert copy.poll() is None
    assert copy.wait() == 0
    assert pq.read_metadata(tmp_path / "n.parquet").num_rows == 60_000


@ROUTES
@pytest.mark.parametrize("how", ["block_writes", "force_logical"])
def test_a_shard_move_during_an_export(caravan, citus_db, tmp_path, route, how):
    distribute(citus_db, "a", 60_000)
    distribute(citus_db, "b", 1000)
    copy = caravan.start(
        "copy", citus_db, "out", "--route", route, "--max-rate", "2MiB", "--jobs", 1
    )
    wait_until(lambda: caravan_sessions(citus_db, "query = 'ROLLBACK'"))
    move_a_shard(citus_db, "b", how)
    error = copy.communicate()[1]
    if copy.returncode == 0:
        caravan("verify", citus_db, "out")
    else:
        assert "was moved while it was read" in error
        assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("mode", ["append", "recreate"])
def test_a_shard_move_during_a_load(caravan, db, citus_db, mode):
    create_numbers(db, 60_000)
    distribute(citus_db, "anchor", 0)
    if mode == "append":
        caravan("copy", db, citus_db, "--colocate-with", "anchor", "--where", "false")
    arguments = ["--route", "shards", "--colocate-with", "anchor", "--max-rate", "4MiB"]
    copy = caravan.start("copy", db, citus_db, "--mode", mode, *arguments)
    wait_until(lambda: caravan_sessions(db, "query LIKE 'COPY%'"))
    move_a_shard(citus_db, "anchor", "block_writes")
    assert copy.wait() == 0, copy.stderr.read()
    assert checksum(citus_db, "numbers") == checksum(db, "numbers")


@pytest.mark.parametrize("mode", ["append", "recreate"])
@pytest.mark.parametrize("fault", ["ctrl-c", "kill-9", "worker killed"])
def test_an_interrupted_load(caravan, citus, db, citus_db, mode, fault):
    create_numbers(db, 300_000)
    distribute(citus_db, "numbers", 0)
    arguments = ["copy", db, citus_db, "--mode", mode, "--route", "shards", *BY_ID]
    copy = caravan.start(*arguments, "--max-rate", "8MiB", "--memory", "100MiB")
    worker = citus.on_workers(citus_db)[0]
    loading = wait_until(lambda: caravan_sessions(worker, "query LIKE 'COPY%'"))
    if fault == "worker killed":
        worker.run("SELECT pg_terminate_backend(%s::int)", [loading[0]])
    else:
        copy.send_signal(signal.SIGINT if fault == "ctrl-c" else signal.SIGKILL)
    assert copy.wait() != 0
    wait_until(lambda: not caravan_sessions(citus_db))
    assert citus_db.value("SELECT count(*) FROM numbers") == 0
    if fault == "kill-9":
        caravan(*arguments, "--where", "id = 1")
    assert relations(citus_db) == ["numbers", "numbers_pkey"]
    assert shards_on_workers(citus, citus_db) == 0


def test_workers_out_of_reach_and_a_role_that_may_only_read(caravan, citus, citus_db):
    distribute(citus_db, "numbers", 100_000)
    role = citus_db.value("SELECT current_database()")
    citus_db.run(f"CREATE ROLE {role} LOGIN; GRANT SELECT ON numbers TO {role}")
    reader = citus.database(role, user=role)
    result = caravan.json("copy", reader, "a.parquet")
    assert (result["rows"], result["route"]) == (100_000, "shards")
    assert "writers could not be paused" in result["notes"][0]

    # The workers refuse a session that the coordinator takes.
    for worker in citus.on_workers(citus_db):
        worker.run(
            "SET citus.enable_ddl_propagation = off;"
            f"ALTER DATABASE {role} SET default_transaction_read_only = on"
        )
    result = caravan.json("copy", f"{citus_db}?target_session_attrs=read-write", "b.parquet")
    assert (result["rows"], result["route"]) == (100_000, "coordinator")
    assert "to be open to this machine" in result["notes"][0]


@pytest.mark.parametrize("route", ["shards", "gpfdist"])
def test_to_and_from_greenplum(caravan, gp_db, gp3_db, citus_db, route):
    create_table(gp_db, LAYOUTS["partitioned"])
    gp_db.run("DELETE FROM t WHERE id IS NULL")
    caravan("copy", gp_db, citus_db, "--route", route)
    assert distribution_of(citus_db, "t")[0][:2] == ("distributed", "id")
    caravan("copy", citus_db, gp3_db, "--route", route)
    assert layout_of(gp3_db)[0] == "DISTRIBUTED BY (id)"
    assert rows_of(gp3_db) == rows_of(citus_db) == rows_of(gp_db)
    caravan("verify", gp_db, citus_db)


def test_a_partitioned_table_of_one_shard_can_be_read_by_its_root(caravan, citus_db):
    citus_db.run("CREATE SCHEMA tenant; SELECT citus_schema_distribute('tenant')")
    citus_db.run("CREATE TABLE tenant.t (id int) PARTITION BY LIST (id)")
    citus_db.run("CREATE TABLE tenant.one PARTITION OF tenant.t FOR VALUES IN (1)")
    citus_db.run("CREATE TABLE tenant.rest PARTITION OF tenant.t DEFAULT")
    citus_db.run("INSERT INTO tenant.t VALUES (1), (2)")
    choice = ["--table", "tenant.t", "--where", "id IN (SELECT id FROM tenant.t)"]
    assert caravan.json("copy", citus_db, "a.csv", *choice)["rows"] == 2
    error = caravan("copy", citus_db, "b.csv", *choice, "--exclude", "tenant.one", code=1).stderr
    assert "cannot leave out partitions" in error


def test_a_move_of_a_table_of_one_shard_during_an_export(caravan, citus_db, tmp_path):
    for schema, rows in (("a", 60_000), ("b", 1000)):  # They go to the workers in turn.
        citus_db.run(f"CREATE SCHEMA {schema}; SELECT citus_schema_distribute('{schema}')")
        create_numbers(citus_db, rows, f"{schema}.t")
    copy = caravan.start("copy", citus_db, "out", "--max-rate", "2MiB", "--jobs", 1)
    wait_until(lambda: caravan_sessions(citus_db, "query = 'ROLLBACK'"))
    move_a_shard(citus_db, "b.t", "block_writes")
    error = copy.communicate()[1]
    if copy.returncode == 0:
        assert pq.read_metadata(tmp_path / "out/b.t.parquet").num_rows == 1000
    else:
        assert "was moved while it was read" in error
        assert list(tmp_path.iterdir()) == []


def test_a_large_columnar_table_is_not_cut_by_ctid(caravan, citus_db):
    citus_db.run("CREATE EXTENSION IF NOT EXISTS citus_columnar")
    citus_db.run("""CREATE TABLE t USING columnar
                    AS SELECT i, sha256(int4send(i)) FROM generate_series(1, 400000) i""")
    assert caravan.json("copy", citus_db, "t.parquet", "--jobs", 3)["rows"] == 400_000


def test_a_query_says_that_it_has_no_one_moment(caravan, citus_db):
    distribute(citus_db, "numbers", 10)
    notes = caravan.json("copy", citus_db, "n.csv", "--query", "TABLE numbers")["notes"]
    assert "each worker at its own moment" in "".join(notes)
