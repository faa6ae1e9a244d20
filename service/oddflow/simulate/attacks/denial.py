"""Floods, and slow denial of service."""

from oddflow.common.flows import ACK, FIN, PSH, RST, SYN, TCP, UDP
from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, Say, Traffic
from oddflow.simulate.wire import Address

AMPLIFIERS = (19, 53, 123, 161, 389, 1900, 3702, 11211, 47808)


def flood(traffic: Traffic, attacker: Address, victim: Address, start: float, end: float) -> None:
    """One vector, or several at once."""
    vectors = traffic.dice.choice([1, 1, 1, 2, 3])
    pace = traffic.dice.random()
    for _ in range(vectors):
        vector = _stream if traffic.dice.chance(0.12) else _vector
        vector(traffic, attacker, victim, start, end, pace, traffic.dice.count(700, 10_000 / vectors))


def _stream(
    traffic: Traffic, attacker: Address, victim: Address, start: float, end: float, pace: float, count: int
) -> None:
    """Full datagrams down one socket, as scripts and small botnets send them, faster than any video."""
    dice, rate = traffic.dice, 2500 * 20**pace
    ports, size = (dice.high_port(), dice.choice([80, 53, dice.any_port()])), dice.randint(500, 1472)
    for time in dice.arrivals(start, min(end, start + (count + 3000) / rate), count + 3000):
        traffic.send(time, attacker, victim, UDP, ports, size)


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
