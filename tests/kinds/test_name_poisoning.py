from ipaddress import ip_address

import pytest

from oddflow.kinds.name_poisoning import KIND
from oddflow.kinds.tracking import MOST_VERDICTS_A_TICK
from oddflow.simulate.lan import LLMNR, MDNS, NBNS, Lan
from tests.kinds.tracked import findings_of
from tests.replaying import alerts_of, new_site, text, written

VICTIM, ACTOR, OTHER = (bytes([10, 0, 0, last]) for last in (20, 66, 30))
NAMES = [f"name{number}" for number in range(40)]


def new_lan():
    site, traffic = new_site(seconds=3600)
    return site, Lan(traffic), site.start


def told(site, tmp_path):
    return [(alert.kind, alert.severity, alert.src, alert.dst) for alert in alerts_of(written(site, tmp_path))]


@pytest.mark.parametrize("seed", range(10))
def test_simulated_poisoners_are_one_incident(tmp_path, seed):
    site, _ = new_site(seed, 3600, ipv6=seed % 3 == 0)
    attack = site.add_attack("name_poisoning", site.start)
    [(kind, severity, source, victim)] = told(site, tmp_path)
    assert (kind, severity, source) == ("name_poisoning", "high", text(attack.attacker))
    assert victim in (None, text(attack.victim))


@pytest.mark.parametrize("port", [LLMNR, NBNS, MDNS])
def test_one_answer_for_wpad_is_enough(tmp_path, port):
    site, lan, start = new_lan()
    lan.answer(lan.ask(start, VICTIM, port, "WPAD"), ACTOR, "WPAD", ACTOR)
    assert told(site, tmp_path) == [("name_poisoning", "medium", "10.0.0.66", "10.0.0.20")]


@pytest.mark.parametrize("port", [LLMNR, NBNS, MDNS])
def test_names_may_be_pointed_at_a_third_host(tmp_path, port):
    site, lan, start = new_lan()
    for second, name in enumerate(NAMES):
        lan.answer(lan.ask(start + second, VICTIM, port, name), ACTOR, name, OTHER)
    [alert] = alerts_of(written(site, tmp_path))
    assert (alert.src, alert.dst) == (
        "10.0.0.66",
        "10.0.0.20",
    ) and "40 different names are at 10.0.0.30" in alert.summary


def test_a_poisoner_with_both_kinds_of_address_is_one_incident(tmp_path):
    site, lan, start = new_lan()
    victim, actor = ip_address("fe80::20").packed, ip_address("fe80::66").packed
    for second, name in enumerate(["wpad", *NAMES[:8]]):
        for address in (actor, ACTOR):
            lan.answer(lan.ask(start + 5 * second, victim, LLMNR, name), actor, name, address)
            lan.answer(lan.ask(start + 5 * second + 0.01, VICTIM, LLMNR, name), ACTOR, name, address)
    assert told(site, tmp_path) == [("name_poisoning", "high", "10.0.0.66", "10.0.0.20")]


def own_names(lan, time, number):
    for port in (LLMNR, NBNS, MDNS):
        name = NAMES[number % 3]
        lan.answer(lan.ask(time, VICTIM, port, name), ACTOR, name, ACTOR)


def registered_names(lan, time, number):
    name = NAMES[number] if number else "wpad"
    lan.ask(time, ACTOR, NBNS, name, claims=True)
    lan.answer(lan.ask(time + 1, VICTIM, NBNS, name), ACTOR, name, ACTOR)


def wins_server(lan, time, number):
    name = NAMES[number] if number else "wpad"
    lan.answer(lan.ask(time, VICTIM, NBNS, name, server=ACTOR), ACTOR, name, ACTOR)


def proxy_or_reflector(lan, time, number):
    for port in (NBNS, MDNS):
        name = NAMES[number] if number else "wpad"
        lan.answer(lan.ask(time, VICTIM, port, name), ACTOR, name, bytes([10, 0, 1, number]))


def browser(lan, time, number):
    name = f"{number:08}-70b4-4a7e-9c1d-5f0e6a3b2c1d"
    lan.answer(lan.ask(time, VICTIM, MDNS, name), ACTOR, name, ACTOR)


def announcements(lan, time, number):
    lan.answer(lan.ask(time, VICTIM, MDNS, "printer"), ACTOR, NAMES[number], ACTOR)


@pytest.mark.parametrize(
    "behaviour", [own_names, registered_names, wins_server, proxy_or_reflector, browser, announcements]
)
def test_look_alikes_raise_nothing(tmp_path, behaviour):
    site, lan, start = new_lan()
    for number, time in enumerate(site.dice.arrivals(start, start + 600, len(NAMES))):
        behaviour(lan, time, number)
    assert told(site, tmp_path) == []


def test_forged_answers_from_many_sources_are_bounded_in_each_tick(tmp_path):
    site, lan, start = new_lan()
    for number in range(1000):
        source = bytes([10, 1]) + number.to_bytes(2)
        lan.answer(lan.ask(start + 0.1 + number % 2, VICTIM, LLMNR, "wpad"), source, "wpad", source)
    assert len(findings_of(KIND, site, tmp_path)) == 2 * MOST_VERDICTS_A_TICK
