import pytest

from oddflow.engine.engine import Engine
from oddflow.inputs.capture.extract import extract_packets
from oddflow.kinds.arp_spoofing.simulation import WAYS, arp_spoofing
from oddflow.simulate.lan import Lan
from tests.replaying import alerts_of, batches_of, final_alerts, new_site, written

ROUTER, VICTIM, ACTOR, OTHER, SHARED = (bytes([10, 0, 0, last]) for last in (1, 20, 66, 30, 100))
VIRTUAL_MAC = bytes.fromhex("00005e000101")


def new_lan(seconds=3600):
    site, traffic = new_site(seconds=seconds)
    return site, Lan(traffic), site.start


def told(site, tmp_path):
    return [(alert.kind, alert.severity, alert.src, alert.dst) for alert in alerts_of(written(site, tmp_path))]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", range(3))
def test_each_way_of_spoofing_is_one_incident(tmp_path, way, seed):
    site, traffic = new_site(seed)
    arp_spoofing(traffic, ACTOR, ROUTER, site.start, site.end, way)
    claimed = None if way in ("both_ways", "whole_lan") else "10.0.0.1"
    assert told(site, tmp_path) == [("arp_spoofing", "high", "10.0.0.66", claimed)]


@pytest.mark.parametrize("knows_spoofer", [True, False])
def test_the_true_owner_need_not_be_seen(tmp_path, knows_spoofer):
    site, lan, start = new_lan()
    lan.resolve(start, ACTOR if knows_spoofer else OTHER, VICTIM)
    for second in range(5, 60, 2):
        lan.say(start + second, lan.mac_of(ACTOR), ROUTER, VICTIM)
    severity, source = ("high", "10.0.0.66") if knows_spoofer else ("medium", None)
    assert told(site, tmp_path) == [("arp_spoofing", severity, source, "10.0.0.1")]


def test_a_slow_spoofer_met_in_mid_stream_is_one_incident(tmp_path):
    site, lan, start = new_lan()
    for second in range(0, 300, 30):
        for host in (VICTIM, OTHER, SHARED):
            lan.say(start + second, lan.mac_of(ACTOR), ROUTER, host)
            lan.say(start + second, lan.mac_of(ACTOR), host, ROUTER)
    [alert] = alerts_of(written(site, tmp_path))
    assert (alert.kind, alert.src, alert.dst) == ("arp_spoofing", None, "10.0.0.1")
    assert lan.mac_of(ACTOR).hex(":") in alert.summary and "3 other addresses" in alert.summary


def test_requests_that_deceive_both_ends_need_no_other_sign(tmp_path):
    site, lan, start = new_lan()
    for second in range(0, 30, 2):
        for claimed, deceived in ((ROUTER, VICTIM), (VICTIM, ROUTER)):
            lan.say(start + second, lan.mac_of(ACTOR), claimed, deceived, is_reply=False)
            lan.say(start + second + 0.001, lan.mac_of(deceived), deceived, claimed)
    assert [alert[:3] for alert in told(site, tmp_path)] == [("arp_spoofing", "high", None)]


def failover(lan, start):
    """Between real MACs, back and forth, and each master keeps announcing."""
    for turn in range(8):
        master, began = (ACTOR, OTHER)[turn % 2], start + turn * 65
        lan.resolve(began, master, ROUTER)
        for second in range(0, 60, 5):
            for _ in range(5):
                lan.say(began + second, lan.mac_of(master), SHARED, SHARED, is_reply=turn % 4 < 2)
            lan.resolve(began + second + 1, VICTIM, SHARED, lan.mac_of(master))


def virtual_router(lan, start):
    for second in range(0, 300, 3):
        lan.say(start + second, VIRTUAL_MAC, SHARED, SHARED)
        lan.resolve(start + second + 1, VICTIM, SHARED, lan.mac_of(ROUTER) if second % 2 else VIRTUAL_MAC)


def new_lease(lan, start):
    lan.resolve(start, SHARED, ROUTER)
    lan.resolve(start, ACTOR, ROUTER)
    for second in range(10, 100):  # and then it polls its gateway
        lan.say(start + second, lan.mac_of(ACTOR), SHARED, SHARED if second < 14 else ROUTER, is_reply=False)
        lan.say(start + second + 0.001, lan.mac_of(ROUTER), ROUTER, SHARED)


def proxy_arp(lan, start):
    """Also for hosts that answer themselves, as a host with two cards on one LAN does."""
    lan.resolve(start, ROUTER, VICTIM)
    for second in range(1, 200, 2):
        for asker, wanted in ((VICTIM, OTHER), (OTHER, VICTIM)):
            lan.resolve(start + second, asker, wanted)
            lan.say(start + second + 0.4, lan.mac_of(ROUTER), wanted, asker)


def several_addresses(lan, start):
    for second in range(0, 200, 2):
        for address in (ROUTER, SHARED):
            lan.say(start + second, lan.mac_of(ROUTER), address, address, is_reply=False)
            lan.say(start + second + 0.5, lan.mac_of(ROUTER), address, VICTIM, is_reply=False)
            lan.say(start + second + 0.6, lan.mac_of(VICTIM), VICTIM, address)


def bond(lan, start):
    first, second_port = (lan.mac_of(ACTOR)[:5] + bytes([last]) for last in (4, 5))
    for second in range(0, 200, 2):
        lan.resolve(start + second, VICTIM, ROUTER)
        lan.say(start + second, first, ACTOR, OTHER, is_reply=False)
        lan.say(start + second + 0.2, first, ACTOR, ROUTER)
        lan.say(start + second + 0.5, second_port, ACTOR, VICTIM)


def bridged_machine(lan, start):
    lan.resolve(start, ACTOR, ROUTER)
    for second in range(1, 100):
        lan.resolve(start + second, VICTIM, ROUTER)
        lan.say(start + second + 0.0001, lan.mac_of(ACTOR), VICTIM, ROUTER, is_reply=False)


def repeater(lan, start):
    """A phone roams behind it, and keeps its Wi-Fi alive with replies."""
    lan.resolve(start, ACTOR, ROUTER)
    for second in range(1, 1800, 30):
        lan.say(start + second, lan.mac_of(ACTOR if second // 300 % 2 else VICTIM), VICTIM, ROUTER)
        lan.resolve(start + second + 5, ROUTER, ACTOR)


def sleep_proxy(lan, start):
    lan.resolve(start, ACTOR, ROUTER)
    for began in range(0, 1800, 200):
        lan.resolve(start + began, VICTIM, ROUTER)
        for second in (30, 31, 33, 37, 45):
            lan.say(start + began + second, lan.mac_of(ACTOR), VICTIM, VICTIM, is_reply=False)
        for second in range(50, 190, 5):
            lan.resolve(start + began + second, ROUTER, VICTIM, lan.mac_of(ACTOR))


def answers_alone(lan, start):
    """A mirror of one direction of a router that is polled."""
    lan.say(start, lan.mac_of(ROUTER), SHARED, OTHER, is_reply=False)
    for second in range(200):
        lan.say(start + second, lan.mac_of(ROUTER), ROUTER, VICTIM)


def broadcasts_unseen(lan, start):
    """A capture of one device with two addresses, which its router polls."""
    lan.say(start, lan.mac_of(ACTOR), bytes([169, 254, 1, 1]), ROUTER, is_reply=False)
    lan.resolve(start + 1, ACTOR, ROUTER)
    for second in range(5, 200, 5):
        lan.say(start + second, lan.mac_of(ACTOR), ACTOR, ROUTER)


def monitor(lan, start):
    for last in range(2, 200):
        lan.resolve(start + last / 10, ACTOR, bytes([10, 0, 1, last]), b"" if last % 5 else None)


def old_peers(lan, start):
    for second in range(600):
        lan.resolve(start + second, ACTOR, bytes([10, 0, 1, second % 40]), None)


@pytest.mark.parametrize(
    "behaviour",
    [
        *(failover, virtual_router, new_lease, proxy_arp, several_addresses, bond, bridged_machine, repeater),
        *(sleep_proxy, answers_alone, broadcasts_unseen, monitor, old_peers),
    ],
)
def test_look_alikes_raise_nothing(tmp_path, behaviour):
    site, lan, start = new_lan()
    behaviour(lan, start)
    assert told(site, tmp_path) == []


@pytest.mark.parametrize(
    ("source", "askers", "severity"), [(ACTOR, 0, "medium"), (ROUTER, 0, "low"), (ACTOR, 3, "low")]
)
def test_an_arp_sweep_notifies_unless_a_router_makes_it(tmp_path, source, askers, severity):
    site, lan, start = new_lan()
    for asker in (VICTIM, OTHER, SHARED)[:askers]:
        lan.resolve(start, asker, source)
        lan.resolve(start + 1, asker, source)
    for last in range(1, 255):
        lan.resolve(start + 5 + last / 100, source, bytes([10, 0, 0, last]), None if last % 9 else b"")
    assert told(site, tmp_path) == [("host_sweep", severity, f"10.0.0.{source[3]}", None)]


def test_the_alerts_filter_extracts_the_claims(tmp_path):
    site, lan, start = new_lan()
    lan.resolve(start, ACTOR, VICTIM)
    site.traffic.ask(start + 9, VICTIM, ROUTER, 123, 48, 48)
    for second in range(5, 35):
        lan.say(start + second, lan.mac_of(ACTOR), ROUTER, VICTIM)
    [alert] = alerts_of(capture := written(site, tmp_path))
    assert extract_packets([capture], tmp_path / "out.pcapng", alert.evidence.bpf) == 30


def test_an_earlier_stream_is_judged_afresh(tmp_path):
    engine = Engine()
    for start in (2_000_000_000, 1_000_000_000):
        site, traffic = new_site(start=start)
        arp_spoofing(traffic, ACTOR, ROUTER, site.start, site.end, "one_way")
        assert [alert.kind for alert in final_alerts(engine, batches_of(written(site, tmp_path)))] == ["arp_spoofing"]
        engine.start_afresh()
