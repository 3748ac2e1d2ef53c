"""caravan rebalance on files: the plan, its options, and what it makes of a wrong file."""

import json
import shlex
from collections import Counter

import pytest

GB = 10**9


def cluster(*sizes, **more):
    """Nodes w0, w1… with the sizes of their shards, in GB."""
    placed = [(f"w{node}", size) for node, on_node in enumerate(sizes) for size in on_node]
    return {
        "nodes": [{"name": f"w{node}", "capacity": 1} for node in range(len(sizes))],
        "shards": [
            {"id": id, "node": node, "group": 1, "bytes": size * GB}
            for id, (node, size) in enumerate(placed, 1)
        ],
        **more,
    }


@pytest.fixture
def plan(caravan, tmp_path):
    def run(content, *options, code=0):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "cluster.json").write_text(text, newline="")
        return caravan.json("rebalance", "cluster.json", *options, code=code)

    return run


def moved(result):
    return sorted((move["shard"], move["from"], move["to"]) for move in result["moves"])


def test_prints_bars_and_both_plans(caravan):
    shown = caravan("rebalance", "-", "--base-cost", 0, input=json.dumps(cluster([5, 3, 2], [])))
    assert shown.stdout == (
        "3 shard groups on 2 nodes, by size; 100% is a node's fair share\n"
        "\n"
        "  node  before                             after\n"
        "  w0    [################]  200%  9.3 GiB  [########        ]  100%  4.7 GiB\n"
        "  w1    [                ]    0%  0 bytes  [########        ]  100%  4.7 GiB\n"
        "\n"
        "  plan                 moves  to move  fullest  emptiest  fullest in a group\n"
        "  none                     0  0 bytes     200%        0%                200%\n"
        "  Caravan                  1  4.7 GiB     100%      100%                100%\n"
        "  Citus, by its rules      1  4.7 GiB     100%      100%                100%\n"
        "\n"
        "  shard     size  from  to\n"
        "  1      4.7 GiB  w0    w1\n"
        "\n"
        "Would move 1 shard group (4.7 GiB)\n"
    )


def test_an_id_keeps_its_type(plan):
    content = cluster([1, 1, 1], [], [])
    content["shards"][0] |= {"id": "007"}
    content["shards"][1] |= {"id": 2**62 + 1}
    content["shards"][2] |= {"pinned": True}
    assert {move["shard"] for move in plan(content)["moves"]} == {"007", 2**62 + 1}


def test_a_whole_number_may_have_a_point(plan):
    content = cluster([1, 1], [])
    content["shards"][1] |= {"id": 2.0, "group": 1.0, "bytes": 1e9}
    assert moved(plan(content, "--pin", 1)) == [(2, "w0", "w1")]


def test_options_pin_drain_and_weigh(plan):
    assert moved(plan(cluster([5, 5], []), "--pin", 1)) == [(2, "w0", "w1")]
    assert moved(plan(cluster([5], [5]), "--drain", "w1")) == [(2, "w1", "w0")]
    assert len(plan(cluster([1] * 8, []), "--capacity", "w1=3")["moves"]) == 6
    assert moved(plan(cluster([1, 2, 9], [12]), "--by", "count")) == [(1, "w0", "w1")]
    assert moved(plan(cluster([12, 1], [9]), "--threshold", "20%")) == []


def test_keys_allow_cost_and_replicate(plan):
    content = cluster([5, 5], [], [])
    content["shards"][0] |= {"allowed": ["w2"]}
    content["shards"][1] |= {"replicas": ["w1"]}
    assert moved(plan(content)) == [(1, "w0", "w2")]

    content = cluster([1, 1, 1], [])
    for shard, cost in zip(content["shards"], [0.25, 0.25, 0.5], strict=True):
        shard["cost"] = cost
    assert moved(plan(content)) == [(3, "w0", "w1")]


def test_the_base_cost_spreads_empty_shards(plan):
    assert len(plan(cluster([1, *[0] * 40], [1]))["moves"]) > 10
    assert plan(cluster([1, *[0] * 40], [1]), "--base-cost", "0MB")["moves"] == []


def test_a_budget_is_kept_and_used(plan):
    result = plan(cluster([10] * 10, []), "--max-move", "35GB")
    assert result["bytes"] == 30 * GB
    assert result["notes"] == ["with no budget, the plan would move 46.6 GiB"]
    assert plan(cluster([10] * 10, []), "--max-move", 0)["moves"] == []


def test_says_what_cannot_leave_a_draining_node(plan):
    content = cluster([5, 1], [1])
    content["nodes"][0]["draining"] = True
    content["nodes"][1]["free_bytes"] = 2 * GB
    result = plan(content)
    assert moved(result) == [(2, "w0", "w1")]
    assert result["after"]["misplaced"] == {"shards": 1, "bytes": 5 * GB}
    assert "shard 1 has no other node with room" in result["notes"][0]


def test_names_the_shard_that_is_too_large_and_its_tenant(plan):
    content = cluster([90], [5], [5])
    content["shards"][0] |= {"table": "orders", "tenant": "o'hare"}
    result = plan(content, "--base-cost", 0)
    assert [each["shard"] for each in result["oversized"]] == [1]
    assert result["notes"] == [
        "shard 1 of orders is too large for any balance: alone it is 2.70 times a node's share\n"
        'isolate its largest tenant, "o\'hare":\n'
        "SELECT isolate_tenant_to_new_shard(E'orders', E'o''hare', 'CASCADE')"
    ]


def test_an_export_holds_the_options_and_replaces_only_its_own_kind(plan, caravan, tmp_path):
    options = ["--pin", 1, "--drain", "w1", "--threshold", "5%", "--base-cost", 0, "--by", "count"]
    for _ in range(2):
        first = plan(cluster([4, 3, 2, 1], [5], []), *options, "--export", "copy.json")
    assert caravan.json("rebalance", "copy.json")["moves"] == first["moves"] != []
    piped = caravan("rebalance", "copy.json", "--export", "-").stdout
    assert piped == (tmp_path / "copy.json").read_text()

    (tmp_path / "thesis.json").write_text("{}")
    assert (
        "does not hold a cluster" in plan(cluster([1]), "--export", "thesis.json", code=1)["error"]
    )
    assert (tmp_path / "thesis.json").read_text() == "{}"


def test_reads_a_file_as_windows_saves_it(plan):
    content = cluster([5, 3, 2], [])
    saved = "\ufeff" + json.dumps(content, indent=1).replace("\n", "\r\n")
    assert plan(saved)["moves"] == plan(content)["moves"]


def test_notes_a_misspelt_key(plan):
    content = cluster([1], [1])
    content["shards"][0]["pined"] = True
    assert plan(content)["notes"][0].startswith('the key "pined" was ignored')


def test_a_name_cannot_steer_the_terminal(caravan):
    text = json.dumps(cluster([1, 1], [])).replace("w1", r"w\u001b[2J")
    assert "\x1b" not in caravan("rebalance", "-", input=text).stdout


def with_shard(**keys):
    content = cluster([1, 1])
    content["shards"][1] |= keys
    return content


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is not JSON"),
        ('{"nodes": [\n}', "at line 2, column 1"),
        ("[" * 100_000 + "]" * 100_000, "the file is not an object"),
        ({"shards": []}, 'the file has no "nodes"'),
        ({"nodes": [], "shards": []}, "it has no nodes"),
        ({"nodes": [{"name": "a"}] * 2, "shards": []}, 'two nodes are named "a"'),
        ({"nodes": [{"name": "a", "capacity": -1}], "shards": []}, '"capacity" of nodes[0] must'),
        (with_shard(id=1), 'two shards have the id "1"'),
        (with_shard(node="w9"), '"node" of shards[1] names "w9", which is not among the nodes'),
        (
            with_shard(bytes="5GB"),
            '"bytes" of shards[1] must be a number from 0 to 1e+18, not "5GB"',
        ),
        (with_shard(bytes=None), 'shards[1] has no "bytes"'),
        (with_shard(pinned="yes"), 'must be true or false, not "yes"'),
        (with_shard(cost=1), 'only one of shards[0] and shards[1] has a "cost"'),
        ({"segments": [{"dbid": 2, "role": "x"}]}, '"role" of segments[0] must be "p" or "m"'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_names_what_is_wrong_with_a_file(plan, content, message):
    error = plan(content, code=1)["error"]
    assert error.startswith("cannot read cluster.json: ")
    assert message in error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--apply"], "need a database, not a file"),
        (["--drain", "w7"], '"w7" is not a node of the cluster'),
        (["--drain", "w0"], "every node is draining"),
        (["--pin", "9"], 'there is no distributed shard "9" to pin'),
        (["--threshold", "10"], '"10" is not a share'),
        (["--balance", "all"], '--balance is groups or total, not "all"'),
        (["--capacity", "w0"], '"w0" is not a node\'s capacity'),
        (["--add-host", "sdw1"], "--add-host is for Greenplum"),
    ],
)
def test_refuses_wrong_usage(caravan, options, message):
    refused = caravan("rebalance", "-", *options, input=json.dumps(cluster([1])), code=2)
    assert message in refused.stderr


def test_refuses_plain_postgresql(db, caravan):
    assert "neither Citus nor Greenplum" in caravan("rebalance", db, code=1).stderr


def greenplum(hosts, each, ahead=lambda place: 1):
    """Rows of gp_segment_configuration. A mirror is `ahead` of its primary by some hosts."""
    places = [(-1, "p", "mdw", 5432)]
    for content in range(hosts * each):
        host, place = divmod(content, each)
        places.append((content, "p", f"sdw{host}", 6000 + place))
        if ahead:
            places.append((content, "m", f"sdw{(host + ahead(place)) % hosts}", 7000 + place))
    return [
        {"dbid": dbid, "content": content, "role": role, "preferred_role": role, "mode": "s"}
        | {"status": "u", "port": port, "hostname": host, "address": f"{host}-1"}
        | {"datadir": f"/data/{'primary' if role == 'p' else 'mirror'}/gpseg{content}"}
        for dbid, (content, role, host, port) in enumerate(places, 1)
    ]


class Utilities:
    """Does to a catalog what Greenplum's utilities would, and fails where they would refuse."""

    def __init__(self, rows, folder, dead=None):
        self.rows, self.folder, self.dead = rows, folder, dead
        self.checked_sync = False

    def run_steps(self):
        for line in (self.folder / "steps.txt").read_text().splitlines():
            if line.startswith("     "):
                program, *arguments = shlex.split(line.removesuffix("&&"))
                getattr(self, program)(*arguments)
                self.check()

    def check(self):
        assert all(row["status"] == "d" for row in self.rows if row["hostname"] == self.dead)
        for keys in (["content"], ["port"], ["datadir"]):
            places = [tuple(row[key] for key in ["hostname", *keys]) for row in self.rows]
            assert len(set(places)) == len(places), f"one host has the same {keys} twice"

    def peer(self, row):
        [peer] = [r for r in self.rows if r["content"] == row["content"] and r is not row]
        return peer

    def find(self, **values):
        [row] = [row for row in self.rows if values.items() <= row.items()]
        return row

    def ssh(self, _option, address, command):
        row = self.find(address=address, datadir=command.split(" -D ")[1])
        assert (row["role"], self.peer(row)["status"]) == ("p", "u")
        assert self.checked_sync
        row["status"] = "stopped"

    def psql(self, *arguments):
        self.checked_sync = "grep" in arguments
        if self.checked_sync:
            assert all(row["status"] == "u" for row in self.rows)
        for row in self.rows:
            if row["status"] == "stopped":
                assert "gp_request_fts_probe_scan" in arguments[-1]
                row |= {"status": "d", "role": "m"}
                self.peer(row)["role"] = "p"

    def relocate(self, file, status):
        for line in (self.folder / file).read_text().splitlines():
            (address, port, datadir), (host, new_port, folder) = (
                s.split("|") for s in line.split()
            )
            row = self.find(address=address, port=int(port), datadir=datadir)
            assert (row["role"], row["status"], self.peer(row)["status"]) == ("m", status, "u")
            row |= {"hostname": host, "address": host, "port": int(new_port), "datadir": folder}
            row["status"] = "u"

    def gpmovemirrors(self, option, file):
        assert option == "-i"
        self.relocate(file, "u")

    def gprecoverseg(self, *arguments):
        if "-i" in arguments:
            return self.relocate(arguments[-1], "d")
        for row in self.rows:
            if "-r" in arguments:
                assert row["status"] == "u"
                row["role"] = row["preferred_role"]
            row["status"] = "u"

    def gpaddmirrors(self, *arguments):
        for line in (self.folder / arguments[-1]).read_text().splitlines():
            content, host, port, datadir = line.split("|")
            mirror = self.find(content=int(content)) | {"role": "m", "preferred_role": "m"}
            mirror |= {"dbid": len(self.rows) + 1, "port": int(port), "datadir": datadir}
            self.rows.append(mirror | {"hostname": host, "address": host})


def with_dead_host(rows, host):
    failed = {row["content"] for row in rows if (row["hostname"], row["role"]) == (host, "p")}
    for row in rows:
        if row["content"] in failed:
            row["role"] = "m" if row["hostname"] == host else "p"
        if row["hostname"] == host:
            row["status"] = "d"
    return rows


def spread(place):
    return place + 1


@pytest.mark.parametrize(
    ("rows", "options", "hosts", "copies", "worst"),
    [
        (greenplum(4, 3), [], 4, 0, 6),
        (greenplum(4, 3), ["--mirroring", "spread"], 4, 8, 4),
        (greenplum(4, 3, spread), ["--mirroring", "group"], 4, 8, 6),
        (greenplum(4, 3), ["--add-host", "new0", "--add-host", "new1"], 6, 8, 4),
        (greenplum(5, 4, spread), ["--retire-host", "sdw2"], 4, 8, 7),
        (greenplum(3, 2), ["--retire-host", "sdw0", "--add-host", "new0"], 3, 4, 4),
        (with_dead_host(greenplum(4, 3), "sdw1"), [], 4, 0, 6),
        (
            with_dead_host(greenplum(3, 2), "sdw1"),
            ["--retire-host", "sdw1", "--add-host", "n"],
            3,
            4,
            4,
        ),
        (greenplum(2, 3, None), ["--add-host", "new0", "--mirroring", "spread"], 3, 8, 3),
    ],
    ids=["even", "to spread", "to group", "add", "retire", "replace", "failed", "dead", "bare"],
)
def test_greenplums_utilities_reach_the_plan(plan, tmp_path, rows, options, hosts, copies, worst):
    result = plan({"segments": rows}, *options, "--output", "steps")
    Utilities(rows, tmp_path / "steps", "sdw1" if "n" in options else None).run_steps()

    assert all(row["status"] == "u" and row["role"] == row["preferred_role"] for row in rows)
    counts = Counter((row["hostname"], row["role"]) for row in rows if row["content"] >= 0)
    assert (len(counts), len(set(counts.values()))) == (2 * hosts, 1)
    assert len(result["moves"]) == copies
    assert result["worst_failure"]["after"]["primaries"] == worst
    assert plan(rows)["steps"] == []


def test_a_dead_host_gets_nothing_even_with_no_third_host(plan, tmp_path):
    rows = with_dead_host(greenplum(3, 2), "sdw0")
    result = plan(rows, "--retire-host", "sdw0", "--output", "steps")
    Utilities(rows, tmp_path / "steps", "sdw0").run_steps()
    assert all(row["status"] == "u" and row["hostname"] != "sdw0" for row in rows)
    assert len(result["moves"]) == 4
    assert "only by way of a third host" in result["notes"][-1]


def test_greenplum_cautions(plan):
    rows = greenplum(4, 3)
    rows[2]["mode"] = "n"
    rows.append(rows[0] | {"dbid": 99, "role": "m", "preferred_role": "m", "hostname": "sdw3"})
    notes = "\n".join(plan(rows, "--retire-host", "sdw3")["notes"])
    assert "the standby coordinator stays on sdw3" in notes
    assert "1 mirror out of sync" in notes
    assert "one that moves is reached by its host's name" in notes


def test_greenplum_refusals(plan, tmp_path):
    rows = greenplum(3, 2)
    assert "does not move Greenplum's segments" in plan(rows, "--apply", code=2)["error"]
    assert "--max-move is for Citus" in plan(rows, "--max-move", "1GB", code=2)["error"]
    assert plan(rows, "--retire-host", "sdw", code=2)["error"] == 'no segment is on "sdw"'
    for name in ("SDW0", "sdw1.example.com", "sdw2-1"):
        assert "looks like another name" in plan(rows, "--add-host", name, code=2)["error"]
    assert "cannot be passed" in plan(rows, "--add-host", "a;b", code=1)["error"]
    assert plan(rows, "--output", tmp_path, code=1)["error"] == f"{tmp_path} exists"
    assert "contents 0 and 5 has a mirror" in plan(rows[:-1], code=1)["error"]
    rows[1]["status"] = "d"
    assert "the primary of content 0 is down" in plan(rows, code=1)["error"]
