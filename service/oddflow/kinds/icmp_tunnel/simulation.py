"""Tunnels that are answered with data, with a mirror image or not at all."""

from oddflow.kinds.simulating import LOUD_ATTACKS, Simulation
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address


def icmp_tunnel(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    dice = traffic.dice
    count, size, busy = dice.count(25, 1200), dice.count(30, 1400), dice.choice([1, dice.uniform(0.3, 1)])
    spread, answers = dice.choice([0, 0.7]), dice.choice(["mirror", "data", "data", "none"])

    def data() -> bytes:
        return dice.randbytes(min(dice.near(size, spread), 1450)) if dice.chance(busy) else bytes(5)

    for time in dice.arrivals(start, min(end, start + count * dice.scale(0.01, 20)), count):
        request = data()
        traffic.ping(time, host, server, request, {"mirror": request, "data": data(), "none": None}[answers])


SIMULATION = Simulation(icmp_tunnel, is_outbound=True, cast=LOUD_ATTACKS)
