import json
import re
import subprocess
from collections import Counter, defaultdict
from dataclasses import replace
from html.parser import HTMLParser
from ipaddress import ip_address
from pathlib import Path

import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from oddflow.cli import run
from oddflow.common.alerts import rfc3339
from oddflow.common.identity import Sighting
from oddflow.console.store import retention, sightings, traffic, warnings
from oddflow.console.store.folder import StateFolder
from oddflow.simulate import protocols
from oddflow.simulate.lan import Lan
from oddflow.wiring import provider_of
from tests import needs
from tests.replaying import new_site, text, written
from tests.serving import client_of, served
from tests.site.test_naming import FIRST_MAC, SECOND_MAC, log_in, scan
from tests.stored import START, alert, save

HOSTILE = "<img/src=x>\x1b[2J"
DESK, OTHERS, SERVER = bytes([10, 0, 0, 7]), [bytes([10, 0, 0, 20 + n]) for n in range(3)], bytes([10, 0, 0, 2])
DESK_V6, PEER_V6 = (ip_address(each).packed for each in ("fd00::7", "2001:4860::1"))
POPULAR, RARE = bytes([8, 8, 4, 4]), bytes([203, 0, 113, 9])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A desk calls a server that nobody else does, and scans. Later, another machine has its address."""
    folder, (scenario, wire) = tmp_path_factory.mktemp("site"), new_site(seconds=900)
    start, lan = scenario.start, Lan(wire)
    lan.lease(start, DESK, HOSTILE, FIRST_MAC)
    log_in(wire, start + 2, DESK, "ann", None)
    for host in (DESK, *OTHERS):
        wire.connect(start + 5, host, POPULAR, 443, protocols.alternating(500, 900_000), name="")
    for number, (client, server) in enumerate(((DESK, RARE), (DESK_V6, PEER_V6))):
        slow = [say._replace(after=1.7) for say in protocols.alternating(*[100, 200] * 40)]
        wire.look_up(start + 99, DESK, "rare.example.org", addresses=[RARE])
        wire.connect(start + 100 + number, client, server, 8000, slow)
    wire.connect(start + 150, OTHERS[0], DESK, 445, protocols.alternating(100, 100))
    scan(wire, start + 200, DESK, SERVER)
    lan.lease(start + 800, DESK, "desk-b", SECOND_MAC)
    capture = written(scenario, folder)
    assert run(["replay", str(capture), "--state", str(folder / "state")]) == 0
    with (
        StateFolder(folder / "state").open_database(create=False) as database,
        served(database, state=folder / "state") as api,
    ):
        yield api, start * 1000, capture, str(folder / "state")


def test_a_hosts_story_peers_and_services(site):
    api, start, *_ = site
    host = api.get(f"/hosts/{text(DESK)}").json()
    assert (host["name"], host["mac"], host["users"]) == ("desk-b", SECOND_MAC.hex(":"), [])
    assert (
        " ".join(each["what"] for each in host["story"] if each["what"] != "peer")
        == "name mac user service incident name mac"
    )
    peers = {each["address"]: each for each in host["peers"]}
    rare, popular = peers[text(RARE)], peers[text(POPULAR)]
    assert (rare["name"], rare["is_rare"], rare["is_new"], rare["local"]) == ("rare.example.org", True, True, False)
    assert (popular["hosts"], popular["is_rare"], popular["is_new"]) == (4, False, False)
    assert list(peers)[-1] == text(POPULAR) and popular["received"] == max(each["received"] for each in peers.values())
    assert [(each["port"], each["clients"]) for each in host["services"] if each["protocol"] == 6] == [(445, 1)]
    assert api.get(f"/hosts/{text(RARE)}").json()["name"] == "rare.example.org"
    assert api.get("/hosts/192.0.2.200").json()["totals"] is None
    assert api.get(f"/hosts/{text(DESK)}", params={"peers": 1}).json()["peers"][0]["address"] == text(SERVER)
    then = api.get(f"/hosts/::ffff:{text(DESK)}", params={"until": rfc3339(start + 500_000)}).json()
    assert (then["mac"], then["users"]) == (FIRST_MAC.hex(":"), ["ann"])


def test_totals_peers_and_bars_agree_with_tshark_at_any_zoom(site):
    api, start, capture, _ = site
    fields = ("frame.time_epoch", "ip.src", "ip.dst", "ip.len", "ipv6.src", "ipv6.dst", "ipv6.plen")
    command = [needs.program("tshark"), "-r", capture, "-T", "fields", *(f"-e{name}" for name in fields)]
    lines = map(str.split, subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines())
    packets = [(float(time) * 1000 - start, src, dst, int(size) + 40 * (":" in src)) for time, src, dst, size in lines]
    for address in (text(DESK), text(DESK_V6)):
        for since, until in ((0, 900_000), (113_000, 117_000), (149_000, 203_000), (500_000, 600_000)):
            sent, received, count = Counter(), Counter(), 0
            for time, src, dst, size in packets:
                if since <= time < until and address in (src, dst):
                    (sent if src == address else received)[dst if src == address else src] += size
                    count += 1
            zoom = {"since": rfc3339(start + since), "until": rfc3339(start + until)}
            host = api.get(f"/hosts/{address}", params=zoom).json()
            bars = api.get("/traffic", params=zoom | {"host": address}).json()["bars"]
            expected = {"sent": sent.total(), "received": received.total(), "packets": count}
            assert expected.items() <= host["totals"].items() and host["note"] is None
            assert {name: sum(bar[name] for bar in bars) for name in host["totals"]} == host["totals"]
            assert all(bar["packets"] >= 0 for bar in bars) and (len(bars) > 1 or not count)
            found = {each["address"]: (each["sent"], each["received"]) for each in host["peers"] if each["packets"]}
            assert found == {peer: (sent[peer], received[peer]) for peer in sent | received}


def test_totals_and_peers_agree_with_oddflow_flows(site, capsys):
    api, _, capture, _ = site
    assert run(["flows", str(capture), "--json"]) == 0
    flows = [*map(json.loads, capsys.readouterr().out.splitlines())]
    for address in (text(DESK), text(DESK_V6)):
        peers = defaultdict(Counter)
        for flow in flows:
            for own, other, out, back in (("src", "dst", "up", "down"), ("dst", "src", "down", "up")):
                if flow[own] == address:
                    sizes = {"sent": flow[f"{out}_bytes"], "received": flow[f"{back}_bytes"]}
                    peers[flow[other]].update(sizes, packets=flow["packets"], flows=1)
        host = api.get(f"/hosts/{address}").json()
        assert peers and host["totals"] == sum(peers.values(), Counter())
        assert {each["address"]: {name: each[name] for name in host["totals"]} for each in host["peers"]} == peers


def test_hosts_rank_by_risk_and_are_found_by_any_name_user_or_mac(site):
    api, *_ = site
    first, second, *rest = api.get("/hosts").json()["items"]
    assert (first["address"], first["worst"]["kind"], second["address"]) == (text(DESK), "port_scan", text(SERVER))
    assert first["risk"] > second["risk"] > 0 == rest[0]["risk"] and rest[0]["address"] == text(POPULAR)
    assert first["packets"] == api.get(f"/hosts/{text(DESK)}").json()["totals"]["packets"]
    assert {each["address"]: each["name"] for each in rest}[text(RARE)] == "rare.example.org"
    for words in ("DESK-", "ann", FIRST_MAC.hex(":"), "10.0.0.4/30"):
        assert [each["address"] for each in api.get("/hosts", params={"q": words}).json()["items"]] == [text(DESK)]
    assert api.get("/hosts", params={"q": "%"}).json()["items"] == []
    assert [len(api.get("/alerts", params={"name": name}).json()["items"]) for name in ("IMG", "desk-b")] == [1, 0]
    ports = [
        {each["port"] for each in api.get("/flows/top", params={"name": name, "by": "ports"}).json()["ports"]}
        for name in (first["name"], "<img/src=x>?[2J")
    ]
    assert ports[0] == {68} < ports[1]


def test_users_and_macs_need_the_token(site):
    api, *_ = site
    with client_of(api.base_url) as stranger:
        listed = stranger.get("/alerts")
        (found,) = listed.json()["items"]
        assert found["src_name"] and '"ann"' not in listed.text and FIRST_MAC.hex(":") not in listed.text
        paths = (f"/hosts/{text(DESK)}", f"/alerts/{found['id']}/hosts", f"/alerts/{found['id']}/report")
        assert {stranger.get(path).status_code for path in paths} == {401}
    source = api.get(paths[1]).json()["src"]
    assert (source["name"], source["mac"], source["users"]) == (found["src_name"], FIRST_MAC.hex(":"), ["ann"])


def test_the_commands_and_the_report_show_names_as_text(site, capsys, tmp_path):
    api, _, _, state = site
    (found,) = api.get("/alerts").json()["items"]
    api.put(f"/alerts/{found['id']}/verdict", json={"verdict": "acknowledged", "note": "<script>\u202e"})
    for command in (["host", "DESK-B"], ["hosts"], ["alerts"], ["report", found["id"], "-o", str(tmp_path / "r.html")]):
        assert run([*command, "--state", state]) == 0
    told = capsys.readouterr().out
    assert "\x1b" not in told and told.count("10.0.0.7 (<img/src=x>?[2J)") == 2 and "ann logged in" in told
    assert re.search(r"8\.8\.4\.4 .* Google", told) and run(["host", "nobody", "--state", state]) == 1
    tags, words, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = words.append
    parser.feed((tmp_path / "r.html").read_text())
    assert not {"script", "img", "link", "iframe", "src", "href"} & set(tags)
    for fact in (found["src_name"], "<script>\\u202e", "ann", FIRST_MAC.hex(":"), "rare.example.org", "Its flows"):
        assert fact in "".join(words)


def test_the_workstation_has_the_name_in_its_kerberos_traffic(tmp_path, capsys):
    assert run(["replay", str(needs.shared("data/captures/ad-lab-1.pcapng")), "--state", str(tmp_path)]) == 0
    capsys.readouterr()
    assert run(["host", "192.168.1.46", "--json", "--state", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out)["name"] == "CHIP-DOUGLAS-PC"


def check_a_store_without_flows(database):
    """Also run on PostgreSQL."""
    many = replace(alert("many", kind="password_guessing", dst=None), targets=["10.0.0.8", "10.0.0.9"], src_name="=Zoë")
    save(database, many, replace(alert("carpet", kind="flood", src=None, dst=None), network="10.0.0.0/24"))
    slots = {(b"\4\n\0\0\x09", step, START + offset): (1, 2, packets, 1) for step, offset, packets in SLOTS}
    spell = Sighting("10.0.0.9", "kerberos", "FILES", "", "", START, START)
    with database.writing() as connection:
        traffic.add(
            connection,
            slots
            | {(traffic.LINK, step, START + at): (1, 1, 1, 1) for step in traffic.LINK_STEPS for at in (0, 540_000)},
        )
        for news in (spell, spell._replace(last=START + 1), spell):
            sightings.save(connection, [news])
        retention.prune(connection, days=1, most_alerts=10)
        assert sightings.addresses_named(connection, "files")[0][:2] == ("10.0.0.9", START)
    with served(database) as api:
        victim, unknown = (api.get(f"/hosts/{address}").json() for address in ("10.0.0.9", "192.0.2.200"))
        assert {(each["id"], each["role"]) for each in victim["incidents"]} == {
            ("many", "target"),
            ("carpet", "target"),
        }
        assert victim["names"] == [
            {"value": "FILES", "source": "kerberos", "first_seen": rfc3339(START), "last_seen": rfc3339(START + 1)}
        ]
        zoom = {"since": rfc3339(START + 5000), "until": rfc3339(START + 25_000)}
        zoomed = api.get("/hosts/10.0.0.9", params=zoom).json()
        assert (victim["totals"]["packets"], zoomed["totals"]["packets"]) == (3027, 243) and "least" in zoomed["note"]
        assert unknown["totals"] is None and "not kept" in unknown["note"]
        assert not api.get("/traffic", params={"host": "192.0.2.200"}).json()["kept"]
        listed = {each["address"]: each for each in api.get("/hosts").json()["items"]}
        assert list(listed) == [many.src, "10.0.0.9"] and listed[many.src]["sent"] is None
        assert listed["10.0.0.9"]["incidents"] == 2 and listed["10.0.0.9"]["risk"] == victim["risk"]
        assert api.get("/hosts/10.0.0.200").json()["risk"] > 0 == unknown["risk"]
        assert api.get("/hosts", params={"q": "ZOË"}).json()["items"][0]["name"] == "=Zoë"
        assert ",'=Zoë," in api.get("/alerts/export", params={"format": "csv"}).text
        assert "10.0.0.8, 10.0.0.9" in api.get("/alerts/many/report").text
        with database.writing() as connection:
            warnings.replace(connection, "cut\udcff.pcap", ["It is cut short."])
        assert api.get("/status").json()["warnings"] == ["From the replay of cut\\udcff.pcap: It is cut short."]
        for each in ("many", "carpet"):
            api.put(f"/alerts/{each}/verdict", json={"verdict": "resolved"})
        assert api.get(f"/hosts/{many.src}").json()["risk"] == 0 < listed[many.src]["risk"]


SLOTS = [(10_000, 0, 2000), (10_000, 10_000, 243), (10_000, 20_000, 784), (600_000, 0, 3027)]


def test_a_store_without_flows(database):
    check_a_store_without_flows(database)


def test_an_outsider_who_changes_address_is_listed(database):
    save(database, alert(src="2a01:1:2:3::7", src_network="2a01:1:2:3::/64"))
    with served(database) as api:
        risks = {each["address"]: each["risk"] for each in api.get("/hosts").json()["items"]}
        assert risks["2a01:1:2:3::7"] == api.get("/hosts/2a01:1:2:3::8").json()["risk"] > 0


def test_country_and_asn_come_from_the_users_files(database, tmp_path, capsys):
    records = {
        "country": {"country": {"iso_code": "DE"}},
        "a s": {"autonomous_system_number": 64500, "autonomous_system_organization": "Example"},
    }
    for name, record in records.items():
        writer = MMDBWriter()
        writer.insert_network(IPSet(["203.0.113.0/24", "10.0.0.0/8"]), record)
        writer.to_db_file(str(tmp_path / name))
    with served(database, mmdb=[str(tmp_path / name) for name in records]) as api:
        found = [api.get(f"/hosts/{address}").json() for address in ("203.0.113.9", "10.0.0.1", "2001:db8::1")]
    assert [(each["country"], each["asn"], each["organisation"]) for each in found] == [
        ("DE", 64500, "Example"),
        *[(None,) * 3] * 2,
    ]
    assert (
        run(["hosts", "--state", str(tmp_path), "--mmdb", __file__]) == 1 and "no mmdb file" in capsys.readouterr().err
    )
    assert [*map(provider_of, ("8.8.8.8", "2606:4700::1111", "203.0.113.9"))] == ["Google", "Cloudflare", None]


def test_flows_show_a_host_to_be_the_target_of_a_sweep_that_does_not_list_it(site, database):
    _, start, _, state = site
    during = (start - START) / 1000
    sweep = {"kind": "host_sweep", "src": text(OTHERS[0]), "dst": None, "dst_port": 445}
    save(
        database,
        alert("reached", during + 145, **sweep),
        alert("earlier", during + 20, **sweep),
        alert("other port", during + 145, **sweep | {"dst_port": 22}),
        alert("other source", during + 145, **sweep | {"src": text(OTHERS[1])}),
    )
    with served(database, state=Path(state)) as api:
        incidents = api.get(f"/hosts/{text(DESK)}").json()["incidents"]
    assert [(each["id"], each["role"]) for each in incidents] == [("reached", "target")]
