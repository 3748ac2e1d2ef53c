"""What a real Debezium sends through a real broker, with schemas, without, and flattened."""

import pytest
from kafka_fixtures import broker, new_name

from harness.debezium import debezium, drain
from harness.postgres import TEST_SETTINGS, environment_bin, postgres_server, wait_until

__all__ = ["broker"]

TABLES = """
CREATE TYPE mood AS ENUM ('sad', 'fine');
CREATE TABLE kinds (
  id int PRIMARY KEY, small smallint, big bigint, flag boolean, single real, twice float8,
  fixed numeric(40,5), free numeric, day date, at timestamp, coarse timestamp(3), zoned timestamptz,
  clock time, span interval, name varchar(20), padded char(4), raw bytea, doc jsonb, code uuid,
  feeling mood, bits bit(10), net inet, spot point, ints int[], words text[], days date[]);
ALTER TABLE kinds REPLICA IDENTITY FULL;
CREATE TABLE toasted (id int PRIMARY KEY, n int, words text, raw bytea, doc jsonb, ints int[],
                      list text[], codes uuid[]);
ALTER TABLE toasted ALTER words SET STORAGE external, ALTER raw SET STORAGE external,
  ALTER doc SET STORAGE external, ALTER ints SET STORAGE external, ALTER list SET STORAGE external;
CREATE TABLE emptied (id int PRIMARY KEY);
CREATE TABLE heap (a int, b text);
ALTER TABLE heap REPLICA IDENTITY FULL;
CREATE TABLE done (id int PRIMARY KEY);
"""

KINDS = r"""
INSERT INTO kinds VALUES
  ({0} + 1, -32768, 9223372036854775807, true, 0.1, 1e300,
   -99999999999999999999999999999999999.00001, 1234567890123456789012345678901234567890.05,
   '1969-12-31', '1969-12-31 23:59:59.999999', '2024-02-29 01:02:03.456',
   '2024-02-29 01:02:03.456789+05', '24:00', '1 year 2 mons -3 days 04:05:06.7', E'é"\\\n', 'ab',
   '\x00ff', '{{"a": [1.10, null]}}', gen_random_uuid(), 'fine', B'0100000001', '10.0.0.0/8',
   '(1.5,-2)', '{{1,NULL}}', '{{"a,b","",NULL,"NULL"}}', '{{2024-01-01}}');
INSERT INTO kinds (id, single, twice, day, at, coarse, zoned, name, ints) VALUES
  ({0} + 2, 'NaN', '-Infinity', 'infinity', 'infinity', 'infinity', 'infinity', '', '{{}}'),
  ({0} + 3, '-0', 5e-324, '-infinity', '-infinity', '-infinity', '-infinity', NULL, NULL),
  ({0} + 4, 0, 0, '0044-03-15 BC', '0044-03-15 01:02:03 BC', '1500-01-01',
   '0044-03-15 01:02:03+00 BC', NULL, NULL),
  ({0} + 5, 0, 0, '12345-01-01', '12345-01-01', '12345-01-01', '12345-01-01', NULL, NULL)
"""

FIRST_ROWS = """
INSERT INTO toasted SELECT id, 0, string_agg(md5(id || '.' || g), ''),
    repeat(id::text, 9000)::bytea,
    jsonb_agg(g + id), array_agg(g + id), array_agg(md5(g::text)), array_agg(gen_random_uuid())
  FROM generate_series(1, 8) id, generate_series(1, 1000) g GROUP BY id;
INSERT INTO emptied SELECT generate_series(1, 20);
INSERT INTO heap VALUES (1, 'a'), (1, 'a'), (2, NULL);
INSERT INTO done VALUES (1);
"""

CHANGES = [
    KINDS.format(10),
    "UPDATE kinds SET small = 1 WHERE id % 2 = 0",
    "DELETE FROM kinds WHERE id = 3",
    "UPDATE toasted SET n = 1",
    "UPDATE toasted SET id = id + 100 WHERE id <= 6",
    "UPDATE toasted SET id = 201 WHERE id = 101",
    "DELETE FROM toasted WHERE id = 102",
    "TRUNCATE emptied",
    "INSERT INTO emptied SELECT generate_series(15, 30)",
    "INSERT INTO heap VALUES (3, 'c'), (3, 'c')",
    "UPDATE heap SET b = 'b' WHERE ctid = (SELECT min(ctid) FROM heap WHERE a = 1)",
    "DELETE FROM heap WHERE a = 2",
    "ALTER TABLE done ADD note text DEFAULT 'old'",
    "INSERT INTO done VALUES (2, 'new')",
]

COMMON = {"skipped.operations": "none", "interval.handling.mode": "string"}
CONNECTORS = {
    "schemas": {"provide.transaction.metadata": "true", "heartbeat.interval.ms": 1000},
    "bare": {"converter.schemas.enable": "false", "table.exclude.list": "public.heap"},
    "flat": {
        "table.exclude.list": "public.heap,public.emptied",
        "transforms": "unwrap",
        "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.unwrap.delete.tombstone.handling.mode": "tombstone",
    },
}


@pytest.fixture(scope="module")
def source(broker):
    """The database after Debezium has sent its snapshot and its changes, and has been stopped."""
    with postgres_server(environment_bin(), {**TEST_SETTINGS, "wal_level": "logical"}) as server:
        db = server.database()
        db.run(TABLES + KINDS.format(0) + ";" + FIRST_ROWS + "CREATE PUBLICATION p FOR ALL TABLES")
        for name in CONNECTORS:
            broker.create_topic(f"{name}.public.done")
        for table in ("schemas.public.toasted", "schemas.public.emptied", "bare.public.toasted"):
            broker.create_topic(table, 3)

        def have_sent(count):
            check()
            return all(len(broker.read(f"{name}.public.done")) >= count for name in CONNECTORS)

        connectors = {name: COMMON | settings for name, settings in CONNECTORS.items()}
        with debezium(db, "p", broker, connectors) as check:
            streaming = "SELECT count(*) FROM pg_stat_replication WHERE state <> 'startup'"
            wait_until(lambda: have_sent(1) and db.value(streaming) == 3, "snapshots", timeout=300)
            for statement in CHANGES:
                db.run(statement)
            wait_until(lambda: have_sent(2), "the changes", timeout=300)
        yield db


def contents(db, table):
    """Each cell as text, since a table that is made from schemas has more general types."""
    with db.connect() as connection:
        cursor = connection.execute(f"SELECT * FROM {table} t ORDER BY 1, t::text")
        result = cursor.pgresult
        return [
            (row, result.fname(column), result.get_value(row, column))
            for row in range(result.ntuples)
            for column in range(result.nfields)
        ]


def replicate(caravan, topics, target, *options):
    return caravan(
        "replicate", topics, target, "--format", "debezium", "--until-caught-up", *options
    )


def test_schemas_alone_rebuild_the_tables(source, broker, caravan, db):
    topics = broker.url("schemas.*,__debezium-heartbeat.schemas")
    replicate(caravan, topics, db, "--batch-rows", 7)
    for table in ("kinds", "toasted", "emptied", "heap", "done"):
        assert contents(db, table) == contents(source, table)


def test_the_live_source_is_the_base_of_messages_without_schemas(source, broker, caravan, db):
    modes = ["decimal.handling.mode=precise", "time.precision.mode=adaptive"]
    settings = [f"--setting={mode}" for mode in modes]
    replicate(caravan, broker.url("bare.*"), db, "--base", source, "--batch-rows", 7, *settings)
    caravan("verify", source, db, "--exclude", "heap", "--table", "public.*")


def test_messages_without_schemas_fill_the_tables_of_a_base(source, broker, caravan, db, other_db):
    other_db.run(TABLES)
    modes = ["decimal.handling.mode=precise", "time.precision.mode=adaptive"]
    settings = [f"--setting={mode}" for mode in modes]
    topics = broker.url("bare.public.kinds,bare.public.toasted,bare.public.emptied")
    replicate(caravan, topics, db, "--base", other_db, *settings)
    for table in ("kinds", "toasted", "emptied"):
        assert contents(db, table) == contents(source, table)


def test_flattened_topics_rebuild_the_tables(source, broker, caravan, db):
    replicate(caravan, broker.url("flat.*"), db, "--base", "empty", "--accept", "null-arrays")
    for table in ("kinds", "toasted", "done"):
        assert contents(db, table) == contents(source, table)


def test_the_benchmarks_engine_drains_a_slot(source):
    slot = new_name()
    source.run("CREATE TABLE IF NOT EXISTS drained (id int PRIMARY KEY)")
    source.run("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [slot])
    source.run("INSERT INTO drained SELECT generate_series(1, 100)")
    drained = drain(source, slot, "p", 100)
    assert 0 <= drained.streaming < drained.whole
    source.run("DROP TABLE drained")
