"""The service between Greenplum, Citus and PostgreSQL."""

# ruff: noqa: F811

from backup_fixtures import Etl
from serve_fixtures import assert_same, config, deliver, diff, outcome, start  # noqa: F401
from test_on_segments import program, shared  # noqa: F401


def test_greenplum_is_mirrored_to_all_three_kinds(start, gp_db, greenplum, citus_db, db):
    etl = Etl(gp_db, None, tail="WITH (appendonly = true) DISTRIBUTED BY (id)")
    with greenplum.fresh_database() as standby:
        targets = {"gp": standby, "citus": citus_db, "pg": db}
        service = start(config({"etl": gp_db, **targets}, targets=list(targets)))
        deliver(service, "main")
        for value in (2, 3):
            etl.job(value, [value, 500])
            assert outcome(service, service.submit("main", diff=diff(value))).startswith("changes")
        for database in targets.values():
            assert_same(gp_db, database, "main")
            database.run("DROP TABLE main")
        deliver(service, "main")
        for database in targets.values():
            assert_same(gp_db, database, "main")


def test_the_segments_write_the_snapshot_that_a_diff_leads_to(start, gp_db, db, shared, program):
    etl = Etl(gp_db, None, tail="DISTRIBUTED BY (id)")
    cluster = f'[clusters.etl]\non_segments = true\nsegment_program = "{program}"'
    service = start(config({"etl": gp_db, "standby": db, "store": shared / "store"}, cluster))
    etl.job(2, [1])
    assert outcome(service, service.submit("main", diff=diff(2))).startswith("snapshot")
    assert len(list(shared.glob("store/data/**/*.parquet"))) == 2  # One for each segment.
    etl.job(3, [2])
    assert outcome(service, service.submit("main", diff=diff(3))).startswith("changes")
    assert_same(gp_db, db, "main")
