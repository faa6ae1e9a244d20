import csv
import io
import random
import shutil
import subprocess
from collections import Counter, defaultdict
from decimal import Decimal

import polars as pl
import pytest

from oddflow.cli import run
from oddflow.common.alerts import rfc3339
from oddflow.common.errors import OddflowError
from oddflow.common.settings import HistorySettings
from oddflow.console.history import tables
from oddflow.console.history.filters import Filter
from oddflow.console.history.search import Search
from oddflow.console.history.shelf import Shelf
from tests import needs
from tests.history.keeping import HOSTS, OPEN_PORTS, RESOLVER, SCANNER, START, comparable, lines, stored
from tests.serving import served
from tests.stored import START as ALERTS_START
from tests.stored import alert, database, new_database, save  # noqa: F401


@pytest.fixture(scope="module")
def api(folder):
    with new_database() as alerts, served(alerts, history_folder=folder) as client:
        offset = START - ALERTS_START / 1000
        save(alerts, alert("scan", offset + 30, 3, src=SCANNER, dst="10.0.0.5"))
        save(alerts, alert("dga", offset, 5, src="10.0.0.5", dst=None, domain="example.net"))
        save(alerts, alert("crowd", offset, 60, src=None, dst=None, sources=[SCANNER, "2001:db8::1"]))
        save(alerts, alert("rover", offset, 60, src="2001:db8::9", src_network="2001:db8::/64", dst="2001:db8::2"))
        yield client


@pytest.fixture(scope="module")
def dissected(capture):
    """By tshark: each packet's millisecond, ends, IP bytes and Community ID."""
    names = "frame.time_epoch ip.src ipv6.src ip.dst ipv6.dst frame.len communityid"
    fields = [word for name in names.split() for word in ("-e", name)]
    command = [needs.program("tshark"), "-r", capture, "--enable-protocol", "communityid", "-T", "fields", *fields]
    rows = map(str.split, subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines())
    return [(int(Decimal(time) * 1000), src, dst, int(size) - 14, name) for time, src, dst, size, name in rows]


def items(api, **query):
    return api.get("/flows", params={"limit": 1000} | query).raise_for_status().json()["items"]


def exported(capsys, capture, **filters):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in filters.items()]
    assert run(["flows", str(capture), "--json", *flags]) == 0
    return lines(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("filters", "count"),
    [
        ({}, 114),
        ({"address": "2001:db8::/32", "protocol": "tcp"}, 4),
        ({"address": "::/0"}, 6),
        ({"address": "10.0.0.5", "peer": "10.0.0.0/24"}, 3),
        ({"src": "10.0.0.0/23", "dst_port": 80}, 5),
        ({"port": 3}, 1),  # and not ICMP's type 3
        ({"name": "EXAMPLE.com"}, 8),
        ({"name": "ample.com"}, 0),
        ({"name": "example.org"}, 2),  # the look-up, and the connection that it led to
        ({"name": "second.example.net"}, 1),  # a flow's second question
        ({"application": "http", "peer": "10.0.0.5", "address": "198.51.100.7"}, 4),  # nDPI named only one
        ({"outcome": "refused"}, 98),
        ({"since": rfc3339((START + 100) * 1000), "until": rfc3339((START + 101) * 1000)}, 2),  # the long ones
    ],
)
def test_the_history_and_the_export_find_the_same_flows(api, capture, capsys, filters, count):
    found = items(api, **filters)
    assert len(found) == count
    assert comparable(found) == comparable(exported(capsys, capture, **filters))


def test_community_ids_are_tsharks_and_can_be_searched(api, dissected):
    packets = Counter(name for *_, name in dissected)
    assert {flow["community_id"]: flow["packets"] for flow in items(api)} == packets
    for flow in items(api, protocol="icmp") + items(api, port=22):
        assert items(api, community_id=flow["community_id"]) == [flow]


@pytest.mark.parametrize("host", HOSTS)
def test_a_hosts_totals_and_peers_are_tsharks_at_any_zoom(api, dissected, host):
    chance = random.Random(host)
    for since, until in [(-5, 400), (3, 4), *(sorted(chance.sample(range(130), 2)) for _ in range(10))]:
        since, until, expected = (START + since) * 1000, (START + until) * 1000, defaultdict(Counter)
        for time, src, dst, size, _ in dissected:
            if since <= time < until and host in (src, dst):
                way, peer = ("sent", dst) if src == host else ("received", src)
                expected[peer].update({f"{way}_packets": 1, f"{way}_bytes": size})
        query = {"address": host, "since": rfc3339(since), "until": rfc3339(until)}
        top = api.get("/flows/top", params=query | {"by": "peers"}).json()
        names = [f"{way}_{count}" for way in ("sent", "received") for count in ("packets", "bytes")]
        peers = {peer["address"]: +Counter({name: peer[name] for name in names}) for peer in top["peers"]}
        assert {peer: counts for peer, counts in peers.items() if counts} == expected
        assert +Counter({name: top["totals"][name] for name in names}) == sum(expected.values(), Counter())
        assert top["totals"]["flows"] == len(items(api, **query))


@pytest.mark.parametrize(("order", "key"), [("newest", "first_seen"), ("oldest", "first_seen"), ("largest", "bytes")])
def test_pages_give_each_flow_once_though_many_tie(api, order, key):
    found, query = [], {"order": order, "limit": 17}
    while True:
        page = api.get("/flows", params=query).json()
        found += page["items"]
        if not page["next"]:
            break
        query["cursor"] = page["next"]
    assert found == items(api, order=order) and len(found) == 114
    assert [flow[key] for flow in found] == sorted((flow[key] for flow in found), reverse=order != "oldest")


def test_an_incident_has_its_flows_its_surroundings_and_the_ports_that_answered(api):
    assert {(flow["src"], flow["dst_port"]) for flow in items(api, alert="scan")} == {
        (SCANNER, n) for n in range(1, 101)
    }
    assert {flow["src_port"] for flow in items(api, alert="scan", part="before")} == {50000, 41000, 40000, 40001}
    assert {flow["src_port"] for flow in items(api, alert="scan", part="after")} == {3, 8, 40002, 40003}
    services = api.get("/flows/top", params={"alert": "scan", "by": "services"}).json()["services"]
    assert [(each["address"], each["port"]) for each in services] == [("10.0.0.5", port) for port in OPEN_PORTS]
    assert [flow["dst"] for flow in items(api, alert="dga")] == [RESOLVER]
    assert {flow["src"] for flow in items(api, alert="crowd")} == {SCANNER, "2001:db8::1"}
    assert [flow["src"] for flow in items(api, alert="rover")] == ["2001:db8::5"]


def test_the_top_lists_and_the_exports(api, monkeypatch):
    top = api.get("/flows/top", params={"rank": "flows", "limit": 1}).json()
    firsts = (top["peers"][0]["address"], top["ports"][0]["port"], top["names"][0]["name"])
    assert (*firsts, top["applications"][0]["application"]) == ("10.0.0.5", 80, "www.example.com", "HTTP")
    assert top["complete"] and top["totals"]["flows"] == api.get("/flows/stored").json()["flows"] == 114
    monkeypatch.setattr("oddflow.console.web.flows.EXPORTED_AT_ONCE", 40)
    assert lines(api.get("/flows/export").text) == items(api)
    rows = csv.DictReader(io.StringIO(api.get("/flows/export", params={"format": "csv", "limit": 90}).text))
    assert [row["community_id"] for row in rows] == [flow["community_id"] for flow in items(api)[:90]]


def test_mistakes_are_named(api, database):  # noqa: F811
    for name, value in {
        "address": "x",
        "protocol": "gopher",
        "cursor": "x",
        "colour": "red",
        "community_id": "1",
    }.items():
        answer = api.get("/flows", params={name: value})
        assert (answer.status_code, answer.json()["detail"][0]["loc"][1]) == (422, name)
    assert api.get("/flows", params={"alert": "none"}).status_code == 404
    assert api.get("/flows", headers={"Authorization": ""}).status_code == 401
    with served(database, history=False) as off:
        assert (off.get("/flows").status_code, off.get("/flows/stored").json()["enabled"]) == (409, False)


def test_the_files_open_as_they_are_with_what_dns_and_http_said(folder):
    assert {path.name for path in (folder / "flows").iterdir()} == {"2015-01-22", "2015-01-23", "open"}
    assert pl.read_parquet(folder / "flows")["up_bytes"].sum() == sum(flow["up_bytes"] for flow in stored(folder))
    answers = tables.scan(folder, "dns").select("name", "address").collect().rows()
    assert sorted(answers) == [("files.example.org", "203.0.113.4"), ("second.example.net", "203.0.113.5")]
    http = pl.read_parquet(folder / "http").filter(src="2001:db8::5", src_port=40001)
    assert http.select("method", "agent", "status").rows() == [("GET", "tester", 0), (None, None, 200)]


def test_a_replay_keeps_its_flows_for_the_command_unless_told_not_to(capture, tmp_path, capsys):
    def history(*flags):
        capsys.readouterr()
        assert run(["history", "--state", str(tmp_path), *flags]) == 0
        return capsys.readouterr().out

    assert run(["replay", str(capture), "--state", str(tmp_path), "--history", "off"]) == 0
    assert not (tmp_path / "history").exists() and history() == ""
    assert run(["replay", str(capture), "--state", str(tmp_path)]) == 0
    assert comparable(lines(history("--json"))) == comparable(exported(capsys, capture))
    assert "[2001:db8::5]:40001" in history("--port", "40001") and "10.0.0.5:22/tcp" in history("--top")
    assert not [path for path in (tmp_path / "history").rglob("*") if path.stat().st_mode & 0o077]


def test_a_search_outlasts_a_merge_and_names_a_damaged_file(folder, tmp_path, monkeypatch):
    copy, listed = shutil.copytree(folder, tmp_path / "copy"), Search.files
    monkeypatch.setattr("oddflow.console.history.shelf.QUIET_SECONDS", 0)

    def merged_meanwhile(search):
        files, shelf = listed(search), Shelf(copy, HistorySettings())
        while shelf.tidy():
            pass
        return files

    monkeypatch.setattr(Search, "files", merged_meanwhile)
    assert stored(copy) == stored(folder)
    damaged = next((copy / "flows" / "2015-01-23").iterdir())
    damaged.write_bytes(damaged.read_bytes()[:-20])
    with pytest.raises(OddflowError, match=damaged.name):
        stored(copy)


def test_a_local_host_is_found_by_its_name_while_it_had_it(folder):
    bearers = [("2001:db8::5", (START + 60) * 1000, (START + 65) * 1000)]
    found = Search(folder, Filter(name="laptop"), bearers=bearers).page()[0]
    assert sorted(found["src_port"]) == [40000, 40002, 40003] and set(found["src"]) == {"2001:db8::5"}
