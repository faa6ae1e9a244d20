"""A large upload, whole or in pieces."""

from oddflow.kinds.simulating import Simulation
from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, SERVER, Say, Traffic
from oddflow.simulate.wire import Address


def exfiltration(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    dice = traffic.dice
    port, pieces, size = dice.choice([443, 443, 22, 21, dice.any_port()]), dice.count(1, 30), dice.count(80e6, 400e6)
    for time in dice.arrivals(start, min(end, start + dice.scale(30, 400)), pieces):
        traffic.connect(time, host, server, port, [*protocols.tls(3000), Say(CLIENT, size // pieces), Say(SERVER, 200)])


SIMULATION = Simulation(exfiltration, is_outbound=True)
