"""Attacks with names of their own. They play in training so that the forests learn not to give them theirs."""

from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, SERVER, Say, Traffic
from oddflow.simulate.wire import Address


def spam_bot(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """It holds many connections to mail servers that take their time, and some of its stolen accounts have expired."""
    dice = traffic.dice
    port, crowded = dice.choice([25, 25, 465, 587]), dice.chance(0.6)
    servers = [traffic.remote() for _ in range(dice.count(1, 3) if crowded else dice.count(10, 100))]
    pause, lines, expired = dice.scale(0.5, 20), dice.count(1, 8), dice.uniform(0, 0.4) * (not crowded)
    logs_in = port != 25 or dice.chance(0.3)
    for time in dice.arrivals(start, min(end, start + dice.scale(1, 30 if crowded else 1200)), dice.count(20, 100)):
        script = protocols.tls(3000) if port == 465 else []
        script += protocols.alternating(b"220 mail.example ESMTP\r\n", 20, 150, first=SERVER)
        if dice.chance(expired):
            script += protocols.alternating(b"AUTH PLAIN AAAA\r\n", b"535 Authentication failed\r\n")
        else:
            script += protocols.alternating(b"AUTH PLAIN AAAA\r\n", b"235 OK\r\n") * logs_in
            script += protocols.alternating(*[40, 14] * dice.randint(0, 3))
            script += [Say(CLIENT, dice.count(6, 300), pause) for _ in range(lines)]
        traffic.connect(time, host, dice.choice(servers), port, script, dice.scale(1, 120))


def web_scanner(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Of the paths that it tries, a few have a password among their parameters or headers."""
    dice, server = traffic.dice, traffic.local()
    port, page, with_password = dice.choice([80, 8080, dice.any_port()]), dice.count(200, 2000), dice.scale(0.02, 0.2)
    count, on_one_connection = dice.count(100, 400), dice.choice([1, 1, 5, 100])

    def request() -> protocols.Script:
        if not dice.chance(with_password):
            return protocols.http(0, page, "404 Not Found", path=f"/{dice.word(8)}")
        if dice.chance(0.5):
            return protocols.http(0, page, "401 Unauthorized", header="Authorization: Basic YTpi\r\n")
        return protocols.http(0, page, "404 Not Found", path=f"/{dice.word(8)}?pass=1")

    for time in dice.arrivals(start, min(end, start + count * dice.scale(0.005, 3)), count // on_one_connection):
        traffic.connect(time, host, server, port, [say for _ in range(on_one_connection) for say in request()])


def exploits(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """A worm or a fuzzer sends a login service sessions of all sizes, and offers no password."""
    dice = traffic.dice
    port, victims = (
        dice.choice([445, 445, 139, 21, 143, 1433, 3306]),
        [traffic.local() for _ in range(dice.count(1, 4))],
    )
    shapes = [[dice.count(40, 400), dice.count(40, 300)] * dice.count(1, 4) for _ in range(dice.randint(1, 4))]
    count, loaded = dice.count(20, 100), dice.uniform(0.15, 0.6)
    for time in dice.arrivals(start, min(end, start + count * dice.scale(0.1, 10)), count):
        load = [Say(CLIENT, dice.count(2000, 60_000))] * dice.chance(loaded)
        script = protocols.alternating(b"\0\0\0\x54\xffSMB", 130, *dice.choice(shapes)) + load
        traffic.connect(time, host, dice.choice(victims), port, script, dice.scale(0.01, 3))
