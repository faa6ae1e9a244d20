"""What a host does once it is taken: tunnels, beacons and exfiltration."""

import string

from oddflow.simulate import protocols
from oddflow.simulate.traffic import AAAA, CLIENT, CNAME, MX, NULL, SERVER, SRV, TXT, A, Say, Traffic
from oddflow.simulate.wire import Address

ALPHABETS = ("0123456789abcdef", string.ascii_lowercase + "234567", string.ascii_letters + string.digits + "-_")


def dns_tunnel(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    """Short polls while idle and long names while sending, through the resolver or straight to the server."""
    dice = traffic.dice
    alphabet, domain = dice.choice(ALPHABETS), dice.choice(["", "", "t.", f"{dice.word(5)}."]) + dice.domain()
    kinds = dice.choice([[TXT], [NULL], [CNAME], [MX], [SRV], [TXT, CNAME, MX], [A], [A], [AAAA]])
    is_plain = kinds[0] in (A, AAAA)
    busy = dice.uniform(0.7, 1) if is_plain else dice.choice([0.02, dice.random(), 1])
    poll, full, label = dice.randint(7, 36), dice.count(28, 210), dice.choice([63, 60, 57, 32])
    count, src_port, is_direct = dice.count(40, 1500), dice.choice([0, dice.high_port()]), dice.chance(0.3)
    has_domain, answer = (
        not is_direct or dice.chance(0.6),
        dice.choice([None, 16, dice.count(30, 900), dice.count(30, 900)]),
    )
    for time in dice.arrivals(start, min(end, start + count * dice.scale(0.005, 60)), count):
        data = dice.word(full if dice.chance(busy) else poll if has_domain else 18 + poll, alphabet)
        name = ".".join(data[place : place + label] for place in range(0, len(data), label))
        name = f"{name}.{domain}" if has_domain else f"{domain[0]}.{name}"
        traffic.look_up(
            time, host, name, dice.choice(kinds), server=server if is_direct else b"", src_port=src_port, answer=answer
        )


def icmp_tunnel(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    dice = traffic.dice
    count, size, busy = dice.count(25, 1200), dice.count(30, 1400), dice.choice([1, dice.uniform(0.3, 1)])
    spread, answers = dice.choice([0, 0.7]), dice.choice(["mirror", "data", "data", "none"])

    def data() -> bytes:
        return dice.randbytes(min(dice.near(size, spread), 1450)) if dice.chance(busy) else bytes(5)

    for time in dice.arrivals(start, min(end, start + count * dice.scale(0.01, 20)), count):
        request = data()
        traffic.ping(time, host, server, request, {"mirror": request, "data": data(), "none": None}[answers])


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


def exfiltration(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    dice = traffic.dice
    port, pieces, size = dice.choice([443, 443, 22, 21, dice.any_port()]), dice.count(1, 30), dice.count(80e6, 400e6)
    for time in dice.arrivals(start, min(end, start + dice.scale(30, 400)), pieces):
        traffic.connect(time, host, server, port, [*protocols.tls(3000), Say(CLIENT, size // pieces), Say(SERVER, 200)])
