"""Implants that check in."""

from oddflow.kinds.simulating import LOUD_ATTACKS, Label, Simulation
from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, SERVER, Say, Traffic
from oddflow.simulate.wire import Address
from oddflow.windows.window import Window

LEAST_CONTACTS_IN_ONE_FLOW = 20  # ordinary sessions keep a rhythm for fewer too


def beacon(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    """Check-ins with jitter and gaps: over new connections, over one long one, or to a server that has gone."""
    dice = traffic.dice
    period = dice.scale(max(1.5, (end - start) / 3000), max(2, min(3600, (end - start) / 20)))
    missed, jitter = dice.choice([0, 0, 0.1, 0.2]), dice.choice([0.01, dice.uniform(0, 0.25), dice.uniform(0, 0.45)])
    times = [time for time in dice.beats(start, end, period, jitter, dice.count(14, 150)) if not dice.chance(missed)]
    method, odd_port = (
        dice.choice(["connections", "connections", "one", "unanswered"]),
        dice.choice([4444, 6667, dice.any_port()]),
    )
    upload, download, tasks = dice.count(100, 1400), dice.count(50, 30_000), dice.choice([0, 0.1])
    if method == "connections":
        port, certificate = dice.choice([80, 80, 443, 443, 8080, 8443, odd_port]), dice.count(200, 6000)
        server, hold = traffic.local() if dice.chance(0.25) else server, dice.choice([0, dice.scale(0.01, period * 2)])
        for time in times:
            size = dice.count(1000, 90_000) if dice.chance(tasks) else dice.near(download, 0.02)
            traffic.connect(
                time, host, server, port, protocols.web(port, dice.near(upload, 0.05), size, certificate), hold
            )
    elif method == "one":
        port = dice.choice([443, 80, odd_port, odd_port])
        upload, download = dice.count(200 if port in (80, 443) else 4, 1400), dice.count(4, 2000)
        script = []
        for earlier, later in zip([start, *times], times, strict=False):
            script += [Say(CLIENT, dice.near(upload, 0.05), later - earlier), Say(SERVER, download)]
        traffic.connect(start, host, server, port, script, None, dice.chance(0.3))
    else:
        port, refused, tries = dice.choice([80, 443, odd_port, odd_port]), dice.chance(0.4), dice.randint(1, 4)
        for time in times:
            traffic.knock(time, host, server, port, "refuse" if refused else "drop", tries)


def _label(window: Window) -> Label:
    return "benign" if not window["reconnects"] and window["contacts"] < LEAST_CONTACTS_IN_ONE_FLOW else "attack"


SIMULATION = Simulation(beacon, is_outbound=True, cast=LOUD_ATTACKS, label=_label, against_other_attacks=False)
