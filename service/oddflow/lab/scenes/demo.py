"""The demo's capture: a small office, one whole intrusion in it, and a few loud attacks on its server."""

import time
from pathlib import Path

from oddflow.kinds.command_and_control.simulation import download
from oddflow.kinds.lateral_movement.simulation import pay_visit, planted_service
from oddflow.lab.scenes.scenario import Scenario
from oddflow.simulate import protocols
from oddflow.simulate.benign import people
from oddflow.simulate.handshakes import OLD_SYSTEM
from oddflow.simulate.lan import Lan
from oddflow.simulate.wire import Address

MINUTES = 40
SEED = 7
FLOOD_PACKETS = 90_000
DESKS = ("reception", "finance", "sales", "design", "support")


def demo_scene(start: float) -> Scenario:
    scenario = Scenario(SEED, MINUTES * 60, start)
    scenario.add_office(hosts=10, habits=(people.download, people.call, people.ping))
    _intrusion(scenario, *scenario.hosts[:2])
    _loud_attacks(scenario, server := scenario.traffic.local())
    lan = Lan(scenario.traffic)
    lan.lease(start, server, "web1")
    for number, host in enumerate(scenario.hosts):
        lan.lease(start + number / 10, host, f"{DESKS[number % len(DESKS)]}-pc{number // len(DESKS) + 1}")
    return scenario


def write_demo(path: Path) -> None:
    # Starting on a census keeps the demo's alerts the same whenever it runs.
    demo_scene(time.time() // 300 * 300 - MINUTES * 60).write(path)


def _intrusion(scenario: Scenario, first: Address, second: Address) -> None:
    """One desktop fetches an implant, looks around and takes over another, whose files then leave."""
    traffic, dice, start = scenario.traffic, scenario.dice, scenario.start
    controller = traffic.remote()

    def take_orders(host: Address, since: float) -> None:
        hello = protocols.tls(0, OLD_SYSTEM, self_signed="localhost")
        for moment in dice.beats(since + 10, scenario.end, period=20, jitter=0.15):
            traffic.connect(moment, host, controller, 443, hello + protocols.alternating(320, 180), name="")

    take_orders(first, download(traffic, first, controller, start + 4 * 60))
    for place, neighbour in enumerate(traffic.neighbours(second, 254)):
        traffic.knock(start + 12 * 60 + place / 10, first, neighbour, 445, "accept" if neighbour == second else "drop")
    take_orders(second, pay_visit(traffic, start + 17 * 60, first, second, planted_service(dice, "helpdesk")))
    for moment in dice.arrivals(start + 26 * 60, start + 29 * 60, 6):
        piece = protocols.tls(4000, OLD_SYSTEM) + protocols.alternating(50_000_000, 200)
        traffic.connect(moment, second, traffic.provider("drop"), 443, piece)


def _loud_attacks(scenario: Scenario, server: Address) -> None:
    traffic, start = scenario.traffic, scenario.start
    stranger = traffic.remote()
    scenario.add_attack("port_scan", start + 15, (stranger, server), seconds=30)
    scenario.add_attack("password_guessing", start + 90, (stranger, server), seconds=120)
    for moment in scenario.dice.arrivals(start + 35 * 60, start + 35 * 60 + 1.5, FLOOD_PACKETS):
        traffic.knock(moment, traffic.remote(), server, 443, "drop")
