"""caravan.toml: the example, what is refused, secrets, and reloading."""

# ruff: noqa: F401, F811

import re

import pytest
from serve_fixtures import (
    assert_same,
    change_queue,
    config,
    deliver,
    jobs,
    make_tables,
    paused,
    places,
    service,
    start,
    steps,
    target,
)

from harness.postgres import free_port, wait_until
from harness.service import TOKEN, alter_state

ENV = {"CARAVAN_TOKEN": TOKEN}
SMALLEST = """[serve]
listen = "127.0.0.1:0"
state = "caravan.db"
token_env = "CARAVAN_TOKEN"
[places]
etl = "postgresql://127.0.0.1:9/etl"
standby = "postgresql://127.0.0.1:9/standby"
backups = "store"
[[mirror]]
source = "etl"
store = "backups"
targets = ["standby"]
tables = ["dds.*"]
"""


def test_the_example_works_once_its_places_are_filled_in(caravan, db, other_db, tmp_path):
    caravan("init")
    path = tmp_path / "caravan.toml"
    assert path.stat().st_mode & 0o077 == 0
    text = path.read_text().replace("postgresql://caravan@localhost/dwh_standby", str(other_db))
    text = text.replace("postgresql://caravan@localhost/dwh", str(db))
    path.write_text(text.replace("/var/lib/caravan", str(tmp_path)))
    document = caravan.json("serve", "--check", env=ENV)
    assert {each["name"]: each["ok"] for each in document["checks"]} == dict.fromkeys(
        ["state", "etl", "standby", "backups"], True
    )
    assert [each.name for each in tmp_path.iterdir()] == ["caravan.toml"]

    assert "caravan.toml exists" in caravan("init", code=1).stderr
    assert str(db) in path.read_text()


def test_every_setting_in_the_example_is_one_that_is_known(caravan, tmp_path):
    caravan("init")
    path = tmp_path / "caravan.toml"
    text = re.sub(r"(?m)^# ", "", path.read_text()).replace("localhost/", "127.0.0.1:9/")
    text = text.replace("s3://bucket", f"{tmp_path}/far").replace("/var/lib/caravan", str(tmp_path))
    # A missing certificate ends it after the file has been read, and before it is left running.
    path.write_text(text.replace("localhost:9092", "127.0.0.1:9").replace(":8080", ":0"))
    (tmp_path / "rules.toml").write_text('[[rule]]\nrun_time = "2h"\naction = "log"\n')
    env = ENV | {"CARAVAN_WEBHOOK": "http://127.0.0.1:9/", "DASHBOARD_TOKEN": "other"}
    assert "server.crt" in caravan("serve", env=env, code=1).stderr.splitlines()[-2]


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("targets", "target", 12, 'unknown key "target" in [[mirror]]'),
        ("[serve]", "[server]", 1, 'unknown key "server"'),
        ("[[mirror]]", "[mirror]", 9, "two pairs of brackets"),
        ('source = "etl"\n', "", 9, '[[mirror]] needs source = "…"'),
        ('["standby"]', '["stanby"]', 12, "there is no place called stanby"),
        ('["standby"]', '"standby"', 12, "must be a list of texts"),
        ('["standby"]', '["etl"]', 12, "the source cannot be a target too"),
        ('["standby"]', '["backups"]', 12, "backups is a folder, and not a database"),
        ('["standby"]', '["standby", "standby"]', 12, "has standby twice"),
        ('["standby"]', '["postgresql://a:hunter2@b/c"]', 12, "takes a name from [places]"),
        ('["dds.*"]', "[]", 13, "tables is empty"),
        ('["dds.*"]', '["a.b.c"]', 13, "is not a table name"),
        ('["dds.*"]', '["dds.*"]\nschedule = "nightly"', 14, "is not a schedule"),
        ('["dds.*"]', '["dds.*"]\n[stores.backups]\nkeep = "18m"', 15, "18m"),
        ('["dds.*"]', '["dds.*"]\n[stores.backups]\ncopies = ["backups"]', 15, "already written"),
        ('["dds.*"]', '["dds.*"]\n[stores.backups]\nquiet_hours = "1-6"', 15, "is not a window"),
        ('["dds.*"]', '["dds.*"]\n[clusters.etl]\nbackup = 0', 15, "from 1 to 64"),
        ('["dds.*"]', '["*"]\n[[mirror]]\nsource = "standby"\nstore = "backups"', 16, "one source"),
        ('["dds.*"]', '["dds.*"]\n[[doctor]]\ncluster = "etl"\nskip = ["nope"]', 16, "no check"),
        ("127.0.0.1:0", "127.0.0.1:99999", 2, "is not an IP address and a port"),
        ('token_env = "CARAVAN_TOKEN"', 'token_env = "UNSET"', 4, "UNSET is not set"),
        ('token_env = "CARAVAN_TOKEN"', 'token_env = "hunter2"', 4, "names no environment"),
        ('token_env = "CARAVAN_TOKEN"', 'token_file = "missing"', 4, "No such file"),
        ('"store"', '"hdfs://a/b"', 8, "through WebHDFS"),
        ('"store"', '"postgresql://a:hunter2@b/c', 8, "this is not valid TOML"),
    ],
)
def test_an_error_names_its_line(caravan, tmp_path, old, new, line, message):
    (tmp_path / "caravan.toml").write_text(SMALLEST.replace(old, new))
    said = caravan("serve", "--check", env=ENV, code=2).stderr
    assert f"caravan.toml, line {line}: " in said and message in said and "hunter2" not in said


def test_there_is_no_service_without_a_token_unless_it_is_asked_for_on_loopback(caravan, tmp_path):
    def refusal(listen, token):
        text = SMALLEST.replace('token_env = "CARAVAN_TOKEN"', token).replace("127.0.0.1:0", listen)
        (tmp_path / "caravan.toml").write_text(text)
        return caravan("serve", "--check", env={"CARAVAN_TOKEN": ""}, code=2).stderr

    assert "there is no token" in refusal("127.0.0.1:0", "")
    assert "it takes a token to listen beyond loopback" in refusal("0.0.0.0:0", "no_token = true")


def test_the_check_names_each_place_that_fails(caravan, db, tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store" / "holiday.jpg").touch()
    down = f"postgresql://ann:hunter2@127.0.0.1:{free_port()}/dwh"
    (tmp_path / "caravan.toml").write_text(config({"etl": db, "standby": down}))
    document = caravan.json("serve", "--check", env=ENV, code=1)
    errors = {each["name"]: each["error"] for each in document["checks"] if not each["ok"]}
    assert errors.keys() == {"standby", "store"} and "hunter2" not in str(document)
    assert "cannot connect" in errors["standby"] and "holiday.jpg" in errors["store"]


def test_a_relative_store_is_refused_where_it_could_mean_two_folders(caravan, tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc" / "caravan.toml").write_text(SMALLEST)
    assert "is a relative path" in caravan("serve", "etc/caravan.toml", env=ENV, code=2).stderr


def test_secrets_come_from_variables_and_files(start, caravan, db, other_db, tmp_path):
    make_tables(db, "t")
    (tmp_path / "standby.url").write_bytes(f"\ufeff{other_db}\r\n".encode())
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    text = config({"etl": "ETL", "standby": "STANDBY"})
    text = text.replace('"ETL"', '{ env = "ETL_URL" }')
    text = text.replace('"STANDBY"', '{ file = "standby.url" }')
    text = text.replace('token_env = "CARAVAN_TOKEN"', 'token_file = "token"')
    deliver(start(text, env={"ETL_URL": str(db), "CARAVAN_TOKEN": "not this one"}), "t")
    caravan("verify", "@etl", "@standby", "--table", "t", env={"ETL_URL": str(db)})


def test_a_reload_adds_a_target_and_takes_it_away(service, places, postgres, db, caravan):
    make_tables(db, "a", "b")
    deliver(service, "a", "b")
    with postgres.fresh_database() as third:
        both = config(places | {"third": third}, targets=["standby", "third"])
        assert service.reload(both)["message"] == "reloaded"
        wait_until(lambda: len(jobs(service, place="third", state="done")) >= 2, "the catch-up")
        assert_same(db, third, "a", "b")
        assert len(jobs(service, kind="backup")) == 2
        wait_until(lambda: len(caravan.json("status", "store")["targets"]) == 2, "registration")

        with paused(service, "third"):
            event = service.submit("a")
            wait_until(lambda: target(service, "third")["waiting"] == 1, "the backup")
            service.reload(config(places))
            assert [step["name"] for step in service.wait(event)["targets"]] == ["standby"]
            wait_until(lambda: len(caravan.json("status", "store")["targets"]) == 1, "letting go")
            service.reload(both)


def test_a_reload_that_is_refused_changes_nothing(service, places, db):
    make_tables(db, "t")
    assert "line 15" in service.reload(config(places, more="tabels = []"))["error"]
    assert "tabels" in service.get("overview")["config_error"]
    assert "takes a restart" in service.reload(config(places).replace(":0", ":1"))["error"]
    deliver(service, "t")
    service.reload(config(places))
    assert service.get("overview")["config_error"] is None


def test_an_event_whose_mirror_is_removed_fails_until_that_is_back(service, places, db, other_db):
    make_tables(db, "t")
    with paused(service, "etl"):
        event = service.submit("t")
        service.reload(config(places).split("[[mirror]]")[0])
        failed = service.wait(event, "failed")
        assert "no longer in the configuration" in failed["error"]
        service.reload(config(places))
    service.call("POST", f"jobs/{failed['backup']['job']}/retry")
    service.wait(event)
    assert_same(db, other_db, "t")


def test_a_state_file_serves_one_process_of_its_own_format(service, caravan, tmp_path):
    assert "another caravan serve is using" in caravan("serve", env=ENV, code=1).stderr
    caravan("serve", "--check", env=ENV)
    assert service.stop() == 0
    for pragma, message in [("user_version", "newer Caravan"), ("application_id", "another pro")]:
        alter_state(tmp_path / "caravan.db", f"PRAGMA {pragma} = 2")
        assert message in caravan("serve", env=ENV, code=1).stderr


@pytest.mark.parametrize("edit", ["rename", "mistype", "remove"])
def test_no_reload_makes_an_event_done_that_no_target_has(service, places, db, other_db, edit):
    make_tables(db, "t")
    change_queue(service, "standby", paused=True)
    event = service.submit("t")
    wait_until(lambda: steps(service, event)["standby"]["job"])
    if edit == "rename":
        service.reload(config({"etl": db, "dr": other_db}, targets=["dr"]))
    else:
        edited = config(places, more='tables = ["typo"]')
        service.reload(edited.split("[[mirror]]")[0] if edit == "remove" else edited)
        number = service.wait(event, "failed")["backup"]["job"]
        service.reload(config(places))
        change_queue(service, "standby", paused=False)
        service.call("POST", f"jobs/{number}/retry")
    assert len(service.wait(event)["targets"]) == 1
    assert_same(db, other_db, "t")


def test_a_name_that_is_pointed_at_another_database_fills_it(service, places, postgres, db):
    make_tables(db, "t")
    deliver(service, "t")
    with postgres.fresh_database() as new:
        service.reload(config(places | {"standby": new}))
        wait_until(lambda: target(service)["waiting"] == 0)
        assert_same(db, new, "t")
