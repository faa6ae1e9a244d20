"""Spam bots: those that deliver by themselves, those that log in with stolen accounts, and those behind a firewall."""

from oddflow.kinds.simulating import Simulation
from oddflow.simulate.protocols import mail
from oddflow.simulate.traffic import MX, Traffic
from oddflow.simulate.wire import Address

PORTS = ((25,), (25,), (465, 587), (25, 465, 587))


def spam(traffic: Traffic, bot: Address, first_server: Address, start: float, end: float) -> None:
    dice = traffic.dice
    ports, is_blocked, accepted = dice.choice(PORTS), dice.chance(0.3), dice.uniform(0, 0.6)
    servers = [first_server, *(traffic.remote() for _ in range(dice.count(40, 300)))]
    times = dice.arrivals(start, min(end, start + dice.scale(60, 1800)), len(servers))
    for time, server in zip(times, servers, strict=True):
        port = dice.choice(ports)
        traffic.look_up(time, bot, dice.domain(), MX)
        if is_blocked or dice.chance(0.15):
            traffic.knock(time + 0.05, bot, server, port, dice.choice(["drop", "drop", "refuse"]), tries=3)
        else:
            size = dice.count(1500, 20_000) if dice.chance(accepted) else 0
            traffic.connect(time + 0.05, bot, server, port, mail(size, pause=dice.scale(0.01, 3)))


SIMULATION = Simulation(spam, is_outbound=True)
