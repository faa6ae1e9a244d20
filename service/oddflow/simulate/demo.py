"""The demo's capture: a small office, and an intruder who works through it."""

import time
from pathlib import Path

from oddflow.simulate.scenario import Scenario

MINUTES = 40
SEED = 7


def write_demo(path: Path) -> None:
    # Starting on a census keeps the demo's alerts the same whenever it runs.
    scenario = Scenario(SEED, MINUTES * 60, start=time.time() // 300 * 300 - MINUTES * 60)
    scenario.add_office(hosts=10)
    traffic = scenario.traffic
    intruder, controller = traffic.remote(), traffic.remote()
    server, workstation, camera = traffic.local(), scenario.hosts[0], traffic.local()
    story = [
        (0.3, "host_sweep", intruder, server),
        (1.5, "port_scan", intruder, server),
        (4, "password_guessing", intruder, workstation),
        (8, "beacon", workstation, controller),
        (13, "dns_tunnel", workstation, controller),
        (18, "slow_dos", traffic.remote(), server),
        (22, "icmp_tunnel", camera, traffic.remote()),
        (28, "exfiltration", workstation, controller),
        (35, "flood", traffic.remote(), server),
    ]
    for minute, kind, attacker, victim in story:
        scenario.add_attack(kind, scenario.start + minute * 60, parties=(attacker, victim))
    scenario.write(path)
