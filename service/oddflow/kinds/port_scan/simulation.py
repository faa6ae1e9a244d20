"""Scans by several tools' methods, against several kinds of firewall."""

from oddflow.kinds.simulating import LOUD_ATTACKS, Simulation
from oddflow.simulate.scanner import SERVICES, Scanner, probe_times
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address


def port_scan(traffic: Traffic, attacker: Address, victim: Address, start: float, end: float) -> None:
    dice = traffic.dice
    scanner = Scanner(traffic, attacker, ["syn", "syn", "connect", "flags", "udp", "udp"])
    count = dice.choice([dice.count(18, 200), 100, 1000, dice.count(100, 8000)])
    popular = {
        *dice.sample(SERVICES, min(count // 2, len(SERVICES))),
        *dice.sample(range(1, 1024), min(count // 5, 900)),
    }
    popular |= set(dice.sample(range(1024, 65536), count - len(popular)))
    ports = dice.choice([sorted(popular), sorted(popular), list(range(1, count + 1))])
    if count > 100 and dice.chance(0.3):
        ports = dice.sample(range(1, 65536), count)  # a stretch of a scan of all ports
    if dice.chance(0.7):
        dice.shuffle(ports)
    victims = [victim, *traffic.neighbours(victim, dice.choice([0, 0, 0, min(10, 2000 // count)]))]
    rounds = dice.choice([1, 1, 1, 2, 3]) if count * len(victims) < 1000 else 1  # some come back to look again
    for target in victims * rounds:
        listening = set(dice.sample(ports, min(dice.count(0.3, 25), count // 4)))
        for time, port in zip(probe_times(traffic, start, end, len(ports)), ports, strict=True):
            scanner.probe(time, target, port, port in listening)


SIMULATION = Simulation(port_scan, cast=LOUD_ATTACKS)
