"""The demo's capture: a small office, and an intruder who works through it."""

import time
from pathlib import Path

from oddflow.lab.scenes.scenario import Scenario
from oddflow.simulate import protocols

MINUTES = 40
SEED = 7
FLOOD_PACKETS = 90_000


def write_demo(path: Path) -> None:
    # Starting on a census keeps the demo's alerts the same whenever it runs.
    scenario = Scenario(SEED, MINUTES * 60, start=time.time() // 300 * 300 - MINUTES * 60)
    scenario.add_office(hosts=10)
    traffic = scenario.traffic
    intruder, controller = traffic.remote(), traffic.remote()
    server, workstation, camera = traffic.local(), scenario.hosts[0], traffic.local()
    story = [  # the minute in which each step begins, and the minutes that it may take
        (0.2, 0.3, "host_sweep", intruder, server),
        (1, 1, "port_scan", intruder, server),
        (3, 4, "password_guessing", intruder, workstation),
        (13, 5, "dns_tunnel", workstation, controller),
        (18, 4, "slow_dos", traffic.remote(), server),
        (22, 5, "icmp_tunnel", camera, traffic.remote()),
        (28, 5, "exfiltration", scenario.hosts[1], traffic.remote()),
    ]
    for minute, minutes, kind, attacker, victim in story:
        scenario.add_attack(kind, scenario.start + minute * 60, parties=(attacker, victim), seconds=minutes * 60)
    for moment in scenario.dice.beats(scenario.start + 7 * 60, scenario.end, period=15, jitter=0.15):
        traffic.connect(moment, workstation, controller, 8080, protocols.http(320, 180))
    for moment in scenario.dice.arrivals(scenario.start + 35 * 60, scenario.start + 35 * 60 + 1.5, FLOOD_PACKETS):
        traffic.knock(moment, traffic.remote(), server, 443, "drop")
    scenario.write(path)
