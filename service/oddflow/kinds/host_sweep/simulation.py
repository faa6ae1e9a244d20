"""Sweeps of a network, and worms that try addresses anywhere."""

from oddflow.kinds.simulating import LOUD_ATTACKS, Label, Simulation
from oddflow.simulate.scanner import SERVICES, Scanner, probe_times
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address
from oddflow.windows.window import Window

LEAST_SCATTERED_PEERS = 80  # file sharing tries fewer strangers in vain too


def host_sweep(traffic: Traffic, attacker: Address, victim: Address, start: float, end: float) -> None:
    dice = traffic.dice
    is_worm = dice.chance(0.25)  # it tries addresses anywhere, at random
    scanner = Scanner(traffic, attacker, ["syn", "syn", "connect", "flags", "udp", "ping"])
    count = dice.count(200, 2500) if is_worm else dice.choice([254, dice.count(20, 250), dice.count(100, 3000)])
    if is_worm:
        targets, alive = [traffic.remote() for _ in range(count)], dice.uniform(0, 0.08)
    else:
        targets = traffic.neighbours(victim, count, dice.choice([1, 1, dice.scale(0.04, 1)]))
        alive = dice.choice([0, dice.scale(0.01, 0.5), dice.uniform(0, 1 if scanner.method == "syn" else 0.5)])
    if dice.chance(0.5):
        dice.shuffle(targets)
    choices = (
        [53, 123, 137, 161, 1900, 5060, 11211] if scanner.method == "udp" else [22, 23, 80, 443, 445, *SERVICES[::4]]
    )
    ports = [dice.choice(choices) if dice.chance(0.8) else dice.any_port() for _ in range(dice.choice([1, 1, 1, 2]))]
    for time, target in zip(probe_times(traffic, start, end, count), targets, strict=True):
        for port in ports:
            scanner.probe(time, target, port, dice.chance(alive))


def _label(window: Window) -> Label:
    return "benign" if window["peers_per_network"] < 1.5 and window["peers"] < LEAST_SCATTERED_PEERS else "attack"


SIMULATION = Simulation(host_sweep, cast=LOUD_ATTACKS, label=_label, amid_work=True)
