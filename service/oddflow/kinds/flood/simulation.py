"""Direct, spoofed and reflected floods."""

from oddflow.common.flows import ACK, FIN, PSH, RST, SYN, TCP, UDP
from oddflow.common.scopes import Scope
from oddflow.kinds.flood.detector import LEAST_RATE
from oddflow.kinds.simulating import LOUD_ATTACKS, Label, Simulation
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address
from oddflow.windows.window import Window

AMPLIFIERS = (19, 53, 123, 161, 389, 1900, 3702, 11211, 47808)


def flood(traffic: Traffic, attacker: Address, victim: Address, start: float, end: float) -> None:
    """One vector, or several at once."""
    vectors = traffic.dice.choice([1, 1, 1, 2, 3])
    pace = traffic.dice.random()
    for _ in range(vectors):
        vector = traffic.dice.choice([_stream, _few_sockets, *[_vector] * 5])
        vector(traffic, attacker, victim, start, end, pace, traffic.dice.count(700, 10_000 / vectors))


def _stream(
    traffic: Traffic, attacker: Address, victim: Address, start: float, end: float, pace: float, count: int
) -> None:
    """Full datagrams down one socket, as scripts and small botnets send them, faster than any video."""
    dice, rate = traffic.dice, 2500 * 20**pace
    ports, size = (dice.high_port(), dice.choice([80, 53, dice.any_port()])), dice.randint(500, 1472)
    for time in dice.arrivals(start, min(end, start + (count + 3000) / rate), count + 3000):
        traffic.send(time, attacker, victim, UDP, ports, size)


def _few_sockets(
    traffic: Traffic, attacker: Address, victim: Address, start: float, end: float, pace: float, count: int
) -> None:
    """A small bot stamps its SYNs from a few source ports, so each flow has hundreds."""
    dice, rate = traffic.dice, 600 * 30**pace
    src_ports, port = [dice.any_port() for _ in range(dice.count(10, 100))], dice.choice([80, 53, dice.any_port()])
    for time in dice.arrivals(start, min(end, start + count / rate), count):
        traffic.send(time, attacker, victim, TCP, (dice.choice(src_ports), port), flags=SYN)


def _vector(
    traffic: Traffic, attacker: Address, victim: Address, start: float, end: float, pace: float, count: int
) -> None:
    dice = traffic.dice
    method = dice.choice(["syn", "syn", "tcp", "udp", "udp", "ping", "icmp", "reflection", "reflection", "syn-ack"])
    is_reflected = method in ("reflection", "syn-ack")
    spread = dice.choice(["many", "all"] if is_reflected else ["one", "one", "one", "many", "all"])
    sources = (
        [attacker]
        if spread == "one"
        else [traffic.remote() for _ in range(count if spread == "all" else dice.count(20, 2000))]
    )
    fixed_src_port, port = dice.high_port() if dice.chance(0.5) else 0, dice.choice([80, 443, 53, 22, dice.any_port()])
    any_dst_port = dice.chance(0.6 if is_reflected else 0.2 if spread != "one" else 0.15 * (method == "udp"))
    size = dice.count(400, 1472) if method == "reflection" or any_dst_port else dice.choice([0, dice.count(1, 1472)])
    # A lone UDP or TCP flow must be fast to be told from a stream.
    is_one_flow = spread == "one" and fixed_src_port and method in ("udp", "tcp") and not any_dst_port
    slowest = (2500 if method == "udp" else 1200) if is_one_flow else 50 if method == "reflection" else 100
    rate = slowest * (200_000 / slowest) ** pace**1.5
    count = max(count, 4000) if is_one_flow else count
    answers, flags = dice.choice([0, 0, 1, dice.random()]), dice.choice([ACK, RST, FIN, PSH | ACK, FIN | ACK, 0])
    service = dice.choice([80, 443] if method == "syn-ack" else [*AMPLIFIERS, dice.any_port()])
    padding, data = dice.choice([0, 0, 0, 120, size]), bytes(size)
    for number, time in enumerate(dice.arrivals(start, min(end, start + count / rate), count)):
        source, answered = sources[number % len(sources)], dice.chance(answers)
        ports = (
            service if is_reflected else fixed_src_port or dice.any_port(),
            dice.any_port() if any_dst_port else port,
        )
        if method == "ping":
            traffic.ping(time, source, victim, data, data if answered else None)
        elif method == "icmp":
            traffic.send(time, source, victim, traffic.icmp, (0x0303 if len(victim) == 4 else 0x0104, 0), 28 + padding)
        elif method in ("udp", "reflection"):
            packet = traffic.send(time, source, victim, UDP, ports, size)
            if answered and number % 20 == 0:
                traffic.unreachable(packet)
        else:
            sent = {"syn": SYN, "syn-ack": SYN | ACK}.get(method, flags)
            packet = traffic.send(time, source, victim, TCP, ports, 0 if is_one_flow or is_reflected else padding, sent)
            if answered and sent != RST:
                answer = traffic.reply(packet, flags=SYN | ACK if method == "syn" and port != 22 else RST)
                if spread == "one" and answer.flags & SYN and not fixed_src_port:
                    traffic.reply(answer, flags=RST)


def _label(window: Window) -> Label:
    if window.scope != Scope.destination:
        return "attack"
    # So are the acknowledgements of a download, where only one direction is seen.
    is_few_sockets = 1 <= window["flows"] <= 5 and window["bare_tcp_share"] > 0.9
    if is_few_sockets and window["bare_packets"] < 2000 and window["bare_rate"] < 1200:
        return "benign"
    return "unsure" if window["bare_rate"] < LEAST_RATE else "attack"


SIMULATION = Simulation(flood, cast=LOUD_ATTACKS, label=_label, swamps=True)
