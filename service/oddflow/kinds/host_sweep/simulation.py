"""Sweeps of a network, and bots that try addresses anywhere."""

from oddflow.kinds.simulating import LOUD_ATTACKS, Label, Simulation
from oddflow.simulate import protocols
from oddflow.simulate.scanner import SERVICES, Scanner, probe_times
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address
from oddflow.windows.window import Window

LEAST_SCATTERED_PEERS = 80  # file sharing tries fewer strangers in vain too
LEAST_STRANGERS_LOGINS = 25  # but not at their login services
UDP_SERVICES = (53, 123, 137, 161, 1900, 5060, 11211)
FAVOURITES = (22, 23, 23, 80, 443, 445, 445, 2323, 3389, 5555, 8080)


def host_sweep(traffic: Traffic, attacker: Address, victim: Address, start: float, end: float) -> None:
    """On one port or several. Each host is tried on them all, or on one of them at random."""
    dice = traffic.dice
    is_bot = dice.chance(0.35)  # it tries addresses anywhere, at random
    scanner = Scanner(traffic, attacker, ["syn", "syn", "syn", "connect", "connect", "flags", "udp", "ping"])
    known = UDP_SERVICES if scanner.method == "udp" else dice.choice([FAVOURITES, FAVOURITES, SERVICES])
    port_count = dice.choice([1, 1, dice.count(2, 14)])
    ports = [dice.choice(known) if dice.chance(0.85) else dice.any_port() for _ in range(port_count)]
    each = 1 if is_bot and dice.chance(0.7) else port_count
    if is_bot:
        targets = [traffic.remote() for _ in range(dice.count(200, 2500 / each + 100))]
        alive = dice.uniform(0, 0.08)
    else:
        count = min(dice.choice([254, dice.count(20, 80), dice.count(20, 250), dice.count(100, 2000)]), 2000 // each)
        targets = traffic.neighbours(victim, count, dice.choice([1, 1, dice.scale(0.04, 1)]))
        alive = dice.choice([0, dice.scale(0.01, 0.5), dice.uniform(0, 1 if scanner.method == "syn" else 0.5)])
    if dice.chance(0.5):
        dice.shuffle(targets)
    times = probe_times(traffic, start, end, len(targets))
    for time, target in zip(times, targets, strict=True):
        for port in dice.sample(ports, each):
            scanner.probe(time, target, port, dice.chance(alive))
    if not is_bot and scanner.method in ("syn", "connect") and dice.chance(0.5):
        _work_with(traffic, attacker, dice.sample(targets, dice.randint(1, 4)), ports[0], times[0], times[-1])


def _work_with(traffic: Traffic, host: Address, servers: list[Address], port: int, start: float, end: float) -> None:
    """Sessions on the same port, with hosts that it has found or always uses."""
    dice = traffic.dice
    for time in dice.arrivals(start, end, dice.count(5, 300)):
        script = protocols.alternating(dice.count(100, 60_000), dice.count(100, 5000))
        traffic.connect(time, host, dice.choice(servers), port, script)


def _label(window: Window) -> Label:
    is_one_of_several = window["service_port"] and window["source_peers"] >= 2 * LEAST_SCATTERED_PEERS
    least = LEAST_STRANGERS_LOGINS if window["login_port"] else LEAST_SCATTERED_PEERS
    if window["peers_per_network"] >= 1.5 or window["peers"] >= least:
        return "attack"
    return "unsure" if is_one_of_several else "benign"


SIMULATION = Simulation(host_sweep, cast=LOUD_ATTACKS, label=_label, amid_work=True)
