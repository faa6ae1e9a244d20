"""Servers, and the programs that keep them busy."""

from oddflow.common.flows import UDP
from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, SERVER, Say, Traffic
from oddflow.simulate.wire import Address


def busy_server(traffic: Traffic, host: Address, start: float, end: float) -> None:
    dice = traffic.dice
    port, count = dice.choice([80, 443, 443, 53, 123, 25]), dice.count(200, 1000)
    count *= 4 if port in (53, 123) else 1
    clients = [traffic.anyone() for _ in range(dice.count(5, count))]
    for time in dice.arrivals(start, min(end, start + count / dice.scale(1, 1000)), count):
        client = dice.choice(clients)
        if port in (53, 123):
            traffic.ask(time, client, host, port, 48, None if dice.chance(0.05) else dice.count(48, 400))
        elif dice.chance(0.05):
            traffic.knock(time, client, host, dice.choice([port, dice.any_port()]), "drop")
        elif port == 25:
            script = protocols.alternating(60, 25, 150, 40, 14, 40, 14, dice.count(600, 90_000), 30, first=SERVER)
            traffic.connect(time, client, host, port, script)
        else:
            script = protocols.web(port, dice.count(200, 1500), dice.count(200, 4000), 1400)
            traffic.connect(time, client, host, port, script, dice.scale(0.01, 60))


def load_test(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """A benchmark, proxy or API client repeats one request, perhaps after a challenge for its credentials."""
    dice, server = traffic.dice, traffic.anyone()
    port = dice.choice([80, 80, 443, 443, 8080, 8443, 9200, dice.any_port()])
    size, spread, count = dice.count(100, 12_000), dice.choice([0, 0, 0.1, 1]), dice.count(30, 600)
    challenge = protocols.http(300, 400, "401 Unauthorized") if port % 1000 != 443 and dice.chance(0.2) else []
    requests, hold = dice.choice([1, 1, 1, 3]), dice.choice([0, 0, 5])
    end = min(end, start + count / dice.scale(0.05, 300))
    steady = (end - start) / count < 0.5 and dice.chance(0.5)
    for time in (
        dice.beats(start, end, (end - start) / count, 0.3, count) if steady else dice.arrivals(start, end, count)
    ):
        script = protocols.web(port, dice.near(300, spread / 2), dice.near(size, spread), 1400)
        traffic.connect(time, host, server, port, challenge + script + script[-2:] * (requests - 1), hold)


def database_client(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """An application that logs in afresh for each piece of work."""
    dice, server = traffic.dice, traffic.local()
    port = dice.choice([3306, 3306, 5432, 1433, 6379, 389, 88, 445, 135, 49667, 27017])
    spread, count, work = dice.uniform(0.4, 1.5), dice.count(20, 250), dice.count(1, 8)
    for time in dice.arrivals(start, min(end, start + count / dice.scale(0.02, 100)), count):
        script = [Say(SERVER, 78)] if port == 3306 else []
        script += protocols.alternating(180, 11)
        for _ in range(dice.near(work, 0.5)):
            script += protocols.alternating(dice.near(150, spread), dice.near(600, spread))
        traffic.connect(time, host, server, port, script)


def connection_pool(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Many connections held open and seldom used, or a few that only ever send."""
    dice, server = traffic.dice, traffic.local()
    port = dice.choice([80, 443, 8080, 5432, 3306, 6379, 5672, 5044, 514])
    one_way, unused = dice.chance(0.35), dice.random()
    for time in dice.arrivals(
        start, start + dice.scale(0.1, 30), dice.count(1, 10) if one_way else dice.count(10, 200)
    ):
        script = [] if one_way or dice.chance(unused) else protocols.alternating(200, 300)
        for _ in range(dice.count(10, 80) if one_way else dice.count(0.3, 5) * bool(script)):
            script.append(Say(CLIENT, dice.count(20, 900), dice.scale(0.3, 40)))
            script += [] if one_way or dice.chance(0.15) else [Say(SERVER, dice.count(20, 3000))]
        traffic.connect(time, host, server, port, script, dice.choice([None, dice.scale(5, 300)]))


def file_transfers(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """FTP opens a new port for each file, in one direction or the other."""
    dice, server = traffic.dice, traffic.anyone()
    times = dice.arrivals(start, min(end, start + dice.scale(0.5, 3600)), dice.count(10, 300))
    login = [Say(SERVER, 40), *protocols.text_login(dice, b"331 \r\n", b"230 Logged in\r\n", 0)]
    if dice.chance(0.4):  # a script that logs in for each file
        for time in times:
            traffic.connect(time, host, server, 21, login + protocols.alternating(*[8, 40] * 5))
    else:
        traffic.connect(start, host, server, 21, login + protocols.alternating(*[8, 50] * len(times)))
    ends, sender = dice.choice([(host, server), (server, host)]), dice.choice([CLIENT, SERVER])
    blocked = len(times) < 30 and dice.chance(0.3)
    for time in times:
        if blocked:
            traffic.knock(time, *ends, dice.high_port(), "drop", 3)
        else:
            traffic.connect(time, *ends, dice.high_port(), [Say(sender, dice.count(100, 100_000))])


def close_partners(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Two hosts share many services, some on ports that they agree on as they go, and some of those fail."""
    dice, partner = traffic.dice, traffic.anyone()
    fixed, on_fixed, failing = dice.sample(range(20, 1024), dice.count(1, 12)), dice.random(), dice.uniform(0.05, 0.45)
    for time in dice.arrivals(start, end, dice.count(60, 300)):
        port = dice.choice(fixed) if dice.chance(on_fixed * 0.7) else dice.any_port()
        if port > 1024 and dice.chance(failing):
            traffic.ask(time, host, partner, port, dice.count(20, 1200), None)
        else:
            traffic.connect(
                time, host, partner, port, protocols.alternating(dice.count(30, 5000), dice.count(30, 5000))
            )


def automation(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Configuration management, git and scripts log in over SSH, and then do work."""
    dice = traffic.dice
    servers = traffic.neighbours(traffic.anyone(), dice.choice([1, 1, dice.count(5, 60)]), 0.4)
    handshake, port, count = protocols.ssh_handshake(dice), dice.choice([22, 22, 22, 2222]), dice.count(12, 120)
    for time in dice.arrivals(start, min(end, start + count * dice.scale(0.2, 200)), count):
        work = protocols.alternating(360, 330, 640, 28, 112, 670, dice.count(100, 40_000), dice.count(100, 40_000), 60)
        traffic.connect(time, host, dice.choice(servers), port, handshake + work, dice.scale(0.01, 5))


def one_way_stream(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Video, logs and flow exports expect no answer."""
    dice, collector = traffic.dice, traffic.anyone()
    is_video = dice.chance(0.5)
    port = dice.choice([5004, 1234, dice.any_port()] if is_video else [514, 2055, 6343, 8125, 4739])
    senders = [(sender, dice.high_port()) for sender in traffic.neighbours(host, dice.count(1, 4 if is_video else 100))]
    count, size = dice.count(400, 6000), dice.choice([172, 1200, 1316, 1400]) if is_video else dice.count(100, 1400)
    for time in dice.arrivals(start, min(end, start + count / dice.scale(5, 1500 if size > 1000 else 400)), count):
        sender, src_port = dice.choice(senders)
        traffic.send(time, sender, collector, UDP, (src_port, port), size)


def backup(traffic: Traffic, host: Address, start: float, end: float) -> None:
    dice = traffic.dice
    pieces = [
        say for _ in range(dice.count(3, 30)) for say in (Say(CLIENT, 1_000_000, dice.scale(0.1, 20)), Say(SERVER, 200))
    ]
    traffic.connect(dice.uniform(start, end), host, traffic.local(), dice.choice([22, 445, 873, 443]), pieces)
