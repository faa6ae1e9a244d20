"""Attacks that are spread over the addresses of a network, or over ports."""

from ipaddress import ip_address
from pathlib import Path

import pytest

from oddflow.common.flows import SYN, TCP, UDP
from oddflow.common.suppression import Rule
from oddflow.engine.engine import Engine
from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, SERVER, Say
from tests.replaying import alerts_of, batches_of, final_alerts, new_site, written


def packed(address):
    return ip_address(address).packed


def test_syns_on_sixteen_hosts_are_one_flood_that_names_the_network():
    [alert] = alerts_of(Path(__file__).parents[1] / "cases" / "carpet-16-hosts.pcap.xz")
    assert (alert.kind, alert.src, alert.dst, alert.network) == ("flood", None, None, "10.1.0.0/24")
    assert "10.1.0.0/24" in alert.summary and alert.evidence.bpf == "net 10.1.0.0/24 and tcp port 443"
    assert Rule(dst="10.1.0.0/16", reason="ours").hides(alert) and not Rule(dst="10.1.0.0", reason="ours").hides(alert)


@pytest.mark.parametrize(("networks", "named"), [(1, "10.1.0.0/24"), (4, "10.1.0.0/22")])
def test_reflected_replies_are_one_flood_whatever_the_batches(tmp_path, networks, named):
    site, traffic = new_site()
    reflectors = [traffic.remote() for _ in range(200)]
    for number in range(4000 * networks):
        victim, ports = bytes([10, 1, number % networks, number // networks % 250 + 1]), (123, 20_000 + number)
        traffic.send(site.start + number / 1000 / networks, site.dice.choice(reflectors), victim, UDP, ports, 440)
    [alert] = alerts_of(capture := written(site, tmp_path))
    assert (alert.kind, alert.network, alert.dst_port) == ("flood", named, None) and named in alert.summary
    assert final_alerts(Engine(), batches_of(capture, batch_rows=1)) == [alert]


def test_a_fast_scan_of_a_network_is_no_flood(tmp_path):
    site, traffic = new_site()
    for number in range(5000):
        target, ports = bytes([10, 1, 0, number % 250 + 1]), (40_000, number // 250 + 1)
        traffic.send(site.start + number / 2000, packed("45.1.1.1"), target, TCP, ports, flags=SYN)
    kinds = {alert.kind for alert in alerts_of(written(site, tmp_path))}
    assert kinds and "flood" not in kinds


def flooded(tmp_path, aim, count=6000):
    site, traffic = new_site()
    for number in range(count):
        host, port = aim(number)
        ports = (site.dice.randrange(32768, 60_000), port)
        traffic.send(site.start + number / 1000, traffic.remote(), bytes([10, 1, 0, host]), TCP, ports, flags=SYN)
    return alerts_of(written(site, tmp_path))


def test_floods_on_two_neighbours_are_each_their_own(tmp_path):
    alerts = flooded(tmp_path, lambda number: (1 + number % 2, 80))
    assert sorted((alert.dst, alert.dst_port) for alert in alerts) == [("10.1.0.1", 80), ("10.1.0.2", 80)]


@pytest.mark.parametrize(
    "port_of",
    [
        lambda number: 1 + number,
        lambda number: 1 + number // 1000,
        lambda number: (80, 443, 22)[number % 3],
        lambda number: 80 if number < 4500 else number,
        lambda number: 80 if number > 1500 else 1 + number,
        lambda number: 80 if number % 4 else 1 + number,
        lambda number: (80, 80, 80, 443, 22)[number % 5],
        lambda number: (443, 22, 80, 80, 80)[number % 1000 // 200],  # as when each port comes by another sensor
    ],
)
def test_a_flood_on_many_ports_is_pinned_to_none(tmp_path, port_of):
    [alert] = flooded(tmp_path, lambda number: (1, port_of(number)))
    assert (alert.kind, alert.dst_port, alert.evidence.bpf) == ("flood", None, "host 10.1.0.1")


@pytest.mark.parametrize("server", ["fd00::9", "2001:db8::9"])
@pytest.mark.parametrize("kind", ["port_scan", "password_guessing"])
def test_an_outsider_who_rotates_within_a_64_is_one_source(tmp_path, kind, server):
    site, traffic = new_site(ipv6=True)
    login = [Say(SERVER, b"220 ready\r\n"), Say(CLIENT, b"USER root\r\n"), Say(SERVER, b"331 password\r\n")]
    login += [Say(CLIENT, b"PASS guess\r\n"), Say(SERVER, b"530 Login incorrect\r\n")]
    for number in range(200):
        time, source = site.start + number, packed(f"2a01:1:2:3::{number + 1:x}")
        if kind == "port_scan":
            traffic.send(time, source, packed(server), TCP, (40_000, 1 + number), flags=SYN)
        else:
            traffic.connect(time, source, packed(server), 21, login, name="")
    [alert] = alerts_of(written(site, tmp_path))
    assert (alert.kind, alert.dst) == (kind, server) and alert.src.startswith("2a01:1:2:3:")
    assert "2a01:1:2:3::/64" in alert.summary and "net 2a01:1:2:3::/64" in alert.evidence.bpf


def test_the_hosts_of_a_local_64_stay_apart(tmp_path):
    site, traffic = new_site(ipv6=True)
    for number in range(200):
        host = packed(f"fd00::{number + 1:x}")
        traffic.connect(site.start + number, host, packed("2a01::9"), 1 + number, protocols.http(100, 100), name="")
        traffic.send(site.start + number, host, packed("2a01::8"), TCP, (40_000, 1 + number), flags=SYN)
    assert alerts_of(written(site, tmp_path)) == []


@pytest.mark.parametrize("neighbour_after", [None, 0.1, 30, 400])
def test_a_rule_for_one_ipv6_address_hides_no_neighbour(tmp_path, neighbour_after):
    site, traffic = new_site(ipv6=True)
    ours, neighbour, rule = "2a01:1:2:3::1", "2a01:1:2:3::2", Rule(src="2a01:1:2:3::1", reason="Our scanner")
    scans = [(ours, 0, "fd00::9")]
    if neighbour_after:
        scans.append((neighbour, neighbour_after, "fd00::8" if neighbour_after > 100 else "fd00::9"))
    for number, (source, after, server) in enumerate(scans):
        for step in range(200):
            ports = (40_000, 1 + step + 1000 * number)
            traffic.send(site.start + after + step / 4, packed(source), packed(server), TCP, ports, flags=SYN)
    engine = Engine()
    engine.follow([rule])
    alerts = final_alerts(engine, batches_of(written(site, tmp_path)))
    shown = [alert.src_network or alert.src for alert in alerts if not rule.hides(alert)]
    assert alerts and shown in ([[neighbour], ["2a01:1:2:3::/64"]] if neighbour_after else [[]])
