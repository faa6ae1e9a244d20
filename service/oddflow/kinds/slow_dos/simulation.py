"""Slow headers, slow bodies and slow reads."""

from oddflow.kinds.simulating import LOUD_ATTACKS, Label, Simulation
from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, Say, Traffic
from oddflow.simulate.wire import Address
from oddflow.windows.window import Window

LEAST_STALLS = 20  # clients on bad links stall fewer times too


def slow_dos(traffic: Traffic, attacker: Address, victim: Address, start: float, end: float) -> None:
    """Connections held by headers or a body that never end, or by a response that is never read."""
    dice = traffic.dice
    port, method = (
        dice.choice([80, 80, 8080, 443, dice.any_port()]),
        dice.choice(["headers", "headers", "body", "read"]),
    )
    count, pause = dice.count(25, 500), min(dice.scale(2, 100), (end - start) / 4)
    rounds, opening = max(1, min(dice.count(1, 15), 2000 // count, int((end - start) / pause))), dice.count(20, 400)
    attackers = [attacker] if dice.chance(0.8) else [traffic.remote() for _ in range(dice.count(2, 30))]
    trickle = dice.count(1, 120)
    times_out, accepted = dice.chance(0.4), dice.choice([1, 1, dice.uniform(0.4, 1)])
    for time in dice.arrivals(start, start + dice.scale(0.1, pause * 2), count):
        if not dice.chance(accepted):
            traffic.knock(time, dice.choice(attackers), victim, port, "drop", 4)  # the server's backlog is full
            continue
        if method == "read":
            script = protocols.http(opening, 1200) + [Say(CLIENT, 0, pause)] * rounds
        else:
            request = (
                b"GET / HTTP/1.1\r\n" if method == "headers" else b"POST / HTTP/1.1\r\nContent-Length: 8192\r\n\r\n"
            )
            script = [Say(CLIENT, request.ljust(opening))] + [Say(CLIENT, dice.near(trickle, 0.4), pause)] * rounds
            script += protocols.http(0, 480, "408 Request Timeout")[1:] * times_out
        script = protocols.tls(3000) + script if port == 443 else script
        traffic.connect(
            time, dice.choice(attackers), victim, port, script, 0 if times_out or dice.chance(0.5) else None
        )


def _label(window: Window) -> Label:
    return "benign" if window["stalls"] < LEAST_STALLS else "attack"


SIMULATION = Simulation(slow_dos, cast=LOUD_ATTACKS, label=_label)
